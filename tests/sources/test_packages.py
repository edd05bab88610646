"""Engines from pip and conda, and weights from the hub."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from msgspec import to_builtins

from hotfire.common.errors import RunnerError
from hotfire.engines.catalog import load_profile
from hotfire.packages import conda
from hotfire.sources.pip import PipInstall, run_pip
from tests.project import DOUBLE, alive, wait_until
from tests.sources.services import QuietFiles, hub, make_wheel, serving_files, serving_http

COMMAND = "double_engine --port {port} --journal journal"


@pytest.fixture
def project(project):
    project.env["HOTFIRE_CACHE"] = str(project.folder / "cache")
    return project


@pytest.mark.long
def test_a_requirement_is_installed_once_and_an_unpinned_one_follows_the_index(project):
    wheels = project.folder / "wheels"
    make_wheel(wheels, "1.0", "release one")
    with serving_files(wheels) as url:
        keys = {"command": COMMAND, "pip": "double_engine", "pip_args": f"--no-index --retries 0 --find-links {url}"}
        first = project.run(**keys)
        assert (first.code, first.cell()["environment"]["packages"]["double-engine"]) == (0, "1.0"), first
        assert (project.run("--resume", **keys).code, len(project.noted("start"))) == (0, 1)
        make_wheel(wheels, "2.0", "release two")
        assert project.run("--resume", **keys).cell()["environment"]["packages"]["double-engine"] == "2.0"
    offline = project.run(**keys)
    assert (offline.code, "the last install was used" in offline.stdout) == (0, True)
    assert "release two" in (offline.out / offline.cell()["log"]).read_text()

    stand_in = project.run(**keys | {"command": "sleep 600"})
    assert (stand_in.code, "not among the installed packages" in stand_in.stdout) == (125, True)
    assert "environments" in project.hotfire("clean", "--prune").stdout
    assert not (project.folder / "cache/environments").exists()


BACKEND = """
import glob, shutil
def build_wheel(folder, *_, **__):
    return shutil.copy(glob.glob("*.whl")[0], folder).rpartition("/")[2]
