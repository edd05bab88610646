"""The amdgpu driver's files, as a folder tree. They follow what engine doubles write down as their memory."""

import os
import shutil
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

IDLE_BYTES = 20 << 20


def put(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_name("partial").write_text(f"{value}\n")
    path.with_name("partial").replace(path)


class AmdDoubles:
    def __init__(self, folder, sizes_mib):
        self.root, self.held, self.count = folder / "system", folder / "gpus", len(sizes_mib)
        self.kfd = self.root / "sys/class/kfd/kfd"
        self.env = {"HOTFIRE_SYSTEM_ROOT": str(self.root), "GPU_DOUBLE": str(self.held)}
        put(self.root / "dev/kfd", "")
        put(self.kfd / "topology/nodes/0/gpu_id", 0)
        put(self.kfd / "topology/nodes/0/properties", "cpu_cores_count 8\nsimd_count 0\ndrm_render_minor 0")
        put(self.held / "gpus", "\n".join(f"{mib} AMD" for mib in sizes_mib))
        for index, mib in enumerate(sizes_mib):
            node = self.node(index)
            put(node / "gpu_id", 5000 + index)
            own = f"drm_render_minor {128 + 8 * index}\nunique_id {0xABC + index}\ndevice_id {0x74A1}"
            put(node / "properties", f"cpu_cores_count 0\nsimd_count 1216\n{own}")
            put(node / "mem_banks/0/properties", f"heap_type 1\nsize_in_bytes {mib << 20}")
            put(self.card(index) / "mem_info_vram_total", mib << 20)
            put(self.root / f"dev/dri/renderD{128 + 8 * index}", "")
            (self.held / str(index)).mkdir()
        self.update()

    def node(self, index):
        # Past 9, so that they sort by number.
        return self.kfd / f"topology/nodes/{9 + index}"

    def card(self, index):
        return self.root / f"sys/class/drm/renderD{128 + 8 * index}/device"

    def update(self):
        for index in range(self.count):
            files = (
                file for file in (self.held / str(index)).glob("[0-9]*") if Path("/proc", file.name, "exe").exists()
            )
            held = {file.name: int(file.read_text()) for file in files}
            put(self.card(index) / "mem_info_vram_used", IDLE_BYTES + sum(held.values()))
            for pid, size in held.items():
                put(self.kfd / f"proc/{pid}/vram_{5000 + index}", size)
        for folder in self.kfd.glob("proc/*"):
            if not Path("/proc", folder.name, "exe").exists():
                shutil.rmtree(folder)

    def hold(self, index, mib):
        put(self.held / f"{index}/{os.getpid()}", mib << 20)
        self.update()

    @contextmanager
    def following(self):
        stop = threading.Event()

        def follow():
            while not stop.wait(0.01):
                with suppress(OSError):
                    self.update()

        threading.Thread(target=follow, daemon=True).start()
        try:
            yield self
        finally:
            stop.set()
