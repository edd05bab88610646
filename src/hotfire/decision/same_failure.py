"""Answers "does this fail in the way that we are after?", for a run's exit code and for every search."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from hotfire.common.vocabulary import Cause, Verdict, worst
from hotfire.records.load import Fault
from hotfire.records.results import CellResult, Requests


class Symptom(NamedTuple):
    """A failed check, and the cause of the trial that failed it."""

    check: str
    cause: Cause
    # Where streams broke with no cause: how, and the words of the first.
    fault: Fault | None = None
    gist: str = ""
    # Of `stress`: its step.
    part: str = ""

    def is_like(self, other: "Symptom") -> bool:
        """Whether both may be one failure.

        Where both have the engine's words, those decide: versions reword an error, and send it in several ways.
        """
        if self.part or other.part:
            # One fault may break responses in one trial, and kill the engine in the next.
            return (self.check, self.part) == (other.check, other.part)
        own, others = (set(re.findall(r"\w{4,}", each.gist)) for each in (self, other))
        same_fault = None in (self.fault, other.fault) or self.fault is other.fault
        return self[:2] == other[:2] and (bool(own & others) if own and others else same_fault)


class Judgement(NamedTuple):
    verdict: Verdict
    message: str = ""


def symptoms(result: CellResult) -> list[Symptom]:
    failed = result.checks_that_are(Verdict.FAIL)
    found = [Symptom(name, cause) for name, check in failed.items() for cause in check.causes or (result.cause,)]
    if result.stress and (steps := result.stress.failed_steps):
        of_stress = [each for each in found if each.check == result.stress_check]
        found = [each for each in found if each not in of_stress]
        found += [each._replace(part=step) for each in of_stress for step in steps]
    return [each for symptom in found for each in _by_fault(symptom, result.requests)]


def _by_fault(symptom: Symptom, requests: Requests) -> list[Symptom]:
    """One symptom for each way in which the streams broke, the commonest first."""
    if symptom != Symptom("complete", Cause.NONE) or not requests.faults:
        return [symptom]
    words = gist(requests.first_fault.said) if requests.first_fault else ""
    faults = sorted(requests.faults, key=requests.faults.__getitem__, reverse=True)
    return [symptom._replace(fault=fault, gist=words) for fault in faults]


def gist(message: str) -> str:
    """A message without its numbers and marks."""
    return " ".join(re.findall(r"[a-z]{2,}", message.lower()))


@dataclass(frozen=True)
class Sought:
    """The failures that count: one symptom that a search holds fixed, or those that `--fail-on` names, or any."""

    names: tuple[str, ...] = ()
    symptom: Symptom | None = None

    def matches(self, symptom: Symptom) -> bool:
        if self.symptom:
            return symptom.is_like(self.symptom)
        return not self.names or symptom.check in self.names or symptom.cause in self.names

    def judge(self, result: CellResult, *, is_baseline: bool = False) -> Judgement:
        """`fail` if the cell fails in this way, `pass` if it shows that it does not, and otherwise `unknown`."""
        if found := next(filter(self.matches, symptoms(result)), None):
            return Judgement(Verdict.FAIL, result.checks[found.check].message)
        if self.symptom and result.stress and self.symptom.part in result.stress.held_steps:
            return Judgement(Verdict.PASS)
        watched = [result.checks[self.symptom.check]] if self.symptom else list(result.checks.values())
        verdict = worst(check.verdict for check in watched)
        served = not (result.trouble or result.failure or result.requests.faults or result.requests.unsent)
        # A comparison does not apply to the baseline itself.
        if verdict is Verdict.PASS or (verdict is Verdict.SKIP and is_baseline and served):
            return Judgement(Verdict.PASS)
        reasons = (*result.checks_that_are(Verdict.FAIL).values(), *(c for c in watched if c.verdict is verdict))
        return Judgement(Verdict.UNKNOWN, reasons[0].message)
