"""A program that fills the one GPU it can see until only the given bytes are free, and holds that.

It prints `ready` or an error, and exits when its standard input closes, so it cannot outlive hotfire.
"""

import ctypes
import sys

_GRANULE_BYTES = 2 << 20
_LARGEST_PIECE_BYTES = 4 << 30


def fill(leave_free_bytes: int) -> None:
    cuda = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: object) -> None:
        if code := getattr(cuda, name)(*arguments):
            raise OSError(f"{name} gave CUDA error {code}")

    device, context = ctypes.c_int(), ctypes.c_void_p()
    free, total, address = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_uint64()
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(device), 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    call("cuCtxSetCurrent", context)
    call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    # Counted down, not read again: under WSL an allocation need not lower what is free.
    excess = (free.value - leave_free_bytes) // _GRANULE_BYTES * _GRANULE_BYTES
    while excess > 0:
        call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(min(excess, _LARGEST_PIECE_BYTES)))
        excess -= _LARGEST_PIECE_BYTES


if __name__ == "__main__":
    try:
        fill(int(sys.argv[1]))
    except (OSError, AttributeError) as error:
        print(error, flush=True)
    else:
        print("ready", flush=True)
        sys.stdin.read()
