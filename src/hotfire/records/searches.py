"""What a search found, as `bisect.json`, `limit.json` and `explain.json` hold it."""

import shlex
from collections.abc import Mapping

from msgspec import Struct

from hotfire.common.vocabulary import Cause, Verdict
from hotfire.records.record import FORMAT
from hotfire.records.stress import Wave


class Attempt(Struct, frozen=True):
    value: str | int | float
    verdict: Verdict
    message: str = ""
    folder: str | None = None


class BisectResult(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    last_good: str | None = None
    first_bad: str | None = None
    # These two are set in place of the two above by --find-fix.
    last_bad: str | None = None
    first_fixed: str | None = None
    confidence: float = 0.0
    trials: int = 0
    # One sentence: the answer, or why there is none.
    answer: str
    found: bool = False
    finished: bool = True
    problem: str | None = None
    suspects: tuple[str, ...] = ()
    candidates: tuple[str, ...] = ()
    check: str | None = None
    cause: Cause | None = None
    message: str | None = None
    evidence: str | None = None
    doubt: str | None = None
    # For each thing that differs: its value where it passes, and where it fails.
    differences: dict[str, tuple[str | None, str | None]] = {}
    compare_url: str | None = None
    reproduce: str | None = None
    history: tuple[Attempt, ...] = ()


class Limit(Struct, frozen=True, kw_only=True):
    version: str
    last_pass: int | float | None
    first_fail: int | float | None
    # The other axes, where the matrix has several values on them.
    row: str = ""
    answer: str
    message: str | None = None
    settled: bool = True
    monotonic: bool = True
    history: tuple[Attempt, ...] = ()


class LimitResult(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    axis: str
    limits: tuple[Limit, ...]
    finished: bool = True


class Difference(Struct, frozen=True):
    """A setting, a flag's default or a package. None where that version does not have it."""

    name: str
    good: str | None
    bad: str | None

    def __str__(self) -> str:
        if self.good is None or self.bad is None:
            return f"{self.name} is gone" if self.bad is None else f"{self.name} is new{self.bad and f' ({self.bad})'}"
        return f"{self.name} went from {self.good or 'nothing'} to {self.bad or 'nothing'}"


def differences_of(good: Mapping[str, str], bad: Mapping[str, str]) -> list[Difference]:
    """What changed its value, then what is new, then what is gone."""
    found = [
        Difference(name, good.get(name), bad.get(name)) for name in {**bad, **good} if good.get(name) != bad.get(name)
    ]
    return sorted(found, key=lambda each: (each.bad is None, each.good is None))


class Workaround(Struct, frozen=True, kw_only=True):
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    pip: tuple[str, ...] = ()
    # Flags and variables to take out.
    remove: tuple[str, ...] = ()
    # On fresh engines, none of which failed.
    runs: int = 0
    costs: tuple[str, ...] = ()
    # The limits that it lowers.
    gives_up: tuple[str, ...] = ()
    # What the engine's --help says of each flag in `args`.
    help: dict[str, str] = {}
    # The version's other failures, which it does not cure.
    leaves: tuple[str, ...] = ()
    # Which of speed, answers and api got no verdict with it.
    unchecked: tuple[str, ...] = ()

    def __str__(self) -> str:
        added = shlex.join([*(f"{name}={value}" for name, value in self.env.items()), *self.args])
        parts = [f"with `{text}`" for text in (added, *self.pip) if text] + [
            f"without `{each}`" for each in self.remove
        ]
        return " and ".join(parts)


class Smallest(Struct, frozen=True, kw_only=True):
    concurrency: int
    prompt_tokens: int
    max_tokens: int
    requests: int
    # The file of the user's requests that it still needs, if generated ones do not show the failure.
    prompts: str | None = None
    # Of a failure of `stress`.
    wave: Wave | None = None
    # The trial that shows it on a fresh engine.
    folder: str = ""


class ExplainResult(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    answer: str
    # Whether the failure showed.
    found: bool = False
    finished: bool = True
    interrupted: bool = False
    good: str = ""
    bad: str = ""
    cell: str | None = None
    # Of its record.
    key: str | None = None
    check: str | None = None
    message: str | None = None
    settings: tuple[Difference, ...] = ()
    flags: tuple[Difference, ...] = ()
    packages: tuple[Difference, ...] = ()
    # For each flag of the matrix that the bad version no longer has, the one that most likely took its place.
    successors: dict[str, str] = {}
    workaround: Workaround | None = None
    smallest: Smallest | None = None
    reproduce: str | None = None
    # Starts of the bad version; `starts` also counts those of the good one.
    trials: int = 0
    starts: int = 0
    history: tuple[Attempt, ...] = ()


Found = BisectResult | LimitResult | ExplainResult
