"""Says in a sentence what happened in a trial."""

from hotfire.judge.answers import Agreement, describe_pair
from hotfire.judge.oddities import in_answers, in_load, more_degenerate, moved_embeddings
from hotfire.records.load import Fault, LoadResult
from hotfire.records.record import Record
from hotfire.text import counted
from hotfire.units import format_size, format_time
from hotfire.vocabulary import Cause, Phase, Step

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
        return f"{record.cell.title} answers, but does not generate: {problem}"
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


_WHAT_RESPONSES_DID: dict[str, str] = {
    Fault.NO_CONNECTION: "got no connection",
    Fault.HTTP_STATUS: "got an HTTP error",
    Fault.BAD_HTTP: "had invalid HTTP",
    Fault.CUT_OFF: "lost the connection midway",
    Fault.NOT_A_STREAM: "did not stream",
    Fault.BAD_EVENT: "had an unreadable event",
    Fault.ERROR_EVENT: "ended with an error",
    Fault.MIXED_RESPONSES: "had parts of another response",
    Fault.OUT_OF_ORDER: "had events out of order",
    Fault.NO_FINISH_REASON: "gave no finish reason",
    Fault.BAD_FINISH_REASON: "gave a wrong finish reason",
    Fault.NO_TERMINATOR: "lacked the closing event",
    Fault.EMPTY: "had no text",
    Fault.TOO_FEW_TOKENS: "stopped early",
    Fault.TOO_MANY_TOKENS: "ran past max_tokens",
    Fault.PROMPT_CUT: "had the prompt cut short",
    Fault.TOO_LARGE: "grew too large to read",
    Fault.STALLED: "stalled",
    Fault.TIMEOUT: "timed out",
    Fault.ENGINE_DIED: "broke off when the engine died",
}


def describe_faults(load: LoadResult) -> str:
    kinds = ", ".join(f"{count} {_WHAT_RESPONSES_DID[fault]} ({fault})" for fault, count in load.faults.items())
    unsent = f", and {load.unsent} more were never sent" if load.unsent else ""
    example = f"; the first: {load.first_fault.detail}" if load.first_fault else ""
    return f"{load.broken} of {counted(load.sent, 'response')} broke{kinds and f': {kinds}'}{unsent}{example}"


def answer_differences(agreement: Agreement, record: Record, baseline: Record) -> list[str]:
    """A sentence for each way in which a version's answers are worse than its baseline's."""
    now, before = record.probing, baseline.probing
    if not (now and before):
        return []
    found: list[str] = []
    if record.load and baseline.load:
        found += more_degenerate(in_load(record.load), in_load(baseline.load), "responses of the load")
    found = found or list(more_degenerate(in_answers(now.answers), in_answers(before.answers), "answers"))
    if difference := agreement.difference:
        found += [difference.what, describe_pair(difference.pairs[0], baseline.cell.version)]
    if embeddings := moved_embeddings(now.embeddings, before.embeddings):
        found.append(embeddings)
    return [found[0], *(sentence[0].upper() + sentence[1:] for sentence in found[1:])] if found else []
