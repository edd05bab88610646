"""What the versions that are compared must have in common. The first of them to run decides it."""

from hotfire.backends.interface import GpuModel, NodeKind, kind_of_node
from hotfire.host.board import Board, SharedFact
from hotfire.matrix.cell import Cell
from hotfire.records.load import TokenRule
from hotfire.records.record import Record


class PromptSizing(SharedFact[TokenRule], frozen=True):
    """The rule that prompts are cut to length by, which decides their text."""

    baseline: str


def adopt_agreements(cell: Cell, record: Record, board: Board) -> None:
    """Makes the cells that are compared with a stored record use its prompts and its kind of hardware."""
    if load := record.load:
        board.once(PromptSizing(cell.reference_id), lambda: load.sized_by)
    if record.memory.gpus:
        board.post(GpuModel(cell.reference_id), record.memory.gpus[0].name)
    if (environment := record.environment).node and environment.cpu:
        gpus = [(gpu.name, gpu.total_bytes) for gpu in record.memory.gpus]
        board.once(NodeKind.of(cell), lambda: kind_of_node(gpus, environment.cpu, environment.cpu_count))
