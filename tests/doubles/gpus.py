"""GPUs of the NVML double in nvml.c. They exist only for a process that is started with `env`."""

import subprocess
from contextlib import contextmanager
from pathlib import Path


def build_libraries(folder):
    source = Path(__file__).with_name("nvml.c")
    for name, flags in (("libnvidia-ml.so.1", []), ("libcuda.so.1", ["-DCUDA"])):
        subprocess.run(["cc", "-shared", "-fPIC", "-w", *flags, "-o", folder / name, source], check=True)
    return folder


class GpuDoubles:
    def __init__(self, libraries, folder, gpus):
        """Each GPU is its MiB, or its MiB and its name."""
        self.folder = folder
        gpus = [gpu if isinstance(gpu, tuple) else (gpu, f"Double {gpu} MiB") for gpu in gpus]
        for index in range(len(gpus)):
            (folder / str(index)).mkdir(parents=True)
        (folder / "gpus").write_text("".join(f"{mib} {name}\n" for mib, name in gpus))
        self.env = {"LD_LIBRARY_PATH": str(libraries), "GPU_DOUBLE": str(folder)}

    @staticmethod
    def uuid(index):
        return f"GPU-00000000-0000-0000-0000-{index:012}"

    @contextmanager
    def stranger(self, index, mib, kind="computes"):
        with subprocess.Popen(["sleep", "600"]) as process:
            try:
                (self.folder / str(index) / f"{process.pid}.{kind}").touch()
                (self.folder / str(index) / str(process.pid)).write_text(str(mib << 20))
                yield process
            finally:
                process.kill()
