"""Takes a running engine through the steps. The first version to come to a wave designs it, and the others follow."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from hotfire.common.errors import RunnerError
from hotfire.common.units import format_time
from hotfire.common.vocabulary import StressStep
from hotfire.features.stress.carriers import carrier_of, is_carrier
from hotfire.features.stress.held import Held
from hotfire.features.stress.limits import read_limits
from hotfire.features.stress.overlap import is_too_brief, with_longer_answers
from hotfire.features.stress.script import Script, room_in
from hotfire.features.stress.sender import Sender
from hotfire.host.board import SharedFact
from hotfire.launch.context import RunContext
from hotfire.launch.feature import FinalStep
from hotfire.launch.trial_state import TrialState
from hotfire.matrix.cell import Cell
from hotfire.matrix.settings import ADAPTERS, IMAGES
from hotfire.records.folder import Trial
from hotfire.records.load import TokenRule
from hotfire.records.record import Record
from hotfire.records.stress import DeclaredLimits, Ingredient, Stressing, Wave, WaveResult

# What `probes.skip` names, if the user knows that such a request must not be sent.
_PROBES = {
    Ingredient.CHAT: ("chat", "chat_stream"),
    Ingredient.IMAGE: (IMAGES,),
    Ingredient.ADAPTER: (ADAPTERS,),
    Ingredient.TOOLS: ("tool_auto", "tool_stream"),
    Ingredient.SCHEMA: ("json_schema",),
    Ingredient.SAMPLING: ("sampling_fields", "seed"),
    Ingredient.CHOICES: ("n", "n_stream"),
    Ingredient.LOGPROBS: ("logprobs", "logprobs_stream", "completion_logprobs"),
}
_SLOWEST, _LEAST_PATIENCE_S = 3, 60


class _Limits(SharedFact[DeclaredLimits], frozen=True):
    baseline: str


class _Sizing(SharedFact[TokenRule], frozen=True):
    baseline: str


class _Next(Struct, frozen=True):
    # None ends the step.
    wave: Wave | None


class _WaveAt(SharedFact[_Next], frozen=True):
    baseline: str
    step: StressStep
    place: int


def declare_limits(state: TrialState, record: Record) -> Record:
    """Posts a baseline's limits early, for a candidate that runs beside it and gets to the stress first."""
    carrier = carrier_of(state.trial, state.context.records)
    if carrier and state.cell.is_baseline and record.outlived_load:
        state.context.board.once(_Limits(carrier.cell.id), lambda: read_limits(state, record))
    return record


def name_the_carrier(state: TrialState, record: Record) -> Record:
    carrier = carrier_of(state.trial, state.context.records)
    if carrier is None or carrier.id == state.trial.id:
        return record
    return replace(record, stress=Stressing(elsewhere=carrier.id))


def _is_wanted(record: Record, context: RunContext) -> bool:
    if not (record.outlived_load and is_carrier(Trial(record.cell, record.trial), context.records)):
        return False
    # A baseline that broke responses still shows what its successor has to bear.
    return record.has_load_figures or record.cell.is_baseline


def _stress(state: TrialState, records: Sequence[Record]) -> dict[str, Stressing]:
    record, stressing = records[-1], Stressing()
    # After a probe that killed it, or an error that it only logged, a fresh engine has to do it.
    is_harmed = (record.probing and record.probing.deaths) or state.logged_since(0).despite_answers()
    if not is_harmed:
        stressing = go_on(state, record, stressing, state.context.records.of_baseline(Trial(record.cell, 1)))
    return {each.cell.id: stressing for each in records}


STRESS = FinalStep(
    field="stress",
    postponed=Stressing(trouble="its engine had other loads to serve first, and the run ended; go on with --resume"),
    title="the stress",
    is_wanted=_is_wanted,
    run=_stress,
)


def open_sender(state: TrialState, record: Record, stressing: Stressing) -> Sender:
    has_died = record.probing and record.probing.deaths
    return Sender(state, record, stressing, with_logprobs=state.cell.may_ask_for_logprobs and not has_died)


def go_on(state: TrialState, record: Record, so_far: Stressing, other: Record | None) -> Stressing:
    """Sends what is left, for as long as the engine lasts. `other` is the record that this one is compared with."""
    theirs = other.stress if other and other.stress and other.stress.waves else None
    with state.engine.memory.paused():
        stressing = (
            so_far if so_far.waves else replace(_begin(state, record, theirs), is_sent_again=so_far.is_sent_again)
        )
        walk = _Walk(state, record, stressing, theirs)
        try:
            walk.run()
        except RunnerError as error:
            return replace(walk.stressing, trouble=str(error))
    return walk.stressing


def _begin(state: TrialState, record: Record, theirs: Stressing | None) -> Stressing:
    board, baseline = state.context.board, record.cell.reference_id
    own_limits, own_rule = read_limits(state, record), state.client.token_rule()
    if own_rule.longest_input:
        own_limits = replace(own_limits, context_tokens=own_rule.longest_input)
    limits = theirs.limits if theirs else board.once(_Limits(baseline), lambda: own_limits)
    return Stressing(
        limits=replace(limits, context_tokens=own_limits.context_tokens) if record.pooled else limits,
        own_limits=own_limits,
        sized_by=theirs.sized_by if theirs else board.once(_Sizing(baseline), lambda: own_rule),
        counted_by=own_rule,
        common_fields=state.client.plain_fields(),
    )


