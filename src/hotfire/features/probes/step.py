"""Asks the greedy questions and tries the API, once every figure of the load has been taken."""

import importlib
import time
from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from hotfire.common.progress import Activity
from hotfire.common.threads import in_background
from hotfire.common.vocabulary import Phase
from hotfire.features.probes.answers.examination import Examination
from hotfire.features.probes.api.catalog import ApiProbe, probes_of, suits
from hotfire.features.probes.api.sending import ProbeSender, is_pointless
from hotfire.features.probes.session import EngineGone, OutOfTime, Session
from hotfire.launch.context import RunContext
from hotfire.launch.feature import FinalStep
from hotfire.launch.trial_state import TrialState
from hotfire.matrix.settings import FURTHER_PARTS
from hotfire.records.load import Fault
from hotfire.records.probes import Death, ProbeResult, Probing
from hotfire.records.record import EXITS_WHEN_TOLD, Exit, Record

_DYING_S = 1.5


def wants_probes(record: Record, context: RunContext) -> bool:
    """Whether a cell whose load has ended is to be probed."""
    if not (record.cell.settings.probes.enabled and record.outlived_load):
        return False
    # A version that broke responses still says what its successor has to answer, also as a stored baseline.
    return record.has_load_figures or record.cell.baseline_id is None


def probe(state: TrialState, records: Sequence[Record]) -> dict[str, Probing]:
    """Probes the engine once for all these cells that it has served, and gives each cell's part by its id."""
    cell, session = state.cell, _open_session(state, cells=len(records))
    asked = Examination(state, session, records, with_logprobs=cell.may_ask_for_logprobs, found=Probing())
    if state.context.repeats_baseline:
        tried = _Round(state, records[-1], session, asked).run([], asked.ask_the_other_way)
    else:
        tried = _Round(state, records[-1], session, asked).run(_probes_for(state), asked.ask_all)
    return {record.cell.id: tried.with_answers_of(asked.found_for(record.cell.id)) for record in records}


def _probes_for(state: TrialState) -> list[ApiProbe]:
    return [each for each in probes_of(state.cell) if suits(each, state.client.pooled)]


PROBES = FinalStep(
    field="probing",
    postponed=Probing(trouble="its engine had other loads to serve first, and the run ended; go on with --resume"),
    title="the probes",
    is_wanted=wants_probes,
    run=probe,
)


def resume(state: TrialState, record: Record, died: Record) -> Probing:
    """On a fresh engine, does what was left undone when the cell's own died, less what killed that."""
    cell, session = state.cell, _open_session(state)
    earlier = died.probing or Probing()
    killer = earlier.death.probe if earlier.death else None
    may_be_the_logprobs = earlier.death and not killer and not any(answer.tokens for answer in earlier.answers)
    with_logprobs = cell.may_ask_for_logprobs and not may_be_the_logprobs
    asked = Examination(state, session, [died], with_logprobs=with_logprobs, found=earlier if killer else Probing())
    if killer:
        probes = [each for each in _probes_for(state) if each.name in (earlier.untried or ())]
        ask = partial(asked.ask_further, without=killer) if killer in FURTHER_PARTS else lambda: None
        later = _Round(state, record, session, asked, earlier.api).run(probes, ask)
        later = replace(later, pointless=(*earlier.pointless, *later.pointless))
    else:
        probes = [each for each in _probes_for(state) if with_logprobs or not each.asks_for_logprobs]
        later = _Round(state, record, session, asked).run(probes, asked.ask_gently)
        if died.load and cell.settings.probes.asks_questions and not (later.death or later.is_cut_short):
            later = _with_the_rest(later, state, asked)
    later = later.with_answers_of(asked.found_for(died.cell.id))
    if earlier.death:
        later = replace(later, death=earlier.death, second_death=later.death)
    return replace(later, is_resumed=True)


def _with_the_rest(probing: Probing, state: TrialState, asked: Examination) -> Probing:
    """Long prompts and the further questions come last, since they are nearest to the load that killed it."""
    try:
        asked.ask_long()
        asked.ask_further(most_streams=1)
    except EngineGone as gone:
        if asked.running:
            return replace(probing, death=_death(state, asked.running, str(gone)))
    except OutOfTime:
        return replace(probing, is_cut_short=True)
    return probing


