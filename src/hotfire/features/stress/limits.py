"""Reads the limits that a running engine declares: on its routes, in its log, or by its flags."""

from hotfire.common.vocabulary import Phase
from hotfire.diagnosis.figures import read_capacity, read_figure
from hotfire.engines.profile import StatedLimit
from hotfire.launch.trial_state import TrialState
from hotfire.load import control
from hotfire.load.adapters import ADAPTER_ROUTES, adapters_of
from hotfire.records.record import Record
from hotfire.records.stress import DeclaredLimits


def read_limits(state: TrialState, record: Record) -> DeclaredLimits:
    cell, target, given = state.cell, state.engine.target, state.prepared.command.given.get
    model = str(state.client.common_fields().get("model"))
    log = state.engine.log.head(state.log_sizes[Phase.STARTUP])
    stated = cell.profile.sequences
    sequences = control.stated_limit(target, stated.routes, model) or read_figure(log, stated.log, given)
    listed, loaded = (control.call(target, path).json() for path in ADAPTER_ROUTES)
    return DeclaredLimits(
        context_tokens=record.capacity.context_tokens or _by_flag(state, cell.profile.context),
        sequences=sequences or _by_flag(state, stated),
        kv_tokens=read_capacity(log, cell.profile, given).kv_tokens or None,
        adapters={each.name: dict(each.choice) for each in adapters_of(cell, model, listed, loaded)},
    )


def _by_flag(state: TrialState, limit: StatedLimit) -> int | None:
    values = (state.prepared.command.given.get(name) or state.cell.settings.env.get(name) for name in limit.flags)
    return next((int(value) for value in values if value and value.isdecimal() and len(value) < 10), None) or None
