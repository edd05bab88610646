"""The answer of `hotfire diagnose`, in words."""

from hotfire.common.text import inert
from hotfire.common.units import format_size
from hotfire.common.vocabulary import Cause, Phase
from hotfire.diagnosis.log_file import Diagnosis
from hotfire.features.survival.sentences import WHAT_IT_DID, WHILE
from hotfire.records.failure import Failure


def diagnosis_as_text(failure: Failure) -> str:
    is_runners = isinstance(failure, Diagnosis) and failure.runner
    if failure.cause is Cause.NONE and not failure.evidence:
        return (
            "none: this log shows no failure of the engine itself. Requests that a live engine refused do not count, "
            "and a kill by the kernel leaves no line; "
            "docker inspect (OOMKilled) or dmesg would show that."
        )
    when = "at start-up" if failure.phase is Phase.STARTUP else "while serving"
    step = f", {WHILE[failure.step]}" if failure.step else ""
    sizes = {"asked for": failure.requested_bytes, "free": failure.free_bytes}
    what = f"the engine {WHAT_IT_DID.get(failure.cause, 'was stopped or held up')} {when}{step}"
    if failure.cause is Cause.NONE and not is_runners:
        what = "the engine did not fail, but it cut or refused something"
    lines = [
        f"{failure.cause}: {what}." + (" That is a problem of the host, and not of the engine." if is_runners else ""),
        f"  log line {failure.line}: {failure.evidence}" if failure.line else f"  log: {failure.evidence}",
        *(f"  {name}: {format_size(size)}" for name, size in sizes.items() if size is not None),
        f"  advice: {failure.advice}",
    ]
    return inert("\n".join(lines))
