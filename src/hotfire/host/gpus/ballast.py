"""Makes a large GPU act as a small one, by holding the difference from another process."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from hotfire.common.errors import RunnerError
from hotfire.common.text import excerpt
from hotfire.common.threads import in_background
from hotfire.common.units import MIB, format_size
from hotfire.host.gpus.amd import AmdGpu
from hotfire.host.gpus.gpu import Gpu
from hotfire.host.gpus.lease import Lease

_PATIENCE_S = 60
_TOLERANCE_BYTES = 256 * MIB


class Ballast:
    def __init__(self) -> None:
        self.bytes_by_uuid: dict[str, int] = {}
        self.holders: list[subprocess.Popen[bytes]] = []

    @property
    def was_dropped(self) -> bool:
        return any(holder.poll() is not None for holder in self.holders)


@contextmanager
def hold_ballast(leased: Lease, leave_free_bytes: int | None) -> Iterator[Ballast]:
    ballast = Ballast()
    with ExitStack() as stack:
        for gpu in leased.gpus if leave_free_bytes else ():
            assert leave_free_bytes
            if isinstance(gpu, AmdGpu):
                raise RunnerError("simulate_card_size holds memory through CUDA, and this GPU is AMD's; remove it")
            before = _free_bytes(gpu)
            if before > leave_free_bytes + _TOLERANCE_BYTES:
                if gpu.allows_one_context():
                    raise RunnerError(
                        f"GPU {gpu.index} is in exclusive compute mode, where holding memory would lock the engine "
                        f"out; run sudo nvidia-smi -i {gpu.index} -c DEFAULT, or remove simulate_card_size"
                    )
                ballast.holders.append(stack.enter_context(_holder(gpu, leave_free_bytes, leased)))
                after = _free_bytes(gpu)
                if abs(after - leave_free_bytes) > max(_TOLERANCE_BYTES, leave_free_bytes // 20):
                    raise _failed(gpu, f"{format_size(after)} is free with it, not {format_size(leave_free_bytes)}")
                ballast.bytes_by_uuid[gpu.uuid] = before - after
        yield ballast


def _free_bytes(gpu: Gpu) -> int:
    if (memory := gpu.memory()) is None:
        raise _failed(gpu, "its memory cannot be read")
    return memory.free_bytes


def _failed(gpu: Gpu, why: str) -> RunnerError:
    return RunnerError(
        f"the memory for simulate_card_size could not be held on GPU {gpu.index} ({why}); "
        "check the driver, or remove simulate_card_size"
    )


@contextmanager
def _holder(gpu: Gpu, leave_free_bytes: int, leased: Lease) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(
        [sys.executable, "-I", str(Path(__file__).with_name("ballast_holder.py")), str(leave_free_bytes)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": gpu.uuid if gpu.uuid.startswith("GPU-") else "0"},
        pass_fds=leased.descriptors,
        start_new_session=True,
    ) as holder:
        try:
            assert holder.stdout
            try:
                answer = in_background(holder.stdout.readline).result(_PATIENCE_S)
            except TimeoutError:
                answer = b"the driver did not answer"
            if answer.strip() != b"ready":
                raise _failed(gpu, excerpt(answer) or "the holder died")
            yield holder
        finally:
            holder.kill()
