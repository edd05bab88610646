"""Waits until the engine generates, and notes how long that took, its version and its context."""

import time
from pathlib import Path

from msgspec.structs import replace

from hotfire.diagnosis.figures import read_capacity
from hotfire.errors import RunnerError
from hotfire.load import control
from hotfire.progress import Activity
from hotfire.records.record import Capacity, Record
from hotfire.trial.readiness import Startup
from hotfire.trial.visit import Visit


def await_ready(visit: Visit, record: Record) -> Record:
    engine, path = visit.engine, visit.prepared.weights.path
    weights = Path(path) if path else None
    probe, client = Startup(visit.cell, engine, weights, on_pause=lambda: _show_latest_line(visit)).wait()
    if client is None:
        return replace(record, startup=probe)
    if thief := engine.handle.port_thief():
        raise RunnerError(
            f"{thief}, which the command did not start, answers on port {engine.handle.port}; stop it and run again"
        )
    visit.answers, visit.client = True, client
    startup_s = None if visit.reused or visit.cell.settings.url else round(time.monotonic() - engine.launched_at, 3)
    engine.memory.mark("ready")
    visit.info = [control.call(engine.target, path, timeout_s=3).json() for path in visit.cell.profile.settings.routes]
    route = visit.cell.profile.version_route
    version = control.engine_version(engine.target, route) if route else None
    model = client.common_fields().get("model", visit.cell.model)
    context_tokens = control.context_tokens(engine.target, visit.cell.profile.context.routes, model)
    return replace(
        record,
        startup=probe,
        startup_s=startup_s,
        capacity=Capacity(context_tokens=context_tokens or _logged_context(visit)),
        environment=replace(record.environment, engine_version=version),
    )


def _show_latest_line(visit: Visit) -> None:
    if line := visit.engine.log.last_line():
        visit.say(Activity.START, f"last logged: {line}")


def _logged_context(visit: Visit) -> int | None:
    if not visit.cell.profile.context.log:
        return None
    log = visit.engine.log
    return read_capacity(log.head(log.settled_size()), visit.cell.profile).context_tokens
