"""The record of one trial."""

import signal
from datetime import UTC, datetime

from msgspec import Struct

from hotfire.common.vocabulary import Cause, Phase
from hotfire.matrix.cell import Cell
from hotfire.records.failure import Failure
from hotfire.records.load import LoadResult, Pressure
from hotfire.records.memory import Memory
from hotfire.records.probes import Probing
from hotfire.records.speed import Relaunch, Round
from hotfire.records.stress import Stressing

FORMAT = 1
# The exit codes of a process that something else has told to stop.
EXITS_WHEN_TOLD = frozenset(128 + number for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM))


def timestamp() -> str:
    """The present moment, as `started_at` holds it."""
    return datetime.now(UTC).isoformat(timespec="seconds")


class Suspicion(Struct, frozen=True):
    """A kind of runner error, and the failure that it is if only this version meets it, and meets it twice."""

    kind: str
    failure: Failure


class Exit(Struct, frozen=True):
    """An exit that nobody asked for. A signal is 128 plus its number, as in a shell."""

    code: int
    phase: Phase

    def __str__(self) -> str:
        number = self.code - 128
        if number in signal.valid_signals() and number < signal.SIGRTMIN:
            return f"was ended by {signal.Signals(number).name} (exit code {self.code})"
        return f"exited with code {self.code}"


class Probe(Struct, frozen=True):
    """A small real request."""

    generated: bool
    problem: str | None = None
    timed_out: bool = False
    unreachable: bool = False


class Capacity(Struct, frozen=True, kw_only=True):
    kv_tokens: int | None = None
    # Only stored results of format 1 have it.
    stated_kv_tokens: int | None = None
    kv_bytes: int | None = None
    weights_bytes: int | None = None
    # The most tokens that one request may have.
    context_tokens: int | None = None


class Drain(Struct, frozen=True):
    waited_s: float
    # The gauges that were still not idle, with their values.
    busy: dict[str, float] = {}


class Environment(Struct, frozen=True, kw_only=True):
    """What really ran."""

    hotfire: str = ""
    command: tuple[str, ...] = ()
    env: dict[str, str] = {}
    port: int | None = None
    image: str | None = None
    image_digest: str | None = None
    # Changes when the image, the packages or the weights do.
    source_id: str | None = None
    model_revision: str | None = None
    engine_version: str | None = None
    packages: dict[str, str] = {}
    driver: str | None = None
    cuda: str | None = None
    platform: str = ""
    cpu: str = ""
    cpu_count: int | None = None
    runner: str | None = None
    # For an engine in a cluster: its node's name, its pod's manifest as JSON, and whether the load came from outside.
    node: str | None = None
    pod: str | None = None
    was_forwarded: bool = False
    engine_reused: bool = False
    # As the engine itself tells them, in its log and on its info routes.
    settings: dict[str, str] = {}


class Record(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    cell: Cell
    trial: int = 1
    started_at: str = ""
    # The run that made it, or that last took it over with --resume.
    run: str = ""
    # Equal keys mean that a trial would do the same again: see `--resume`.
    key: str = ""
    # Why the runner could not test this. When set, every check is `unknown`.
    trouble: str | None = None
    # Set with a `trouble` that may as well be this version's own.
    suspicion: Suspicion | None = None
    failure: Failure | None = None
    startup: Probe | None = None
    startup_s: float | None = None
    # For a server that does not generate, the endpoint that it was tested on: embeddings or rerank.
    pooled: str | None = None
    exit: Exit | None = None
    load: LoadResult | None = None
    after_load: Probe | None = None
    memory: Memory = Memory()
    capacity: Capacity = Capacity()
    pressure: Pressure = Pressure()
    drain: Drain | None = None
    # None where the engine was not probed.
    probing: Probing | None = None
    # None where the engine was not stressed.
    stress: Stressing | None = None
    # Only where a figure of speed looked wrong.
    speed_rounds: tuple[Round, ...] = ()
    # Of a baseline: its launch after that of the version which it is compared with.
    second_start: Relaunch | None = None
    # False in a record of a release that timed a baseline once.
    may_be_timed_again: bool = False
    environment: Environment = Environment()
    warnings: tuple[str, ...] = ()
    # The line in which the engine said that it runs on the CPU alone, though it was given a GPU.
    on_the_cpu: str | None = None
    # The line of an error that leaves the device unusable, whether or not that is the first failure.
    fatal_error: str | None = None
    # What it logged of shortening a request or its context, with the fix.
    notice: str | None = None
    # Relative to the results folder.
    log: str | None = None
    # Where the log has the words that a broken response came with.
    fault_line: int | None = None

    @property
    def cause(self) -> Cause:
        return self.failure.cause if self.failure else Cause.NONE

    @property
    def prompts_id(self) -> str | None:
        return self.load.prompts_id if self.load else None

    @property
    def extra_starts(self) -> int:
        return sum(each.starts for each in self.speed_rounds)

    @property
    def started(self) -> bool:
        return self.startup is not None and self.startup.generated

    @property
    def outlived_load(self) -> bool:
        """Whether it started, never exited, and still generated after the load."""
        return self.started and self.exit is None and self.after_load is not None and self.after_load.generated

    @property
    def has_load_figures(self) -> bool:
        """Whether its figures describe the load that was asked for, whatever it logged or did afterwards."""
        return self.served_most_of_load and not (self.load and (self.load.broken or self.load.unsent))

    @property
    def served_most_of_load(self) -> bool:
        """Whether it lasted through its load and broke no more than half of it."""
        if self.trouble or not self.started or self.load is None:
            return False
        if self.load.broken + self.load.unsent > self.load.complete:
            return False
        return not self.memory.host.oom_kills and (self.exit is None or self.exit.phase is Phase.AFTER_LOAD)

    @property
    def served_whole_load(self) -> bool:
        """Whether every request was sent and no response broke.

        Only then do its figures describe the load that was asked for.
        """
        if self.trouble or self.failure or not self.started or self.load is None:
            return False
        return not self.load.broken and not self.load.unsent
