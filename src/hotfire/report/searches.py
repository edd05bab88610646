"""What a search found, in words that every kind of report shares."""

from typing import NamedTuple

from hotfire.common.text import counted
from hotfire.common.vocabulary import Verdict
from hotfire.features.stress.sentences import describe_wave
from hotfire.records.searches import ExplainResult, Found, LimitResult, Smallest
from hotfire.report.story import listed

_MOST_DIFFERENCES = 25
_MOST_CHANGES = 8
_NEXT = (
    "give the workaround to {bad} alone, and use hotfire run again. Put it under overrides in the matrix file, "
    "or in your deployment file and add --against HEAD, which keeps the baseline as it is committed"
)


class Lines(NamedTuple):
    answer: str
    details: list[tuple[str, str]]
    # The command that shows the failure again.
    reproduce: str | None = None

    @property
    def facts(self) -> list[tuple[str, str]]:
        """The details and the command, for a report that shows them alike."""
        return [*self.details, *([("reproduce", self.reproduce)] if self.reproduce else [])]


def describe_smallest(load: Smallest) -> str:
    if load.wave:
        return describe_wave(load.wave)
    prompts = "your own prompts" if load.prompts else f"{load.prompt_tokens:,} tokens in"
    return f"{counted(load.requests, 'request')}, {load.concurrency:,} at once, {prompts}, {load.max_tokens:,} out"


def _explanation(result: ExplainResult) -> Lines:
    cure = result.workaround
    with_changes = [each for each in result.history[1:] if str(each.value).startswith("with")]
    tried = dict.fromkeys(f"{each.value} ({each.message})" for each in with_changes)
    in_vain = dict.fromkeys(each.value for each in with_changes if each.verdict is Verdict.FAIL)
    facts = [
        (f"failed check {result.check}", result.message),
        ("settings", listed([each for each in result.settings if each.bad is not None], _MOST_CHANGES)),
        ("flags and defaults in --help", listed(result.flags, _MOST_CHANGES)),
        ("packages", listed(result.packages, _MOST_CHANGES)),
        *((old, f"is gone, and {new} most likely took its place") for old, new in result.successors.items()),
        ("smallest load", result.smallest and result.check != "startup" and describe_smallest(result.smallest)),
        ("no cure", cure and listed(in_vain, _MOST_CHANGES)),
        ("workaround", cure),
        *((f"{flag}, by its --help", text) for flag, text in (cure.help if cure else {}).items()),
        ("it runs with", cure and "; ".join(cure.costs)),
        *(("it leaves", each) for each in (cure.leaves if cure else ())),
        ("not checked with it", cure and ", ".join(cure.unchecked)),
        ("next", cure and _NEXT.format(bad=result.bad)),
        ("to pin it", cure and cure.pip and f"pip_force: [{', '.join(cure.pip)}]"),
        *(("tried", each) for each in ([] if cure else list(tried)[:_MOST_DIFFERENCES])),
        ("engine starts", str(result.starts)),
    ]
    return Lines(result.answer, [(name, str(text)) for name, text in facts if text], result.reproduce)


def search_lines(result: Found) -> Lines:
    if isinstance(result, ExplainResult):
        return _explanation(result)
    if isinstance(result, LimitResult):
        answer = f"{result.axis}: {'; '.join(limit.answer for limit in result.limits)}."
        details = [
            (f"{limit.version} at {limit.first_fail}" if limit.settled else limit.version, limit.message)
            for limit in result.limits
            if limit.message
        ]
        return Lines(answer, details)
    changes = [
        (name, f"{passing or 'none'} where it passes, {failing or 'none'} where it fails")
        for name, (passing, failing) in result.differences.items()
    ]
    facts = [
        (f"failed check {result.check}", result.message),
        ("evidence", result.evidence),
        ("doubt", result.doubt),
        *changes[:_MOST_DIFFERENCES],
        (
            "more",
            f"{len(changes) - _MOST_DIFFERENCES} differences are in bisect.json"
            if changes[_MOST_DIFFERENCES:]
            else None,
        ),
        ("compare", result.compare_url),
    ]
    return Lines(result.answer, [(name, text) for name, text in facts if text], result.reproduce)
