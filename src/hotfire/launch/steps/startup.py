"""Waits until the engine generates, and notes how long that took, its version and its context."""

import time
from pathlib import Path

from msgspec.structs import replace

from hotfire.common.errors import RunnerError
from hotfire.common.progress import Activity
from hotfire.diagnosis.figures import read_capacity
from hotfire.launch.readiness import Startup
from hotfire.launch.trial_state import TrialState
from hotfire.load import control
from hotfire.records.record import Capacity, Record


def await_ready(state: TrialState, record: Record) -> Record:
    engine, path = state.engine, state.prepared.weights.path
    weights = Path(path) if path else None
    startup = Startup(state.cell, engine, weights, on_pause=lambda: _show_latest_line(state))
    probe, client = startup.wait(state.baseline)
    if client is None:
        return replace(record, startup=probe)
    if thief := engine.handle.port_thief():
        raise RunnerError(
            f"{thief}, which the command did not start, answers on port {engine.handle.port}; stop it and run again"
        )
    state.answers, state.client = True, client
    has_just_started = state.cell.backend.can_be_started and not state.reused
    startup_s = round(time.monotonic() - engine.launched_at, 3) if has_just_started else None
    engine.memory.mark("ready")
    state.info = [control.call(engine.target, path, timeout_s=3).json() for path in state.cell.profile.settings.routes]
    route = state.cell.profile.version_route
    version = control.engine_version(engine.target, route) if route else None
    model = client.common_fields().get("model", state.cell.model)
    context_tokens = control.stated_limit(engine.target, state.cell.profile.context.routes, model)
    context_tokens = context_tokens or _logged_context(state)
    if client.pooled and probe.generated:
        context_tokens = client.find_limit(context_tokens, can_take_harm=state.cell.backend.can_take_harm)
    return replace(
        record,
        startup=probe,
        startup_s=startup_s,
        pooled=client.pooled,
        capacity=Capacity(context_tokens=context_tokens),
        environment=replace(record.environment, engine_version=version),
    )


def _show_latest_line(state: TrialState) -> None:
    if line := state.engine.log.last_line():
        state.say(Activity.START, f"last logged: {line}")


def _logged_context(state: TrialState) -> int | None:
    if not state.cell.profile.context.log:
        return None
    log = state.engine.log
    return read_capacity(log.head(log.settled_size()), state.cell.profile).context_tokens
