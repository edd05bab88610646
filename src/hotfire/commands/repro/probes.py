"""The questions and probes that failed, for a reproduction to send again after its load."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hotfire.commands.repro.pooled_requests import pooled_entries
from hotfire.features import probes
from hotfire.features.probes.answers.agreement import Disagreement, agreement_of
from hotfire.features.probes.answers.asking import MOST_STREAMS
from hotfire.features.probes.answers.further.losses import MODES, compare_further
from hotfire.features.probes.answers.pairs import AnswerPair
from hotfire.features.probes.answers.questions import bystanders, long_questions, shipped_prompts, short_questions
from hotfire.features.probes.api.catalog import CHAT, COMPLETIONS, overflowing, probe_behind
from hotfire.features.probes.api.changes import api_changes
from hotfire.features.probes.api.sending import expectation_of
from hotfire.load import pooled
from hotfire.matrix.settings import TASKS
from hotfire.records.probes import Answer, AskMode, Further, Probing
from hotfire.records.record import Record

_MOST_QUESTIONS = 3
_MOST_TASKS = 12


def probe_files(record: Record, baseline: Record | None) -> dict[str, str]:
    """The files to add. None unless a question or a probe failed."""
    now, before = record.probing, baseline and baseline.probing
    if not (now and before):
        return {}
    assert baseline
    losses = compare_further(record, baseline).losses()
    entries = {
        "questions": [*_questions(record, baseline, now), *_further_questions(losses, now, before)],
        "tasks": list(_tasks(losses.get(TASKS), now)),
        "pooled": list(pooled_entries(record, baseline)),
        "probes": list(_probes(record, now, before)),
    }
    if not any(entries.values()):
        return {}
    library = Path(probes.__file__).parent
    return {
        "probes.json": json.dumps(entries, indent=1) + "\n",
        **({"pooled.py": Path(pooled.__file__).read_text()} if entries["pooled"] else {}),
        "probing/__init__.py": "",
        "probing/resend.py": (library / "resend.py").read_text(),
        "probing/dialects.py": (library / "dialects.py").read_text(),
        "probing/reply.py": (library / "reply.py").read_text(),
        "probing/expectations.py": (library / "expectations.py").read_text(),
    }


def _questions(record: Record, baseline: Record, now: Probing) -> Iterator[dict[str, Any]]:
    cell, prompts = record.cell, shipped_prompts()
    difference = agreement_of(record, baseline).difference
    if difference is None:
        return
    assert record.load
    asked = (*short_questions(prompts.alone | prompts.crowd), *long_questions(prompts.long, cell, record.load.sized_by))
    by_name = {question.name: question for question in asked}
    pairs: dict[str, AnswerPair] = {pair.candidate.question: pair for pair in reversed(difference.pairs)}
    clearest = [pair for pair in difference.pairs if pairs[pair.candidate.question] is pair]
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


def _further_questions(losses: Mapping[str, Disagreement], now: Probing, before: Probing) -> Iterator[dict[str, Any]]:
    pairs = [pair for part, loss in losses.items() if part != TASKS for pair in loss.pairs[:_MOST_QUESTIONS]]
    answered = [(pair.baseline, pair.candidate) for pair in pairs]
    # What it never answered, since it died of that or no longer lists the adapter.
    modes = [mode for part, mode in MODES.items() if part in now.deaths or (part in losses and not losses[part].pairs)]
    asked = {answer.asked for answer in (now.further or Further()).answers}
    earlier = (before.further or Further()).answers
    unanswered = [
        old for old in earlier if old.mode in modes and old.asked not in asked and old.request and not old.problem
    ]
    for old, new in [*answered, *((old, None) for old in unanswered[:_MOST_TASKS])]:
        yield {
            "path": CHAT if old.is_chat else COMPLETIONS,
            "body": now.common_fields | ((new or old).request or {}),
            "twice": False,
            "beside": [],
            "right": _in_brief(old),
            "wrong": _in_brief(new or old),
        }


def _tasks(loss: Disagreement | None, now: Probing) -> Iterator[dict[str, Any]]:
    for pair in loss.pairs[:_MOST_TASKS] if loss else ():
        answer = pair.candidate
        body = now.common_fields | (answer.request or {})
        yield {"path": CHAT if answer.is_chat else COMPLETIONS, "body": body, "expect": answer.expect}


def _in_brief(answer: Answer) -> dict[str, Any]:
    return {
        "text": answer.reasoning + answer.text,
        "only_thinks": answer.only_thinks,
        "logprobs": [token.logprob for token in answer.tokens],
    }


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
