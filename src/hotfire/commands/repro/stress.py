"""The waves of a stress that failed, as requests for send_requests.py."""

import json
from collections.abc import Iterator

from hotfire.commands.repro.load_files import entry_of
from hotfire.features.stress.confirmation import Fate
from hotfire.features.stress.judgement import comparison_of, inquiries
from hotfire.features.stress.pace import HEAD_START_S, WavePace
from hotfire.features.stress.replay import earlier_waves
from hotfire.features.stress.requests import WaveRequests
from hotfire.load.batches import as_pooled
from hotfire.load.prompt_file import with_its_endpoint
from hotfire.records.record import Record
from hotfire.records.stress import Harm, Ingredient, Wave


def stress_files(record: Record, baseline: Record | None) -> dict[str, str]:
    """The smallest wave comes first. It may have failed only after others, so the first one to fail follows."""
    comparison = comparison_of(record, baseline)
    inquiry = next((each for each in inquiries(comparison) if each.fate is Fate.CONFIRMED), None)
    if inquiry is None:
        return {}
    first = inquiry.suspect.own
    needs_earlier = inquiry.replay is None or inquiry.replay.with_earlier
    waves = [(wave, 0) for wave in earlier_waves(comparison, first.wave) if needs_earlier]
    waves += [*((result.wave, result.lap) for result in inquiry.shown[-1:]), (first.wave, first.lap)]
    checks_answers = inquiry.suspect.harm is Harm.ANSWERS
    batches = (batch for wave, lap in dict.fromkeys(waves) for batch in _batches(record, wave, lap, checks_answers))
    entries = (entry | {"wave": number} for number, batch in enumerate(batches) for entry in batch)
    return {"requests.jsonl": "".join(json.dumps(entry) + "\n" for entry in entries)}


def _batches(record: Record, wave: Wave, lap: int, checks_answers: bool) -> Iterator[list[dict[str, object]]]:
    cell, stressing = record.cell, record.stress
    assert stressing
    workload = as_pooled(with_its_endpoint(cell.settings.workload, cell.folder), record.pooled)
    requests = WaveRequests(wave, lap, stressing, workload, cell.profile)
    right = requests.right_answers(stressing.right_answers) if checks_answers else {}
    at_once = wave.streams - WavePace.of(wave).late_streams
    first, later = range(at_once), range(at_once, wave.requests)
    entries = []
    for number in (*first, *requests.questions, *later):
        entry = entry_of(requests.request(number)) | {"streams": wave.streams + wave.questions}
        entries.append(entry | {"holds": right.get(number, ""), "due_s": 0 if number in first else HEAD_START_S})
    yield entries
    if Ingredient.HANG_UP in wave.ingredients:
        yield [entry_of(requests.refill(number)) | {"streams": wave.streams} for number in range(wave.streams)]
