"""What architecture.md says that a new check touches is all that it needs."""

import os
import shutil

import pytest

from tests.project import ROOT, failed, scenarios

pytestmark = pytest.mark.in_memory

ADDED = {
    "src/hotfire/features/manners/__init__.py": "",
    "src/hotfire/features/manners/checks.yaml": "manners: {rank: 500, topic: manners, failure: swears}",
    "src/hotfire/features/manners/feature.py": """
from msgspec.structs import replace

from hotfire.launch.feature import Feature

FEATURE = Feature(after_load=lambda state, record: replace(record, swears=state.cell.version == "new"))
""",
    "suites/test_manners.py": "def test_manners(record):\n    assert not record.swears\n",
}
A_FIELD = "    load: LoadResult | None = None\n"


def test_a_folder_a_test_and_a_field_make_a_check(project, tmp_path_factory):
    checkout = tmp_path_factory.mktemp("checkout")
    for folder in ("src", "suites", "runners"):
        shutil.copytree(ROOT / folder, checkout / folder)
    for name, text in ADDED.items():
        (checkout / name).parent.mkdir(exist_ok=True)
        (checkout / name).write_text(text)
    record = checkout / "src/hotfire/records/record.py"
    record.write_text(record.read_text().replace(A_FIELD, f"{A_FIELD}    swears: bool = False\n"))
    project.env["PYTHONPATH"] += f"{os.pathsep}{checkout / 'src'}"

    run = project.run(versions=scenarios(old="", new=""))

    assert (run.code, failed(run.cell("new"))) == (1, {"manners"}), run
    assert run.stdout.startswith("Do not upgrade to version new: it swears, and old does not."), run
