"""Only a running Ollama can pull a model, so one is started for that, with no GPU, before any is leased."""

import dataclasses
from contextlib import suppress

from msgspec.structs import replace

from hotfire.common.errors import RunnerError
from hotfire.common.progress import Activity
from hotfire.host.board import SharedFact
from hotfire.launch.context import RunContext
from hotfire.launch.readiness import Health
from hotfire.launch.start import running_engine
from hotfire.matrix.command import CommandTemplate
from hotfire.records.folder import ResultsFolder, Trial
from hotfire.sources.ollama_store import pull_model
from hotfire.sources.prepare import Prepared
from hotfire.sources.weights import Weights


class _PulledModel(SharedFact[Weights], frozen=True):
    name: str


class _NotPulled(Exception):
    """This version could not start.

    It is no `RunnerError`, which would be the run's answer for the other versions too.
    """


def with_pulled_model(trial: Trial, prepared: Prepared, context: RunContext) -> Prepared:
    """The same, with an Ollama model pulled.

    If this version cannot start or pull, nothing is concluded: its own trial will say why.
    """
    cell = trial.cell
    if cell.profile.weights != "ollama" or prepared.weights.path or not cell.backend.is_on_this_host:
        return prepared
    # In a store that is not hotfire's, the model is what production has under that name.
    if "OLLAMA_MODELS" in cell.settings.env:
        return prepared

    try:
        weights = context.board.once(_PulledModel(cell.model), lambda: _pull(trial, prepared, context))
    except _NotPulled:
        return prepared
    return prepared._replace(weights=weights)


def _pull(trial: Trial, prepared: Prepared, context: RunContext) -> Weights:
    cell = trial.cell
    settings = replace(cell.settings, simulate_card_size=None, memory=None)
    without_gpus = Trial(replace(cell, gpus=0, settings=settings), trial.number)
    prepared = prepared._replace(command=CommandTemplate(without_gpus.cell))
    # Its log must not replace one that --resume may keep.
    aside = dataclasses.replace(context, folder=ResultsFolder(context.board.path / "pulls"))
    with suppress(RunnerError), running_engine(without_gpus, prepared, aside) as engine:
        if (health := Health(cell, engine)).wait():
            context.say(trial, Activity.PULL, cell.model)
            return pull_model(engine.target, cell.model, max(1, health.left_s()))
    raise _NotPulled
