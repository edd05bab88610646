"""Sends the cell's workload, and notes what became of the requests and how hard they pressed."""

from functools import partial
from pathlib import Path

from msgspec.structs import replace

from hotfire.load.driver import Headway
from hotfire.progress import Activity
from hotfire.records.load import TokenRule
from hotfire.records.record import Probe, Record
from hotfire.trial.agreements import PromptSizing
from hotfire.trial.remote import NOT_ADMITTED, require_admission
from hotfire.trial.visit import Visit
from hotfire.trial.watch.gauges import GaugeWatch
from hotfire.trial.watch.neighbours import Neighbours
from hotfire.units import format_size


def send_load(visit: Visit, record: Record) -> Record:
    cell, engine = visit.cell, visit.engine
    visit.gauges = GaugeWatch(engine.target, cell.profile.metrics)
    try:
        visit.say(Activity.LOAD)
        neighbours = Neighbours(engine.handle.meter)
        load = visit.client.load(
            cell.concurrency,
            Path(cell.folder),
            partial(_begin, visit),
            partial(_on_progress, visit),
            warm_up=visit.context.is_relaunch,
            # A server that outlives the run would have the prompts of an earlier one in its cache.
            salt=f"{visit.context.run}/{visit.trial.number}/{visit.context.is_relaunch}" if cell.settings.url else "",
        )
        refusals = {status: count for status, count in load.statuses.items() if status in NOT_ADMITTED}
        # Other faults are the server's own, and stand for a version under test.
        if refusals and (cell.is_baseline or sum(refusals.values()) == load.broken):
            require_admission(min(refusals), cell)
        if load.timing:
            timing = replace(load.timing, others_cpu_share=neighbours.cpu_share(), throttled=_throttled(visit))
            load = replace(load, timing=timing)
        if load.broken:
            engine.handle.exited.wait(0.1)
    finally:
        visit.gauges.stop()
    return replace(
        record,
        # A model may answer a few words with nothing, and still generate for real prompts.
        startup=Probe(generated=True) if load.peak_streaming else record.startup,
        load=load,
        pressure=visit.gauges.pressure(),
        warnings=(*record.warnings, *load.warnings),
    )


def _throttled(visit: Visit) -> str | None:
    for card in visit.engine.cards:
        card.look_for_throttles()
        if reasons := card.throttles:
            return f"GPU {card.gpu.index} was throttled by {' and '.join(sorted(reasons))}"
    return None


def _begin(visit: Visit, own: TokenRule) -> TokenRule:
    """Marks the start of the load, and gives the rule that sizes its prompts."""
    visit.engine.memory.mark("load")
    # An engine that died while it was being measured must not impose its guess on the others.
    if not own.measured and visit.engine.handle.exited.is_set():
        return own
    return visit.context.board.once(PromptSizing(visit.cell.reference_id), lambda: own)


def _on_progress(visit: Visit, headway: Headway) -> None:
    memory = visit.engine.memory
    memory.requests_done = headway.done
    host, *cards = memory.levels_now
    parts = [
        f"{headway.done}{f' of {headway.planned}' if headway.planned else ''} requests",
        f"{headway.broken} broken" if headway.broken else "",
        f"host {format_size(host)}" if host else "",
        *(f"GPU {format_size(card)}" for card in cards if card),
    ]
    # These are only figures, so each request is spared the search for secrets.
    visit.context.progress.say(visit.trial.id, Activity.LOAD, ", ".join(filter(None, parts)))
