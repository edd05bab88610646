"""`bisect` and `explain` follow a failure of the stress."""

import json

import pytest

from tests.project import scenarios
from tests.stress.straining import KEYS, fault, reproduced

SKIP = {"stress": {"skip": ["kv_pool", "features", "soak", "mixed"]}}


@pytest.mark.long
def test_bisect_follows_one_step_and_replays_no_trial(project):
    other, sought = fault("hang_up", "error"), fault("prompt>700", "die")
    versions = scenarios(v1=[], v2=other, v3=other, v4=[*other, *sought], v5=[*other, *sought])
    found = project.hotfire("bisect", project.write(**KEYS | SKIP, versions=versions), "--json")
    assert (found.json["first_bad"], found.json["check"]) == ("v4", "stress"), found
    (path, *_) = (project.folder / "hotfire-bisect/trials").glob("v3*/cells/v3*/record.json")
    stress = json.loads(path.read_text())["stress"]
    assert ({each["wave"]["step"] for each in stress["waves"]}, stress["replays"]) == ({"context"}, [])


@pytest.mark.long
def test_explain_finds_a_workaround_and_shrinks_a_death_further(project):
    bug = fault("pool>0.6 prompt>600", "die")
    versions = scenarios(old=[*bug, "--safe"], new=bug)
    keys = KEYS | {"stress": {"skip": ["sequences", "aborts", "features", "soak", "mixed"]}}
    found = project.hotfire("explain", project.write(**keys, versions=versions), "--json").json
    assert "With `--safe` the stress step kv_pool passes (3 of 3 runs)." in found["answer"]
    assert (found["smallest"]["concurrency"], 600 < found["smallest"]["prompt_tokens"] < 1000) == (3, True), found
    assert "stress.skip=[context, sequences, aborts" in found["reproduce"]
    assert project.hotfire("repro", "hotfire-explain", out="repro").code == 0
    assert reproduced(project.folder / "repro", bug).returncode == 1


@pytest.mark.long
def test_a_workaround_that_lowers_a_limit_says_so(project):
    bug = fault("prompt>700", "oom")
    profile = project.folder / "mine.yaml"
    profile.write_text("gpus: 0\nadvice: {gpu_oom: Lower --context (try 600).}\n")
    keys = KEYS | SKIP | {"engine": "mine.yaml"}
    found = project.hotfire(
        "explain",
        project.write(**keys, versions=scenarios(old=[], new={"command": [*KEYS["command"], *bug]})),
        "--json",
    ).json
    assert "It then has only a context of 600 tokens, in place of 1,024." in found["answer"]