def fitted(wave: Wave, stressing: Stressing) -> Wave:
    """The wave within this version's own context and features. That it has less of those is for other checks."""
    held = Held(stressing.limits, stressing.waves)
    lost = {each for each, result in held.try_outs.items() if not result.held}
    if not wave.is_try_out:
        wave = replace(wave, ingredients=tuple(each for each in wave.ingredients if each not in lost))
    own, agreed = stressing.own_limits, stressing.limits
    # SGLang refuses a prompt that is longer than its pool.
    smaller_pool = own.kv_tokens if (own.kv_tokens or 0) < (agreed.kv_tokens or 0) else None
    if not (context := min(filter(None, [own.context_tokens, smaller_pool]), default=None)):
        return wave
    longer_template = max(0, round(stressing.counted_by.fixed - stressing.sized_by.fixed))
    max_tokens = min(wave.max_tokens, max(1, room_in(context) // 2))
    most = max(1, room_in(context) - max_tokens - longer_template)
    long_tokens = min(wave.long_tokens, most // 2) if context < (agreed.context_tokens or 0) else None
    return replace(
        wave,
        prompt_tokens=min(wave.prompt_tokens, most),
        max_tokens=max_tokens,
        long_tokens=long_tokens or wave.long_tokens,
    )


def _optional_ingredients(cell: Cell, limits: DeclaredLimits) -> list[Ingredient]:
    is_allowed = {
        Ingredient.ADAPTER: bool(limits.adapters),
        Ingredient.LOGPROBS: cell.may_ask_for_logprobs,
        Ingredient.SCHEMA: cell.may_ask_for_grammars,
        Ingredient.TOOLS: cell.may_ask_for_grammars,
    }
    skipped = set(cell.settings.probes.skip)
    return [each for each, probes in _PROBES.items() if is_allowed.get(each, True) and skipped.isdisjoint(probes)]


class _Walk:
    def __init__(self, state: TrialState, record: Record, stressing: Stressing, theirs: Stressing | None) -> None:
        self.stressing = stressing
        self._state = state
        self._cell = record.cell
        self._theirs = theirs or Stressing()
        self._sender = open_sender(state, record, stressing)
        self._streams = state.client.workload.stream and not state.client.workload.pooled
        self._has_sure_answers = self._sender.learn_plain_answers()
        # The other version's results of the waves that killed it. Those come last, and so cost no further start.
        self._put_off: list[WaveResult] = []

    def run(self) -> None:
        for step in self._cell.settings.stress.steps:
            if step in self.stressing.ended_steps:
                continue
            if not self._run_step(step):
                return
            self.stressing = replace(self.stressing, ended_steps=(*self.stressing.ended_steps, step))
        for result in self._put_off:
            if not self._send(result.wave):
                return

    def _run_step(self, step: StressStep) -> bool:
        """Says whether the engine has lasted."""
        own = [result.wave.place for result in self.stressing.waves if result.wave.step is step]
        place = max(own, default=-1) + 1
        while wave := self._wave_at(step, place):
            place += 1
            theirs = self._theirs.result_of(wave)
            if theirs and theirs.failure and not self._cell.is_baseline:
                self._put_off.append(theirs)
            elif not self.stressing.is_spared(wave) and not self._send(wave):
                return False
        return True

    def _wave_at(self, step: StressStep, place: int) -> Wave | None:
        sent = next((result.wave for result in self._theirs.waves if result.wave.key == (step, place)), None)
        is_within = any(result.wave.step is step and result.wave.place > place for result in self._theirs.waves)
        if sent or (step in self._theirs.ended_steps and not is_within):
            return sent

        def design() -> _Next:
            wave = self._own_script().next_wave(step, [*self.stressing.waves, *self._put_off])
            return _Next(wave and replace(wave, place=place))

        return self._state.context.board.once(_WaveAt(self._cell.reference_id, step, place), design).wave

    def _own_script(self) -> Script:
        workload, limits = self._state.client.workload, self.stressing.limits
        return Script(
            settings=self._cell.settings.stress,
            limits=limits,
            optional=[] if workload.pooled else _optional_ingredients(self._cell, limits),
            generates=not workload.pooled,
            streams=self._streams,
            has_sure_answers=self._has_sure_answers,
        )

    def _send(self, wave: Wave) -> bool:
        """Says whether the engine has lasted."""
        budget_s = self._cell.settings.stress.budget
        if self.stressing.spent_s > _SLOWEST * max(budget_s, self._theirs.spent_s, _LEAST_PATIENCE_S):
            raise RunnerError(f"it took {format_time(self.stressing.spent_s)}, and was not done; raise stress.budget")
        result = self._send_together(fitted(wave, self.stressing))
        self.stressing = replace(
            self.stressing,
            waves=(*self.stressing.waves, result),
            right_answers=self.stressing.right_answers | self._sender.answers.by_name,
        )
        return result.failure is None

    def _send_together(self, wave: Wave) -> WaveResult:
        """Sends it again with longer answers, until its streams overlap."""
        limits = self.stressing.own_limits
        result = self._sender.send(wave)
        while self._streams and is_too_brief(result, limits):
            longer = with_longer_answers(result.wave, limits)
            if longer is None:
                return replace(result, is_too_brief=True)
            again = self._sender.send(longer, result.lap + 1)
            result = replace(again, spent_s=result.spent_s + again.spent_s)
        return result
