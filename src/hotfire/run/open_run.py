"""All that a process needs to know of a run. It holds secrets, so it reaches workers by a pipe, never as a file."""

import functools
from pathlib import Path

from msgspec import Struct

from hotfire.common.progress import ProgressFile
from hotfire.decision.verdicts import Policy
from hotfire.host.board import Board
from hotfire.host.runner_profile import Runner
from hotfire.launch.context import RunContext
from hotfire.matrix.cell import Cell
from hotfire.matrix.secrets import redactor_for
from hotfire.records.folder import ResultsFolder, Trial
from hotfire.records.run_records import RunRecords
from hotfire.run.features import all_features
from hotfire.sources.token import stored_hub_token


class OpenRun(Struct, frozen=True, kw_only=True, dict=True):
    id: str
    cells: tuple[Cell, ...]
    out: str
    board: str
    runner: Runner
    policy: Policy = Policy()
    # The cells whose records of an earlier run may stand, if nothing has changed.
    resumable: frozenset[str] = frozenset()

    @functools.cached_property
    def context(self) -> RunContext:
        board, folder = Path(self.board), ResultsFolder(Path(self.out))
        return RunContext(
            run=self.id,
            folder=folder,
            records=RunRecords(folder, self.id, self.cells),
            features=all_features(),
            board=Board(board),
            progress=ProgressFile(board / "progress"),
            runner=self.runner,
            redactor=redactor_for(self.cells, stored_hub_token()),
        )

    @property
    def records(self) -> RunRecords:
        return self.context.records

    @property
    def trials(self) -> dict[str, Trial]:
        return self.records.trials