"""


@pytest.mark.long
def test_an_edited_local_project_is_installed_again_and_a_broken_one_is_unknown(project):
    source = project.folder / "build" / "my engine"
    source.parent.mkdir()
    make_wheel(source, "1.0", "as it was")
    (source / "backend.py").write_text(BACKEND)
    settings = source / "pyproject.toml"
    settings.write_text('[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n')
    keys = {"command": COMMAND, "pip": "./build/my engine"}
    assert project.run(**keys).code == 0
    make_wheel(source, "1.0", "edited")
    edited = project.run(**keys)
    assert "edited" in (edited.out / edited.cell()["log"]).read_text()
    settings.write_text("not TOML")
    assert project.run(**keys).code == 125


@pytest.mark.engine
@pytest.mark.long
def test_the_python_and_the_date_of_the_packages_can_be_chosen(project):
    wheel = make_wheel(project.folder / "wheels", "1.0", "old")
    run = project.run(command=COMMAND, pip=[str(wheel), "six"], python="3.10", pip_before="2020-01-01")
    assert run.code == 0, run
    assert run.cell()["environment"]["packages"]["six"] == "1.13.0"
    assert list(project.folder.glob("cache/environments/pip-*/lib/python3.10/site-packages/double_engine.py"))


def own_engine(project, **keys):
    profile = {"command": [*DOUBLE, "--journal", str(project.journal), "--model", "{model}"], "gpus": 0, **keys}
    (project.folder / "own.yaml").write_text(json.dumps(profile))
    return {"engine": "own.yaml", "command": None}


def test_weights_are_downloaded_once_at_one_revision_with_the_users_token(project):
    keys, requests = own_engine(project, revision_flag="--revision"), []
    with hub(["config.json", "model.safetensors", "pytorch_model.bin"], ["a" * 40], requests) as url:
        project.env |= {"HF_ENDPOINT": url, "HF_TOKEN": "hub-sesame"}
        run = project.run(models=["org/name", "org/absent"], concurrency=[1, 2], **keys)
    assert [cell["verdict"] for cell in run.cells] == ["pass", "pass", "unknown", "unknown"], run
    assert run.cells[2]["failure"]["cause"] == "model_unavailable"
    assert [start["arguments"][-3:] for start in project.noted("start")] == [["org/name", "--revision", "a" * 40]] * 2
    assert sorted(path.name for path in project.folder.glob("cache/hub/*/hub/*/snapshots/*/*")) == [
        "config.json",
        "model.safetensors",
    ]
    assert {token for path, token in requests if "org/" in path} == {"Bearer hub-sesame"}
    assert sum("absent" in path for path, _ in requests) == 1
    offline = project.run(models="org/name", **keys)
    assert (offline.code, "the cached org/name was used" in offline.stdout) == (0, True)


def test_of_a_gguf_repository_only_the_chosen_file_is_downloaded(project):
    files = ["m-Q4_K_M.gguf", "m-Q8_0-00001-of-00002.gguf", "m-Q8_0-00002-of-00002.gguf", "mmproj-Q8_0.gguf"]
    with hub(files, ["a" * 40], []) as url:
        project.env["HF_ENDPOINT"] = url
        run = project.run(models=["org/name:q8_0", "org/name:Q2_K"], **own_engine(project, weights="gguf"))
    assert project.noted("start")[0]["arguments"][-1].endswith(files[1])
    assert sorted(path.name for path in project.folder.glob("cache/hub/*/hub/*/snapshots/*/*")) == files[1:3]
    assert "it has m-Q4_K_M.gguf" in run.cells[1]["trouble"]


def test_a_fall_back_to_another_backend_is_reported(project):
    run = project.run(
        engine="lmdeploy",
        gpus=0,
        versions="v0.5.0",
        args=["--say", "WARNING - Fallback to pytorch engine because turbomind is not installed"],
    )
    assert "fell back, so this may not test what you meant: Fallback to pytorch engine because turbomind" in run.stdout


MISTRAL = ["config.json", "consolidated.safetensors", "model-00001-of-00001.safetensors", "onnx/a.onnx", "a.pth"]


@pytest.mark.parametrize(
    ("engine", "version", "args", "wanted"),
    [
        ("sglang", "1.0.1", "", [0, 2]),
        ("sglang", "1.0.1", "--load-format mistral", [0, 1, 2]),
        ("vllm", "0.35.0", "", [0, 1, 2]),
        ("vllm", "0.35.0", "--load_format=safetensors", [0, 2]),
        ("lmdeploy", "0.5.0", "", [0, 1, 2, 3, 4]),
        ("lmdeploy", "0.18.0", "", [0, 1, 2, 3]),
    ],
)
def test_what_is_downloaded_is_what_the_engine_would_fetch(project, engine, version, args, wanted):
    with hub(MISTRAL, ["a" * 40], []) as url:
        project.env |= {"HF_ENDPOINT": url}
        profile = {"command": "false", "gpus": 0, "download": to_builtins(load_profile(engine, version).download)}
        (project.folder / "own.yaml").write_text(json.dumps(profile))
        project.run(engine="own.yaml", command=None, models="org/name", args=args)
    (snapshot,) = project.folder.glob("cache/hub/*/hub/*/snapshots/*")
    assert [number for number, name in enumerate(MISTRAL) if (snapshot / name).exists()] == wanted


def test_a_python_without_pip_gets_one(project, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)

    def python(arguments):
        done = subprocess.run([tmp_path / "bin/python", *arguments], capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    PipInstall((), (), (), None).upgrade_pip(python)
    assert python(["-m", "pip", "--version"])[0] == 0


SLEEPER = "sleep 600 & echo $! > {}/pid; wait"


def assert_its_sleeper_ends(project, process, folder, number):
    sleeper = psutil.Process(int(wait_until(lambda: (folder / "pid").exists() and (folder / "pid").read_text(), 90)))
    process.send_signal(number)
    project.finish(process)
    wait_until(lambda: not alive([sleeper]), 5)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_children_of_pip_end_with_hotfire(project, number):
    source = project.folder / "slow"
    source.mkdir()
    (source / "backend.py").write_text(
        f"import subprocess\nsubprocess.run({SLEEPER!r}.format({str(source)!r}), shell=True)\n"
    )
    (source / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    assert_its_sleeper_ends(project, project.start("run", project.write(pip="./slow")), source, number)


def test_the_children_of_a_build_end_with_hotfire(project):
    for words in (["init"], *[["-c", "user.name=a", "-c", "user.email=a@b", "commit", "--allow-empty", "-m", "a"]] * 2):
        subprocess.run(["git", *words], cwd=project.folder, check=True, capture_output=True)
    (project.folder / "build.sh").write_text(SLEEPER.format(project.folder))
    search = ["--repo", ".", "--good", "HEAD~", "--bad", "HEAD", "--build", f"sh {project.folder}/build.sh"]
    matrix = project.write(env={"TREE": "{worktree}"})
    assert_its_sleeper_ends(project, project.start("bisect", matrix, *search), project.folder, signal.SIGTERM)


def test_a_conda_index_is_read_once_for_all_versions(tmp_path, monkeypatch):
    build = {"name": "engine", "build": "0", "build_number": 0, "depends": []}
    packages = {f"engine-{version}-0.tar.bz2": build | {"version": version} for version in "123"}
    (tmp_path / "noarch").mkdir()
    (tmp_path / "noarch/repodata.json").write_text(json.dumps({"packages": packages}))
    asked = []

    class Channel(QuietFiles):
        def do_GET(self):
            asked.append(self.path)
            super().do_GET()

    monkeypatch.setenv("HOTFIRE_CACHE", str(tmp_path / "cache"))
    with serving_http(lambda *call: Channel(*call, directory=tmp_path)) as url, ThreadPoolExecutor(4) as threads:
        monkeypatch.setattr(conda, "DEFAULT_CHANNEL", url)
        found = list(threads.map(conda.channel_versions, [f"engine =={version}" for version in "1234"]))
    assert (found, asked.count("/noarch/repodata.json")) == ([["1"], ["2"], ["3"], []], 1)


def test_a_failed_install_names_the_requirement_and_keeps_pips_log(project):
    make_wheel(project.folder / "wheels", "1.0", "release one")
    run = project.run(
        command=COMMAND, pip="double_engine==7", pip_args="--no-index --find-links wheels", concurrency=[1, 2]
    )
    for cell in run.cells:
        assert "satisfies the requirement double_engine==7" in cell["trouble"], run
        assert "Looking in links" in (run.out / cell["log"]).read_text()


@pytest.mark.parametrize(
    ("output", "words"),
    [
        (
            f"ERROR: Ignored the following versions: {'1.0 Requires-Python >=3.12; ' * 99}\n"
            "ERROR: Could not find a version that satisfies the requirement torch==9 (from vllm) "
            f"(from versions: {'1.0, ' * 400}2)",
            r"requirement torch==9 \(from vllm\)\); check",
        ),
        (
            "ERROR: Cannot install a and b because these package versions have conflicting dependencies.\n\n"
            "The conflict is caused by:\n    a 1.0 depends on torch==1\n    b 1.0 depends on torch==2\n",
            "a 1.0 depends on torch==1 b 1.0 depends on torch==2",
        ),
    ],
    ids=["long lists", "a conflict"],
)
def test_pips_reason_is_not_lost_in_its_other_output(output, words):
    with pytest.raises(RunnerError, match=words):
        run_pip(lambda arguments: (1, output), "install")
