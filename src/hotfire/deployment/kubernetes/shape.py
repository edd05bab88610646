"""The shape of the fields that hotfire reads in a pod. The API server checks the rest."""

from typing import Any

import msgspec
from msgspec import Struct

from hotfire.deployment.kubernetes.template import PodTemplate

_Mapping = dict[str, Any]


class _Part(Struct, rename="camel"):
    pass


class _Mount(_Part):
    name: str
    mount_path: str
    sub_path: str = ""


class _Variable(_Part):
    name: str
    value_from: dict[str, _Mapping] = {}


class _Source(_Part):
    prefix: str = ""
    secret_ref: _Mapping = {}
    config_map_ref: _Mapping = {}


class _Resources(_Part):
    limits: _Mapping = {}
    requests: _Mapping = {}


class _Container(_Part):
    command: list[Any] = []
    args: list[Any] = []
    env: list[_Variable] = []
    env_from: list[_Source] = []
    volume_mounts: list[_Mount] = []
    resources: _Resources | None = None
    security_context: _Mapping = {}


class _HostPath(_Part):
    path: str


class _Volume(_Part):
    name: str
    host_path: _HostPath | None = None
    persistent_volume_claim: _Mapping = {}
    nfs: _Mapping = {}
    csi: _Mapping = {}
    config_map: _Mapping = {}
    empty_dir: _Mapping = {}


class _Spec(_Part):
    containers: list[_Container]
    init_containers: list[_Container] = []
    volumes: list[_Volume] = []
    affinity: dict[str, _Mapping] = {}
    resource_claims: list[_Mapping] = []


def why_misshapen(template: PodTemplate) -> str | None:
    try:
        msgspec.convert(template.spec | {"containers": [template.container]}, _Spec)
    except msgspec.ValidationError as error:
        return f"its pod is not valid ({str(error).replace('`$.', '`')}); correct that field"
    return None
