"""Whether two trials ran under conditions that let them be compared, and whether they ran different things at all."""

from hotfire.matrix.cell import Cell
from hotfire.matrix.sameness import launch_text
from hotfire.records.record import Record

_FEW = 0.25
_FAR_MORE_STREAMS = 1.5


def differing_conditions(record: Record, baseline: Record) -> str | None:
    """What the baseline had otherwise, as the end of a sentence."""
    models = [{(gpu.name, gpu.total_bytes) for gpu in each.memory.gpus} for each in (record, baseline)]
    if all(models) and models[0] != models[1]:
        return "ran on another model of GPU"
    if record.started and baseline.started and record.pooled != baseline.pooled:
        served, now = (each.pooled or "completions" for each in (baseline, record))
        return f"serves {served} and this version {now}; set workload.endpoint: {served}"
    one_file = record.cell.settings.workload.prompts == baseline.cell.settings.workload.prompts
    if one_file and all(prompts := [record.prompts_id, baseline.prompts_id]) and prompts[0] != prompts[1]:
        return "was sent other prompts, since their file has changed"
    return None


def had_a_comparable_load(baseline: Record, record: Record) -> bool:
    """Whether the baseline's memory and speed can be compared with, though some of its responses may have broken.

    One that shed its load by refusing streams had less to do, and would make the version that serves them look bad.
    """
    if baseline.has_load_figures:
        return True
    if not (baseline.served_most_of_load and baseline.load and record.load):
        return False
    if baseline.load.broken + baseline.load.unsent <= _FEW * baseline.load.sent:
        return True
    return record.load.peak_streaming < _FAR_MORE_STREAMS * baseline.load.peak_streaming


def ran_the_same_engine(cell: Cell, source_id: str | None, baseline: Cell, baseline_source_id: str | None) -> bool:
    """Whether both names led to one image, install or program, started in one way. That always looks safe."""
    if not source_id or source_id != baseline_source_id or cell.differs_from_baseline:
        return False
    return launch_text(cell, with_source=False) == launch_text(baseline, with_source=False)
