"""Reads a log once, and keeps the first line of each kind that the engine did not get over.

It searches only for lines that could still change the answer. That is what keeps a log with millions of
request lines, or of the same error, from costing a Python call for each.
"""

import functools
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from hotfire.common.vocabulary import OUT_OF_MEMORY, Cause, Phase
from hotfire.diagnosis.finding import MAY_BE_THE_VERSIONS, LogFinding
from hotfire.diagnosis.lines import LineFinder, LogLine
from hotfire.diagnosis.patterns import Sign, any_of, patterns, position

# How far a recovery may stand from the allocation that it got over. Ollama logs a whole failed load between.
_RECOVERY_LINES = 200
_TOLERATED_LINES = 150
_ASIDE_LINES = 2
# An engine that was ready afterwards, or served on, was not stopped by these.
_SURVIVABLE = frozenset(Cause) - OUT_OF_MEMORY - {Cause.CRASH, Cause.HANG}


class Scan:
    def __init__(self) -> None:
        self._patterns = patterns()
        self._lines = LineFinder()
        self._signs: dict[Sign, LogFinding] = {}
        self._hint: LogFinding | None = None
        self._exception: LogFinding | None = None
        self._death: LogFinding | None = None
        # The first line in which the engine shortened something and went on.
        self.notice: LogFinding | None = None
        self._serving = False
        self._tolerated_until = 0
        self._aside_at = -_ASIDE_LINES

    @property
    def recent(self) -> bytes:
        return self._lines.recent

    def read(self, pieces: Iterable[bytes]) -> None:
        for line in self._lines.find(pieces, self._wanted):
            self._take(line)

    def became_ready(self) -> None:
        """Forgets all but a lack of memory and a fatal error: the caller saw the engine generate in spite of it."""
        self._death = None
        self._signs = {sign: found for sign, found in self._signs.items() if _outweighs_an_answer(sign)}
        self._served()

    def out_of_memory(self) -> LogFinding | None:
        return next((found.refined() for found in self._signs.values() if found.cause in OUT_OF_MEMORY), None)

    def despite_answers(self) -> LogFinding | None:
        """A failure that counts even though the engine still answers."""
        return self.out_of_memory() or self.fatal()

    def fatal(self) -> LogFinding | None:
        return next((found for sign, found in self._signs.items() if sign.fatal), None)

    def first_cause(self, *, failed: bool = False) -> LogFinding | None:
        """The first line that explains a failure.

        With `failed`, the caller knows that the engine stopped working, whatever the log says.
        """
        found = self._first_cause(failed)
        return found and found.refined()

    def _first_cause(self, failed: bool) -> LogFinding | None:
        if self._signs:
            return min(self._signs.values(), key=self._was_got_over)
        if self._hint and (failed or self._death or self._exception):
            return self._hint
        found = self._exception or self._death
        if found and found.phase is Phase.STARTUP and position(self._patterns.refusals, found.line.text) is not None:
            return replace(found, cause=Cause.BAD_CONFIG)
        return found

    def _was_got_over(self, found: LogFinding) -> bool:
        """Whether a finding did not stop the engine.

        An engine that was serving, or went on to run short of memory, had done without that module or kernel.
        """
        if found.runner == "install" and found.was_serving:
            return True
        if found.runner in MAY_BE_THE_VERSIONS:
            # A process that is told to stop often stumbles on its way out.
            others = (sign for sign in self._signs if found.runner != "terminated" or sign.cause is not Cause.CRASH)
            return any(sign.runner is None for sign in others) or self.fatal() is not None
        optional = found.runner == "install" or (found.cause is Cause.UNSUPPORTED_GPU and not found.runner)
        return optional and any(sign.cause in (*OUT_OF_MEMORY, Cause.DOES_NOT_FIT) for sign in self._signs)

    def _wanted(self) -> Any:
        open_to_doubt = self._hint or self._exception or any(map(_is_survivable, self._signs))
        return _search(
            frozenset(self._signs),
            self._hint is None,
            self._exception is None,
            self._death is None,
            not self._serving or bool(open_to_doubt and not self._death),
            self.notice is None,
        )

    def _take(self, line: LogLine) -> None:
        known, text = self._patterns, line.text
        if (echo := position(known.echoes, text)) is not None:
            text = text[:echo]
            if not self._wanted().search(text):
                return
        if position(known.recoveries, text) is not None:
            self._recovered(line, _RECOVERY_LINES)
        elif position(known.asides, text) is not None:
            self._aside_at = line.number
            self._recovered(line, _ASIDE_LINES)
        elif position(known.tolerated, text) is not None:
            self._tolerated_until = line.number + _TOLERATED_LINES
            self._take_failure(line, text)
        elif position(known.serving, text) is not None:
            self._served()
        elif (column := position(known.notices, text)) is not None:
            self.notice = self.notice or LogFinding(Cause.NONE, None, line, column, self._serving)
        elif position(known.harmless, text) is None or _fatal_sign().search(text):
            self._take_failure(line, text)

    def _take_failure(self, line: LogLine, text: bytes) -> None:
        known = self._patterns
        warning = position(known.warnings, text)

        def found(cause: Cause, column: int, runner: str | None = None) -> LogFinding:
            return LogFinding(cause, runner, line, column, self._serving)

        death = position(known.deaths, text)
        if death is not None and not self._death:
            self._death = found(Cause.CRASH, death)
        if position(known.guesses, text) is not None:
            return
        tolerated = line.number < self._tolerated_until and death is None
        for sign in (*known.signs, *known.hints) if _any_sign().search(text) else ():
            if (column := position(sign.patterns, text)) is None:
                continue
            if line.number == self._aside_at + 1 and sign.cause in OUT_OF_MEMORY:
                return
            warned = warning is not None and warning < column and not sign.even_as_warning
            if sign.only_first and (self._signs or self._hint or self._exception or self._death):
                self._death = self._death or found(Cause.CRASH, column)
            elif sign in known.hints or warned or (tolerated and not sign.fatal):
                # A warning of a missing optional module or a full disk is too common to explain a death.
                if not self._hint and not sign.runner:
                    self._hint = found(sign.cause, column)
                self._tolerated_until = 0
            elif sign not in self._signs and not (sign.runner in MAY_BE_THE_VERSIONS and self._died_before(line)):
                self._signs[sign] = found(sign.cause, column, sign.runner)
            return
        if (column := position(known.exceptions, text)) is not None and (warning is None or warning > column):
            self._tolerated_until = 0
            if (
                not tolerated
                and not self._exception
                and (death is None or (self._death and self._death.line.number == line.number))
            ):
                self._exception = found(Cause.CRASH, column)

    def _died_before(self, line: LogLine) -> bool:
        """Whether an exception had already ended the engine, so that this line is from its clean-up."""
        return bool(
            self._exception and self._death and self._exception.line.number < self._death.line.number < line.number
        )

    def _served(self) -> None:
        if not self._serving and not self._death:
            self._signs = {sign: found for sign, found in self._signs.items() if not sign.lasting}
        self._serving = True
        self._tolerated_until = 0
        if not self._death:
            self._hint = self._exception = None
            self._signs = {sign: found for sign, found in self._signs.items() if not _is_survivable(sign)}

    def _recovered(self, line: LogLine, reach: int) -> None:
        """Forgets what was found in the last `reach` lines."""

        def stands(found: LogFinding | None) -> bool:
            return found is not None and line.number - found.line.number > reach

        self._signs = {sign: found for sign, found in self._signs.items() if stands(found) or sign.fatal}
        self._hint, self._exception, self._death = (
            found if stands(found) else None for found in (self._hint, self._exception, self._death)
        )


