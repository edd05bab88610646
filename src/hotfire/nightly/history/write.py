"""`hotfire history`: from results folders to findings and their page."""

from collections.abc import Sequence
from pathlib import Path

from hotfire.common.errors import UserError
from hotfire.common.files import write_atomically
from hotfire.nightly.history.findings import Findings, examine
from hotfire.nightly.history.page import history_page
from hotfire.nightly.history.runs import read_runs
from hotfire.nightly.history.series import series_of
from hotfire.records.folder import make_out_folder

_OUR_PAGE = b'<p class="brand">hotfire'


def write_history(folders: Sequence[Path], out: Path) -> Findings:
    runs, warnings = read_runs(folders)
    if not runs:
        raise UserError(
            "\n".join(
                [
                    *warnings,
                    f"there is no results.json in or under {', '.join(map(str, folders))}; name results folders",
                ]
            )
        )
    all_series = series_of(runs)
    findings = examine(runs, all_series, warnings)
    make_out_folder(out)
    if (page := out / "history.html").exists() and _OUR_PAGE not in page.read_bytes():
        raise UserError(f"--out {out}: holds a history.html that hotfire did not write; name a new folder")
    write_atomically(page, history_page(runs, all_series, findings).encode())
    return findings
