"""Says in a sentence how an engine failed."""

from hotfire.common.text import counted
from hotfire.common.units import format_size, format_time
from hotfire.common.vocabulary import Cause, Phase, Step
from hotfire.records.record import Record

WHAT_IT_DID = {
    Cause.GPU_OOM: "ran out of GPU memory",
    Cause.HOST_OOM: "ran out of host memory",
    Cause.DOES_NOT_FIT: "gave up for lack of memory",
    Cause.UNSUPPORTED_GPU: "could not use this GPU",
    Cause.SHARED_MEMORY: "ran out of shared memory",
    Cause.BAD_CONFIG: "rejected its settings",
    Cause.MODEL_UNAVAILABLE: "could not get its model",
    Cause.CRASH: "crashed",
    Cause.HANG: "hung",
}
WHILE = {
    Step.WEIGHTS: "while loading the weights",
    Step.PROFILING: "in the profiling run",
    Step.KV_ALLOCATION: "while allocating the KV cache",
    Step.GRAPH_CAPTURE: "while capturing CUDA graphs",
    Step.TUNING: "while tuning kernels",
}


def _when(record: Record) -> str:
    failure, marks = record.failure, record.memory.timeline.marks_s
    assert failure
    if failure.phase is Phase.AFTER_LOAD:
        return "after the load"
    if failure.phase is not Phase.LOAD:
        return "at start-up" + (f", {WHILE[failure.step]}" if failure.step else "")
    load = record.load
    if load and load.first_fault and not load.stalled and "load" in marks:
        return f"{format_time(load.first_fault.at_s)} into the load"
    return "during the load"


def describe_failure(record: Record) -> str:
    """Says how the engine failed.

    As in: lmdeploy v0.5.0 ran out of GPU memory 41 s into the load (30 streams, 12 of 60 responses broken).
    """
    failure, load = record.failure, record.load
    if failure is None:
        problem = next(
            (probe.problem for probe in (record.startup, record.after_load) if probe and probe.problem), None
        )
        what = {"embeddings": "embed", "rerank": "rerank"}.get(record.pooled or "", "generate")
        return f"{record.cell.title} answers, but does not {what}: {problem}"
    details = []
    if failure.requested_bytes:
        free = f" with {format_size(failure.free_bytes)} free" if failure.free_bytes is not None else ""
        details.append(f"it asked for {format_size(failure.requested_bytes)}{free}")
    if load and failure.phase is not Phase.STARTUP:
        details.append(f"{counted(record.cell.concurrency, 'stream')}, {load.broken} of {load.sent} responses broken")
    sentence = f"{record.cell.title} {WHAT_IT_DID[failure.cause]} {_when(record)}"
    if failure.cause is Cause.CRASH and record.outlived_load:
        sentence = f"{record.cell.title} had a fatal error {_when(record)}, and went on answering"
    return sentence + (f" ({'; '.join(details)})" if details else "")
