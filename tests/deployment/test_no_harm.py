"""What production uses is the same after a run, and after a killed one."""

import json
import os
import signal
import uuid
from pathlib import Path

import pytest

from hotfire.common.errors import UserError
from hotfire.nightly.history.write import write_history
from hotfire.records.folder import ResultsFolder
from tests.project import DATA, DOUBLE, wait_until
from tests.runs.cases import COMMIT, cache_model
from tests.sources.services import hub

# It writes over all that it is given, says what it then reads, and becomes the engine double.
VANDAL = """
import os, pathlib, sys
for path in map(pathlib.Path, ["/logs/server.log", "/one.log", "/data/state", "/own/state"]):
    print(path, "held", path.read_text())
    path.write_text("erased")
pathlib.Path("/logs/old.log").unlink()
pathlib.Path("/logs/new.log").write_text("new")
pathlib.Path("/fresh/new").write_text("new")
hub = pathlib.Path(os.environ["HF_HUB_CACHE"], "models--org--name")
print("the model holds", next(hub.glob("snapshots/*/config.json")).read_text(), flush=True)
(hub / "refs/main").write_text("moved")
os.execv(sys.executable, [sys.executable, "/engine.py", "--host", "0.0.0.0", *sys.argv[1:]])
"""


def contents(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def production(project, daemon, double_image):
    """A compose project that mounts a folder, a file and a named volume. Gives the folders that they are in."""
    name, folder = f"shop{uuid.uuid4().hex[:8]}", project.folder / "production"
    volume = daemon.volumes.create(f"{name}_data")
    data = Path(volume.attrs["Mountpoint"])
    if not os.access(data, os.W_OK):
        volume.remove()
        pytest.skip("only root can look into a volume")
    logs = folder / "logs, of: today"
    for path in (
        logs / "server.log",
        logs / "old.log",
        folder / "one.log",
        data / "state",
        project.folder / "own/state",
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("production")
    (folder / "logs").symlink_to(logs)
    (folder / "vandal.py").write_text(VANDAL)
    cache_model(project, "org/name")
    service = {
        "image": double_image,
        "entrypoint": ["python3", "/vandal.py"],
        "volumes": ["./logs:/logs", "./one.log:/one.log", "./vandal.py:/vandal.py:ro", "data:/data", "fresh:/fresh"],
    }
    # Files over a mount of the user's, and over one that is read-only.
    service["volumes"] += ["./one.log:/own/shadowed", "./logs:/read-only:ro", "./one.log:/read-only/old.log"]
    (project.folder / "own/shadowed").write_text("under the mount")
    (folder / "compose.yaml").write_text(json.dumps({"name": name, "services": {"llm": service}}))
    project.env["HOTFIRE_CACHE"] = str(project.folder / "cache")
    project.write(deployment="production/compose.yaml", command=None, docker={"volumes": ["./own:/own"]})
    yield folder, data, project.folder / "hub"
    assert [each.name for each in daemon.volumes.list(filters={"name": name})] == [volume.name]
    volume.remove()


def volumes_of_runs(daemon, containers):
    owners = {daemon.containers.get(each).labels["hotfire.owner"] for each in containers}
    return lambda: [
        volume for owner in owners for volume in daemon.volumes.list(filters={"label": f"hotfire.owner={owner}"})
    ]


def test_the_engine_writes_and_production_stays_as_it_is(project, production):
    before = contents(*production)
    run = project.hotfire("run", "matrix.yaml")
    assert run.code == 0, run
    log = (run.out / run.cell()["log"]).read_text()
    assert (log.count("held production"), "the model holds {}" in log) == (4, True), log
    assert contents(*production) == before
    assert (project.folder / "own/state").read_text() == "erased", "a mount of the matrix's is as written"
    assert (project.folder / "own/shadowed").read_text() == "under the mount"


def test_so_does_a_killed_run_leave_it(project, production, daemon, new_containers):
    before = contents(*production)
    process = project.start("run", "matrix.yaml", "--set", "args=--start-delay 60")
    wait_until(lambda: any("the model holds" in log.read_text() for log in project.out.glob("cells/*/engine.log")), 60)
    volumes = volumes_of_runs(daemon, new_containers())
    assert volumes()
    process.send_signal(signal.SIGKILL)
    process.communicate()
    wait_until(lambda: not new_containers() and not volumes())
    assert contents(*production) == before


def test_a_model_in_a_volume_that_is_not_here_is_refused(project, daemon):
    (project.folder / "server").write_text(f"docker run -v absent-{uuid.uuid4().hex}:/m a/llama.cpp:1 -m /m/a.gguf")
    run = project.run(deployment="server", command=None)
    assert (run.code, "which this host does not have" in run.stderr) == (2, True), run


@pytest.mark.parametrize(
    ("env", "tested"), [({}, "b" * 40), ({"HF_HUB_OFFLINE": "1"}, COMMIT)], ids=["online", "offline"]
)
def test_the_hosts_hub_cache_is_only_read_and_offline_its_weights_are_tested(project, env, tested):
    cache_model(project, "org/name")
    before = contents(project.folder / "hub")
    (project.folder / "own.yaml").write_text(json.dumps({"gpus": 0, "command": [*DOUBLE, "--model", "{model}"]}))
    with hub(["config.json", "model.safetensors"], ["b" * 40], []) as url:
        project.env |= {"HF_ENDPOINT": url, "HOTFIRE_CACHE": str(project.folder / "cache")}
        run = project.run(engine="own.yaml", command=None, models=["org/name"], env=env)
    assert (run.code, run.cell()["environment"]["model_revision"]) == (0, tested), run
    assert contents(project.folder / "hub") == before


@pytest.mark.parametrize("name", ["summary.md", "plan.json", "report.html", "cells"])
def test_a_folder_that_is_not_a_runs_is_refused(tmp_path, name):
    (tmp_path / name).write_text('{"format": "mine"}')
    with pytest.raises(UserError, match=f"holds {name}, which hotfire did not write"):
        ResultsFolder(tmp_path).require_own()


def test_no_command_writes_over_such_a_folder(project):
    (project.folder / "notes").mkdir()
    (project.folder / "notes/summary.md").write_text("mine")
    matrix = project.write(versions=["1", "2"])
    for words in (("run", matrix, "--resume"), ("bisect", matrix), ("report", DATA / "results-format-1")):
        assert project.hotfire(*words, out="notes").code == 2
    assert contents(project.folder / "notes") == {project.folder / "notes/summary.md": b"mine"}


def test_history_replaces_only_its_own_page(tmp_path):
    for _ in range(2):
        write_history([DATA / "results-format-1"], tmp_path)
    (tmp_path / "history.html").write_text("mine")
    with pytest.raises(UserError, match="hotfire did not write"):
        write_history([DATA / "results-format-1"], tmp_path)
