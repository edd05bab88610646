"""Waits until a pod's engine has started. Kubernetes would let a pod wait for ever."""

import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from hotfire.backends.interface import StartRequest
from hotfire.backends.kubernetes.fate import why_lost, why_stuck
from hotfire.backends.kubernetes.handover import hand_over
from hotfire.backends.kubernetes.pod import Pod, patiently
from hotfire.cluster.client import ClusterError
from hotfire.cluster.loop import finish
from hotfire.cluster.pod_state import PodState
from hotfire.common import interruption
from hotfire.common.errors import RunnerError, StartRefused
from hotfire.common.progress import Activity
from hotfire.common.text import excerpt
from hotfire.common.units import format_time
from hotfire.common.vocabulary import OWNER_LABEL
from hotfire.host.board import Board
from hotfire.matrix.pod.handover import HANDOVER

_LONGEST_PAUSE_S = 2


class NoRoom(RunnerError):
    pass


def sign_of_life(board: Board) -> Path:
    """A file that each pod of the run touches for as long as it has a node."""
    return board.path / "pod-has-a-node"


class Pending:
    def __init__(self, pod: Pod, request: StartRequest) -> None:
        self._pod = pod
        self._request = request
        self._timeouts = request.cell.settings.timeouts
        self._began_at = time.time()
        self._placed_at: float | None = None
        self._stuck_at: float | None = None
        self._has_handed_over = False

    def start(self) -> PodState:
        """Creates the pod, and gives its state once its engine runs or has ended."""
        while lacking := self._create_unless_claimed():
            self._await_room(lacking)
            self._pause()
        while True:
            state = finish(self._pod.state())
            if lost := why_lost(state, self._pod.engine):
                raise RunnerError(lost)
            assert state
            engine = state.container(self._pod.engine).state
            if engine.terminated and engine.terminated.reason in ("StartError", "ContainerCannotRun"):
                said = engine.terminated.message
                raise StartRefused(
                    f"the node could not start the engine ({excerpt(said, 300)}); check its command", said
                )
            if engine.terminated or (engine.running and state.status.podIP):
                return state
            if state.spec.node_name:
                self._await_containers(state)
            else:
                unscheduled = state.condition("PodScheduled", "False")
                self._await_room(unscheduled.message if unscheduled else "no scheduler has placed it")
            self._pause()

    def _pause(self) -> None:
        interruption.requested.wait(min(0.1 + (time.time() - self._began_at) / 20, _LONGEST_PAUSE_S))
        interruption.raise_if_requested()

    def _create(self) -> str | None:
        """Gives the reason if there is no room yet."""
        try:
            finish(self._pod.create())
        except ClusterError as error:
            if "exceeded quota" in error.said or error.code == 409:
                return error.said
            raise
        return None

    def _create_unless_claimed(self) -> str | None:
        """All pods that name one ResourceClaim share its GPU."""
        claims = _named_claims(self._pod.manifest["spec"].get("resourceClaims", ()))
        if not claims:
            return self._create()
        with FileLock(self._request.board.path / "claims.lock"):
            return self._why_claimed(claims) or self._create()

    def _why_claimed(self, claims: set[str]) -> str | None:
        for other in finish(patiently(lambda: self._pod.cluster.pods({}))):
            if not other.has_ended and claims & _named_claims(other.spec.resource_claims):
                is_ours = OWNER_LABEL in other.metadata.labels
                fix = "" if is_ours else "; a resourceClaimTemplateName gives each pod its own"
                return f"the pod {other.metadata.name} uses its ResourceClaim{fix}"
        return None

    def _await_room(self, why: str) -> None:
        """The run's own pods end by their own timeouts, so waiting behind them uses up no patience."""
        self._request.say(Activity.LEASE, f"room in the cluster: {why}")
        sign = sign_of_life(self._request.board)
        since = max(self._began_at, sign.stat().st_mtime if sign.exists() else 0)
        if time.time() - since > self._timeouts.gpu + 2 * _LONGEST_PAUSE_S:
            raise NoRoom(
                f"the cluster had no room for the engine's pod in {format_time(self._timeouts.gpu)} "
                f"({excerpt(why, 300)}); free a node, or raise timeouts.gpu if it has to add one"
            )

    def _await_containers(self, state: PodState) -> None:
        now = time.monotonic()
        self._placed_at = self._placed_at or now
        sign_of_life(self._request.board).touch()
        for init in state.status.init_container_statuses:
            if init.state.terminated and init.state.terminated.exit_code and state.has_ended:
                said = self._last_words(init.name) or f"exit code {init.state.terminated.exit_code}"
                raise RunnerError(f"the init container {init.name} failed ({said}); {_fix_for(init.name)}")
        if state.container(HANDOVER).state.running and not self._has_handed_over:
            hand_over(self._pod, self._request)
            self._has_handed_over = True

        stuck, patience_s = why_stuck(state) or (None, 0)
        self._stuck_at = (self._stuck_at or now) if stuck else None
        if stuck and now - (self._stuck_at or now) >= patience_s:
            raise RunnerError(stuck)
        busy = next((f"its init container {each.name}" for each in state.containers if each.state.running), None)
        self._request.say(Activity.PULL if busy is None else Activity.LEASE, busy or f"on {state.spec.node_name}")
        if now - self._placed_at > self._timeouts.startup:
            causes = "an image that is slow to pull, a missing Secret or ConfigMap, or a claim that another node holds"
            raise RunnerError(
                stuck
                or f"the engine's pod had not started after {format_time(self._timeouts.startup)} on "
                f"{state.spec.node_name}; look for {busy or causes} in kubectl get events, or raise timeouts.startup"
            )

    def _last_words(self, container: str) -> str:
        """Nothing, if it has a Secret: hotfire knows none of their values yet."""
        inits = {each["name"]: each for each in self._pod.manifest["spec"].get("initContainers", ())}
        if re.search(r"secret(Key)?Ref", str(inits.get(container))):
            return ""

        async def read() -> list[str]:
            return [line async for line in self._pod.cluster.log(self._pod.name, container, tail_lines=3)]

        with suppress(ClusterError):
            return excerpt(" ".join(finish(read())), 300)
        return ""


def _named_claims(claims: Iterable[Mapping[str, str]]) -> set[str]:
    return {name for claim in claims if (name := claim.get("resourceClaimName"))}


def _fix_for(init: str) -> str:
    if init.startswith("hotfire-"):
        return "the engine's image needs sh, cat, cp, find, sleep and tar"
    return "it gets a copy of each of production's volumes, and no privileges"
