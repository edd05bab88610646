"""Finds the cluster as kubectl does: in a kubeconfig, or else from inside one of its pods."""

import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec
import yaml
from lightkube import ConfigError, KubeConfig
from lightkube.config.kubeconfig import SingleConfig

from hotfire.common.errors import RunnerError


class Access(NamedTuple):
    config: SingleConfig
    # None for a pod's own service account.
    context: str | None

    @property
    def is_inside(self) -> bool:
        """Whether hotfire itself runs in this cluster, and so can reach its pods."""
        own = os.environ.get("KUBERNETES_SERVICE_HOST")
        server = urlsplit(self.config.cluster.server).hostname or ""
        return bool(own) and (server == own or server.startswith("kubernetes.default"))


def find_access(context: str | None) -> Access:
    named = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")  # noqa: PTH111 (Path's raises)
    paths = [Path(name) for name in named.split(os.pathsep) if os.access(name, os.F_OK)]
    try:
        if not (paths or context):
            return Access(KubeConfig.from_service_account().get(), None)  # type: ignore[arg-type]
        files = [KubeConfig.from_file(path) for path in paths]
        context = context or next(filter(None, (file.current_context for file in files)), None)
        config = next((file.get(context) for file in files if context in file.contexts), None)
    except (ConfigError, OSError, KeyError, TypeError, AttributeError, yaml.YAMLError, msgspec.MsgspecError):
        # The error may quote the file, which holds keys.
        problem = "cannot be read" if paths else "is not there, and hotfire is in no pod with a service account"
        raise RunnerError(f"the kubeconfig {problem}; set KUBECONFIG to one with which kubectl works") from None
    if config is None or config.user is None:
        wanted = f"no context {context!r} with a user" if context else "no current context"
        raise RunnerError(f"the kubeconfig has {wanted}; name one under kubernetes.context")
    if config.user.exec:
        # The client knows a login program by this name alone, and both give a token in the same way.
        config.user.exec.apiVersion = "client.authentication.k8s.io/v1beta1"
    return Access(config, context)
