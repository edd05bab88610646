"""A sample of each kind of deployment gives the plan, or the refusal, that its index asks for."""

import json
import shutil

import pytest

from hotfire.common.errors import UserError
from hotfire.report.plan import plan_as_json, plan_as_text
from tests.matrix.planning import cells_of
from tests.project import DATA

KINDS = json.loads((DATA / "deployments/index.json").read_text())["kinds"]


def flattened(value):
    if isinstance(value, dict):
        return " ".join(f"{key} {flattened(child)}" for key, child in value.items())
    return " ".join(map(flattened, value)) if isinstance(value, list) else str(value)


def plain(text):
    return text.replace("=", " ").replace("_", "-").lower()


def lacking(wanted, text):
    return [words for words in wanted if not any(plain(each) in plain(text) for each in words.split("|"))]


@pytest.mark.parametrize("name", KINDS)
def test_it_is_right_with_no_key_but_the_versions(tmp_path, name):
    kind, folder = KINDS[name], shutil.copytree(DATA / "deployments" / name, tmp_path / name)
    matrix = json.dumps({"deployment": kind["file"]} | kind["keys"])
    if "refused" in kind and name != "embedding-only":
        with pytest.raises(UserError) as refusal:
            cells_of(folder, matrix, to_run=True)
        assert lacking(kind["refused"], str(refusal.value)) == []
        return

    cell = cells_of(folder, matrix, to_run=True)[0]
    (shown,) = json.loads(plan_as_json([cell]))["cells"]
    text = flattened(shown | dict.fromkeys(("id", "version", "deployment")))
    assert (shown["engine"], shown["gpus"], cell.deployed.missing) == (kind["engine"], kind["gpus"], ())
    assert (kind["model"] in cell.model, kind["source"] in text) == (True, True), text
    assert lacking(kind.get("says", ()), plan_as_text([cell]) + " ".join(cell.doubts)) == []
    if lacking(kind.get("as_is", ["no such words"]), text):
        assert (lacking(kind["present"], text), lacking(kind["absent"], text)) == ([], kind["absent"]), text
