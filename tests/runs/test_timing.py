"""Slowdowns of engines that really take their time, and extra starts on GPUs."""

import json

import pytest

from tests.project import failed, scenarios
from tests.runs.test_speed import SHORT, pair, speed

CONFIRMING = {"speed_starts": 20}
PACE = "--token-delay 0.01 --prefill-delay 0.15"


@pytest.fixture(scope="module")
def planted(new_project):
    project = new_project("speed")
    versions = scenarios(
        old="",
        five_percent="--token-delay 0.0105 --prefill-delay 0.1575",
        first_launch=f"--slow-starts {project.folder}/count:1",
        prefill="--prefill-delay 0.4",
        cache="--no-prompt-cache",
        freezes="--freeze-s 3",
    )
    return project, project.run(versions=versions, args=PACE, concurrency=4, workload=SHORT, limits=CONFIRMING)


@pytest.mark.parametrize(
    ("version", "words"),
    [("prefill", "prefill is"), ("cache", "look at its prompt cache"), ("freezes", "streams freeze for")],
)
def test_a_slowdown_of_one_phase_fails_and_is_named(planted, version, words):
    cell = planted[1].cell(version)
    assert failed(cell) == {"speed"}, planted[1]
    assert words in speed(cell)[1]
    assert f"{cell['extra_starts'] // 2} starts each" in speed(cell)[1]


def test_a_little_slower_or_slow_once_passes(planted):
    little, once = map(planted[1].cell, ("five_percent", "first_launch"))
    assert (speed(little)[0], speed(once)[0]) == ("pass", "pass"), planted[1]
    assert once["extra_starts"] >= 4


def test_report_gives_the_same_verdicts_and_starts_nothing(planted):
    project, run = planted
    before, starts = run.cells, len(project.noted("start"))
    merged = project.hotfire("report", run.out, out="merged")
    assert (list(map(speed, merged.cells)), merged.code) == (list(map(speed, before)), 1)
    assert len(project.noted("start")) == starts == 1 + sum(1 + cell["extra_starts"] for cell in before)
    assert merged.results["engine_starts"] == starts
    kept = list((merged.out / run.cell("cache")["record"]).parent.glob("speed/cells/*/record*.json"))
    assert len(kept) == run.cell("cache")["extra_starts"]
    assert all((path.parents[2] / json.loads(path.read_text())["log"]).exists() for path in kept)


def test_extra_starts_run_alone_on_the_gpus_of_their_cell(project, add_gpus):
    add_gpus(project, 24_000, 24_000)
    run = pair(project, "--token-delay 0.05", gpus=1, limits=CONFIRMING, args="--token-delay 0.01 --gpu-mib 500")
    assert failed(run.cell("new")) == {"speed"}, run
    starts, prompts = project.noted("start"), project.noted("prompt")
    own = next(entry["gpus"] for entry in starts if "--is-new" in entry["arguments"])
    assert [entry["gpus"] for entry in starts[3:]] == [own] * run.cell("new")["extra_starts"]
    for start in starts[2:]:
        earlier = {entry["pid"] for entry in starts if entry["time"] < start["time"]}
        assert all(entry["time"] < start["time"] for entry in prompts if entry["pid"] in earlier)


def test_a_throttled_gpu_is_not_the_engines_fault(project, add_gpus):
    (add_gpus(project, 24_000).folder / "0.hot").touch()
    run = pair(project, "--token-delay 0.05", gpus=1, limits=CONFIRMING, args="--token-delay 0.01 --gpu-mib 500")
    verdict, message = speed(run.cell("new"))
    assert (run.code, verdict) == (125, "unknown"), run
    assert "GPU 0 was throttled by heat" in message
    assert "throttled by heat" in run.stdout
