"""Gets the versions that are compared onto one kind of node. Only a pod that runs shows what kind it has."""

from typing import Any

from hotfire.backends.interface import NodeKind, StartRequest, kind_of_node
from hotfire.backends.kubernetes.node import Node
from hotfire.common.errors import RunnerError
from hotfire.common.files import fingerprint, write_atomically
from hotfire.common.units import format_size
from hotfire.host.runner_profile import is_large_enough
from hotfire.matrix.pod.placement import steer

# The last of them is given only nodes that are known to be right.
MOST_TRIES = 4
_MOST_NAMED = 20


class SameKind:
    def __init__(self, request: StartRequest) -> None:
        self._cell = request.cell
        self._board = request.board
        self._question = NodeKind.of(request.cell)
        # A file for each node that the run has met, which holds its kind.
        self._nodes = request.board.path / "nodes" / fingerprint(self._question)
        self._tries = 0
        self._has_narrowed = self._takes_any = False

    def steer(self, spec: dict[str, Any]) -> None:
        self._tries += 1
        agreed = self._board.recall(self._question)
        kinds = {file.name: file.read_text() for file in sorted(self._nodes.glob("[!.]*"))}
        right = [node for node, kind in kinds.items() if kind == agreed][:_MOST_NAMED]
        wrong = [node for node, kind in kinds.items() if kind != agreed and (agreed or not kind)]
        only = right if self._tries == MOST_TRIES else []
        self._has_narrowed = bool(only or wrong) and not self._takes_any
        if not self._takes_any:
            steer(spec, only=only, rather=right, never=wrong)

    def give_up(self) -> bool:
        """For when there was no room. Says whether there may be some on another kind, where most checks still work."""
        self._takes_any, self._tries = True, MOST_TRIES - 1
        return self._has_narrowed

    def accepts(self, name: str, node: Node) -> bool:
        """After the last try it takes any kind, and the checks then refuse to compare."""
        gpus, least_bytes = node.gpus[: self._cell.gpus], self._cell.least_gpu_bytes
        is_too_small = not all(is_large_enough(gpu.total_bytes, least_bytes) for gpu in gpus)
        kind = (
            ""
            if is_too_small
            else kind_of_node([(gpu.name, gpu.total_bytes) for gpu in gpus], node.cpu, node.cpu_count)
        )
        write_atomically(self._nodes / name, kind.encode())
        if is_too_small and self._tries == MOST_TRIES:
            size = format_size(least_bytes)
            raise RunnerError(
                f"the cluster gave only GPUs of under {size}; give the pod a nodeSelector for larger ones"
            )
        return not is_too_small and (
            self._board.once(self._question, lambda: kind) == kind or self._tries == MOST_TRIES
        )
