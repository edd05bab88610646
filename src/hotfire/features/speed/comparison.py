"""Whether a version is slower than its baseline: a first look, and then as many fresh pairs as it takes."""

from collections.abc import Mapping, Sequence

from hotfire.common.text import counted
from hotfire.common.vocabulary import Verdict, gravity
from hotfire.features.speed.collapse import collapses
from hotfire.features.speed.figures import figures_for
from hotfire.features.speed.finding import MOST_SPOILED, SpeedFinding, awaiting_round, failure_in, handicap, neighbours
from hotfire.features.speed.ratios import LEAST_TO_CLEAR, far_beyond_noise
from hotfire.features.speed.readings import Reading, TimingPair, describe, read_all, suspects_in, values_of
from hotfire.features.speed.work import describe_unequal_work, for_equal_work, traded_for_waiting, whole_timing
from hotfire.matrix.cell import Cell
from hotfire.records.format1 import lacks_warm_timing, was_timed_once
from hotfire.records.load import Timing
from hotfire.records.record import Record
from hotfire.records.speed import Round

_MOST_STARTS_ALONE = 3
_OTHER_HARDWARE = "one version runs at a url and one on this host, so their hardware may differ"
_LOST_CACHE = "A new prompt is no slower, so look at its prompt cache: it may be off, or smaller, by default now"


def why_not_compared(record: Record) -> str | None:
    """Why the default limits do not apply to a record, if the user has set none."""
    if lacks_warm_timing(record) and not record.cell.limits.sets_speed_comparison:
        return "its record is from a release without default limits for speed"
    return None


def is_timed_twice(baseline: Cell, cell: Cell) -> bool:
    """Whether the baseline is started again after this cell, since one slow launch of it would hide a slowdown.

    With `repeat` it has several launches already, and a server at a `url` has none.
    """
    if baseline.is_stored or not baseline.backend.can_be_started or baseline.settings.repeat > 1:
        return False
    return bool(cell.limits.speed_starts)


def rounds_against(record: Record, baseline: Record) -> list[Round]:
    return [each for each in record.speed_rounds if each.baseline and each.baseline_key == baseline.key]


def judge_slowdown(record: Record, baseline: Record, stored: Sequence[Record] = ()) -> SpeedFinding:
    """Compares two versions that served their whole loads.

    `stored` are all the trials of a baseline that cannot be started again, for its noise.
    """
    return _SpeedComparison(record, baseline, stored).judge()


def _warm_timing(record: Record) -> Timing | None:
    return record.load.timing if record.load else None


