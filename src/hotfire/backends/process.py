"""An engine as a process on the host."""

import json
import os
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import psutil

from hotfire.backends.interface import Handle, StartRequest
from hotfire.backends.local import Invocation, LocalBackend
from hotfire.common import interruption
from hotfire.common.errors import RunnerError
from hotfire.deployment.mounts import HUB_VARIABLES
from hotfire.host import cgroup, owner
from hotfire.host.gpus.amd import AmdGpu
from hotfire.host.gpus.gpu import Gpu
from hotfire.host.inherited import inherited_environment
from hotfire.host.leftovers import end_processes
from hotfire.host.tree import TreeMeter
from hotfire.host.watchdog import start_watchdog
from hotfire.matrix.cell import Cell
from hotfire.sources.hub_cache import cache_variables, own_cache
from hotfire.sources.prepare import find_program, search_path

# A warm compile cache gives vLLM a larger KV pool, so each engine gets empty ones.
_COMPILE_CACHES = (
    "CUDA_CACHE_PATH",
    "DG_JIT_CACHE_DIR",
    "FLASHINFER_WORKSPACE_BASE",
    "SGL_DG_CACHE_DIR",
    "SGLANG_CACHE_DIR",
    "SGLANG_DG_CACHE_DIR",
    "SGLANG_JIT_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "VLLM_CACHE_ROOT",
)
_PATIENCE_S = 5


class ProcessBackend(LocalBackend):
    def usual_port(self, cell: Cell) -> int:
        return free_port()

    def inherited_variables(self) -> dict[str, str]:
        return dict(os.environ)

    def run(self, invocation: Invocation, request: StartRequest) -> AbstractContextManager[Handle]:
        cell, source = request.cell, request.prepared.source
        program, *arguments = invocation.words
        env = {**invocation.env, "PATH": search_path(cell, source)}
        if cell.settings.env.keys().isdisjoint(HUB_VARIABLES):
            env = cache_variables(own_cache()) | env
        if source.python_path:
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [source.python_path, env.get("PYTHONPATH")]))
        return _run_process(replace(invocation, words=[find_program(cell, source, program), *arguments], env=env))


BACKEND = ProcessBackend()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@dataclass
class _Process(Handle):
    def port_thief(self) -> str | None:
        ours = self.meter.pids() if self.meter else set()
        for connection in psutil.net_connections("tcp"):
            listens = (
                connection.status == psutil.CONN_LISTEN and connection.laddr and connection.laddr.port == self.port
            )
            if listens and connection.pid and connection.pid not in ours:
                return f"process {connection.pid}"
        return None


def _environment(invocation: Invocation, scratch: Path) -> dict[str, str]:
    return {
        **inherited_environment(),
        **{name: str(scratch / name.lower()) for name in _COMPILE_CACHES},
        "PYTHONUNBUFFERED": "1",
        **invocation.env,
        **invocation.lease.variables(),
        owner.VARIABLE: invocation.owner.id,
    }


@contextmanager
def _run_process(invocation: Invocation) -> Iterator[Handle]:
    _refuse_taken_port(invocation.port)
    _require_access(invocation.lease.gpus)
    ours, theirs = socket.socketpair()
    with ours, ours.makefile("rb") as messages:
        with theirs:
            inherit = (invocation.owner.descriptor, *invocation.lease.descriptors)
            watchdog = start_watchdog(
                "process_watchdog", [], inherit, stdin=theirs, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
        try:
            with interruption.held():
                handle = _start(invocation, watchdog, ours, messages)
            yield handle
        finally:
            with interruption.held():
                with suppress(OSError):
                    ours.shutdown(socket.SHUT_WR)
                with suppress(subprocess.TimeoutExpired):
                    if watchdog.wait(_PATIENCE_S):
                        end_processes(lambda owner_id: owner_id == invocation.owner.id)
                invocation.log.wait_for_end(1)
                with suppress(OSError):
                    ours.shutdown(socket.SHUT_RD)


def _refuse_taken_port(port: int) -> None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except (OSError, OverflowError) as error:
            raise RunnerError(f"port {port} cannot be had ({error}); stop what holds it, or use {{port}}") from None


def _start(
    invocation: Invocation, watchdog: "subprocess.Popen[bytes]", channel: socket.socket, messages: IO[bytes]
) -> Handle:
    assert watchdog.stdout
    invocation.log.follow(_output(watchdog.stdout))
    scratch = Path(tempfile.mkdtemp(prefix=f"hotfire-{invocation.owner.id}-"))
    capped = cgroup.create_capped(f"hotfire-{invocation.owner.id}", invocation.cap_bytes)
    instructions = {
        "words": list(invocation.words),
        "env": _environment(invocation, scratch),
        "folder": str(invocation.folder),
        "cgroup": capped and str(capped),
        "scratch": str(scratch),
    }
    meter = cgroup.CgroupMeter(capped) if capped else TreeMeter(watchdog.pid, invocation.cap_bytes)
    channel.sendall(json.dumps(instructions).encode() + b"\n")
    answer = json.loads(messages.readline() or "{}")
    if "pid" not in answer:
        why = answer.get("error", "the process that supervises it died")
        raise RunnerError(f"{invocation.words[0]!r} could not be started ({why}); install it, or correct the command")
    handle = _Process(invocation.port, meter)
    threading.Thread(target=_await_exit, args=(handle, messages), daemon=True).start()
    return handle


def _output(pipe: IO[bytes]) -> Iterator[bytes]:
    with pipe:
        while piece := os.read(pipe.fileno(), 1 << 18):
            yield piece


def _await_exit(handle: Handle, messages: IO[bytes]) -> None:
    with suppress(OSError, ValueError):
        handle.exit_code = json.loads(messages.readline() or "{}").get("exit")
    if handle.exit_code is None:
        handle.lost = "something on this host stopped the process that keeps the engine; run the cell again"
    handle.exited.set()


def _require_access(gpus: Sequence[Gpu]) -> None:
    """Without it an engine finds no GPU, and may go on with the CPU."""
    for device in (device for gpu in gpus if isinstance(gpu, AmdGpu) for device in gpu.devices):
        if not os.access(device, os.R_OK | os.W_OK):
            raise RunnerError(f"this user may not open {device}; add them to its group, most often render")
