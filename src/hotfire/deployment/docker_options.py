"""What Compose and `docker run` spell alike. Each raises `ValueError` with the fix."""

import re
from pathlib import Path

from hotfire.common.files import beside
from hotfire.common.units import GIB, parse_size
from hotfire.deployment.container import ALL_GPUS, Container, Mount, Need
from hotfire.deployment.gaps import GAP, has_gap, how_to_fill

_OTHER_ACCELERATORS = re.compile(
    r"^/dev/(dri|accel|neuron|davinci|apex|hl\d)|^(habana|ascend)\b"
    r"|intel\.com/(gpu|i915|xe)|google\.com/tpu|amazon\.com/neuron|huawei\.com/|hygon\.com/|cambricon\.com/",
    re.I,
)


def docker_size(text: str) -> int:
    """In Docker every unit is binary, and none means bytes."""
    return parse_size(re.sub(r"(?i)(?<=[kmgt])b$", "", text.strip()) + "b" * text.strip().isdecimal())


def set_limit(container: Container, option: str, value: str) -> None:
    """`option` is that of `docker run`."""
    if gap := GAP.search(value):
        container.needs.append(Need("variable", gap[2], how_to_fill(gap)))
    elif option == "memory":
        container.memory_bytes = docker_size(value)
    elif option == "shm-size":
        container.shm_bytes = docker_size(value)
    elif option == "ulimit":
        container.ulimits[value.partition("=")[0]] = value.partition("=")[2]
    else:
        setattr(container, option, value)


def count_gpus(text: str) -> int:
    if not re.fullmatch(r"all|-1|\d{1,4}", word := text.strip().lower()):
        raise ValueError(f"{text!r} is not a number of GPUs; write all, or a number like 2")
    return ALL_GPUS if word == "all" else int(word)


def add_device(container: Container, device: str) -> None:
    if device.startswith(("nvidia.com/gpu=", "amd.com/gpu=")):
        note_accelerator(container, device)
        container.gpus = ALL_GPUS if device.endswith("=all") else max(container.gpus, 0) + 1
        note_slice(container, device.partition("=")[2])
        return
    source = device.partition(":")[0]
    if re.fullmatch(r"/dev/(nvidia\d+|dxg)", source):
        container.gpus = max(container.gpus, 0) + 1
        return
    note_accelerator(container, source)
    container.render_nodes += source.startswith("/dev/dri/renderD")
    container.left_out.append(f"the device {source}")


def note_accelerator(container: Container, name: str) -> None:
    """Notes a device, a driver or a Kubernetes resource if it is an accelerator of another maker."""
    if re.match(r"/dev/kfd|(amd|rocm)\b", name, re.I):
        container.asks_for_amd = True
    elif _OTHER_ACCELERATORS.search(name):
        container.other_accelerator = container.other_accelerator or name


def note_slice(container: Container, gpus: str) -> None:
    """Notes a MIG instance among these names of GPUs."""
    if instance := re.search(r"MIG-[\w/-]+|\b\d+:\d+\b", gpus):
        container.slice = f"the MIG instance {instance[0]}"


def add_tmpfs(container: Container, text: str) -> None:
    target, _, options = text.partition(":")
    if target.rstrip("/") != "/dev/shm":
        container.left_out.append(f"the empty volume {target}")
        return
    size = re.search(r"size=(\d+[a-zA-Z]*)(,|$)", options)
    container.shm_bytes = docker_size(size[1]) if size else None


def add_volume(container: Container, text: str, folder: Path) -> None:
    if windows := re.fullmatch(r"[A-Za-z]:[/\\][^:]*:(/[^:]*).*", text):
        container.lacks_volume(windows[1], "a folder of Windows")
    elif ":/" in text:
        source, target, read_only = Mount.parse(text)
        add_mount(container, source, target, folder, read_only=read_only)
    else:
        container.left_out.append(f"the empty volume {text}")


def add_mount(container: Container, source: str, target: str, folder: Path, *, read_only: bool) -> None:
    if not source or has_gap(source + target):
        gap = GAP.search(source + target)
        container.lacks_volume(target, f"${gap[2].lstrip('$')}" if gap else "a volume with no source")
        return
    is_path = "/" in source or source.startswith((".", "~"))
    container.mounts.append(Mount(str(beside(folder, source)) if is_path else source, target.rstrip("/"), read_only))


def note_port(container: Container, published: str) -> None:
    if container.port is None and (inner := re.search(r"(?:^|:)(\d{1,5})(/tcp)?$", published)):
        container.port = int(inner[1])


def note_probe(container: Container, command: str) -> None:
    if asked := re.search(r"(?:localhost|127\.0\.0\.1|0\.0\.0\.0)[:/](\d{2,5})\b", command):
        container.probed_port = container.probed_port or int(asked[1])


def note_mig_profile(container: Container, name: str) -> None:
    if profile := re.search(r"(?<![a-z\d])\dg\.(\d{1,4})gb\b", name):
        container.slice, container.slice_bytes = f"the MIG profile {profile[0]}", int(profile[1]) * GIB
