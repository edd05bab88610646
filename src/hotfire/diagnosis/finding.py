"""A line that shows a cause, and what its surroundings say of the step and the sizes."""

import re
from dataclasses import dataclass, replace

from hotfire.common.text import excerpt
from hotfire.common.vocabulary import OUT_OF_MEMORY, Cause, Phase, Step
from hotfire.diagnosis.advice import advise, for_message
from hotfire.diagnosis.lines import LogLine
from hotfire.diagnosis.patterns import last_position, patterns, position
from hotfire.engines.profile import Profile
from hotfire.records.failure import Failure

_EVIDENCE_CHARACTERS = 600
# About one traceback.
_SHORTLY_BEFORE_BYTES = 8192

# The runner errors that a new version can bring with it, as when it runs as another user.
MAY_BE_THE_VERSIONS = frozenset({"permission", "read_only", "open_files", "threads", "compiler", "terminated"})


@dataclass(frozen=True)
class LogFinding:
    cause: Cause
    runner: str | None
    line: LogLine
    # Where in the line's text the cause stands.
    column: int
    was_serving: bool

    def refined(self) -> "LogFinding":
        for rule in patterns().refinements:
            if position((rule.line,), self.line.text) is None or (rule.at_startup and self.was_serving):
                continue
            if rule.after is None or position((rule.after,), self.line.before()[-_SHORTLY_BEFORE_BYTES:]) is not None:
                runner = rule.runner or (None if rule.cause else self.runner)
                return replace(self, cause=rule.cause or self.cause, runner=runner)
        return self

    @property
    def evidence(self) -> str:
        """The part that holds the cause: progress bars and JSON put many lines in one."""
        breaks = re.compile(rb"\r|\\n" if b'{"' in self.line.text[: self.column] else rb"\r")
        head = breaks.split(self.line.text[: self.column + 1])[-1]
        tail = breaks.split(self.line.text[self.column + 1 :])[0]
        shortened = head if len(head) < _EVIDENCE_CHARACTERS // 2 else b"..." + head[-_EVIDENCE_CHARACTERS // 3 :]
        return excerpt(shortened + tail, _EVIDENCE_CHARACTERS)

    @property
    def phase(self) -> Phase:
        """The phase, as far as the log alone tells. Ollama can be back at start-up after it has served."""
        before = self.line.before()
        if last_step(before):
            return Phase.STARTUP
        # The traceback of the request loop often follows that of the exception which it caught.
        at_work = position(patterns().at_work, before[-_SHORTLY_BEFORE_BYTES:] + self.line.after()) is not None
        return Phase.LOAD if self.was_serving or at_work else Phase.STARTUP

    def failure(self, profile: Profile | None, phase: Phase | None = None, *, in_log: bool = True) -> Failure:
        phase = phase or self.phase
        step = last_step(self.line.before()) if phase is Phase.STARTUP else None
        sized = self.cause in OUT_OF_MEMORY
        return Failure(
            cause=self.cause,
            phase=phase,
            step=step,
            evidence=self.evidence,
            line=self.line.number if in_log else None,
            requested_bytes=self._size("requested") if sized else None,
            free_bytes=self._size("free") if sized else None,
            advice=for_message(self.evidence, self.cause, self.runner, profile)
            or advise(profile, self.cause, phase, step, self.evidence),
        )

    def _size(self, kind: str) -> int | None:
        next_lines = b"\n".join(self.line.after().split(b"\n")[:6])
        for text in (self.line.text, next_lines):
            for pattern in patterns().sizes[kind]:
                if (match := re.search(pattern.encode(), text)) and re.fullmatch(rb"\d{1,20}\.?\d*", match[1]):
                    return int(float(match[1]) * 1024 ** (b"KMGT".find(match[2][:1] or b"b") + 1))
        return None


def last_step(log: bytes) -> Step | None:
    """The start-up step that this stretch of log ends in. None once it has begun to serve."""
    at, step = max((last_position(texts, log), step) for step, texts in patterns().steps.items())
    return step if at >= 0 and position(patterns().serving, log[at:]) is None else None
