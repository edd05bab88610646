"""Runs launches, here or on workers. It judges nothing."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing.connection import wait
from typing import Self

from hotfire.common import interruption
from hotfire.common.errors import RunnerError
from hotfire.common.threads import side_by_side
from hotfire.host.gpus.inventory import visible_gpus
from hotfire.host.runner_profile import Runner
from hotfire.launch.feature import ExtraLaunch
from hotfire.launch.sharing import launches_of
from hotfire.matrix.cell import Cell
from hotfire.records.folder import Trial
from hotfire.run.load_launch import Ended, LoadLaunch, end_with_error, run_load_launch
from hotfire.run.open_run import OpenRun
from hotfire.run.worker import Worker, start_workers

# An extra launch without its trial: what starts it, and the trials that can share it.
_SharedStart = tuple[Callable[[Sequence[Trial]], None], frozenset[str]]
# With -n auto. A pod that finds no room waits for the others.
_USUAL_PODS = 8
# What one process drives without distorting their times, and the most workers that share one.
_STREAMS_OF_A_PROCESS = 256
_MOST_THREADS = 16


def _are_in_a_cluster(cells: Sequence[Cell]) -> bool:
    return bool(cells) and all(cell.backend.can_be_started and not cell.backend.is_on_this_host for cell in cells)


def _launches_of_a_process(cells: Sequence[Cell]) -> int:
    """An engine in a cluster needs of this host only its load, and a process for each would take too much memory."""
    return max(1, _STREAMS_OF_A_PROCESS // max(cell.concurrency for cell in cells)) if _are_in_a_cluster(cells) else 1


def automatic_workers(cells: Sequence[Cell], runner: Runner) -> int:
    """How many cells can run at once. Cells without GPUs would disturb each other's speed, so they get one."""
    if _are_in_a_cluster(cells):
        return min(_USUAL_PODS, sum(cell.settings.repeat for cell in cells))
    if not (widths := [cell.gpus for cell in cells if cell.gpus]):
        return 1
    try:
        fitting = len(visible_gpus(runner.for_cell(next(cell for cell in cells if cell.gpus)))) // min(widths)
    except RunnerError:
        return 1
    return max(1, min(fitting, sum(cell.settings.repeat for cell in cells)))


