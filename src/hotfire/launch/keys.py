"""Fingerprints that say when two launches, or two trials, are the same."""

from msgspec.structs import replace

from hotfire.common.files import fingerprint
from hotfire.launch.context import RunContext
from hotfire.load.probes import probe_body
from hotfire.load.prompt_file import prompts_id_of
from hotfire.matrix.command import CommandTemplate
from hotfire.records.folder import Trial
from hotfire.sources.prepare import Prepared


def launch_key(trial: Trial, command: CommandTemplate) -> str:
    """A fingerprint that is equal for trials that start the same engine in the same way."""
    cell, settings = trial.cell, trial.cell.settings
    profile = replace(cell.profile, advice={})
    return fingerprint(
        (trial.number, cell.matrix, cell.version, cell.model, cell.gpus, profile, command.planned, cell.config),
        (
            settings.image,
            *filter(None, [cell.build, settings.gpu_vendor, cell.pod_template]),
            settings.conda,
            settings.pip,
            settings.pip_args,
            settings.pip_force,
            settings.pip_before,
            settings.python,
        ),
        (settings.url, settings.docker, settings.memory, settings.min_card_size, settings.simulate_card_size),
        *([settings.kubernetes] if settings.kubernetes.enabled else []),
        (settings.timeouts.startup, settings.workload.is_chat, settings.workload.pooled),
    )


def probed_key(trial: Trial) -> str:
    """A fingerprint that is equal for trials that start the same engine and send it the same probes."""
    settings = trial.cell.settings
    # The probes go to the model that the workload names, such as an adapter.
    probed = settings.probes, settings.timeouts.probes, probe_body(settings.workload, with_its_fields=False)
    return fingerprint(launch_key(trial, CommandTemplate(trial.cell)), probed)


def engine_key(trial: Trial) -> str:
    """A fingerprint that is equal for trials which one engine can serve, and one round of probes."""
    workload = trial.cell.settings.workload
    if not trial.cell.backend.can_be_started:
        # There is no start to save, and a load that has to be sent again would be more than was announced.
        return trial.id
    if workload.prompts and (workload.prefix == "shared" or not workload.markers):
        # Every cell sends the same text, so the engine's prompt cache would lighten the later ones.
        return trial.id
    return probed_key(trial)


def trial_key(trial: Trial, prepared: Prepared, context: RunContext) -> str:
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
        *(feature.fingerprint(cell) for feature in context.features if feature.fingerprint),
    )
