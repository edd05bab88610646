"""The numbers by which CUDA knows the GPUs. Run as a program, it prints their UUIDs in that order."""

import ctypes
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress

_PATIENCE_S = 60


def cuda_order() -> list[str]:
    """The GPUs' UUIDs in PCI order, as hexadecimal digits. Empty if CUDA cannot be asked.

    CUDA leaves out a GPU that it cannot use, so the numbers of the later ones are then not NVML's.
    """
    env = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    with suppress(subprocess.SubprocessError):
        program = [sys.executable, "-I", __file__]
        return subprocess.check_output(
            program, env=env, stderr=subprocess.DEVNULL, text=True, timeout=_PATIENCE_S
        ).split()
    return []


def _uuids() -> Iterator[str]:
    cuda = ctypes.CDLL("libcuda.so.1")
    count, device, uuid = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        sys.exit(1)
    for ordinal in range(count.value):
        if cuda.cuDeviceGet(ctypes.byref(device), ordinal) or cuda.cuDeviceGetUuid(uuid, device):
            sys.exit(1)
        yield uuid.raw.hex()


if __name__ == "__main__":
    print(*_uuids())
