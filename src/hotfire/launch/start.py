"""Has a cell's back end fetch its engine and start it. Every start goes through here, and is counted."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from hotfire.backends.choose import backend_for
from hotfire.backends.interface import Engine, StartRequest
from hotfire.common.progress import Activity
from hotfire.launch.context import RunContext
from hotfire.records.folder import Trial
from hotfire.sources.prepare import Prepared


def prepare_engine(trial: Trial, context: RunContext) -> Prepared:
    return backend_for(trial.cell).prepare(trial.cell, context.board, partial(context.say, trial))


@contextmanager
def running_engine(trial: Trial, prepared: Prepared, context: RunContext) -> Iterator[Engine]:
    request = StartRequest(
        cell=trial.cell,
        prepared=prepared,
        runner=context.runner.for_cell(trial.cell),
        board=context.board,
        log_path=context.folder.log_path(trial),
        redactor=context.redactor,
        say=partial(context.say, trial),
        gpu_uuids=context.gpu_uuids,
    )
    try:
        with backend_for(trial.cell).start(request) as engine:
            if trial.cell.backend.can_be_started:
                context.board.count_start()
            yield engine
    finally:
        context.say(trial, Activity.IDLE)
