"""The load's very requests, with their times, as files for send_requests.py."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path

from hotfire.commands.repro.start_script import PORT
from hotfire.common.errors import UserError
from hotfire.load import pooled
from hotfire.load.batches import as_pooled, source_class
from hotfire.load.forcing import forcing_fields
from hotfire.load.pacing import due_times
from hotfire.load.request import Request
from hotfire.load.workload import RequestSource, request_path
from hotfire.records.load import LoadResult
from hotfire.records.record import Record

_MOST_REQUESTS = 100_000


def load_files(record: Record) -> dict[str, str]:
    cell, load = record.cell, record.load or LoadResult(sent=0, complete=0)
    workload = as_pooled(cell.settings.workload, record.pooled)
    timeouts, stream = cell.settings.timeouts, cell.profile.stream
    fields = load.common_fields or {"model": cell.model, **forcing_fields(cell.profile, workload.body), **workload.body}
    source = source_class(workload)(
        workload,
        cell.concurrency,
        fields,
        stream=stream,
        sized_by=load.sized_by,
        counted_by=load.counted_by,
        folder=Path(cell.folder),
        forcing=cell.profile.force_length,
        salt=load.salt,
    )
    if load.prompts_id and load.prompts_id != source.prompts_id:
        raise UserError(f"{workload.prompts}: has changed since {cell.id} ran; restore it, or run the cell again")
    count = min(_MOST_REQUESTS, source.planned or max(load.sent, cell.concurrency))
    entries = itertools.islice(_entries(source), count)
    settings = {
        "port": PORT,
        "health": cell.profile.health,
        "path": request_path(workload),
        "pooled": workload.pooled,
        "model": fields.get("model"),
        "model_id": cell.profile.model_id,
        "concurrency": cell.concurrency,
        "finish_reasons": stream.finish_reasons,
        "terminator": stream.terminator,
        "length_forced": source.length_forced,
        "startup_s": timeouts.startup,
        "request_s": timeouts.request,
    }
    return {
        "load.json": json.dumps(settings, indent=2) + "\n",
        "requests.jsonl": "".join(json.dumps(entry) + "\n" for entry in entries),
        **({"pooled.py": Path(pooled.__file__).read_text()} if workload.pooled else {}),
    }


def _entries(source: RequestSource) -> Iterator[dict[str, object]]:
    workload, arrivals = source.workload, source.traffic.arrivals if source.traffic else ()
    times = due_times(workload, source.planned, arrivals) if workload.is_open_loop else itertools.repeat(None)
    for number, due_s in enumerate(times):
        request = source.request(number)
        yield entry_of(request) | ({} if due_s is None else {"due_s": round(due_s, 6)})
        while request.next_turn:
            request = request.next_turn("")
            yield entry_of(request) | {"follows": True}


def entry_of(request: Request) -> dict[str, object]:
    expectation = request.expectation
    return {
        "path": request.path,
        "body": json.loads(request.body),
        "max_tokens": expectation.max_tokens,
        "length_forced": expectation.length_forced,
        "may_be_empty_after": ["length"] * expectation.may_call_tools + ["stop"] * expectation.may_stop_at_once,
        "least_prompt_tokens": expectation.least_prompt_tokens,
        "hang_up_after": request.hang_up_after,
        "hang_up_s": request.hang_up_s,
    }
