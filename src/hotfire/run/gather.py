"""Makes one plan of the plans of several runs, without changing how any of their records is judged."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from hotfire.common.errors import RunnerError
from hotfire.matrix.cell import Cell, rows_of
from hotfire.records.record import Record
from hotfire.run.stored import StoredRun
from hotfire.run.stored_baseline import why_not_comparable


@dataclass
class Gathered:
    cells: list[Cell] = field(default_factory=list)
    # By cell. One that ran in several places has all of those trials, so that no failure is lost.
    records: dict[str, list[tuple[StoredRun, Record]]] = field(default_factory=dict)
    # Whether a cell that ran on its own has become the baseline of another.
    has_new_baselines: bool = False


@dataclass(frozen=True)
class _Planned:
    """A cell as one run planned it."""

    run: StoredRun
    cell: Cell
    baseline_version: str | None
    records: list[Record]


def gather(runs: Sequence[StoredRun]) -> Gathered:
    sightings: dict[object, list[_Planned]] = {}
    for run in runs:
        versions = {cell.id: cell.version for cell in run.plan.cells}
        for cell in run.plan.cells:
            planned = _Planned(run, cell, versions.get(cell.baseline_id or ""), run.records(cell))
            sightings.setdefault((cell.version, cell.row), []).append(planned)
    # Each shard also lists the others' cells, and the one that ran a cell knows it best.
    known = {key: [one for one in every if one.records] or every[:1] for key, every in sightings.items()}
    cells = [own[0].cell for own in known.values()]
    several = len({cell.matrix for cell in cells}) > 1
    gathered = Gathered()
    for row in rows_of(cells):
        _add_row(gathered, {cell.version: known[cell.version, cell.row] for cell in row}, several)
    return gathered


def _add_row(gathered: Gathered, row: dict[str, list[_Planned]], several_matrices: bool) -> None:
    baselines = {version: _own_baseline(planned) for version, planned in row.items()}
    order = sorted(row, key=lambda version: version not in baselines.values())
    head, *others = order
    apart = {version for version, planned in row.items() if any(one.cell.baseline_ran_apart for one in planned)}
    for version in others:
        alone = baselines[version] is None and not row[version][0].cell.is_baseline
        if alone and _ran_apart(row[head], row[version]):
            _require_comparable(row[head][0], row[version][0])
            baselines[version] = head
            apart.add(version)
            gathered.has_new_baselines |= not row[head][0].cell.is_baseline
    ids = {version: _unique_id(planned[0].cell, several_matrices) for version, planned in row.items()}
    for version in order:
        cell, baseline = row[version][0].cell, baselines[version]
        records = _counted_records(row[version])
        gathered.records[ids[version]] = records
        gathered.cells.append(
            replace(
                cell,
                id=ids[version],
                settings=replace(cell.settings, repeat=max(cell.settings.repeat, len(records))),
                baseline_id=ids.get(baseline or ""),
                is_baseline=baseline is None and (cell.is_baseline or version in baselines.values()),
                baseline_ran_apart=version in apart,
                is_stored=all(planned.cell.is_stored for planned in row[version]),
            )
        )


def _own_baseline(planned: Sequence[_Planned]) -> str | None:
    """The version that the runs compared this cell with.

    Raises `RunnerError` if the runs would judge the cell differently, since it can have only one verdict.
    """
    first = planned[0]
    baselines = {one.baseline_version for one in planned} - {None}
    for other in planned[1:]:
        names = ("limits", "known_failures", "gpus")
        differing = [name for name in names if getattr(first.cell, name) != getattr(other.cell, name)]
        if differing or len(baselines) > 1:
            raise RunnerError(
                f"{first.run.folder.path} and {other.run.folder.path} differ in the "
                f"{' and '.join(differing) or 'baseline'} of {first.cell.id}; report them apart"
            )
    return next(iter(baselines), None)


def _ran_apart(one: Sequence[_Planned], other: Sequence[_Planned]) -> bool:
    """Whether no run planned both. Two versions of one run that it did not compare had their baseline excluded."""
    return not any(a.run is b.run for a in one for b in other)


def _require_comparable(baseline: _Planned, candidate: _Planned) -> None:
    cell, prompts_id = candidate.cell, candidate.records[0].prompts_id if candidate.records else None
    if baseline.records and (problem := why_not_comparable(baseline.records[0], cell, prompts_id)):
        raise RunnerError(f"{cell.id} cannot be compared with {baseline.cell.id}: {problem}; report them apart")


def _unique_id(cell: Cell, several_matrices: bool) -> str:
    return cell.id if not several_matrices or cell.id.startswith(f"{cell.matrix}-") else f"{cell.matrix}-{cell.id}"


def _counted_records(planned: Sequence[_Planned]) -> list[tuple[StoredRun, Record]]:
    """The records that the cell is judged by.

    A shard that was run again after a runner error is not held to that error.
    """
    every: list[tuple[StoredRun, Record]] = []
    for one in planned:
        # A merged folder holds copies of its shards' trials.
        seen = [_facts(record) for _, record in every]
        every += [(one.run, record) for record in one.records if _facts(record) not in seen]
    tested = [(run, record) for run, record in every if not record.trouble]
    return tested if len(tested) >= planned[0].cell.settings.repeat else every


def _facts(record: Record) -> tuple[object, ...]:
    """What two records have in common only if they are of one trial."""
    return record.started_at, record.key, record.trouble, record.failure, record.load, record.memory
