"""AMD's GPUs, as the amdgpu driver's files show them. No ROCm library is needed."""

import os
import platform
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hotfire.common.files import read_small
from hotfire.host.gpus.gpu import Gpu, GpuMemory

_KFD = "sys/class/kfd/kfd"


def _root() -> Path:
    """HOTFIRE_SYSTEM_ROOT names a folder whose sys and dev stand for the host's."""
    return Path(os.environ.get("HOTFIRE_SYSTEM_ROOT", "/"))


def _text(path: Path) -> str:
    return read_small(path).decode(errors="replace").strip()


def _number(path: Path) -> int | None:
    return int(text) if (text := _text(path)).isdecimal() else None


def _properties(folder: Path) -> dict[str, int]:
    pairs = (line.partition(" ") for line in _text(folder / "properties").splitlines())
    return {name: int(value) for name, _, value in pairs if value.isdecimal()}


@dataclass(frozen=True, kw_only=True)
class AmdGpu(Gpu):
    # KFD's number for it, and that of its render node.
    gpu_id: int
    minor: int
    # What ROCm may allocate on it.
    offered_bytes: int

    @property
    def devices(self) -> list[Path]:
        """What a container needs for it."""
        return [_root() / "dev/kfd", _root() / f"dev/dri/renderD{self.minor}"]

    def memory(self) -> GpuMemory | None:
        folder = _folder_of(self.minor)
        total, used = (_number(folder / f"mem_info_vram_{key}") for key in ("total", "used"))
        # A partition has no such files, but for the first, whose files are the whole card's.
        if total is None or used is None or 0 < self.offered_bytes < 0.9 * total:
            return None
        # A processor's own GPU computes in the host's memory, which the driver calls GTT.
        if self.offered_bytes > 1.1 * total:
            total, used = self.offered_bytes, _number(folder / "mem_info_gtt_used")
        return None if used is None else GpuMemory(total, total - used)

    def holders(self) -> dict[int, int | None]:
        """Only programs that use ROCm are listed, and each of them for every GPU."""
        files = (_root() / _KFD / "proc").glob(f"[0-9]*/vram_{self.gpu_id}")
        with suppress(OSError):
            return {int(file.parent.name): size for file in files if (size := _number(file))}
        return {}

    def lists_processes(self) -> bool:
        return True

    def why_unusable(self) -> str | None:
        if self.memory() is None:
            return f"GPU {self.index} does not give its memory, as a partition of one does not (see amd-smi and dmesg)"
        if not self.devices[0].exists():
            return f"GPU {self.index} has no /dev/kfd here (a container needs --device for it)"
        return None


def _folder_of(minor: int) -> Path:
    return _root() / f"sys/class/drm/renderD{minor}/device"


def amd_gpus() -> tuple[AmdGpu, ...]:
    """In ROCm's order. A processor is a node too, and ROCm skips a GPU that a cgroup hides or that has no device."""
    gpus: list[AmdGpu] = []
    for node in sorted((_root() / _KFD / "topology/nodes").glob("[0-9]*"), key=lambda node: int(node.name)):
        properties, gpu_id = _properties(node), _number(node / "gpu_id")
        has_a_device = (_root() / f"dev/dri/renderD{properties.get('drm_render_minor')}").exists()
        if gpu_id and properties.get("simd_count") and has_a_device:
            gpus.append(_gpu(len(gpus), node, gpu_id, properties))
    return tuple(gpus)


def _gpu(index: int, node: Path, gpu_id: int, properties: dict[str, int]) -> AmdGpu:
    minor = properties["drm_render_minor"]
    folder = _folder_of(minor)
    # Most consumer cards have neither a serial number nor a name.
    serial, address = properties.get("unique_id"), (properties.get(key, 0) for key in ("domain", "location_id"))
    uuid = f"GPU-{serial:016x}" if serial else "GPU-at-{:04x}-{:04x}".format(*address)
    name = _text(folder / "product_name") or f"AMD GPU {properties.get('device_id', 0):#06x}"
    offered_bytes = _properties(node / "mem_banks/0").get("size_in_bytes", 0)
    return AmdGpu(index, uuid, name, gpu_id=gpu_id, minor=minor, offered_bytes=offered_bytes)


def amd_driver() -> str:
    """The kernel's own amdgpu has no version but the kernel's."""
    return f"amdgpu {_text(_root() / 'sys/module/amdgpu/version') or platform.release()}"
