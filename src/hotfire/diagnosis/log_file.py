"""Diagnoses a log that comes with no other facts."""

import itertools
import re
from collections.abc import Iterator
from typing import IO

import re2
import webencodings
from msgspec.structs import asdict, replace

from hotfire.common.units import KIB, MIB
from hotfire.common.vocabulary import Cause
from hotfire.diagnosis.lines import LineFinder
from hotfire.diagnosis.scan import Scan
from hotfire.engines.catalog import engine_names, load_profile
from hotfire.engines.profile import Profile
from hotfire.records.failure import Failure

_ONLY_A_TRIAL_CAN_TELL = ("host_limit", "busy_gpu_or_fraction")


class Diagnosis(Failure, frozen=True, kw_only=True):
    """What a log shows. With the cause `none`, the evidence is a runner error or something worth knowing."""

    runner: bool = False


def pieces_of(file: IO[bytes], until: int | None = None) -> Iterator[bytes]:
    while piece := file.read(MIB if until is None else max(0, min(MIB, until - file.tell()))):
        yield piece


def diagnose(file: IO[bytes], profile: Profile | None = None) -> Diagnosis:
    opening = file.read(64 * KIB)
    pieces: Iterator[bytes] = itertools.chain([opening], pieces_of(file))
    # PowerShell redirects to UTF-16. The scan reads UTF-8 as it is, which saves seconds on a large log.
    if (encoding := webencodings.decode(opening, webencodings.UTF8)[1]) is not webencodings.UTF8:
        pieces = (str(text).encode() for text in webencodings.iter_decode(pieces, encoding)[0])
    scan = Scan()
    scan.read(pieces)
    if (found := scan.first_cause() or scan.notice) is None:
        return Diagnosis(cause=Cause.NONE)
    failure = found.failure(profile or _recognise(opening + found.line.before() + found.line.after()))
    if found.cause is Cause.NONE:
        return Diagnosis(cause=Cause.NONE, evidence=failure.evidence, advice=failure.advice)
    is_runners = found.runner is not None and found.runner not in _ONLY_A_TRIAL_CAN_TELL
    cause = Cause.NONE if is_runners and found.cause is Cause.CRASH else found.cause
    return Diagnosis(**asdict(replace(failure, cause=cause)), runner=is_runners)


def _recognise(log: bytes) -> Profile | None:
    """The engine that is named most. Ollama goes first, since its log holds all of llama.cpp's."""
    profiles = [load_profile(name) for name in engine_names()]
    mentions = {p.name: len(re.findall(p.signature.encode(), log)) for p in profiles if p.signature}
    name = "ollama" if mentions.get("ollama") else max(mentions, key=lambda name: mentions[name])
    return load_profile(name) if mentions[name] else None


def line_with(file: IO[bytes], words: str) -> int | None:
    wanted = re2.compile(re2.escape(words.encode()))
    return next((line.number for line in LineFinder().find(pieces_of(file), lambda: wanted)), None)
