"""Sends the cell's workload, and notes what became of the requests and how hard they pressed."""

from functools import partial
from pathlib import Path

from msgspec.structs import replace

from hotfire.backends.watch.gauges import GaugeWatch
from hotfire.common.progress import Activity
from hotfire.common.units import format_size
from hotfire.launch.agreements import PromptSizing
from hotfire.launch.trial_state import TrialState
from hotfire.load.driver import LoadProgress
from hotfire.records.load import TokenRule
from hotfire.records.record import Probe, Record

_NOT_ADMITTED = (401, 403, 429)


def send_load(state: TrialState, record: Record) -> Record:
    cell, engine = state.cell, state.engine
    state.gauges = GaugeWatch(engine.target, cell.profile.metrics)
    try:
        state.say(Activity.LOAD)
        neighbours = engine.handle.watch_neighbours()
        load = state.client.load(
            cell.concurrency,
            Path(cell.folder),
            partial(_begin, state),
            partial(_on_progress, state),
            warm_up=state.context.warms_up,
            salt=_salt(state),
        )
        refusals = {status: count for status, count in load.statuses.items() if status in _NOT_ADMITTED}
        # Other faults are the server's own, and stand for a version under test.
        if refusals and (cell.is_baseline or sum(refusals.values()) == load.broken):
            engine.handle.require_admission(min(refusals))
        if load.timing:
            timing = replace(load.timing, others_cpu_share=neighbours.cpu_share(), throttled=_throttled(state))
            load = replace(load, timing=timing)
        if load.broken:
            engine.handle.exited.wait(0.1)
    finally:
        state.gauges.stop()
    return replace(
        record,
        # A model may answer a few words with nothing, and still generate for real prompts.
        startup=Probe(generated=True) if load.peak_streaming else record.startup,
        load=load,
        pressure=state.gauges.pressure(),
        warnings=(*record.warnings, *load.warnings),
    )


def _salt(state: TrialState) -> str:
    """A server that outlives the run would have the prompts of an earlier one in its cache."""
    if state.cell.backend.can_be_started:
        return ""
    return f"{state.context.run}/{state.trial.number}/{state.context.warms_up}"


def _throttled(state: TrialState) -> str | None:
    for gpu in state.engine.gpus:
        gpu.look_for_throttles()
        if reasons := gpu.throttles:
            return f"GPU {gpu.device.index} was throttled by {' and '.join(sorted(reasons))}"
    return None


def _begin(state: TrialState, own: TokenRule) -> TokenRule:
    """Marks the start of the load, and gives the rule that sizes its prompts."""
    state.engine.memory.mark("load")
    # An engine that died while it was being measured must not impose its guess on the others.
    if not own.measured and state.engine.handle.exited.is_set():
        return own
    return state.context.board.once(PromptSizing(state.cell.reference_id), lambda: own)


def _on_progress(state: TrialState, headway: LoadProgress) -> None:
    memory = state.engine.memory
    memory.requests_done = headway.done
    host, *gpus = memory.levels_now
    parts = [
        f"{headway.done}{f' of {headway.planned}' if headway.planned else ''} requests",
        f"{headway.broken} broken" if headway.broken else "",
        f"host {format_size(host)}" if host else "",
        *(f"GPU {format_size(gpu)}" for gpu in gpus if gpu),
    ]
    # These are only figures, so each request is spared the search for secrets.
    state.context.progress.say(state.trial.id, Activity.LOAD, ", ".join(filter(None, parts)))
