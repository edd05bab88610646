"""Starts a cell's engine as a pod, on a node of the kind that its other versions have."""

import json
import resource
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from hotfire import __version__
from hotfire.backends.interface import Backend, Engine, StartRequest
from hotfire.backends.kubernetes.fate import why_lost
from hotfire.backends.kubernetes.handover import PRINT_ENVIRONMENT, require_small, variables_in
from hotfire.backends.kubernetes.log import PodLog
from hotfire.backends.kubernetes.node import LOOK, Node, read_node
from hotfire.backends.kubernetes.pending import NoRoom, Pending
from hotfire.backends.kubernetes.pod import PATIENCE_S, Pod, kept
from hotfire.backends.kubernetes.rights import require_rights
from hotfire.backends.kubernetes.running import RunningPod
from hotfire.backends.kubernetes.same_kind import SameKind
from hotfire.backends.kubernetes.sampler import PodGpu, Sampler
from hotfire.backends.watch.memory import GpuWatch, MemoryWatch
from hotfire.cluster.client import Cluster
from hotfire.cluster.loop import finish
from hotfire.cluster.pod_state import PodState
from hotfire.common import interruption
from hotfire.common.errors import RunnerError
from hotfire.common.files import fingerprint
from hotfire.common.progress import Activity, Say
from hotfire.common.text import counted, excerpt
from hotfire.common.units import format_size
from hotfire.deployment.engine import is_floating, split_image
from hotfire.deployment.kubernetes.template import VARIABLE
from hotfire.host.board import Board, SharedFact
from hotfire.load.target import Target
from hotfire.matrix.cell import Cell
from hotfire.matrix.command import CommandTemplate
from hotfire.matrix.pod.handover import files_for
from hotfire.matrix.pod.manifest import as_it_may_be_shown, namespace_of, pod_manifest, port_of
from hotfire.packages.source import Source
from hotfire.records.record import Environment
from hotfire.sources.mounted_files import stamp_inputs
from hotfire.sources.prepare import Prepared
from hotfire.sources.weights import prepare_weights

_FORWARDED = (
    "its load went through the API server, which adds to every time; run hotfire inside the cluster to spare that"
)


class _Rights(SharedFact[bool], frozen=True):
    context: str | None
    namespace: str | None


class _Digest(SharedFact[str], frozen=True):
    """What a tag meant for the run's first pod."""

    image: str


class _Started(NamedTuple):
    pod: Pod
    state: PodState
    # None if the engine ended before hotfire could look.
    node: Node | None
    env: dict[str, str]
    at: float


def cluster_of(cell: Cell) -> Cluster:
    return Cluster(cell.settings.kubernetes.context, namespace_of(cell))


class KubernetesBackend(Backend):
    def prepare(self, cell: Cell, board: Board, say: Say) -> Prepared:
        def has_its_rights() -> bool:
            require_rights(cluster_of(cell), is_patient=True)
            return True

        board.once(_Rights(cell.settings.kubernetes.context, namespace_of(cell)), has_its_rights)
        command = CommandTemplate(cell)
        weights = prepare_weights(cell, command, board, say)
        require_small(files_for(cell))
        image = str(cell.settings.image)
        # Nothing shows beforehand whether such a tag has moved, so no earlier run's record may stand.
        source = Source(id=fingerprint(image, str(board.path)) if is_floating(image) else image)
        return Prepared(command, source, weights, stamp_inputs(cell))

    @contextmanager
    def start(self, request: StartRequest) -> Iterator[Engine]:
        # Several launches share this process, and a forwarded stream takes three files.
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        cluster, kinds = cluster_of(request.cell), SameKind(request)
        with ExitStack() as whole:
            whole.callback(lambda: finish(cluster.close()))
            started = None
            while started is None:
                with ExitStack() as attempt:
                    started = _try(attempt.enter_context(kept(_pod_for(request, cluster, kinds))), request, kinds)
                    if started:
                        whole.enter_context(attempt.pop_all())
            yield whole.enter_context(_watched(started, request))


BACKEND = KubernetesBackend()


def _pod_for(request: StartRequest, cluster: Cluster, kinds: SameKind) -> Pod:
    image = str(request.cell.settings.image)
    digest = request.board.recall(_Digest(image)) if is_floating(image) else None
    pinned = digest and f"{split_image(image)[0]}@{digest}"
    manifest = pod_manifest(request.cell, request.prepared.command, pinned)
    kinds.steer(manifest["spec"])
    return Pod(cluster, manifest)


def _try(pod: Pod, request: StartRequest, kinds: SameKind) -> _Started | None:
    """None if another pod has to be tried."""
    try:
        started = _start(pod, request)
    except NoRoom:
        if kinds.give_up():
            return None
        raise
    if started.node is None or kinds.accepts(started.state.spec.node_name, started.node):
        return started
    request.board.count_start()
    request.say(Activity.AGAIN, f"since {started.state.spec.node_name} is another kind of node")
    return None