class _SpeedComparison:
    def __init__(self, record: Record, baseline: Record, stored: Sequence[Record]) -> None:
        self._record, self._baseline, self._stored = record, baseline, stored
        self._limits = record.cell.limits
        self._figures = figures_for(self._limits)
        self._subject = f"{record.cell.title} against {baseline.cell.version}"
        self._timing_of = whole_timing if lacks_warm_timing(record) or lacks_warm_timing(baseline) else _warm_timing

    def judge(self) -> SpeedFinding:
        now, before = whole_timing(self._record), whole_timing(self._baseline)
        if now is None or before is None:
            if self._record.cell.settings.workload.disconnect == 1:
                return SpeedFinding(Verdict.SKIP, "every client hung up, as workload.disconnect asks")
            return SpeedFinding(Verdict.UNKNOWN, "the speed of complete responses could not be measured")
        if self._timing_of is whole_timing:
            self._figures = {name: each for name, each in self._figures.items() if each.set_by}
            if not self._figures:
                return SpeedFinding(Verdict.SKIP, "a record is from a release without default limits for speed")

        if where := _other_node(self._record, self._baseline):
            fix = "give the pod a nodeSelector for one kind"
            return SpeedFinding(Verdict.UNKNOWN, f"{self._baseline.cell.version} ran {where}; {fix}")
        first = _pair(self._timing_of(self._record) or now, self._timing_of(self._baseline) or before)
        traded = traded_for_waiting(*first)
        self._figures = {name: each for name, each in self._figures.items() if name not in traded.figures}
        finding = self._with_counters(self._judge_from(first))
        caveats = [traded.why] if traded.why else []
        if unequal := describe_unequal_work(now, before):
            caveats.append(f"its speed was compared token for token, since {unequal}")
        return finding._replace(warnings=(*finding.warnings, *caveats))

    def _with_counters(self, finding: SpeedFinding) -> SpeedFinding:
        """A collapse that the counters show needs no fresh starts to confirm it."""
        now, baseline = _warm_timing(self._record), self._baseline
        if now is None or finding.wants_second_start or not self._limits.speed_starts:
            return finding
        starts = [_warm_timing(each) for each in self._stored or [baseline]]
        if baseline.second_start:
            starts.append(baseline.second_start.timing)
        same_history = self._record.environment.engine_reused == baseline.environment.engine_reused
        found = list(collapses(now, list(filter(None, starts)), self._limits.counter_drop, same_history=same_history))
        gravest = max(found, key=lambda each: gravity(each.verdict), default=None)
        if gravest is None:
            return finding
        message = f"{gravest.sentence}. limits.counter_drop: 100% accepts that"
        if gravest.verdict is Verdict.FAIL and finding.verdict is Verdict.FAIL:
            return finding._replace(message=f"{finding.message}. Also, {message}")
        if gravest.verdict is Verdict.FAIL:
            return SpeedFinding(Verdict.FAIL, f"{self._subject}: {message}", kind="counters")
        if gravest.verdict is Verdict.UNKNOWN and finding.verdict is Verdict.PASS:
            return SpeedFinding(Verdict.UNKNOWN, f"{self._subject}: {message}")
        return finding._replace(warnings=(*finding.warnings, gravest.sentence))

    @property
    def _is_on_other_hardware(self) -> bool:
        return self._record.cell.backend.can_be_measured != self._baseline.cell.backend.can_be_measured

    @property
    def _can_start_again(self) -> bool:
        if lacks_warm_timing(self._record) or self._record.cell.baseline_ran_apart:
            return False
        return bool(self._limits.speed_starts)

    def _judge_from(self, first: TimingPair) -> SpeedFinding:
        rounds = rounds_against(self._record, self._baseline)
        can_pair = self._can_start_again and not (self._baseline.cell.is_stored or self._is_on_other_hardware)
        if not (rounds or can_pair):
            return self._against_fixed_launches(first)
        baseline, again = self._baseline, self._baseline.second_start
        if again is None and not was_timed_once(baseline) and is_timed_twice(baseline.cell, self._record.cell):
            why = "the run ended before that, or left speed out"
            message = f"{baseline.cell.version} was not timed a second time, since {why}; go on with --resume"
            return SpeedFinding(Verdict.UNKNOWN, message, wants_second_start=True)

        first_look = [first, first._replace(before=again.timing)] if again and again.timing else [first]
        fair = [pair for pair in first_look if not handicap(pair.before)]
        suspects = suspects_in(self._figures, fair or first_look)
        if suspects or not fair:
            return self._by_rounds(rounds, suspects, first_look)
        if again and not again.timing:
            cause = again.failure or again.trouble
            warning = f"its speed was compared with one start of {baseline.cell.version}; the second failed ({cause})"
            return SpeedFinding(Verdict.PASS, warnings=(warning,))
        return SpeedFinding(Verdict.PASS)

    def _by_rounds(
        self, rounds: Sequence[Round], suspects: Mapping[str, Reading], first_look: Sequence[TimingPair]
    ) -> SpeedFinding:
        """The first look is no evidence here: it was picked for looking slow, and may have filled caches on disk.

        It only shows whether a version has two speeds.
        """
        flattery = handicap(first_look[0].before)
        pairs = [
            _pair(each.own.timing, each.baseline.timing)
            for each in rounds
            if each.own.timing and each.baseline and each.baseline.timing
        ]
        # A handicap on one side leaves a pair good for one verdict.
        against = [pair for pair in pairs if not handicap(pair.now)]
        in_favour = [pair for pair in pairs if not handicap(pair.before)]
        unhampered = [pair for pair in first_look if not any(map(handicap, pair))]
        if was_timed_once(self._baseline):
            unhampered = []
        over = {name: each for name, each in read_all(self._figures, against, unhampered).items() if each.is_over}
        if confirmed := [name for name, each in over.items() if each.is_confirmed(rounds[-1].cells_per_suspect)]:
            surest_first = sorted(over.items(), key=lambda pair: pair[0] not in confirmed)
            return self._fail({name: each for name, each in surest_first if each.ratio.interval[0] > 1})
        if failure := failure_in(rounds, self._record):
            return failure
        readings = read_all(self._figures, in_favour)
        doubts = {name: readings.get(name, first) for name, first in suspects.items() if _in_doubt(readings.get(name))}
        doubts = over | {name: each for name, each in readings.items() if each.is_over} | doubts
        if not doubts and in_favour:
            return SpeedFinding(Verdict.PASS)

        suspicion = f"{self._subject}: the baseline may be faster than it looked"
        if doubts:
            suspicion = self._suspicion(doubts)
        if len(rounds) - min(len(against), len(in_favour)) >= MOST_SPOILED:
            return _spoiled(rounds, suspicion)
        if self._record.extra_starts + 2 <= self._limits.speed_starts:
            return awaiting_round(suspicion, with_baseline=True)
        return _by_best_estimate(suspicion, doubts, pairs) if in_favour else _too_noisy(suspicion, flattery)

    def _suspicion(self, doubts: Mapping[str, Reading]) -> str:
        return f"{self._subject}: it looks as if {next(iter(doubts.values())).phrase}"

    def _against_fixed_launches(self, first: TimingPair) -> SpeedFinding:
        """Against a baseline that cannot be started in turn with it. Only a change far beyond the noise fails.

        Noise only ever slows a launch, so the version's fastest one speaks for it.
        """
        baseline, rounds = self._baseline.cell.version, self._record.speed_rounds
        if not self._is_on_other_hardware and (where := _other_processor(self._record, self._baseline)):
            return SpeedFinding(Verdict.UNKNOWN, f"{baseline} ran on {where}; run both versions on one runner")
        timings = [self._timing_of(each) for each in self._stored if each.has_load_figures]
        if self._timing_of is _warm_timing:
            timings += [each.second_start.timing for each in self._stored if each.second_start]
        stored = [timing for timing in timings if timing and not handicap(timing)] or [first.before]
        again = (for_equal_work(each.own.timing, first.before) for each in rounds if each.own.timing)
        launches = [first.now, *again]

        over = self._over_in_every_launch(launches, stored)
        is_confirmed = len(launches) > 1 or not self._can_start_again
        if is_confirmed and not self._is_on_other_hardware and self._is_far_beyond_noise(over, launches, stored):
            return self._fail(over, f" ({counted(len(launches), 'start')} against {len(stored)})")
        if failure := failure_in(rounds, self._record):
            return failure
        if not over:
            return self._unless_flattered(stored[0])

        suspicion = self._suspicion(over)
        if self._can_start_again and len(rounds) < _MOST_STARTS_ALONE:
            return awaiting_round(suspicion)
        if self._is_on_other_hardware:
            fix = "run both at a url or both here, or set limits.speed_starts: 0 to leave speed out"
            return SpeedFinding(Verdict.UNKNOWN, f"{suspicion}, but {_OTHER_HARDWARE}; {fix}")
        if hindrance := handicap(launches[-1]):
            return SpeedFinding(Verdict.UNKNOWN, f"{suspicion}, but {hindrance}")
        fix = "run both versions in one run" if self._limits.speed_starts else "raise limits.speed_starts"
        return _too_noisy(suspicion, fix)

    def _over_in_every_launch(self, launches: Sequence[Timing], stored: Sequence[Timing]) -> dict[str, Reading]:
        by_launch = [read_all(self._figures, [TimingPair(launch, timing) for timing in stored]) for launch in launches]
        over = {}
        for name in by_launch[0]:
            best = min((each[name] for each in by_launch if name in each), key=lambda each: each.ratio.estimate)
            if best.is_over:
                over[name] = best._replace(ratio=best.ratio._replace(pairs=1))
        return over

    def _is_far_beyond_noise(
        self, over: Mapping[str, Reading], launches: Sequence[Timing], stored: Sequence[Timing]
    ) -> bool:
        if not (fair := [launch for launch in launches if not handicap(launch)]):
            return False
        if lacks_warm_timing(self._record):
            return True
        # A runner that was busier this time explains some of a slowdown.
        free_then, free_now = (1 - min(each.others_cpu_share for each in timings) for timings in (stored, fair))
        allowance = max(1, free_then / max(0.1, free_now))
        return any(
            each.ratio.estimate > far_beyond_noise(values_of(each.figure, stored), each.figure.usual_spread) * allowance
            for each in over.values()
        )

    def _unless_flattered(self, before: Timing) -> SpeedFinding:
        if hindrance := handicap(before):
            return SpeedFinding(
                Verdict.UNKNOWN, f"{self._baseline.cell.version} may be faster than it looked, since {hindrance}"
            )
        if self._is_on_other_hardware:
            return SpeedFinding(Verdict.PASS, warnings=(f"it is no slower than its baseline, but {_OTHER_HARDWARE}",))
        return SpeedFinding(Verdict.PASS)

    def _fail(self, over: Mapping[str, Reading], how: str = "") -> SpeedFinding:
        sentences = [f"{self._subject}: {describe(over, how)}"]
        if "cache" in over and "prefill" not in over:
            sentences.append(_LOST_CACHE)
        if not any(each.figure.set_by for each in over.values()):
            sentences.append("hotfire bisect finds the change; limits.slowdown accepts it")
        return SpeedFinding(Verdict.FAIL, ". ".join(sentences))


