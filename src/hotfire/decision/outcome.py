"""How one test turned out for one trial."""

from msgspec import Struct

from hotfire.common.vocabulary import Cause, Verdict


class Subject(Struct, frozen=True):
    trial: str
    check: str
    # One check may be several tests.
    test: str


def part_of(subject: Subject) -> str:
    """The name of its test function."""
    return subject.test.partition("[")[0].rpartition("::")[2]


class CheckOutcome(Struct, frozen=True):
    subject: Subject
    verdict: Verdict
    message: str = ""
    # Skipped because the engine had failed. That stands only if some check says so.
    already_failed: bool = False
    against_baseline: bool = False
    # A comparison that --gate left out, for the baseline's own failure.
    excused: bool = False
    # It was judged only to see whether the verdict asks for more trials.
    provisional: bool = False
    warnings: tuple[str, ...] = ()
    is_shipped: bool = False
    # Which of its ways to fail this was, for a check that has several.
    kind: str = ""
    # Where that is not the cause in the record.
    cause: Cause | None = None
