"""Finishes the probes of an engine that died, so that its version can still be compared."""

import dataclasses

from msgspec.structs import replace

from hotfire import interruption
from hotfire.matrix.command import CommandTemplate
from hotfire.progress import Activity
from hotfire.records.folder import ResultsFolder, Trial
from hotfire.records.probes import Probing
from hotfire.records.record import Record
from hotfire.run.job import Ended, end_with_error
from hotfire.run.order import Order
from hotfire.trial.keys import launch_key
from hotfire.trial.run import NOT_YET_PROBED, prepare_trial, probe_afresh, record_of_error


def finish_probes(trial: Trial, order: Order) -> Ended:
    """Completes the probes in the trial's record. Whatever happens, the record asks for no further start."""
    context, record = order.context, order.records.of(trial)
    assert record
    probing = _of_the_same_launch(trial, record.probing, order) or _afresh(trial, order, record)
    try:
        context.folder.write(replace(record, probing=replace(probing, is_resumed=True)), context.redactor)
    except OSError as error:
        return end_with_error(trial, error, context)
    return Ended(trial.id)


def _of_the_same_launch(trial: Trial, own: Probing | None, order: Order) -> Probing | None:
    """What the same engine said under another load, which saves a start."""

    def key_of(each: Trial) -> object:
        return launch_key(each, CommandTemplate(each.cell)), each.cell.settings.probes

    for other in order.trials.values():
        if other.cell.version == trial.cell.version and key_of(other) == key_of(trial):
            theirs = (record := order.records.of(other)) and record.probing
            if not theirs or theirs == NOT_YET_PROBED or (theirs.death and not theirs.is_resumed):
                continue
            if own is None:
                return theirs
            if own.death and theirs.death and own.death.probe == theirs.death.probe:
                has_its_answers = own.death.probe is not None
                return replace(theirs, answers=own.answers, embeddings=own.embeddings) if has_its_answers else theirs
    return None


def _afresh(trial: Trial, order: Order, died: Record) -> Probing:
    # Its log must not replace the one that shows how the first engine died.
    aside = ResultsFolder(order.context.folder.cell_path(trial.cell) / "probes")
    context = dataclasses.replace(order.context, folder=aside)
    context.say(trial, Activity.AGAIN, "for the probes, since it had died")
    try:
        probing = probe_afresh(trial, prepare_trial(trial, context), context, died)
    except Exception as error:
        probing = replace(
            died.probing or Probing(), trouble=record_of_error(trial, error, context).trouble or str(error)
        )
    # Clean-up may have turned a signal's exception into another.
    if interruption.requested.is_set():
        raise KeyboardInterrupt
    context.say(trial, Activity.IDLE)
    return probing
