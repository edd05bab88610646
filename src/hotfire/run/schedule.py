"""Turns trials into records: groups them into jobs, and runs those here or on workers. It judges nothing."""

import functools
from collections import deque
from collections.abc import Callable, Sequence
from multiprocessing.connection import wait
from typing import Self

from hotfire import interruption
from hotfire.errors import RunnerError
from hotfire.host.gpus.nvml import visible_gpus
from hotfire.host.runner_profile import Runner
from hotfire.judge.retrials import Retrial
from hotfire.matrix.cell import Cell
from hotfire.matrix.command import CommandTemplate
from hotfire.records.folder import Trial
from hotfire.run.job import Ended, Job, end_with_error, run_job
from hotfire.run.order import Order
from hotfire.run.relaunch import Timed, confirm
from hotfire.run.reprobe import finish_probes
from hotfire.run.worker import Worker
from hotfire.trial.keys import launch_key


def automatic_workers(cells: Sequence[Cell], runner: Runner) -> int:
    """How many cells can run at once. Cells without GPUs would disturb each other's speed, so they get one."""
    if not (widths := [cell.gpus for cell in cells if cell.gpus]):
        return 1
    try:
        fitting = len(visible_gpus(runner)) // min(widths)
    except RunnerError:
        return 1
    return max(1, min(fitting, sum(cell.settings.repeat for cell in cells)))


def _weight(trial: Trial) -> tuple[int, int]:
    workload = trial.cell.settings.workload
    return trial.cell.concurrency * (workload.prompt_tokens.high + workload.max_tokens.high), trial.cell.concurrency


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
        # These run in this process, when no worker has a job.
        self._follow_ups: deque[Callable[[], Ended]] = deque()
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
        """Queues those that have no record yet. Under `reuse_engine`, a launch's trials are one job, lightest first."""
        groups: dict[str, list[Trial]] = {}
        for trial in (trial for trial in trials if self._order.records.of(trial) is None):
            shares = trial.cell.settings.reuse_engine
            groups.setdefault(launch_key(trial, CommandTemplate(trial.cell)) if shares else trial.id, []).append(trial)
            self.pending.add(trial.id)
        jobs = [Job(sorted(group, key=_weight), self._resumable(group)) for group in groups.values()]
        # Among workers, wide cells go first, and narrow ones fill the cards that those leave.
        self._queue += sorted(jobs, key=lambda job: -job.trials[0].cell.gpus) if self._most_workers else jobs

    def _resumable(self, trials: Sequence[Trial]) -> frozenset[str]:
        return frozenset(trial.id for trial in trials if trial.cell.id in self._order.resumable)

    def add_again(self, retrials: Sequence[Retrial]) -> None:
        """Puts these at the head of the queue, each for an engine of its own. Their records are replaced."""
        for trial, note, suspected in reversed(retrials):
            self._queue.appendleft(Job([trial], notes={trial.id: note} if note else {}, suspected=suspected))
            self.pending.add(trial.id)

    def add_rounds(self, doubts: Sequence[Timed]) -> None:
        """Queues the extra starts for these trials' speed."""
        self._follow_ups += (functools.partial(confirm, timed, self._order) for timed in doubts)
        self.pending.update(timed.trial.id for timed in doubts)

    def add_probes(self, trials: Sequence[Trial]) -> None:
        """Queues a fresh engine for the probes that each of these trials left undone."""
        self._follow_ups += (functools.partial(finish_probes, trial, self._order) for trial in trials)
        self.pending.update(trial.id for trial in trials)

    def advance(self) -> list[str]:
        """Runs or waits until some trials have ended, and gives their ids."""
        workers_have_jobs = self._most_workers and (self._queue or any(worker.job for worker in self._workers))
        if self._follow_ups and not workers_have_jobs:
            ended = [self._follow_ups.popleft()()]
        else:
            ended = self._await_workers() if self._most_workers else self._run_next_job()
        self._order.records.refresh()
        for trial_id, unwritten in ended:
            if unwritten:
                self._order.records.unwritten[trial_id] = unwritten
            self.pending.remove(trial_id)
        return [trial_id for trial_id, _ in ended]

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
        first, *rest = worker.job.trials
        if rest:
            self._queue.appendleft(worker.job._replace(trials=rest))
        killed = RunnerError("the worker that ran this cell was killed; run it again with --resume")
        return end_with_error(first, killed, self._order.context)
