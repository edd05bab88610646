"""A cell's pod: production's, less all that would touch production, with the cell's image and command."""

import copy
import json
import math
import re
from pathlib import Path
from typing import Any

from hotfire.common.redaction import MASK, Redactor
from hotfire.common.vocabulary import OWNER_LABEL
from hotfire.deployment.container import USUAL_SHM_BYTES
from hotfire.deployment.engine import VISIBLE_GPUS, is_floating
from hotfire.deployment.kubernetes.template import PodTemplate
from hotfire.deployment.shared_services import joins_production
from hotfire.matrix.cell import Cell
from hotfire.matrix.command import CACHE_IN_CONTAINER, Command, CommandTemplate
from hotfire.matrix.pod.handover import add_handover
from hotfire.matrix.pod.placement import placement
from hotfire.matrix.pod.resources import is_the_quantity, resources
from hotfire.matrix.pod.variables import escaped, variables
from hotfire.matrix.pod.volumes import add_empty_volume, protect_volumes

_SPARE_S = 6 * 3600
# Any field that is not named here is left out, since it may be one that reaches production.
_OF_THE_POD = (
    *("volumes", "initContainers", "resourceClaims", "resources", "runtimeClassName", "schedulerName"),
    *("serviceAccountName", "serviceAccount", "automountServiceAccountToken", "imagePullSecrets", "securityContext"),
    *("dnsConfig", "hostAliases", "enableServiceLinks", "shareProcessNamespace", "hostUsers"),
)
_OF_THE_ENGINE = ("name", "volumeMounts", "securityContext", "imagePullPolicy")
# Those that give it a share of a GPU, a volume or a secret.
_NEEDED_ANNOTATIONS = re.compile(r"gpu|nvidia\.com/|hami\.io/|gcsfuse/|vault\.hashicorp|iam\.amazonaws")
# These ask a scheduler or a webhook for something. No Service or controller selects by them.
_NEEDED_LABELS = ("kai.scheduler/queue", "runai/queue", "azure.workload.identity/use")
_NAMES_A_SECRET = re.compile(r"(?i)key|pass|secret|token|credential")
_OWN_ANNOTATIONS = {
    "sidecar.istio.io/inject": "false",
    "linkerd.io/inject": "disabled",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}
_WRITTEN_BY_HOTFIRE = PodTemplate(spec={"enableServiceLinks": False, "automountServiceAccountToken": False})

Json = dict[str, Any]


def namespace_of(cell: Cell) -> str | None:
    return cell.settings.kubernetes.namespace or (cell.pod_template and cell.pod_template.namespace) or None


def port_of(cell: Cell, command: CommandTemplate) -> int:
    """A pod has its own address, so no port has to be found free."""
    return command.chosen_port or cell.profile.port


def planned_pod(cell: Cell) -> Json:
    return pod_manifest(cell, CommandTemplate(cell))