def _is_survivable(sign: Sign) -> bool:
    return not (sign.fatal or sign.lasting) and (sign.cause in _SURVIVABLE or sign.runner is not None)


def _outweighs_an_answer(sign: Sign) -> bool:
    return sign.fatal or sign.cause in OUT_OF_MEMORY


@functools.cache
def _any_sign() -> Any:
    """One pattern for all signs.

    Most lines that get this far are ordinary exceptions, and one search spares them one for each sign.
    """
    return any_of(tuple(text for sign in (*patterns().signs, *patterns().hints) for text in sign.patterns))


@functools.cache
def _fatal_sign() -> Any:
    return any_of(tuple(text for sign in patterns().signs if sign.fatal for text in sign.patterns))


@functools.cache
def _search(found: frozenset[Sign], hints: bool, exceptions: bool, deaths: bool, serving: bool, notices: bool) -> Any:
    known = patterns()
    groups = [
        *(sign.patterns for sign in known.signs if sign not in found),
        *(sign.patterns for sign in known.hints if hints),
        known.exceptions if exceptions else (),
        known.deaths if deaths else (),
        known.serving if serving else (),
        known.recoveries if found or not (hints and exceptions and deaths) else (),
        known.notices if notices else (),
        known.asides,
        known.tolerated,
    ]
    return any_of(tuple(text for group in groups for text in group))
