"""Says in a sentence how responses broke."""

from hotfire.common.text import counted
from hotfire.records.load import Fault, LoadResult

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
    Fault.BAD_RESULT: "had unusable vectors or scores",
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