def pod_manifest(cell: Cell, command_template: CommandTemplate, image: str | None = None) -> Json:
    """`image` takes the place of the cell's. The manifest has no name yet, and no owner."""
    command, port = command_template.planned, port_of(cell, command_template)
    template, settings = cell.pod_template or _WRITTEN_BY_HOTFIRE, cell.settings
    engine = _engine(cell, template, command, port, image or str(settings.image))
    spec = {
        key: copy.deepcopy(value) for key, value in template.spec.items() if key in _OF_THE_POD and value is not None
    }
    spec |= placement(cell, template)
    spec["containers"] = [engine]
    spec["initContainers"] = [
        _init(each, template, engine) for each in spec.get("initContainers", ()) if _serves(each, engine, cell)
    ]
    if template.spec.get("dnsPolicy") in ("None", "Default"):
        spec["dnsPolicy"] = template.spec["dnsPolicy"]
    spec["restartPolicy"] = "Never"
    spec["terminationGracePeriodSeconds"] = 1
    spec["activeDeadlineSeconds"] = math.ceil(
        settings.kubernetes.deadline or _SPARE_S + (settings.workload.duration or 0)
    )

    protect_volumes(spec, cell)
    if settings.docker.shm_size != USUAL_SHM_BYTES or settings.docker.ipc == "host":
        _give_shared_memory(spec, cell)
    if any(str(CACHE_IN_CONTAINER) in value for value in command.env.values()):
        add_empty_volume(spec, "hotfire-cache", str(CACHE_IN_CONTAINER), {})
    add_handover(spec, cell)

    labels = {key: value for key, value in template.labels.items() if key in _NEEDED_LABELS}
    annotations = {key: value for key, value in template.annotations.items() if _NEEDED_ANNOTATIONS.search(key)}
    metadata = {
        "generateName": "hotfire-",
        "labels": labels | {OWNER_LABEL: ""},
        "annotations": annotations | _OWN_ANNOTATIONS,
    }
    metadata |= {"namespace": namespace} if (namespace := namespace_of(cell)) else {}
    spec = {key: value for key, value in spec.items() if value not in ([], {})}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _engine(cell: Cell, template: PodTemplate, command: Command, port: int, image: str) -> Json:
    docker = cell.settings.docker
    own = {key: copy.deepcopy(value) for key, value in template.container.items() if key in _OF_THE_ENGINE and value}
    engine = {"name": "engine", **own, "image": image, "ports": [{"containerPort": port}]}
    # A node may hold an older image under such a tag.
    if is_floating(image) and engine.get("imagePullPolicy") != "Never":
        engine["imagePullPolicy"] = "Always"
    engine |= variables(cell, template, command.env)
    words = [escaped(word, engine["env"], template) for word in (*(docker.entrypoint or ()), *command.words)]
    engine["args" if docker.entrypoint is None else "command"] = words
    engine["resources"] = resources(cell, template)
    engine["workingDir"] = docker.workdir
    ids = zip(("runAsUser", "runAsGroup"), map(int, docker.user.split(":") if docker.user else ()), strict=False)
    engine["securityContext"] = _unprivileged(engine) | dict(ids)
    return {key: value for key, value in engine.items() if value}


def _unprivileged(container: Json) -> Json:
    """A privileged container has all GPUs of its node, and production's among them."""
    return {key: value for key, value in (container.get("securityContext") or {}).items() if key != "privileged"}


def _serves(init: Json, engine: Json, cell: Cell) -> bool:
    """A sidecar that does not bring the model is a proxy or an agent."""
    mounts = engine.get("volumeMounts", ())
    with_the_model = {each["name"] for each in mounts if Path(cell.model).is_relative_to(each["mountPath"])}
    brings_it = any(each["name"] in with_the_model for each in init.get("volumeMounts", ()))
    return init.get("restartPolicy") != "Always" or brings_it


def _init(init: Json, template: PodTemplate, engine: Json) -> Json:
    init = {key: value for key, value in init.items() if key != "ports"} | {"securityContext": _unprivileged(init)}
    init["env"] = [
        each
        for each in init.get("env", ())
        if each["name"] not in VISIBLE_GPUS and not joins_production(each["name"], str(each.get("value", "")))
    ]
    return init | {"image": engine["image"]} if init.get("image") == template.container.get("image") else init


def _give_shared_memory(spec: Json, cell: Cell) -> None:
    """Production's own stays, unless it is the node's."""
    size = cell.settings.docker.shm_size
    mounts = spec["containers"][0].get("volumeMounts", ())
    name = next((each["name"] for each in mounts if Path(each["mountPath"]) == Path("/dev/shm")), None)
    own = next((each["emptyDir"] for each in spec["volumes"] if each["name"] == name and "emptyDir" in each), None)
    if own is None:
        add_empty_volume(spec, "hotfire-shm", "/dev/shm", own := {"medium": "Memory"})
    if size and not is_the_quantity(own.get("sizeLimit"), size):
        own["sizeLimit"] = str(size)


def as_it_may_be_shown(manifest: Json, cell: Cell, redactor: Redactor) -> Json:
    """Only words and values are masked. The names of Secrets and of their keys are no secrets."""
    shown = copy.deepcopy(manifest)
    for container in (*shown["spec"].get("initContainers", ()), *shown["spec"]["containers"]):
        for key in container.keys() & {"command", "args"}:
            container[key] = json.loads(redactor.json(container[key]))
        for variable in (each for each in container.get("env", ()) if "value" in each):
            name, value = variable.get("name"), variable["value"]
            variable["value"] = MASK if name in cell.secrets else json.loads(redactor.json({name: value}))[name]
    for source in (
        each for volume in shown["spec"].get("volumes", ()) for each in volume.values() if isinstance(each, dict)
    ):
        for options in filter(None, map(source.get, ("volumeAttributes", "options"))):
            options |= {
                key: MASK if _NAMES_A_SECRET.search(key) else redactor.text(str(options[key])) for key in options
            }
    return shown
