"""What --gate excuses, and passes that would have shown nothing."""

import pytest

from tests.project import failed, scenarios, verdicts

pytestmark = pytest.mark.in_memory

PROFILE = """
metrics: {running: vllm:num_requests_running}
figures:
  kv_tokens: [{pattern: 'cache of (\\d+)'}]
"""
FULL, HALF = (["--say", f"cache of {tokens}"] for tokens in (1000, 500))
KNOWN = [{"when": {"version": "old"}, "checks": ["drain", "no_oom", "alive"], "reason": "reported"}]


@pytest.mark.parametrize(
    "fault",
    [
        ["--zombie-requests", "1"],
        ["--fault", "say", "--fault-says", "CUDA error: out of memory"],
        ["--fault", "exit-after-load"],
    ],
    ids=["never drains", "logs a failed allocation", "dies afterwards"],
)
def test_a_baseline_that_served_its_load_is_compared_with_whatever_else_it_failed(project, fault):
    (project.folder / "profile.yaml").write_text(PROFILE)
    versions = scenarios(old=[*FULL, *fault], new=HALF)
    keys = {"engine": "profile.yaml", "gpus": 0, "timeouts": {"drain": "0.3s"}, "known_failures": KNOWN}
    run = project.run("--gate", versions=versions, **keys)
    assert (run.code, run.cell("old")["known"], failed(run.cell("new"))) == (1, True, {"capacity"}), run


@pytest.mark.parametrize(
    ("probes", "words"),
    [
        (None, "Since old crashes, it was not compared on"),
        (False, "version new works, but nothing was compared: old crashes."),
    ],
)
def test_an_excused_comparison_is_named(project, probes, words):
    run = project.run("--gate", versions=scenarios(old="--fault exit", new="--host-mib 200"), probes=probes)
    assert (run.code, run.cell("new")["checks"]["host_memory"]["excused"]) == (0, True)
    assert words in run.stdout.splitlines()[0], run


@pytest.mark.with_processes
def test_a_fix_is_not_held_to_the_memory_of_a_baseline_that_never_used_its_gpu(project, add_gpus):
    add_gpus(project, 24_000)
    run = project.run("--gate", versions=scenarios(old="--unused-gpu 0", new="--gpu-mib 2000"), gpus=1)
    assert (run.code, failed(run.cell("old"))) == (0, {"gpu_memory"}), run
    assert "Since old leaves a GPU unused, it was not compared on GPU memory." in run.stdout


def test_an_excluded_baseline_does_not_open_the_gate(project):
    keys = {"versions": scenarios(old="", new="--host-mib 200"), "concurrency": [1, 2]}
    matrix = project.write(exclude=[{"version": "old", "concurrency": 2}], **keys)
    gated, plain = (project.hotfire("run", matrix, "--only", "concurrency=2", *flag) for flag in (["--gate"], []))
    assert (gated.code, plain.code, "exclude leaves its baseline out" in gated.stdout) == (125, 0, True)


def test_a_gate_with_one_version_says_that_it_compared_nothing(project):
    assert "nothing was compared" in project.run("--gate").results["notes"][0]


def test_isolation_skips_where_no_marker_came_back(project):
    run = project.run(versions=scenarios(mute="--no-marker", repeats="", crosses="--no-marker --fault crosstalk"))
    assert [cell["checks"]["isolation"]["verdict"] for cell in run.cells] == ["skip", "pass", "fail"]
    assert verdicts(run.cell("mute"), "unknown") == set()


@pytest.mark.with_processes
def test_two_tags_of_one_image_are_said_to_test_no_upgrade(project, daemon, double_image, image_name):
    for tag in ("a", "b"):
        daemon.images.get(double_image).tag(image_name(tag))
    project.env |= {"GITHUB_ACTIONS": "true"}
    run = project.run(image=image_name("a")[:-1] + "{version}", command=None, versions=["a", "b"])
    assert (run.code, run.cell("b")["same_as_baseline"]) == (0, True)
    assert run.stdout.startswith("Nothing changed: version b is the very same engine as a")
    assert "no upgrade was tested" in (run.out / "summary.md").read_text()
    assert "::warning title=Nothing changed::" in run.stdout + run.stderr
