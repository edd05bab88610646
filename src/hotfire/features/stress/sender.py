"""Sends one wave to a running engine, and notes all that it did to it."""

import copy
import time
from collections.abc import Callable, Mapping
from functools import partial

from msgspec.structs import replace

from hotfire.backends.watch.gauges import GaugeWatch
from hotfire.common.errors import RunnerError
from hotfire.common.progress import Activity
from hotfire.common.text import excerpt
from hotfire.common.vocabulary import Cause, Phase, StressStep
from hotfire.features.stress.cost import most_seconds
from hotfire.features.stress.pace import WavePace
from hotfire.features.stress.requests import WaveRequests
from hotfire.features.stress.script import QUESTIONS
from hotfire.features.stress.sentences import describe_wave
from hotfire.features.stress.sure_answers import SureAnswers, squeezed
from hotfire.launch.blame import assign_blame
from hotfire.launch.readiness import probe_of
from hotfire.launch.steps.phase_end import end_phase
from hotfire.launch.trial_state import TrialState
from hotfire.load import control
from hotfire.load.driver import LoadProgress, Observer, Requests, drive, send_one
from hotfire.load.markers import Markers
from hotfire.load.request import Outcome, Request
from hotfire.load.tally import Tally
from hotfire.records.failure import Failure
from hotfire.records.load import Fault, LoadResult
from hotfire.records.memory import Timeline
from hotfire.records.record import Probe, Record
from hotfire.records.stress import Ingredient, Stressing, Wave, WaveResult

_GAUGE_INTERVAL_S = 0.25
_DYING_S = 1.5
_SHEDDING = (429, 503)
_SOAK_SAMPLES, _SAMPLES = 64, 16
_KEEPSAKE_TOKENS = 256
_PATIENCE = _PROBES = 3


class _WaveTally(Tally):
    """It also holds the answers to what is known of them."""

    def __init__(self, markers: Markers, right: Mapping[int, str]) -> None:
        super().__init__(markers)
        self._right = dict(right)
        self.asked = 0
        self.wrong: list[str] = []

    def add(self, request: Request, outcome: Outcome, headway: LoadProgress) -> None:
        super().add(request, outcome, headway)
        if (right := self._right.pop(request.index, "")) and not outcome.fault:
            self.asked += 1
            if right not in squeezed(outcome.text):
                self.wrong.append(f'"{excerpt(outcome.text, 60)}" in place of "{excerpt(right, 60)}"')


