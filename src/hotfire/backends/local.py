"""What the back ends on this host share: an engine on leased GPUs, from the lease until its memory is back."""

import time
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from hotfire.backends.environment import describe_environment
from hotfire.backends.gpu_budget import fit_to_ballast
from hotfire.backends.interface import Backend, Engine, GpuModel, Handle, StartRequest
from hotfire.backends.log import EngineLog
from hotfire.backends.watch.memory import GpuWatch, MemoryWatch, watch_gpus
from hotfire.common import interruption
from hotfire.common.progress import Activity
from hotfire.common.units import GIB, MIB, format_size
from hotfire.host import cgroup
from hotfire.host.gpus.ballast import hold_ballast
from hotfire.host.gpus.lease import GpuNeed, Lease, lease
from hotfire.host.owner import Owner, owning
from hotfire.load.target import Target
from hotfire.matrix.cell import Cell
from hotfire.matrix.command import Command
from hotfire.sources.prepare import Prepared

_RELEASE_PATIENCE_S = 10
_RELEASED_BYTES = 64 * MIB


@dataclass(frozen=True, kw_only=True)
class Invocation:
    """The command to run, and what this host has set aside for it."""

    words: Sequence[str]
    env: Mapping[str, str]
    port: int
    folder: Path
    cap_bytes: int
    lease: Lease
    owner: Owner
    log: EngineLog


class LocalBackend(Backend):
    @abstractmethod
    def usual_port(self, cell: Cell) -> int:
        """For a command that does not name one."""

    @abstractmethod
    def inherited_variables(self) -> dict[str, str]:
        """Those of this process in which the engine may find its API key."""

    @abstractmethod
    def run(self, invocation: Invocation, request: StartRequest) -> AbstractContextManager[Handle]:
        """Runs the command for as long as the block lasts."""

    @contextmanager
    def start(self, request: StartRequest) -> Iterator[Engine]:
        cell, prepared = request.cell, request.prepared
        with ExitStack() as stack:
            leased = stack.enter_context(_lease_gpus(request))
            request.say(Activity.START, "")
            ballast = stack.enter_context(hold_ballast(leased, cell.settings.simulate_card_size))
            gpus = watch_gpus(leased.gpus, ballast.bytes_by_uuid)
            for gpu in gpus:
                stack.callback(gpu.errors.close)
            if uses_cache(cell):
                prepared.command.cache.mkdir(parents=True, exist_ok=True)

            port = prepared.command.chosen_port or self.usual_port(cell)
            command = _command(cell, prepared, port, gpus)
            invocation = Invocation(
                words=command.words,
                env=command.env,
                port=port,
                folder=Path(cell.folder),
                cap_bytes=min(filter(None, [cell.settings.memory, protective_cap_bytes()])),
                lease=leased,
                owner=stack.enter_context(owning()),
                log=request.open_log(),
            )
            api_key = prepared.command.api_key(self.inherited_variables() | command.env)
            memory = MemoryWatch(gpus)
            stack.callback(memory.stop)

            launched_at = time.monotonic()
            with self.run(invocation, request) as handle:
                memory.meter = handle.meter
                engine = Engine(
                    handle=handle,
                    target=Target("127.0.0.1", handle.port, api_key=api_key),
                    log=invocation.log,
                    environment=describe_environment(cell, prepared, command, port, request.runner),
                    memory=memory,
                    launched_at=launched_at,
                    gpus=gpus,
                    ballast=ballast,
                    cap_bytes=invocation.cap_bytes,
                )
                # Each further cell on the engine gets a new watch.
                stack.callback(lambda: engine.memory.stop())
                yield engine
                request.say(Activity.STOP, "")
                engine.memory.mark("stop")
            handle.notes += _await_release(gpus)


def uses_cache(cell: Cell) -> bool:
    return any("{cache}" in value for value in cell.profile.env.values())


def protective_cap_bytes() -> int:
    """All the memory that the host can spare. It caps every engine, so that a runaway one cannot freeze the host."""
    host = psutil.virtual_memory()
    room = min(host.available, cgroup.own_room_bytes() or host.available)
    return int(max(room - min(GIB, room // 10), 64 * MIB))


def _lease_gpus(request: StartRequest) -> AbstractContextManager[Lease]:
    cell, model = request.cell, GpuModel(request.cell.reference_id)
    need = GpuNeed(
        cell.gpus,
        cell.least_gpu_bytes,
        cell.settings.timeouts.gpu,
        lambda: request.board.recall(model),
        lambda name: request.board.post(model, name),
        request.gpu_uuids,
    )
    return lease(request.runner, need, lambda awaited: request.say(Activity.LEASE, awaited))


def _command(cell: Cell, prepared: Prepared, port: int, gpus: list[GpuWatch]) -> Command:
    template, weights = prepared.command, Path(prepared.weights.path) if prepared.weights.path else None
    words, env = template.filled(port=port, weights=weights, revision=None if weights else prepared.weights.revision)
    if gpus and (before := gpus[0].before):
        total_bytes = before.total_bytes - gpus[0].device.reserved_bytes()
        words = fit_to_ballast(words, cell.profile.card_budget, template.given, total_bytes, gpus[0].ballast_bytes)
    return Command(words, env)


def _await_release(gpus: list[GpuWatch]) -> list[str]:
    """Waits until the GPUs' memory is back, and gives a note for each GPU where it is not.

    The next cell on these GPUs measures from what it finds there.
    """
    deadline = time.monotonic() + _RELEASE_PATIENCE_S
    own = [gpu for gpu in gpus if not gpu.device.shares_host_memory and not gpu.others.found]
    while not interruption.requested.is_set():
        changes = {gpu: gpu.change_bytes() or 0 for gpu in own}
        held = [
            f"GPU {gpu.device.index} still had {format_size(change)} more in use after the engine was gone"
            for gpu, change in changes.items()
            if change > _RELEASED_BYTES
        ]
        if not held or time.monotonic() > deadline:
            for gpu, change in changes.items():
                gpu.others.look_after_the_engine(change)
            return held
        time.sleep(0.02)
    return []