def _pair(now: Timing, before: Timing) -> TimingPair:
    return TimingPair(for_equal_work(now, before), before)


def _too_noisy(suspicion: str, fix: str | None) -> SpeedFinding:
    return SpeedFinding(Verdict.UNKNOWN, f"too noisy to tell. {suspicion}; {fix or 'raise limits.speed_starts'}")


def _by_best_estimate(suspicion: str, doubts: Mapping[str, Reading], pairs: Sequence[TimingPair]) -> SpeedFinding:
    """The verdict once the starts have run out."""
    if not any(each.would_show(each.ratio.plain_mean) for each in doubts.values()):
        warning = "its speed is within the limit by the best estimate, though limits.speed_starts ran out in the noise"
        return SpeedFinding(Verdict.PASS, warnings=(warning,))
    busy = neighbours([timing for pair in pairs for timing in pair])
    fix = f"{busy}; stop them" if busy else "send more requests"
    return _too_noisy(suspicion, f"{fix}, or raise limits.speed_starts")


def _spoiled(rounds: Sequence[Round], suspicion: str) -> SpeedFinding:
    launches = [launch for each in rounds for launch in (each.own, each.baseline) if launch]
    if trouble := next((launch.trouble for launch in launches if launch.trouble), None):
        return SpeedFinding(Verdict.UNKNOWN, f"{suspicion}, and the runner could not confirm that: {trouble}")
    failures = (f"the baseline failed when started again ({each.failure})" for each in launches if each.failure)
    why = next(filter(None, (*(handicap(launch.timing) for launch in launches), *failures)))
    return SpeedFinding(Verdict.UNKNOWN, f"{suspicion}, but {why}")


def _in_doubt(reading: Reading | None) -> bool:
    """Whether the fresh pairs have yet to clear a figure that looked slow."""
    if reading is None or reading.ratio.pairs < LEAST_TO_CLEAR:
        return True
    return not reading.ratio.is_cleared and reading.would_show(reading.ratio.highest)


def _other_processor(record: Record, baseline: Record) -> str | None:
    """The baseline's processor, if that was another and it was what ran the model."""
    now, before = ((each.environment.cpu, each.environment.cpu_count) for each in (record, baseline))
    return None if record.memory.gpus or now == before else f"another processor ({before[0]}, {before[1]} cores)"


def _other_node(record: Record, baseline: Record) -> str | None:
    """Where the baseline ran, if one of them was in a cluster and their times cannot be compared."""
    now, before = record.environment, baseline.environment
    if not (now.node or before.node) or record.cell.backend.can_be_measured != baseline.cell.backend.can_be_measured:
        return None
    if now.cpu != before.cpu or _other_processor(record, baseline) or not (now.node and before.node):
        return f"on another kind of node ({before.cpu}, {before.cpu_count} cores)"
    if now.was_forwarded != before.was_forwarded:
        return f"with its load from {'outside' if before.was_forwarded else 'inside'} the cluster"
    return None
