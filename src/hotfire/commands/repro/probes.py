"""The questions and probes that failed, for a reproduction to send again after its load."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hotfire.features import probes
from hotfire.features.probes.answers.agreement import judge_answers
from hotfire.features.probes.answers.asking import MOST_STREAMS
from hotfire.features.probes.answers.pairs import AnswerPair
from hotfire.features.probes.answers.questions import bystanders, long_questions, shipped_prompts, short_questions
from hotfire.features.probes.api.catalog import overflowing, probe_behind
from hotfire.features.probes.api.changes import api_changes
from hotfire.features.probes.api.sending import expectation_of
from hotfire.records.probes import Answer, AskMode, Probing
from hotfire.records.record import Record

_MOST_QUESTIONS = 3


def probe_files(record: Record, baseline: Record | None) -> dict[str, str]:
    """The files to add. None unless a question or a probe failed."""
    now, before = record.probing, baseline and baseline.probing
    if not (now and before):
        return {}
    entries = {"questions": list(_questions(record, now, before)), "probes": list(_probes(record, now, before))}
    if not any(entries.values()):
        return {}
    library = Path(probes.__file__).parent
    return {
        "probes.json": json.dumps(entries, indent=1) + "\n",
        "probing/__init__.py": "",
        "probing/resend.py": (library / "resend.py").read_text(),
        "probing/dialects.py": (library / "dialects.py").read_text(),
        "probing/reply.py": (library / "reply.py").read_text(),
        "probing/expectations.py": (library / "expectations.py").read_text(),
    }


def _questions(record: Record, now: Probing, before: Probing) -> Iterator[dict[str, Any]]:
    cell, prompts = record.cell, shipped_prompts()
    difference = judge_answers(now.answers, before.answers, cell.limits.answer_drift).difference
    assert record.load
    asked = (*short_questions(prompts.alone | prompts.crowd), *long_questions(prompts.long, cell, record.load.sized_by))
    by_name = {question.name: question for question in asked}
    pairs: dict[str, AnswerPair] = {
        pair.candidate.question: pair for pair in reversed(difference.pairs if difference else ())
    }
    clearest = [pair for pair in (difference.pairs if difference else ()) if pairs[pair.candidate.question] is pair]
    for pair in (pair for pair in clearest[:_MOST_QUESTIONS] if pair.candidate.question in by_name):
        answer, question = pair.candidate, by_name[pair.candidate.question]
        others = bystanders(min(cell.concurrency, MOST_STREAMS) - 1 if answer.mode is AskMode.CROWD else 0, cell)
        yield {
            "path": question.path,
            "body": question.body(now.common_fields, with_logprobs=bool(pair.baseline.tokens)),
            "twice": answer.mode is AskMode.WARM,
            "beside": [[other.path, other.body(now.common_fields, with_logprobs=False)] for other in others],
            "right": _in_brief(pair.baseline),
            "wrong": _in_brief(answer),
        }


def _in_brief(answer: Answer) -> dict[str, Any]:
    return {"text": answer.reasoning + answer.text, "logprobs": [token.logprob for token in answer.tokens]}


def _probes(record: Record, now: Probing, before: Probing) -> Iterator[dict[str, Any]]:
    cell, settings = record.cell, record.cell.settings.probes
    changes = [each for each in api_changes(now.api, before.api, settings.skip) if each.is_promised or settings.strict]
    names = {change.probe for change in changes} | {now.death and now.death.probe}
    earlier = {result.name: result for result in before.api}
    for probe in filter(None, (probe_behind(result) for result in before.api if result.name in names)):
        lost = [change.field for change in changes if change.probe == probe.name and change.field]
        yield {
            "name": probe.name,
            "path": probe.path_for(cell.profile.metrics.path),
            "body": overflowing(probe, record.capacity.context_tokens).requests(now.common_fields)[0],
            "expect": expectation_of(probe),
            "status": earlier[probe.name].status,
            "fields": {path: earlier[probe.name].fields[path] for path in lost},
        }
