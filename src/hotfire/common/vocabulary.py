"""The words that matrices, records and results share. Their values are part of the public contract."""

from collections.abc import Iterable
from enum import IntEnum, StrEnum
from typing import Literal

GpuVendor = Literal["nvidia", "amd"]
# On each container, volume and pod that hotfire makes.
OWNER_LABEL = "hotfire.owner"
# Actions Runner Controller runs a job's steps only in a container.
JOB_IMAGE = "python:3.13"


class Verdict(StrEnum):
    """How a check, a cell or a run turned out. Listed from the best to the worst."""

    SKIP = "skip"
    PASS = "pass"
    UNKNOWN = "unknown"
    FAIL = "fail"


def gravity(verdict: Verdict) -> int:
    """Higher for a worse verdict."""
    return list(Verdict).index(verdict)


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=gravity, default=Verdict.SKIP)


class Cause(StrEnum):
    GPU_OOM = "gpu_oom"
    HOST_OOM = "host_oom"
    DOES_NOT_FIT = "does_not_fit"
    UNSUPPORTED_GPU = "unsupported_gpu"
    SHARED_MEMORY = "shared_memory"
    BAD_CONFIG = "bad_config"
    MODEL_UNAVAILABLE = "model_unavailable"
    CRASH = "crash"
    HANG = "hang"
    NONE = "none"


OUT_OF_MEMORY = frozenset({Cause.GPU_OOM, Cause.HOST_OOM})


class Phase(StrEnum):
    STARTUP = "startup"
    LOAD = "load"
    AFTER_LOAD = "after_load"


class Step(StrEnum):
    """What an engine does while it starts."""

    WEIGHTS = "weights"
    PROFILING = "profiling"
    KV_ALLOCATION = "kv_allocation"
    GRAPH_CAPTURE = "graph_capture"
    TUNING = "tuning"


class StressStep(StrEnum):
    """The steps of the check `stress`, in the order in which they are sent."""

    CONTEXT = "context"
    SEQUENCES = "sequences"
    KV_POOL = "kv_pool"
    ABORTS = "aborts"
    FEATURES = "features"
    SOAK = "soak"
    MIXED = "mixed"


class ExitCode(IntEnum):
    PASSED = 0
    FAILED = 1
    USAGE = 2
    UNTESTED = 125
    INTERRUPTED = 130
