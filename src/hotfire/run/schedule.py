"""Turns trials into records: groups them into jobs, and runs those here or on workers. It judges nothing."""

from collections import deque
from collections.abc import Sequence
from multiprocessing.connection import wait
from typing import Self

from hotfire import interruption
from hotfire.errors import RunnerError
from hotfire.host.gpus.nvml import visible_gpus
from hotfire.host.runner_profile import Runner
from hotfire.judge.retrials import Retrial
from hotfire.matrix.cell import Cell
from hotfire.records.folder import Trial
from hotfire.run.job import Ended, Job, end_with_error, run_job
from hotfire.run.launches import launches_of
from hotfire.run.order import Order
from hotfire.run.relaunch import Timed, confirm
from hotfire.run.reprobe import finish_probes
from hotfire.run.worker import Worker


def automatic_workers(cells: Sequence[Cell], runner: Runner) -> int:
    """How many cells can run at once. Cells without GPUs would disturb each other's speed, so they get one."""
    if not (widths := [cell.gpus for cell in cells if cell.gpus]):
        return 1
    try:
        fitting = len(visible_gpus(runner)) // min(widths)
    except RunnerError:
        return 1
    return max(1, min(fitting, sum(cell.settings.repeat for cell in cells)))


class Scheduler:
    """Runs trials, several at once if it has workers.

    Add trials, then call `advance` while any is pending. Leaving the `with` block stops what still runs.
    """

    def __init__(self, order: Order, workers: int) -> None:
        self._order = order
        # With fewer than two, trials run in this process.
        self._most_workers = workers if workers > 1 else 0
        self._workers: list[Worker] = []
        self._queue: deque[Job] = deque()
        # These two wait for starts in this process, when no worker has a job. The second are by launch.
        self._unprobed: deque[Trial] = deque()
        self._doubts: dict[str, list[Timed]] = {}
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
            # A job that was interrupted may have ended some of its trials.
            self._order.records.refresh()

    def add(self, trials: Sequence[Trial]) -> None:
        """Queues those that have no record yet. The trials of one launch are one job."""
        wanted = [trial for trial in trials if self._order.records.of(trial) is None]
        self.pending.update(trial.id for trial in wanted)
        jobs = [Job(launch, self._resumable(launch)) for launch in launches_of(wanted)]
        # Among workers, wide cells go first, and narrow ones fill the cards that those leave.
        self._queue += sorted(jobs, key=lambda job: -job.trials[0].cell.gpus) if self._most_workers else jobs

    def _resumable(self, trials: Sequence[Trial]) -> frozenset[str]:
        return frozenset(trial.id for trial in trials if trial.cell.id in self._order.resumable)

    def add_again(self, retrials: Sequence[Retrial]) -> None:
        """Puts these at the head of the queue, each for an engine of its own. Their records are replaced."""
        for trial, why, note, suspected in reversed(retrials):
            notes = {trial.id: note} if note else {}
            self._queue.appendleft(Job([trial], notes=notes, suspected=suspected, why=why))
            self.pending.add(trial.id)

    def add_rounds(self, doubts: Sequence[Timed]) -> None:
        """Queues the extra starts for these trials' speed."""
        for timed in doubts:
            self._doubts.setdefault(self._order.timing_keys[timed.trial.id], []).append(timed)
            self.pending.add(timed.trial.id)

    def add_probes(self, trials: Sequence[Trial]) -> None:
        """Queues a fresh engine for the probes that each of these trials left undone."""
        self._unprobed += trials
        self.pending.update(trial.id for trial in trials)

    def advance(self) -> list[str]:
        """Runs or waits until some trials have ended, and gives their ids."""
        if self._most_workers and (self._queue or any(worker.job for worker in self._workers)):
            ended = self._await_workers()
        elif self._unprobed:
            ended = [finish_probes(self._unprobed.popleft(), self._order)]
        elif doubts := self._take_doubts():
            ended = confirm(doubts, self._order)
        else:
            ended = self._run_next_job()
        self._order.records.refresh()
        for trial_id, unwritten in ended:
            if unwritten:
                self._order.records.unwritten[trial_id] = unwritten
            self.pending.remove(trial_id)
        return [trial_id for trial_id, _ in ended]

    def _take_doubts(self) -> list[Timed]:
        """Those of a launch that has no trial left in the queue, since each extra start is to serve them all."""
        if not self._doubts:
            return []
        queued = {self._order.timing_keys[trial.id] for job in self._queue for trial in job.trials}
        ready = next((key for key in self._doubts if key not in queued), None)
        return self._doubts.pop(ready) if ready else []

    def _run_next_job(self) -> list[Ended]:
        ended: list[Ended] = []
        run_job(self._queue.popleft(), self._order.context, ended.append)
        return ended

    def _await_workers(self) -> list[Ended]:
        self._hand_out_jobs()
        busy = [worker for worker in self._workers if worker.job]
        ready = wait([worker.connection for worker in busy])
        ended = [worker.receive() or self._bury(worker) for worker in busy if worker.connection in ready]
        # No card should stand idle while the caller judges.
        self._hand_out_jobs()
        return ended

    def _hand_out_jobs(self) -> None:
        busy = sum(worker.job is not None for worker in self._workers)
        while len(self._workers) < min(self._most_workers, busy + len(self._queue)):
            self._workers.append(Worker(self._order))
        for worker in self._workers:
            if worker.job is None and self._queue:
                worker.give(self._queue.popleft())

    def _bury(self, worker: Worker) -> Ended:
        """Ends the trial that a dead worker had begun. The rest of its job goes back to the queue."""
        assert worker.job
        self._workers.remove(worker)
        worker.stop()
        worker.wait()
        self._order.records.refresh()
        trials = worker.job.trials
        running = next((trial for trial in trials if self._order.records.of(trial) is None), trials[-1])
        if rest := [trial for trial in trials if trial is not running]:
            self._queue.appendleft(worker.job._replace(trials=rest))
        killed = RunnerError("the worker that ran this cell was killed; run it again with --resume")
        return end_with_error(running, killed, self._order.context)
