"""The folder: start scripts, the requests, a script that sends them, and the text of an issue."""

import shutil
from pathlib import Path

from hotfire.commands.repro.downloads import archives_of, local_archive
from hotfire.commands.repro.issue import issue_text
from hotfire.commands.repro.load_files import load_files
from hotfire.commands.repro.probes import probe_files
from hotfire.commands.repro.start_script import start_script
from hotfire.commands.repro.stress import stress_files
from hotfire.common.files import write_atomically
from hotfire.matrix.cell import Cell
from hotfire.matrix.model import ModelKind
from hotfire.records.record import Record
from hotfire.records.results import CellResult, Results
from hotfire.records.searches import ExplainResult
from hotfire.run.stored import read_stored
from hotfire.sources.builtin_models import write_model


def write_reproduction(
    result: CellResult, results: Results, source: Path, out: Path, explained: ExplainResult | None = None
) -> None:
    """Writes the folder. All of it comes from records and logs, which hold no secrets."""
    record = read_stored(source / str(result.record), Record)
    baseline = next((cell for cell in results.cells if cell.id == result.baseline and cell.environment.port), None)
    baseline_record = read_stored(source / str(baseline.record), Record) if baseline else None
    files = {
        "start-engine.sh": start_script(record),
        **({"start-baseline.sh": start_script(baseline_record)} if baseline_record else {}),
        "send_requests.py": Path(__file__).with_name("send_requests.py").read_text(),
        **load_files(record),
        **probe_files(record, baseline_record),
    }
    # The waves take the place of the load, which a failure of the probes may need.
    stress, smallest = result.stress, None
    if stress and "probes.json" not in files and not (explained and explained.check != result.stress_check):
        files |= stress_files(record, baseline_record)
        smallest = stress.smallest
    files["ISSUE.md"] = issue_text(result, results, record, files, source, explained, smallest)
    for name, text in files.items():
        write_atomically(out / name, text.encode())
        (out / name).chmod(0o755 if name.endswith((".sh", ".py")) else 0o644)
    if result.log:
        shutil.copyfile(source / result.log, out / "engine.log")
    for cell in (record.cell, *([baseline_record.cell] if baseline_record else [])):
        _copy_local_wheels(cell, out)
    kind, weights = record.cell.located_model
    if kind is ModelKind.BUILTIN and weights:
        write_model(record.cell.model, out / weights.name)


def _copy_local_wheels(cell: Cell, out: Path) -> None:
    for entry, place in archives_of(cell).items():
        if wheel := local_archive(cell, entry):
            (out / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(wheel, out / place)