def _start(pod: Pod, request: StartRequest) -> _Started:
    state: PodState | None = Pending(pod, request).start()
    request.say(Activity.START, "")
    started_at, said = time.monotonic(), ""
    while not (lost := why_lost(state, pod.engine)):
        assert state
        if digest := state.container(pod.engine).digest:
            request.board.once(_Digest(str(request.cell.settings.image)), lambda: digest)
        if state.container(pod.engine).state.terminated:
            return _Started(pod, state, None, {}, started_at)
        if time.monotonic() - started_at > PATIENCE_S:
            raise RunnerError(f"the engine's pod cannot be measured: {said}")
        try:
            node, env = _look_inside(pod, request)
            return _Started(pod, state, node, env, started_at)
        # The engine may just have ended, which the cluster tells only later.
        except RunnerError as error:
            said = str(error)
        interruption.requested.wait(0.5)
        interruption.raise_if_requested()
        state = finish(pod.state())
    raise RunnerError(lost)


def _look_inside(pod: Pod, request: StartRequest) -> tuple[Node, dict[str, str]]:
    look, env = (finish(pod.cluster.run(pod.name, pod.engine, words)) for words in (LOOK, PRINT_ENVIRONMENT))
    if look.exit_code or env.exit_code:
        raise RunnerError(f"its image needs sh, cat and sleep ({excerpt(look.errors or look.output, 200)})")
    node, wanted = read_node(look.output), request.cell.gpus
    if len(node.gpus) < wanted:
        raise RunnerError(
            f"it needs {counted(wanted, 'GPU')}, and the memory of {len(node.gpus)} can be read in it; check its "
            "runtimeClassName, and that NVIDIA_DRIVER_CAPABILITIES has utility. AMD's has to be a whole, separate card"
        )
    return node, variables_in(env.output)


@contextmanager
def _watched(started: _Started, request: StartRequest) -> Iterator[Engine]:
    cell, pod, node = request.cell, started.pod, started.node or Node()
    sampler = Sampler(pod, node, node.gpus[: cell.gpus])
    gpus = _watch_gpus(node, sampler, request)
    log = request.open_log()
    port = port_of(cell, request.prepared.command)
    handle = RunningPod(pod, started.state.status.podIP, port, sampler, PodLog(pod, log), request.board)
    handle.notes += [] if pod.cluster.access.is_inside else [_FORWARDED]
    with ExitStack() as stack:
        stack.callback(log.wait_for_end, 1)
        stack.callback(lambda: finish(handle.end()))
        finish(handle.begin(is_running=started.node is not None))
        engine = Engine(
            handle=handle,
            target=Target(handle.host, handle.port, api_key=_api_key(request, started.env)),
            log=log,
            environment=_environment(started, node, request),
            memory=MemoryWatch(gpus, sampler),
            launched_at=started.at,
            gpus=gpus,
            cap_bytes=cell.settings.memory or node.memory_bytes,
        )
        # Each further cell on the engine gets a new watch.
        stack.callback(lambda: engine.memory.stop())
        yield engine
        request.say(Activity.STOP, "")
        engine.memory.mark("stop")


def _watch_gpus(node: Node, sampler: Sampler, request: StartRequest) -> list[GpuWatch]:
    watches = []
    for index, seen in enumerate(node.gpus[: request.cell.gpus]):
        others_bytes = 0 if node.engine_has_begun else seen.used_bytes
        unlisted_bytes = others_bytes if seen.listed_bytes is None else seen.used_bytes - seen.listed_bytes
        if unlisted_bytes > request.runner.busy_threshold * seen.total_bytes:
            raise RunnerError(
                f"another pod holds {format_size(unlisted_bytes)} of the pod's GPU, as with time slicing, so the "
                "engine's share cannot be measured; ask for a whole GPU or a MIG slice"
            )
        gpu = PodGpu(index, seen.id, seen.name, seen=seen, sampler=sampler)
        watches.append(GpuWatch(gpu, 0))
        watches[-1].before = gpu.with_in_use(others_bytes)
    return watches


def _api_key(request: StartRequest, env: dict[str, str]) -> str | None:
    """It may come from a Secret that only the cluster has."""
    key = request.prepared.command.api_key(request.prepared.command.planned.env | env)
    return key and VARIABLE.sub(lambda found: env.get(found[1], found[0]), key)


def _environment(started: _Started, node: Node, request: StartRequest) -> Environment:
    cell, command = request.cell, request.prepared.command
    container = started.state.container(started.pod.engine)
    return Environment(
        hotfire=__version__,
        command=tuple(command.planned.words),
        env=dict(command.planned.env),
        port=port_of(cell, command),
        image=cell.settings.image,
        image_digest=container.digest or container.image_id or None,
        source_id=container.digest or container.image_id or None,
        packages={name: version for name, version in node.packages.items() if name in cell.profile.packages},
        driver=node.driver if cell.gpus else None,
        cuda=node.cuda if cell.gpus else None,
        platform=node.platform,
        cpu=node.cpu,
        cpu_count=node.cpu_count,
        runner=request.runner.name,
        node=started.state.spec.node_name,
        pod=json.dumps(as_it_may_be_shown(pod_manifest(cell, command), cell, request.redactor)),
        was_forwarded=not started.pod.cluster.access.is_inside,
    )