def _open_session(state: TrialState, cells: int = 1) -> Session:
    timeouts = state.cell.settings.timeouts
    state.say(Activity.PROBE, "with prompts whose answers are compared")
    # The probes need it, and it loads while the engine answers the questions.
    in_background(lambda: importlib.import_module("jsonschema"))
    return Session(
        state.engine.target,
        state.client.common_fields(),
        replace(timeouts, probes=timeouts.probes * cells),
        why_dead=lambda: _why_dead(state),
        on_rate_limit=lambda: state.engine.handle.require_admission(429),
    )


class _Round:
    """The questions and then the probes, for as long as the engine and the time last."""

    def __init__(
        self, state: TrialState, record: Record, session: Session, asked: Examination, tried: Sequence[ProbeResult] = ()
    ) -> None:
        self._state = state
        self._session = session
        self._sender = ProbeSender(session, state.cell.profile.metrics.path, record.capacity.context_tokens)
        self._asked = asked
        self._results = list(tried)
        self._running: str | None = None
        self._untried: list[ApiProbe] = []
        self._pointless: list[str] = []

    def run(self, probes: Sequence[ApiProbe], ask: Callable[[], None]) -> Probing:
        """All but the answers, which `ask` keeps as they come."""
        state, started = self._state, time.monotonic()
        self._untried = list(probes)
        death, is_cut_short = None, False
        with state.engine.memory.paused():
            try:
                self._send(ask)
            except OutOfTime:
                is_cut_short = True
            except EngineGone as gone:
                death = _death(state, self._running or self._asked.running, str(gone))
            if not (death or is_cut_short) and (
                found := state.logged_since(max(state.log_sizes.values())).despite_answers()
            ):
                death = Death(self._running, f"it logged: {found.evidence}")
        return Probing(
            api=tuple(self._results),
            death=death,
            is_cut_short=is_cut_short,
            untried=tuple(each.name for each in self._untried),
            pointless=tuple(self._pointless),
            duration_s=round(time.monotonic() - started, 3),
            common_fields=dict(self._session.common),
        )

    def _send(self, ask: Callable[[], None]) -> None:
        if self._state.cell.settings.probes.asks_questions:
            ask()
            self._session.require_life()
        while self._untried:
            each = self._untried.pop(0)
            if is_pointless(each, self._results):
                self._pointless.append(each.name)
                continue
            self._running = each.name
            self._state.say(Activity.PROBE, f"the API: {each.name}, with {len(self._untried)} to go")
            self._results.append(self._sender.try_probe(each))
        self._session.require_life()


def _why_dead(state: TrialState) -> str | None:
    outcome = state.client.probe(state.cell.settings.timeouts.stall)
    # An engine that the cluster is taking away may still answer.
    if state.engine.handle.has_ended() and state.engine.handle.lost:
        return state.engine.handle.lost
    state.engine.handle.require_admission(outcome.status)
    # An empty answer may be the model's choice.
    return None if outcome.text or outcome.fault is Fault.EMPTY else outcome.detail


def _death(state: TrialState, running: str | None, problem: str) -> Death:
    """How the engine ended. If that was the runner's doing, the trial is marked as lost."""
    handle, settings = state.engine.handle, state.cell.settings
    handle.has_ended(_DYING_S)
    found = state.logged_since(max(state.log_sizes.values())).first_cause(failed=True)
    how = f"it {Exit(handle.exit_code, Phase.AFTER_LOAD)}" if handle.exit_code is not None else problem
    ran_the_host_out = handle.oom_kills() > state.oom_kills and settings.memory != state.engine.cap_bytes
    if (
        handle.lost
        or ran_the_host_out
        or handle.exit_code in EXITS_WHEN_TOLD
        or (found and found.runner == "terminated")
    ):
        state.lost = handle.lost or f"the runner stopped the engine while it was probed ({how}); run the cell again"
    return Death(running, f"{how}; it logged: {found.evidence}" if found else how)
