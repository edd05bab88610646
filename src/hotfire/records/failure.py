"""How an engine failed."""

from msgspec import Struct

from hotfire.common.vocabulary import Cause, Phase, Step


class Failure(Struct, frozen=True, kw_only=True):
    """How the engine itself failed."""

    cause: Cause
    phase: Phase | None = None
    step: Step | None = None
    evidence: str | None = None
    line: int | None = None
    requested_bytes: int | None = None
    free_bytes: int | None = None
    advice: str | None = None

    @property
    def in_brief(self) -> str:
        return ": ".join(filter(None, [self.cause, self.evidence]))
