"""Small requests that show whether a server generates, and how it counts tokens."""

from typing import Any

from hotfire.engines.profile import Stream
from hotfire.load.batches import batch_request
from hotfire.load.markers import Markers
from hotfire.load.request import Expectation, Request
from hotfire.load.workload import encode_body, request_path
from hotfire.matrix.settings import Workload
from hotfire.records.load import TokenRule

PROBE_TOKENS = 4
# Unfinished, and different each time, so that no model has reason to answer them all with nothing.
_OPENINGS = (" Once upon a time there", " The first thing that we", " One two three")
_NOT_FOR_A_PROBE = ("n", "best_of", "stop", "min_tokens", "min_new_tokens", "n_predict", "echo")


def probe_text(number: int) -> str:
    return Markers("probe").of(number) + _OPENINGS[number % len(_OPENINGS)]


def probe_body(workload: Workload, *, with_its_fields: bool) -> dict[str, Any]:
    """What a probe keeps of the workload's `body`: always the model and the fields that it takes out."""
    return {
        name: value
        for name, value in workload.body.items()
        if value is None or name == "model" or (with_its_fields and name not in _NOT_FOR_A_PROBE)
    }


def probe_request(workload: Workload, stream: Stream, fields: dict[str, Any], text: str, max_tokens: int) -> Request:
    if workload.pooled:
        return batch_request(workload.pooled, fields, [text], TokenRule())
    body = encode_body(workload, fields, [{"role": "user", "content": text}], max_tokens)
    return Request(0, request_path(workload), body, Expectation(max_tokens, stream, streams=workload.stream))
