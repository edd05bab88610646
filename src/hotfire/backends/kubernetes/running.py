"""A pod whose engine has started: how it ends, and whether that was the engine's doing."""

import asyncio
import re
import time
from contextlib import suppress

from hotfire.backends.interface import Handle
from hotfire.backends.kubernetes.fate import why_lost
from hotfire.backends.kubernetes.forward import Forward
from hotfire.backends.kubernetes.log import PodLog
from hotfire.backends.kubernetes.pending import sign_of_life
from hotfire.backends.kubernetes.pod import PATIENCE_S, Pod
from hotfire.backends.kubernetes.sampler import Sampler
from hotfire.backends.watch.neighbours import Neighbours, UnseenNeighbours
from hotfire.cluster.client import ClusterError
from hotfire.cluster.loop import finish
from hotfire.cluster.pod_state import Phase
from hotfire.common import interruption
from hotfire.host.board import Board
from hotfire.load.client import Client
from hotfire.load.target import Target
from hotfire.matrix.cell import Cell

_POLL_S = 3
# With no sample for this long, the container may have ended.
_QUIET_S = 0.6
# A pod that its node is stopping looks healthy until its containers are gone.
_BEING_STOPPED_S = 6
_LOOK_AT_THE_NETWORK_S = 15
_SOCKETS = ["cat", "/proc/net/tcp", "/proc/net/tcp6"]


class RunningPod(Handle):
    def __init__(self, pod: Pod, address: str, port: int, sampler: Sampler, log: PodLog, board: Board) -> None:
        super().__init__(port, sampler)
        # Where the load goes, with `port`.
        self.host = address
        self._pod = pod
        self._own_port = port
        self._sampler = sampler
        self._log = log
        self._board = board
        self._forward = None if pod.cluster.access.is_inside else Forward(pod, port, self._after_a_connection)
        self._forward_fault: str | None = None
        self._has_answered = self._was_oom_killed = False
        self._looking = asyncio.Lock()
        self._tasks: list[asyncio.Task[None]] = []

    async def begin(self, *, is_running: bool) -> None:
        if self._forward:
            self.host, self.port = "127.0.0.1", await self._forward.open()
        self._tasks = [asyncio.create_task(each) for each in (self._log.run(), self._sampler.run(), self._watch())]
        if not is_running:
            await self._look()
            return
        # An engine may be ready already, and what it has said of itself is read then.
        with suppress(TimeoutError):
            await asyncio.wait_for(self._log.has_begun.wait(), 1)

    async def end(self) -> None:
        self._sampler.has_ended = True
        if self._forward:
            self._forward.close()
        for task in self._tasks:
            task.cancel()

    def oom_kills(self) -> int:
        return max(super().oom_kills(), int(self._was_oom_killed))

    def watch_neighbours(self) -> Neighbours:
        return UnseenNeighbours()

    def connect(self, target: Target, cell: Cell, model: str) -> Client:
        self._has_answered = True
        return super().connect(target, cell, model)

    def has_ended(self, patience_s: float = 0) -> bool:
        if not self.exited.wait(patience_s and max(patience_s, _BEING_STOPPED_S)):
            finish(self._settle())
        return self.exited.is_set()

    async def _watch(self) -> None:
        looked_at = reached_at = time.monotonic()
        while not self.exited.is_set():
            await asyncio.sleep(_QUIET_S / 2)
            now = time.monotonic()
            silent_s = now - self._sampler.sampled_at
            if now - looked_at > (_POLL_S if silent_s < _QUIET_S else _QUIET_S):
                with suppress(OSError):
                    sign_of_life(self._board).touch()
                await self._look()
                looked_at = time.monotonic()
            if silent_s > PATIENCE_S:
                self._lose("hotfire lost sight of the engine's pod: its node or the API server does not answer")
            elif self._log.failing_since and now - self._log.failing_since > PATIENCE_S:
                self._lose(
                    "the API server does not give the log of the engine's pod; check the cluster with hotfire doctor"
                )
            elif not (self._has_answered or self._forward) and now - reached_at > _LOOK_AT_THE_NETWORK_S:
                await self._look_at_the_network()
                reached_at = time.monotonic()

    async def _settle(self) -> None:
        """The cluster tells of an end only seconds later. A new sample shows that there has been none."""
        while not (self.exited.is_set() or interruption.requested.is_set()):
            is_alive = await self._sampler.sample_again(_QUIET_S)
            await self._look()
            if not is_alive:
                continue
            if self._sampler.was_blind:
                self._lose("the API server cut off the measuring of memory for over 5 s; run the cell again")
            elif self._forward_fault:
                self._lose(f"the forwarded port failed ({self._forward_fault}); run hotfire inside the cluster")
            elif not self._forward:
                await self._look_at_the_network()
            return

    async def _look(self) -> None:
        async with self._looking:
            if self.exited.is_set():
                return
            try:
                state = await self._pod.state()
            except ClusterError as error:
                self._lose(str(error))
                return
            if lost := why_lost(state, self._pod.engine):
                self._lose(lost)
            elif state and (ended := state.container(self._pod.engine).state.terminated):
                await self._note_exit(ended)

    async def _note_exit(self, ended: Phase) -> None:
        self._sampler.has_ended = self._log.is_complete = True
        self._sampler.sampled_at = time.monotonic()
        if not (await asyncio.wait(self._tasks[:1], timeout=PATIENCE_S / 2))[0]:
            self._lose("the engine has ended, and the end of its log could not be read; run the cell again")
        if not self.exited.is_set():
            self._was_oom_killed, self.exit_code = ended.reason == "OOMKilled", ended.exit_code
            self.exited.set()

    def _lose(self, why: str) -> None:
        if not self.exited.is_set():
            self.lost = why
            self.exited.set()
        if self._forward:
            self._forward.close()

    async def _after_a_connection(self, fault: str | None) -> None:
        """Until the engine has answered, a connection is only one of many tries."""
        self._forward_fault = fault or (self._forward_fault if self._has_answered else None)
        if fault and self._has_answered:
            await self._settle()

    async def _look_at_the_network(self) -> None:
        """An engine that listens, and keeps nobody waiting, would take a connection that got through."""
        if self.exited.is_set() or await self._can_connect():
            return
        with suppress(ClusterError):
            sockets = (await self._pod.cluster.run(self._pod.name, self._pod.engine, _SOCKETS)).output.decode()
            is_idle = re.search(rf" 0+:{self._own_port:04X} 0+:0000 0A \w+:0+ ", sockets)
            if is_idle and not await self._can_connect():
                self._lose(
                    f"the engine listens, and hotfire cannot reach it at {self.host}:{self.port}; "
                    "allow that in the namespace's NetworkPolicy, as runners/kubernetes/network.yaml does"
                )

    async def _can_connect(self) -> bool:
        with suppress(OSError):
            _, writer = await asyncio.wait_for(asyncio.open_connection(self.host, self.port), 3)
            writer.close()
            return True
        return False
