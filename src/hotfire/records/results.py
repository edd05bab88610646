"""The verdicts of a run, as `results.json` holds them."""

from msgspec import Struct

from hotfire.common.shipped_checks import SHIPPED_PREFIX
from hotfire.common.vocabulary import Cause, Verdict
from hotfire.records.failure import Failure
from hotfire.records.load import Example, Fault, Latency, Pressure
from hotfire.records.memory import GpuUsage, Host
from hotfire.records.record import FORMAT, Capacity, Environment
from hotfire.records.stress import StressSummary


class CheckResult(Struct, frozen=True, omit_defaults=True):
    verdict: Verdict
    message: str
    known: bool = False
    reason: str = ""
    # It failed in a comparison with the baseline.
    against_baseline: bool = False
    # --gate left its comparison out, for the baseline's own failure.
    excused: bool = False
    # Which of its ways to fail this was, for a check that has several.
    kind: str = ""
    # It was judged against the baseline, whatever came of that.
    compared: bool = False
    # Of a check that failed: why another of its tests or trials could not be judged.
    not_judged: str = ""
    # With `repeat`, or where it is not the cell's, the causes of the trials that failed it.
    causes: tuple[Cause, ...] = ()
    # Of a user's check that is several tests, those that gave this `fail` or `unknown`.
    parts: tuple[str, ...] = ()


class Requests(Struct, frozen=True, kw_only=True):
    sent: int = 0
    complete: int = 0
    hung_up: int = 0
    unsent: int = 0
    tokens: int | None = None
    longest_prompt_tokens: int | None = None
    faults: dict[Fault, int] = {}
    first_fault: Example | None = None
    peak_open: int | None = None
    ttft: Latency | None = None
    between_tokens: Latency | None = None
    tokens_per_s: float | None = None


class MemoryFigures(Struct, frozen=True):
    host: Host = Host()
    gpus: tuple[GpuUsage, ...] = ()


class Trials(Struct, frozen=True):
    run: int
    failed: int


class Sample(Struct, frozen=True):
    """The greedy answers of a version and of its baseline to one of hotfire's own prompts."""

    prompt: str
    # What both begin with, and how each goes on.
    common: str
    own: str = ""
    baseline: str = ""


class CellResult(Struct, frozen=True, kw_only=True):
    """One cell's verdicts and figures. With `repeat`, the figures are those of the first of its worst trials."""

    id: str
    matrix: str
    version: str
    model: str
    concurrency: int
    workload: str | None
    params: dict[str, str]
    baseline: str | None
    # It ran the very engine that its baseline did, so it tested no upgrade.
    same_as_baseline: bool = False
    # The user's flags and variables that differ from the baseline's, as in "with --x 1" and "without --y".
    own_changes: tuple[str, ...] = ()
    # False for a stored baseline, and for any baseline under --gate: it has no say in the exit code.
    decides: bool = True
    verdict: Verdict
    # Every failed check is a known failure.
    known: bool
    checks: dict[str, CheckResult]
    trials: Trials
    # Of it and its baseline, to confirm its speed or to clear it.
    extra_starts: int = 0
    startup_s: float | None = None
    # Where it was started several times: the standard deviation of a figure between them, as a share.
    spread: dict[str, float] = {}
    samples: tuple[Sample, ...] = ()
    # The probes of the API that it honoured.
    features: tuple[str, ...] = ()
    # Those that neither it nor its baseline honoured, or that one of them was not sent.
    untested_probes: tuple[str, ...] = ()
    # What the baseline said to a request for a tool call, if it refuses those.
    tools_refusal: str | None = None
    # Of the further answers, such as "images" and "adapters".
    also_compared: tuple[str, ...] = ()
    # Only in the cell whose launch was stressed, and not of a baseline.
    stress: StressSummary | None = None
    trouble: str | None = None
    failure: Failure | None = None
    # What the engine logged of cutting or refusing requests, with the fix.
    notice: str | None = None
    requests: Requests = Requests()
    memory: MemoryFigures = MemoryFigures()
    capacity: Capacity = Capacity()
    pressure: Pressure = Pressure()
    environment: Environment = Environment()
    warnings: tuple[str, ...] = ()
    record: str | None = None
    log: str | None = None
    # The line of the log that shows the failure, or the error that broke a response.
    log_line: int | None = None

    @property
    def cause(self) -> Cause:
        return self.failure.cause if self.failure else Cause.NONE

    @property
    def stress_check(self) -> str | None:
        """The name that the shipped check `stress` has here, if it was judged."""
        return next((name for name in (f"{SHIPPED_PREFIX}stress", "stress") if name in self.checks), None)

    @property
    def waived_checks(self) -> tuple[str, ...]:
        return tuple(name for name, check in self.checks.items() if check.excused)

    def checks_that_are(self, verdict: Verdict) -> dict[str, CheckResult]:
        return {name: check for name, check in self.checks.items() if check.verdict is verdict}


class Headline(Struct, frozen=True, omit_defaults=True):
    """The answer for one version. One that is `pass` allows the exit code 0."""

    verdict: Verdict
    # The answer itself, and the rest of what it says.
    lead: str
    reason: str
    # After a `pass`: how far the test went, in numbers.
    reach: str = ""
    # It is a `pass` only by `known_failures`.
    known: bool = False

    def __str__(self) -> str:
        return f"{self.lead}: {self.reason}"


class Results(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    # The id of its run, and when its first trial began. Empty in results of the first release.
    run: str = ""
    started_at: str = ""
    verdict: Verdict
    exit_code: int
    # The gravest first, which is the one that the exit code follows.
    headlines: tuple[Headline, ...] = ()
    interrupted: bool = False
    gate: bool = False
    # How often the command that ran it started an engine. None where that was not counted.
    engine_starts: int | None = None
    notes: tuple[str, ...] = ()
    cells: tuple[CellResult, ...]