class Scheduler:
    """Runs launches, several at once if it has workers.

    Add trials, then call `advance` while any is pending. Leaving the `with` block stops what still runs.
    """

    def __init__(self, run: OpenRun, workers: int) -> None:
        self._run = run
        # With fewer than two, launches run in this process.
        self._most_workers = workers if workers > 1 else 0
        self._workers: list[Worker] = []
        self._most_at_once = min(max(1, workers), _launches_of_a_process(run.cells))
        self._queue: deque[LoadLaunch] = deque()
        # These run in this process, when no worker is busy. Each has its trials by id.
        self._extra: dict[_SharedStart, dict[str, Trial]] = {}
        # The ids of the trials that are queued or running.
        self.pending: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with interruption.held():
            for worker in self._workers:
                worker.stop()
            for worker in self._workers:
                worker.wait()
            # A launch that was interrupted may have ended some of its trials.
            self._run.records.refresh()

    def add_trials(self, trials: Sequence[Trial]) -> None:
        """Queues the launches of those that have no record yet."""
        wanted = [trial for trial in trials if self._run.records.of(trial) is None]
        self.pending.update(trial.id for trial in wanted)
        launches = launches_of(wanted)
        if self._most_workers:
            # Wide cells go first, and narrow ones fill the GPUs that those leave.
            launches.sort(key=lambda launch: -launch[0].cell.gpus)
        for launch in launches:
            resumable = frozenset(trial.id for trial in launch if trial.cell.id in self._run.resumable)
            self._queue.append(LoadLaunch(launch, resumable=resumable))

    def add_next(self, launches: Sequence[LoadLaunch | ExtraLaunch]) -> None:
        """Queues these before the planned ones, so that what has been begun gets its verdict."""
        loads = [launch for launch in launches if isinstance(launch, LoadLaunch)]
        self._queue.extendleft(reversed(loads))
        self.pending.update(trial.id for launch in loads for trial in launch.trials)
        for extra in (launch for launch in launches if isinstance(launch, ExtraLaunch)):
            trial = extra.trial
            self._extra.setdefault((extra.start, extra.shared_by | {trial.id}), {})[trial.id] = trial
            self.pending.add(trial.id)

    def advance(self) -> list[str]:
        """Runs one launch, or waits for news of a worker. Gives the ids of the trials that have ended."""
        interruption.raise_if_requested()
        if self._most_workers and (self._queue or any(worker.launch for worker in self._workers)):
            ended = self._await_workers()
        elif extra := self._ready_extra():
            calls = [partial(self._run_extra, each[0], self._extra.pop(each)) for each in self._with_others(extra)]
            ended = [each for some in side_by_side(calls) for each in some]
        else:
            ended = []
            self.add_next(run_load_launch(self._queue.popleft(), self._run.context, ended.append))
        self._run.records.refresh()
        for trial_id, unwritten in ended:
            if unwritten:
                self._run.records.unwritten[trial_id] = unwritten
            self.pending.remove(trial_id)
        return [trial_id for trial_id, _ in ended]

    def _ready_extra(self) -> _SharedStart | None:
        """The next one, or None while a trial in the queue may yet come to share one.

        Those of a single trial go first, since it may then want a shared one too. The shared ones go in turn,
        or a trial that waits for one would miss another.
        """
        if alone := next((extra for extra in self._extra if len(extra[1]) == 1), None):
            return alone
        queued = (trial.id for launch in self._queue for trial in launch.trials)
        sharing = {trial_id for _, shared_by in self._extra for trial_id in shared_by}
        return next(iter(self._extra)) if sharing and sharing.isdisjoint(queued) else None

    def _with_others(self, first: _SharedStart) -> list[_SharedStart]:
        """It, and those that can run beside it: in a cluster, any that writes the records of other rows."""
        chosen, taken = list[_SharedStart](), set[str]()
        for extra in (first, *self._extra) if self._most_at_once > 1 else (first,):
            rows = {self._run.trials[trial_id].cell.reference_id for trial_id in extra[1]}
            if len(chosen) < self._most_at_once and taken.isdisjoint(rows):
                chosen.append(extra)
                taken |= rows
        return chosen

    def _run_extra(self, start: Callable[[Sequence[Trial]], None], by_id: dict[str, Trial]) -> list[Ended]:
        trials = list(by_id.values())
        try:
            start(trials)
        except OSError as error:
            return [end_with_error(trial, error, self._run.context) for trial in trials]
        return [Ended(trial.id) for trial in trials]

    def _await_workers(self) -> list[Ended]:
        self._hand_out_launches()
        busy = [worker for worker in self._workers if worker.launch]
        ready = wait([worker.connection for worker in busy])
        ended = []
        for worker in (worker for worker in busy if worker.connection in ready):
            news = worker.receive()
            if isinstance(news, list):
                self.add_next(news)
            else:
                ended.append(news or self._bury(worker))
        # No GPU should stand idle while the caller judges.
        self._hand_out_launches()
        return ended

    def _hand_out_launches(self) -> None:
        busy = sum(worker.launch is not None for worker in self._workers)
        while len(self._workers) < min(self._most_workers, busy + len(self._queue)):
            count = min(self._most_at_once, _MOST_THREADS, self._most_workers - len(self._workers))
            self._workers += start_workers(self._run, count)
        for worker in self._workers:
            if worker.launch is None and self._queue:
                worker.give(self._queue.popleft())

    def _bury(self, worker: Worker) -> Ended:
        """Ends the trial that a dead worker had begun. The rest of its launch goes back to the queue."""
        assert worker.launch
        self._workers.remove(worker)
        worker.stop()
        worker.wait()
        # The other threads of its process are gone too. A busy one is buried in its turn.
        self._workers = [other for other in self._workers if other.launch or other.is_alive]
        self._run.records.refresh()
        trials = worker.launch.trials
        running = next((trial for trial in trials if self._run.records.of(trial) is None), trials[-1])
        if rest := [trial for trial in trials if trial is not running]:
            self._queue.appendleft(worker.launch._replace(trials=rest, is_replay=False))
        killed = RunnerError("the worker that ran this cell was killed; run it again with --resume")
        return end_with_error(running, killed, self._run.context)
