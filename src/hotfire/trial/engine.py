"""An engine on leased cards, from the lease to the moment when its memory is back."""

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from hotfire import interruption
from hotfire.deployment.server import HUB_VARIABLES
from hotfire.files import cache_dir
from hotfire.host.gpus.ballast import Ballast, hold_ballast
from hotfire.host.gpus.lease import Lease, Need, lease
from hotfire.host.launch.handle import Handle, Launch, protective_cap_bytes
from hotfire.host.launch.log import EngineLog
from hotfire.host.launch.owner import owning
from hotfire.host.launch.process import free_port, run_process
from hotfire.host.locks import lock_dir
from hotfire.load.target import Target
from hotfire.matrix.cell import Cell
from hotfire.matrix.command import CACHE_IN_CONTAINER, HUB_IN_CONTAINER, Command, weights_mount
from hotfire.progress import Activity
from hotfire.records.folder import Trial
from hotfire.records.record import Environment
from hotfire.sources.hub_cache import SHARED_IN_CONTAINER, cache_variables, own_cache, shared_cache
from hotfire.sources.prepare import Prepared, find_program, search_path
from hotfire.traffic.store import Traffic
from hotfire.trial.agreements import CardModel
from hotfire.trial.card_budget import fit_to_ballast
from hotfire.trial.context import Context
from hotfire.trial.environment import describe_environment
from hotfire.trial.watch.memory import CardWatch, MemoryWatch, watch_cards
from hotfire.units import MIB, format_size

_RELEASE_PATIENCE_S = 10
_RELEASED_BYTES = 64 * MIB


@dataclass
class Engine:
    handle: Handle
    target: Target
    log: EngineLog
    cards: list[CardWatch]
    ballast: Ballast
    cap_bytes: int
    environment: Environment
    launched_at: float
    # Of the cell that is on the engine now.
    memory: MemoryWatch
    notes: list[str] = field(default_factory=list)
    # Each file of the user's prompts that it was sent, and how many requests.
    sent_privately: list[tuple[Traffic, int]] = field(default_factory=list)


def _shared_hub() -> list[Path]:
    """The host's cache of the hub, if it has one that hotfire's own links to."""
    return [shared_cache()] if own_cache().with_name(SHARED_IN_CONTAINER.name).exists() else []


def require_reachable(cell: Cell, prepared: Prepared) -> None:
    if cell.settings.image:
        from hotfire.host import daemon
        from hotfire.host.launch.reach import require_reach

        weights = [Path(prepared.weights.path)] if prepared.weights.path else []
        with daemon.connect() as client:
            require_reach(
                client,
                dict.fromkeys(
                    [lock_dir(), cache_dir(), *(weights_mount(path).source for path in weights), *_shared_hub()]
                ),
            )


@contextmanager
def running_engine(trial: Trial, prepared: Prepared, context: Context) -> Iterator[Engine]:
    """Leases cards and launches the engine. When the block ends, stops it and waits until its memory is back."""
    cell, settings = trial.cell, trial.cell.settings
    with ExitStack() as stack:
        stack.callback(context.say, trial, Activity.IDLE)
        leased = stack.enter_context(_lease_cards(trial, context))
        context.say(trial, Activity.START)
        ballast = stack.enter_context(hold_ballast(leased, settings.simulate_card_size))
        cards = watch_cards(leased.gpus, ballast.bytes_by_uuid)
        for card in cards:
            stack.callback(card.errors.close)
        port = prepared.command.chosen_port or (cell.profile.port if settings.image else free_port())
        words, env = _command(cell, prepared, port, cards)
        launch = Launch(
            words=words,
            env=env,
            port=port,
            folder=Path(cell.folder),
            cap_bytes=min(filter(None, [settings.memory, protective_cap_bytes()])),
            lease=leased,
            owner=stack.enter_context(owning()),
            log=EngineLog(context.folder.log_path(trial), context.redactor),
        )
        if image := prepared.source.image_id:
            from hotfire.sources.hub_ownership import give_back_hub_cache

            stack.callback(give_back_hub_cache, image)
        memory = MemoryWatch(cards)
        engine = None
        try:
            launched_at = time.monotonic()
            with _start(cell, prepared, launch, context) as handle:
                context.board.count_start()
                memory.meter = handle.meter
                api_key = prepared.command.api_key(env if settings.image else os.environ | env)
                target = Target("127.0.0.1", handle.port, api_key=api_key)
                environment = describe_environment(cell, prepared, launch, context)
                engine = Engine(
                    handle, target, launch.log, cards, ballast, launch.cap_bytes, environment, launched_at, memory
                )
                yield engine
                context.say(trial, Activity.STOP)
                engine.memory.mark("stop")
            engine.notes += _await_release(cards)
        finally:
            (engine.memory if engine else memory).stop()