class Sender:
    """Use it while the engine's memory watch is paused. After a wave with a `failure`, the engine takes no other."""

    def __init__(self, state: TrialState, record: Record, stressing: Stressing, *, with_logprobs: bool) -> None:
        self._state = state
        self._record = record
        self._stressing = stressing
        self._target = state.engine.target
        self._timeouts = state.cell.settings.timeouts
        self._is_dead = state.engine.handle.exited.is_set
        post = partial(control.call, self._target, timeout_s=self._timeouts.stall)
        self.answers = SureAnswers(self._send_alone, post if with_logprobs else None)
        # It only knows what idle looks like.
        self._at_rest = self._gauges_now()
        if self._at_rest.was_busy and state.cell.backend.can_take_harm:
            # The gauges may lag behind the probes.
            self._at_rest.await_idle(self._timeouts.drain, self._is_dead)
            self._at_rest = self._gauges_now()
        self._is_stuck = self._at_rest.was_busy
        self._log_size = state.engine.log.settled_size()
        self._results = list(stressing.waves)

    def _gauges_now(self) -> GaugeWatch:
        watch = GaugeWatch(self._target, self._state.cell.profile.metrics)
        watch.stop()
        return watch

    def learn_plain_answers(self) -> bool:
        """Call it before any wave can spoil them. False for a model that is sure of nothing, as with random weights."""
        for count in () if self._state.client.pooled else (2, QUESTIONS):
            wave = Wave(step=StressStep.SOAK, streams=1, requests=1, prompt_tokens=1, max_tokens=1, questions=count)
            self.answers.learn(self.requests_of(wave).questions.values())
            if not any(self.answers.by_name.values()):
                break
        return any(self.answers.by_name.values())

    def requests_of(self, wave: Wave, lap: int = 0) -> WaveRequests:
        return WaveRequests(wave, lap, self._stressing, self._state.client.workload, self._state.cell.profile)

    def send(self, wave: Wave, lap: int = 0) -> WaveResult:
        """Raises `RunnerError` if what went wrong was not the engine's doing."""
        state, started = self._state, time.monotonic()
        state.say(Activity.STRESS, f"{wave.step}: {describe_wave(wave)}")
        requests = self.requests_of(wave, lap)
        self.answers.learn(requests.questions.values())
        tally = _WaveTally(requests.markers, requests.right_answers(self.answers.by_name))
        is_evicted = self._watch_for_eviction(wave, requests)

        gauges = GaugeWatch(self._target, state.cell.profile.metrics, _GAUGE_INTERVAL_S)
        try:
            with state.engine.memory.apart() as timeline:
                load = self._drive(wave, WavePace.of(wave), requests.request, tally)
                refill = None
                if Ingredient.HANG_UP in wave.ingredients and not (load.stalled or self._is_dead()):
                    refill = self._drive(wave, WavePace(wave.streams, wave.streams, 0), requests.refill, tally)
            gauges.read()
        finally:
            gauges.stop()

        failure, notice = self._blame(refill or load)
        rejected = sum(count for status, count in tally.statuses.items() if status < 500 and status not in _SHEDDING)
        shed = sum(tally.statuses[status] for status in _SHEDDING)
        # A refusal says less than a response that broke.
        first = min(tally.examples.items(), key=lambda each: each[0] is Fault.HTTP_STATUS, default=(None, None))[1]
        result = WaveResult(
            wave=wave,
            lap=lap,
            duration_s=round(load.duration_s, 4),
            sent=load.sent + (refill.sent if refill else 0),
            rejected=rejected,
            shed=shed,
            broken=tally.faults.total() - rejected - shed,
            example=first.detail if first else "",
            notice=notice,
            longest_prompt_tokens=tally.longest_prompt_tokens,
            peak_streaming=load.peak_streaming,
            pressure=gauges.pressure(),
            stuck=None if failure else self._stuck_after(wave),
            evicted=None if failure else is_evicted(),
            refill_streaming=refill.peak_streaming if refill else None,
            asked=tally.asked,
            wrong=len(tally.wrong),
            wrong_example=tally.wrong[0] if tally.wrong else "",
            mixed_up=tally.crossed_example.detail if tally.crossed_example else "",
            memory=_thinned(timeline.build(len(state.engine.gpus)), wave),
            failure=failure,
        )
        self._results.append(result)
        return replace(result, spent_s=round(time.monotonic() - started, 3))

    def _send_alone(self, request: Request) -> Outcome:
        return send_one(self._target, request, self._timeouts, Observer(self._is_dead))

    def _drive(self, wave: Wave, pace: WavePace, requests: Requests, tally: Tally) -> LoadResult:
        memory, every = self._state.engine.memory, max(1, pace.planned // _SOAK_SAMPLES)

        def on_progress(headway: LoadProgress) -> None:
            memory.requests_done = headway.done
            if wave.step is StressStep.SOAK and headway.done % every == 0:
                memory.sample_now()

        # No token comes while a long prompt is read, and that is no hang.
        reading_s = min(_PATIENCE * most_seconds(wave, self._results), self._state.cell.settings.stress.budget)
        is_long = wave.step in (StressStep.CONTEXT, StressStep.KV_POOL)
        timeouts = replace(self._timeouts, stall=max(self._timeouts.stall, reading_s if is_long else 0))
        observer, recount = Observer(self._is_dead, on_progress), self._state.client.recount
        driven = drive(self._target, pace, requests, tally, timeouts, observer, recount)
        return LoadResult(
            sent=driven.sent,
            complete=0,
            faults=dict(tally.faults),
            examples=dict(tally.examples),
            stalled=driven.stalled,
            duration_s=driven.duration_s,
            peak_streaming=driven.peak_streaming,
        )

    def _watch_for_eviction(self, wave: Wave, requests: WaveRequests) -> Callable[[], bool | None]:
        """Puts a prompt into the prefix cache. What it gives says whether that has since been pushed out."""
        metrics = self._state.cell.profile.metrics
        has_counter = (metrics.cached_tokens or metrics.computed_tokens) and not metrics.refresh
        if wave.step is not StressStep.KV_POOL or wave.share < 1 or not has_counter:
            return lambda: None
        keepsake = requests.keepsake(min(_KEEPSAKE_TOKENS, wave.prompt_tokens // 4))

        def is_cached() -> bool:
            before = self._at_rest.read()
            self._send_alone(keepsake)
            counted, tokens = self._at_rest.counted_since(before), keepsake.expectation.prompt_tokens
            return counted.get("cached_tokens", tokens - counted.get("computed_tokens", tokens)) > tokens / 2

        self._send_alone(keepsake)
        return (lambda: not is_cached()) if is_cached() else (lambda: None)

    def _stuck_after(self, wave: Wave) -> dict[str, float] | None:
        """Once something is stuck, each further wait would take its whole time and say nothing new."""
        may_leave_some = Ingredient.HANG_UP in wave.ingredients or (wave.step is StressStep.KV_POOL and wave.share >= 1)
        if self._is_stuck or not may_leave_some:
            return None
        drain = self._at_rest.await_idle(self._timeouts.drain, self._is_dead)
        self._is_stuck = bool(drain and drain.busy)
        return drain.busy if drain else None

    def _probe(self) -> Probe:
        """It may take a moment to get over a wave, and an empty answer may be the model's choice."""
        for _ in range(_PROBES):
            outcome = self._state.client.probe(self._timeouts.stall)
            probe = probe_of(outcome)
            if probe.generated or probe.timed_out:
                break
            if outcome.fault is not Fault.EMPTY and self._state.engine.handle.has_ended(_DYING_S):
                break
        return probe

    def _blame(self, load: LoadResult) -> tuple[Failure | None, str | None]:
        """The failure and the notice, as after a cell's load. That load's own state is left as it is."""
        state, probe = copy.copy(self._state), self._probe()
        was_killed = state.engine.handle.oom_kills() > state.oom_kills
        since = self._log_size
        is_logged = state.logged_since(since).despite_answers()
        self._log_size = state.engine.log.size_bytes
        if probe.generated and not (load.broken or is_logged or was_killed or self._is_dead()):
            return None, None

        state.log_sizes = {Phase.STARTUP: since}
        record = end_phase(state, replace(self._record, load=load, after_load=probe), Phase.LOAD)
        blamed = assign_blame(state, record)
        if blamed.trouble:
            raise RunnerError(blamed.trouble)
        if blamed.failure or record.outlived_load:
            return blamed.failure, blamed.notice
        return Failure(cause=Cause.CRASH, phase=Phase.LOAD, evidence=f"it no longer generates: {probe.problem}"), None


def _thinned(timeline: Timeline, wave: Wave) -> Timeline:
    """Few enough points to store, from the wave's start. Each is the most since the one before."""
    stride = -(-len(timeline.time_s) // (_SOAK_SAMPLES if wave.step is StressStep.SOAK else _SAMPLES))
    stretches = [slice(at, at + stride) for at in range(0, len(timeline.time_s), stride)]

    def peaks(levels: list[int | None]) -> list[int | None]:
        return [max((level for level in levels[each] if level is not None), default=None) for each in stretches]

    return Timeline(
        time_s=[round(timeline.time_s[each][-1] - timeline.time_s[0], 3) for each in stretches],
        requests_done=[max(timeline.requests_done[each]) for each in stretches],
        host_bytes=peaks(timeline.host_bytes),
        gpu_bytes=list(map(peaks, timeline.gpu_bytes)),
    )
