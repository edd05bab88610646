"""Each shipped workflow, from its trigger to its verdict, in a real workflow engine."""

import sys

import pytest
import yaml

from tests.doubles.github import TOKEN, github
from tests.project import failed, scenarios
from tests.sources.services import make_wheel
from tests.workflows.acting import Repository

pytestmark = pytest.mark.engine


@pytest.fixture
def repository(project):
    with github() as api:
        yield Repository(project, api)


def set_up(repository, **keys):
    repository.project.write("hotfire.yaml", **keys)
    repository.project.hotfire("init")
    return repository.commit()


@pytest.mark.long
def test_green_red_red_and_green_nights_give_one_issue(repository):
    keys = {"engine": "llama.cpp", "command": None, "conda": "llama.cpp =={version} cpu*", "models": ["builtin:tiny"]}
    keys |= {"concurrency": 4, "workload": {"requests": 4, "prompt_tokens": 300, "max_tokens": 32}}
    nights, api = [], repository.github
    for version, slots in (("6402", ""), ("7126", ""), ("7126", ""), ("6999", "-kvu")):
        set_up(repository, versions=[version], args=f"--threads 1 --ctx-size 1024 {slots}", **keys)
        acted = repository.act("hotfire-nightly", "schedule")
        nights.append((acted.code, list(api.writes), [each["state"] for each in api.issues]))
        api.writes.clear()
    assert nights == [
        (0, [], []),
        (1, [("POST", "issues")], ["open"]),
        (1, [("PATCH", "issues/1")], ["open"]),
        (0, [("POST", "issues/1/comments"), ("PATCH", "issues/1")], ["closed"]),
    ], acted
    body = api.issues[0]["body"]
    assert [
        words for words in ("2 runs in a row", "6999 is the first bad version", "With `-kvu`") if words not in body
    ] == []
    assert len(repository.git(f"--git-dir={repository.remote}", "ls-tree", "-r", "hotfire-history").splitlines()) == 4
    assert "4 runs" in (repository.artifacts / "hotfire-history/history.html").read_text()


def test_the_gate_follows_the_deployment_and_keeps_one_comment(repository, double_image):
    project, api = repository.project, repository.github
    compose = (
        f"services: {{llm: {{image: '{double_image}', command: --host 0.0.0.0 --port 8000 --say-env GITHUB_TOKEN %s}}}}"
    )
    (project.folder / "compose.yaml").write_text(compose % "")
    project.hotfire("init", "--from", "compose.yaml")
    gate = yaml.safe_load((project.folder / ".github/workflows/hotfire-gate.yml").read_text())
    assert "compose.yaml" in gate["env"]["HOTFIRE_WATCHED"].split()
    repository.git(
        "update-ref", "refs/remotes/origin/main", set_up(repository, deployment="compose.yaml", command=None)
    )
    repository.git("switch", "--create", "renovate/llm")
    pull = api.add(api.pulls, head={"label": "acme:renovate/llm"})
    (project.folder / "notes.txt").touch()
    unrelated = repository.act("hotfire-gate", "push", ref="refs/heads/renovate/llm", after=repository.commit())
    assert (unrelated.code, "Run hotfire" in unrelated.output, api.comments) == (0, False, []), unrelated
    for flag, code in (("--short-answers", 1), ("--token-delay 0.001", 0)):
        (project.folder / "compose.yaml").write_text(compose % flag)
        pull["head"]["sha"] = commit = repository.commit()
        acted = repository.act("hotfire-gate", "push", ref="refs/heads/renovate/llm", after=commit)
        (comment,) = api.comments or [{"body": ""}]
        assert (acted.code, commit[:12] in comment["body"], "responses broke" in comment["body"]) == (
            code,
            True,
            bool(code),
        ), acted
    assert [cell["version"] for cell in repository.result()["cells"]] == ["double@origin/main", "double"]
    assert TOKEN not in acted.output


def test_a_fleet_gives_the_verdict_of_a_single_run(repository):
    versions = scenarios(old="", new="--fault exit --fault-streams 3")
    set_up(repository, versions=versions, concurrency=[1, 4], args="--token-delay 0.01")
    acted = repository.act("hotfire-fleet")
    assert (acted.code, len(list(repository.artifacts.glob("shard-*")))) == (1, 2), acted
    single = repository.project.hotfire("run", "hotfire.yaml")
    assert [(cell["id"], failed(cell)) for cell in repository.result()["cells"]] == [
        (cell["id"], failed(cell)) for cell in single.cells
    ]


def test_a_bisection_takes_its_inputs_as_text(repository):
    set_up(repository, versions=scenarios(**{"a": "", "it's $(b)": "--short-answers"}))
    acted = repository.act("hotfire-bisect", inputs={"good": "a", "bad": "it's $(b)"})
    assert (acted.code, repository.result(name="bisect.json")["first_bad"]) == (0, "it's $(b)"), acted


@pytest.mark.long
def test_a_commits_wheel_is_compared_with_the_last_release(repository):
    project = repository.project
    project.env["HOTFIRE_CACHE"] = str(repository.outside / "cache")
    released = make_wheel(repository.outside / "index", "1.0", "released").parent
    built = make_wheel(
        repository.outside / "built", "1.1", "built", code="import sys; sys.argv += ['--short-answers']"
    ).parent
    keys = {
        "pip": "double_engine=={version}",
        "pip_args": f"--no-index --find-links {released}",
        "python": sys.executable,
    }
    set_up(repository, command="double_engine --port {port}", versions=["0.9"], **keys)
    repository.git("tag", "v1.0")
    build = {"runs-on": "ubuntu-latest", "steps": [{"run": f'cp -r {built} "$ARTIFACTS/wheel"'}]}
    test = {"needs": "build", "uses": "./.github/workflows/hotfire-build.yml", "with": {"wheel-artifact": "wheel"}}
    (project.folder / ".github/workflows/own.yml").write_text(
        yaml.safe_dump({"on": "push", "jobs": {"build": build, "test": test}})
    )
    repository.commit()
    acted = repository.act("own", "push")
    assert acted.code == 1, acted
    assert {cell["version"]: failed(cell) for cell in repository.result()["cells"]} == {
        "v1.0": set(),
        "commit": {"complete"},
    }
