"""Waits until an engine answers. An open port proves nothing: Docker's accepts before the engine listens."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from hotfire.backends.interface import Engine
from hotfire.common import interruption
from hotfire.common.errors import RunnerError
from hotfire.common.text import excerpt
from hotfire.common.units import format_time
from hotfire.load import control
from hotfire.load.client import Client
from hotfire.load.request import Outcome
from hotfire.matrix.cell import Cell
from hotfire.records.load import Fault
from hotfire.records.record import Probe, Record
from hotfire.sources.ollama_store import add_model

_NOT_YET = (408, 425, 429, 502, 503, 504)
# An engine that keeps giving the same wrong answer is up; waiting out the timeout would only waste the GPU.
_WRONG_ANSWERS = 3
_SERVER_ERROR_PATIENCE_S = 5


class Readiness(NamedTuple):
    probe: Probe
    # None if the engine never answered.
    client: Client | None = None


def probe_of(outcome: Outcome) -> Probe:
    if outcome.text:
        return Probe(generated=True)
    timed_out = outcome.fault in (Fault.STALLED, Fault.TIMEOUT)
    return Probe(False, outcome.detail, timed_out, unreachable=outcome.status is None and not timed_out)


class Health:
    """Polls the engine, within `timeouts.startup`."""

    def __init__(self, cell: Cell, engine: Engine, on_pause: Callable[[], None] = lambda: None) -> None:
        self._cell = cell
        self._engine = engine
        self._on_pause = on_pause
        timeouts = cell.settings.timeouts
        self.patience_s = timeouts.startup
        if not cell.backend.can_be_started:
            # It has no start to wait for.
            self.patience_s = min(timeouts.startup, timeouts.stall)
        self._deadline = time.monotonic() + self.patience_s
        self.last_seen = "no answer"

    def left_s(self) -> float:
        return self._deadline - time.monotonic()

    def pause(self) -> bool:
        """Waits before the next poll, and says whether that is worth making.

        Polling slows down, to keep a long start's log short.
        """
        interruption.raise_if_requested()
        self._on_pause()
        pause_s = min(0.02 + (time.monotonic() - self._engine.launched_at) / 50, 0.5, max(self.left_s(), 0))
        handle = self._engine.handle
        return not handle.exited.wait(pause_s) and self.left_s() > 0 and not handle.oom_kills()

    def wait(self) -> bool:
        while True:
            answer = control.call(
                self._engine.target, self._cell.profile.health, timeout_s=max(0.1, min(2, self.left_s()))
            )
            # A server without this route is up all the same; the generation decides.
            if (
                answer.status is not None
                and (answer.status < 500 or answer.status == 501)
                and answer.status not in _NOT_YET
            ):
                return not self._engine.handle.exited.wait(self._cell.profile.pause_when_ready)
            self.last_seen = str(answer)
            if not self.pause():
                return False


class Startup:
    def __init__(self, cell: Cell, engine: Engine, weights: Path | None, on_pause: Callable[[], None]) -> None:
        self._cell = cell
        self._engine = engine
        self._weights = weights
        self._health = Health(cell, engine, on_pause)

    def wait(self, baseline: Record | None) -> Readiness:
        """A version has to serve what its baseline does: one that now only embeds has stopped generating."""
        if self._health.wait():
            client = self._engine.handle.connect(self._engine.target, self._cell, self._model_id())
            if baseline and baseline.started:
                client.expect(baseline.pooled)
            return self._await_generation(client)
        return self._not_ready()

    def _not_ready(self) -> Readiness:
        if self._health.left_s() > 0:
            return Readiness(Probe(False, "it died before it was ready"))
        waited = format_time(self._health.patience_s)
        problem = (
            f"not ready after {waited} on port {self._engine.environment.port} (last seen: {self._health.last_seen})"
        )
        return Readiness(Probe(False, problem, timed_out=True))

    def _model_id(self) -> str:
        cell, target = self._cell, self._engine.target
        if cell.profile.weights == "ollama" and cell.backend.can_be_started:
            if cell.deployed and cell.deployed.model_is_inner:
                return self._await_its_own_model()
            return add_model(target, cell.model, self._weights, max(1, self._health.left_s()))
        if cell.profile.model_id:
            return cell.profile.model_id
        listed = control.model_ids(control.call(target, "/v1/models", timeout_s=5))
        if not cell.backend.can_be_started and listed[1:] and cell.model not in listed:
            raise RunnerError(f"{cell.settings.url} serves {excerpt(', '.join(listed), 200)}; name one under models")
        return cell.model if cell.model in listed or not listed else listed[0]

    def _await_its_own_model(self) -> str:
        """The container's own script makes it, once Ollama answers."""
        order = {"model": self._cell.model}
        while control.call(self._engine.target, "/api/show", order).status != 200 and self._health.pause():
            pass
        return self._cell.model

    def _await_generation(self, client: Client) -> Readiness:
        wrong: list[float] = []
        while True:
            # Ollama loads its model on the first request, so this one may take all that is left.
            outcome = client.probe(max(0.1, self._health.left_s()))
            if outcome.text:
                return Readiness(Probe(generated=True), client)
            self._engine.handle.require_admission(outcome.status)
            self._health.last_seen = outcome.detail
            if outcome.status is not None and outcome.status not in _NOT_YET and not probe_of(outcome).timed_out:
                wrong.append(time.monotonic())
                patient = outcome.status >= 500 and wrong[-1] - wrong[0] < _SERVER_ERROR_PATIENCE_S
                if len(wrong) >= _WRONG_ANSWERS and not patient:
                    return Readiness(probe_of(outcome), client)
            if not self._health.pause():
                return (
                    Readiness(probe_of(outcome), client) if wrong and self._health.left_s() <= 0 else self._not_ready()
                )