def _lease_cards(trial: Trial, context: Context) -> AbstractContextManager[Lease]:
    cell, model = trial.cell, CardModel(trial.cell.reference_id)
    need = Need(
        cell.gpus,
        cell.least_card_bytes,
        cell.settings.timeouts.gpu,
        lambda: context.board.recall(model),
        lambda name: context.board.post(model, name),
        context.cards,
    )
    return lease(context.runner, need, lambda awaited: context.say(trial, Activity.LEASE, awaited))


def _command(cell: Cell, prepared: Prepared, port: int, cards: list[CardWatch]) -> Command:
    template, weights = prepared.command, Path(prepared.weights.path) if prepared.weights.path else None
    words, env = template.filled(port=port, weights=weights, revision=None if weights else prepared.weights.revision)
    if cards and (before := cards[0].before):
        total_bytes = before.total_bytes - cards[0].gpu.reserved_bytes()
        words = fit_to_ballast(words, cell.profile.card_budget, template.given, total_bytes, cards[0].ballast_bytes)
    return Command(words, env)


def _start(cell: Cell, prepared: Prepared, launch: Launch, context: Context) -> AbstractContextManager[Handle]:
    source = prepared.source
    uses_cache = any("{cache}" in value for value in cell.profile.env.values())
    if uses_cache:
        prepared.command.cache.mkdir(parents=True, exist_ok=True)
    if source.image_id is None:
        words = [find_program(cell, source, launch.words[0]), *launch.words[1:]]
        names_a_cache = not cell.settings.env.keys().isdisjoint(HUB_VARIABLES)
        hub_cache = {} if names_a_cache else cache_variables(own_cache())
        env = {**hub_cache, **launch.env, "PATH": search_path(cell, source)}
        if source.python_path:
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [source.python_path, env.get("PYTHONPATH")]))
        return run_process(replace(launch, words=words, env=env))

    from hotfire.host.launch.container import Share, run_container
    from hotfire.sources import hub

    shares = [Share(prepared.command.cache, CACHE_IN_CONTAINER, read_only=False)] if uses_cache else []
    if prepared.weights.path and (mount := weights_mount(Path(prepared.weights.path))).target != HUB_IN_CONTAINER:
        shares.append(Share(mount.source, mount.target, read_only=True))
    env = hub.container_environment()
    if not (cell.deployed and cell.deployed.is_offline):
        own_cache().mkdir(parents=True, exist_ok=True)
        shares.append(Share(own_cache(), HUB_IN_CONTAINER, read_only=False))
        shares += (Share(path, SHARED_IN_CONTAINER, read_only=True) for path in _shared_hub())
        env |= dict.fromkeys(("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), str(HUB_IN_CONTAINER))
    launch = replace(launch, env=env | dict(launch.env))
    return run_container(launch, source.image_id, cell.settings.docker, shares, context.runner, cell.protects)


def _await_release(cards: list[CardWatch]) -> list[str]:
    """Waits until the cards' memory is back, and gives a note for each card where it is not.

    The next cell on these cards measures from what it finds there.
    """
    deadline = time.monotonic() + _RELEASE_PATIENCE_S
    own = [card for card in cards if not card.gpu.shares_host_memory and not card.strangers.found]
    while not interruption.requested.is_set():
        changes = {card: card.change_bytes() or 0 for card in own}
        held = [
            f"GPU {card.gpu.index} still had {format_size(change)} more in use after the engine was gone"
            for card, change in changes.items()
            if change > _RELEASED_BYTES
        ]
        if not held or time.monotonic() > deadline:
            for card, change in changes.items():
                card.strangers.look_after_the_engine(change)
            return held
        time.sleep(0.02)
    return []
