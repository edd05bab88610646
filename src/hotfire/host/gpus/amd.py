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
    # It is a part of the processor, and also computes in the host's memory, which the driver calls GTT.
    uses_gtt: bool

    @property
    def devices(self) -> list[Path]:
        """What a container needs for it."""
        return [_root() / "dev/kfd", _root() / f"dev/dri/renderD{self.minor}"]

    def memory(self) -> GpuMemory | None:
        folder, pools = _folder_of(self.minor), ("vram", "gtt") if self.uses_gtt else ("vram",)
        total, used = ([_number(folder / f"mem_info_{pool}_{key}") for pool in pools] for key in ("total", "used"))
        if None in total or None in used:
            return None
        total_bytes = sum(filter(None, total))
        return GpuMemory(total_bytes, total_bytes - sum(filter(None, used)))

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
        if missing := next((device for device in self.devices if not device.exists()), None):
            return f"GPU {self.index} has no {missing} here (a container needs --device for it)"
        return None


def _folder_of(minor: int) -> Path:
    return _root() / f"sys/class/drm/renderD{minor}/device"


def amd_gpus() -> tuple[AmdGpu, ...]:
    """In ROCm's order. A processor is a node too, and a GPU that a cgroup hides cannot be read."""
    gpus: list[AmdGpu] = []
    for node in sorted((_root() / _KFD / "topology/nodes").glob("[0-9]*"), key=lambda node: int(node.name)):
        properties, gpu_id = _properties(node), _number(node / "gpu_id")
        if gpu_id and properties.get("simd_count") and "drm_render_minor" in properties:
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
    uses_gtt = offered_bytes > 1.1 * (_number(folder / "mem_info_vram_total") or 0)
    return AmdGpu(index, uuid, name, gpu_id=gpu_id, minor=minor, uses_gtt=uses_gtt)


def amd_driver() -> str:
    """The kernel's own amdgpu has no version but the kernel's."""
    return f"amdgpu {_text(_root() / 'sys/module/amdgpu/version') or platform.release()}"
