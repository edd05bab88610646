"""Fingerprints that say when two launches, or two trials, are the same."""

from hotfire.files import fingerprint
from hotfire.load.prompt_file import prompts_id_of
from hotfire.matrix.command import CommandTemplate
from hotfire.probing.catalog import probes_id_of
from hotfire.records.folder import Trial
from hotfire.sources.prepare import Prepared


def launch_key(trial: Trial, command: CommandTemplate) -> str:
    """A fingerprint that is equal for trials that start the same engine in the same way."""
    cell, settings = trial.cell, trial.cell.settings
    return fingerprint(
        (trial.number, cell.matrix, cell.version, cell.model, cell.gpus, cell.profile, command.planned, cell.config),
        (
            settings.image,
            settings.conda,
            settings.pip,
            settings.pip_args,
            settings.pip_force,
            settings.pip_before,
            settings.python,
        ),
        (settings.url, settings.docker, settings.memory, settings.min_card_size, settings.simulate_card_size),
        (settings.timeouts.startup, settings.workload.is_chat),
    )


def trial_key(trial: Trial, prepared: Prepared) -> str:
    """A fingerprint of everything that a record depends on. Limits are left out: they only judge it."""
    cell, workload = trial.cell, trial.cell.settings.workload
    return fingerprint(
        launch_key(trial, prepared.command),
        prepared.source.id,
        prepared.weights.id,
        prepared.inputs_id,
        cell.concurrency,
        workload,
        prompts_id_of(cell),
        cell.settings.timeouts,
        probes_id_of(cell),
    )
