"""Chooses what to advise, from advice.yaml and the profile. Where neither has anything, it says so."""

import functools
import re
from pathlib import Path

from msgspec import Struct

from hotfire.common.typed_yaml.read import read_table
from hotfire.common.vocabulary import Cause, Phase, Step
from hotfire.engines.profile import Profile


class _Message(Struct, frozen=True, forbid_unknown_fields=True):
    line: str
    text: str
    cause: Cause | None = None
    runner: str | None = None
    engine: str | None = None


class _Advice(Struct, frozen=True, forbid_unknown_fields=True):
    messages: tuple[_Message, ...]
    runner: dict[str, str]
    causes: dict[str, str]
    otherwise: str


@functools.cache
def _table() -> _Advice:
    return read_table(Path(__file__).with_suffix(".yaml"), _Advice)


def for_message(evidence: str, cause: Cause, runner: str | None, profile: Profile | None = None) -> str | None:
    """The advice for these very words, or else for this runner error."""
    fitting = (each for each in _table().messages if each.cause in (None, cause) and each.runner in (None, runner))
    engines = (None, profile and profile.name)
    own = next((each.text for each in fitting if each.engine in engines and re.search(each.line, evidence)), None)
    return own or _table().runner.get(runner or "")


def _own_words(evidence: str) -> str | None:
    """The fix that a message itself gives, for one that hotfire has no advice for."""
    fix = re.search(r"\b(?:Please|Try|Consider|You (?:can|need to|must)|To (?:fix|avoid))\b.{10,250}", evidence)
    if fix is None or re.search(r"(?i)check (the|if)|report|an issue|stack trace|root cause", fix[0]):
        return None
    return f"hotfire has no advice for this message, but it has its own: {fix[0]}"


def advise(
    profile: Profile | None, cause: Cause, phase: Phase | None, step: Step | None, evidence: str = ""
) -> str | None:
    """The advice for a cause, in the engine's own flags if its profile has any."""
    own = profile.advice if profile else {}
    keys = (f"{cause}.{step}", f"{cause}.{phase}", cause)
    found = (advice[key] for advice in (own, _table().causes) for key in keys if key in advice)
    return next(found, None if cause is Cause.NONE else _own_words(evidence) or _table().otherwise)
