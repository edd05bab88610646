"""What a back end is asked for, and the running engine that it gives."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from hotfire.backends.log import EngineLog
from hotfire.backends.watch.memory import GpuWatch, MemoryWatch
from hotfire.backends.watch.neighbours import Neighbours
from hotfire.common.files import fingerprint
from hotfire.common.progress import Say
from hotfire.common.redaction import Redactor
from hotfire.deployment.kubernetes.template import PodTemplate
from hotfire.host.board import Board, SharedFact
from hotfire.host.gpus.ballast import Ballast
from hotfire.host.meter import HostMeter
from hotfire.host.runner_profile import Runner
from hotfire.load.client import Client
from hotfire.load.prompt_file import with_its_endpoint
from hotfire.load.target import Target
from hotfire.matrix.cell import Cell
from hotfire.records.record import Environment
from hotfire.sources.prepare import Prepared, prepare
from hotfire.traffic.store import Traffic


class GpuModel(SharedFact[str], frozen=True):
    """The name of the model of GPU that a baseline and its candidates all get."""

    baseline: str


class NodeKind(SharedFact[str], frozen=True):
    """The kind of node that a baseline and its candidates all get in a cluster, under every load."""

    placement: str

    @classmethod
    def of(cls, cell: Cell) -> "NodeKind":
        """A version that asks for other nodes cannot be given the same."""
        row = [pair for pair in cell.row if pair[0] not in ("concurrency", "workload")]
        template = cell.pod_template or PodTemplate()
        wishes = [template.spec.get(key) for key in ("nodeSelector", "nodeName", "affinity", "resourceClaims")]
        kinds = sorted(name for name in (template.container.get("resources") or {}).get("limits", ()) if "/" in name)
        return cls(fingerprint(row, cell.gpus, cell.least_gpu_bytes, cell.settings.kubernetes.context, wishes, kinds))


def kind_of_node(gpus: Sequence[tuple[str, int | None]], cpu: str, cpu_count: int | None) -> str:
    """`gpus` are names and sizes. Beside a GPU, the number of cores matters little."""
    return repr((gpus, cpu, None if gpus else cpu_count))


@dataclass(frozen=True, kw_only=True)
class StartRequest:
    cell: Cell
    prepared: Prepared
    runner: Runner
    board: Board
    log_path: Path
    redactor: Redactor
    say: Say
    # The UUIDs of the GPUs that it has to have, if it matters.
    gpu_uuids: frozenset[str]

    def open_log(self) -> EngineLog:
        return EngineLog(self.log_path, self.redactor)


@dataclass
class Handle:
    """The part of a running engine that differs between back ends."""

    port: int
    meter: HostMeter | None = None
    exited: threading.Event = field(default_factory=threading.Event)
    # 128 plus the signal, for an engine that one ended.
    exit_code: int | None = None
    # Set, with `exited`, when hotfire lost hold of the engine and cannot say what became of it.
    lost: str | None = None
    # How it was started or stopped otherwise than asked.
    notes: list[str] = field(default_factory=list)

    def oom_kills(self) -> int:
        return self.meter.oom_kills() if self.meter else 0

    def has_ended(self, patience_s: float = 0) -> bool:
        """Waits that long for `exited`. Ask this before blaming anything: word of an end may be slow to come."""
        return self.exited.wait(patience_s)

    def port_thief(self) -> str | None:
        """Names another program that answers on the engine's port."""
        return None

    def require_admission(self, status: int | None) -> None:
        """Raises `RunnerError` for an HTTP status that comes from a gateway, and not from the engine."""

    def watch_neighbours(self) -> Neighbours:
        return Neighbours(self.meter)

    def connect(self, target: Target, cell: Cell, model: str) -> Client:
        workload = with_its_endpoint(cell.settings.workload, cell.folder)
        return Client(target, cell.profile, model, workload, cell.settings.timeouts, self.exited.is_set)


@dataclass(kw_only=True)
class Engine:
    handle: Handle
    target: Target
    log: EngineLog
    environment: Environment
    # Of the cell that is on the engine now.
    memory: MemoryWatch
    launched_at: float = field(default_factory=time.monotonic)
    gpus: list[GpuWatch] = field(default_factory=list)
    ballast: Ballast = field(default_factory=Ballast)
    cap_bytes: int = 0
    # Each file of the user's prompts that it was sent, and how many requests.
    sent_privately: list[tuple[Traffic, int]] = field(default_factory=list)


class Backend(ABC):
    def prepare(self, cell: Cell, board: Board, say: Say) -> Prepared:
        """Fetches the engine and the model. It holds no GPU meanwhile."""
        return prepare(cell, board, say)

    @abstractmethod
    def start(self, request: StartRequest) -> AbstractContextManager[Engine]:
        """Starts the engine, which need not answer yet. When the block ends, nothing of it is left.

        Raises `RunnerError` for whatever is not the engine's doing.
        """
