"""From verdicts to exit codes, and the same run from pytest."""

import json

import pytest

from tests.doubles.engine import TORCH_OOM
from tests.project import ROOT, failed, scenarios, verdicts

OOM = ["--fault", "exit", "--fault-says", TORCH_OOM]
OOM_CHECKS = ["no_oom", "complete", "alive"]


def known(**keys):
    return [{"when": {"version": "new"}, "reason": "reported upstream", **keys}]


@pytest.mark.parametrize(
    ("entry", "arguments", "code"),
    [
        (known(checks=OOM_CHECKS, cause="gpu_oom"), [], 0),
        (known(cause="gpu_oom"), [], 0),
        (known(checks=OOM_CHECKS, cause="gpu_oom"), ["--strict"], 1),
        (known(checks=["no_oom"]), [], 1),
        (known(checks=OOM_CHECKS, cause="crash"), [], 1),
    ],
    ids=["matches", "by its cause", "strict", "another check", "another cause"],
)
def test_a_known_failure_stays_a_failure_and_may_leave_the_exit_code_0(project, entry, arguments, code):
    run = project.run(*arguments, versions=scenarios(new=OOM), known_failures=entry)
    assert (run.code, run.results["verdict"], run.cell()["verdict"], run.cell()["known"]) == (
        code,
        "fail",
        "fail",
        code == 0,
    )
    assert TORCH_OOM in run.stdout


def test_unknown_is_never_excused(project):
    run = project.run(versions=scenarios(new={"command": "no-such-engine"}), known_failures=known(checks=["startup"]))
    assert (run.code, run.results["verdict"]) == (125, "unknown")


def test_a_known_failure_that_passes_is_reported(project):
    run = project.run(versions=["new"], known_failures=known(checks=["complete"]))
    assert run.code == 0
    assert "now passes" in run.stdout


@pytest.mark.parametrize(("arguments", "code", "comparison"), [([], 1, "unknown"), (["--gate"], 0, "skip")])
def test_a_failed_baseline_does_not_block_its_fix_under_gate(project, arguments, code, comparison):
    run = project.run(*arguments, versions=scenarios(old=OOM, new=""))
    assert (run.code, run.cell("new")["checks"]["host_memory"]["verdict"]) == (code, comparison)
    assert "fixed" in run.stdout
    assert ("The gate is open" in run.stdout) == bool(arguments)


def test_gate_compares_with_a_baseline_that_failed_only_a_limit_of_its_own(project):
    versions = scenarios(old={"limits": {"host_peak": "1MiB"}}, new="--host-mib 200")
    assert failed(project.run("--gate", versions=versions).cell("new")) == {"host_memory"}


@pytest.mark.parametrize(
    ("versions", "code"),
    [
        (scenarios(old="", new=OOM), 1),
        (scenarios(old={"command": "no-such-engine"}, new=""), 125),
        (scenarios(only=OOM), 1),
    ],
    ids=["a failed candidate", "an untested baseline", "one version"],
)
def test_gate_still_stops(project, versions, code):
    assert project.run("--gate", versions=versions).code == code


@pytest.mark.parametrize(
    ("name", "code"), [("gpu_oom", 1), ("complete", 1), ("host_oom", 125), ("startup", 125), ("oom", 2)]
)
def test_fail_on_makes_any_other_failure_untestable(project, name, code):
    assert project.run("--fail-on", name, args=OOM).code == code


def test_when_every_version_fails_alike_it_is_a_sizing_problem(project):
    run = project.run(versions=["old", "new"], args=OOM)
    assert "failing on both" in run.stdout
    assert "a sizing problem and not a regression" in run.stdout


def test_versions_that_are_the_same_engine_or_in_the_wrong_order_are_pointed_out(project):
    notes = project.run(versions=scenarios(v2="", v3="", v1="--say other"), env=None).results["notes"]
    assert [note[:27] for note in notes] == ["v3 ran the very same engine", "v1 is older than its baseli"]


def test_a_selection_cannot_hide_a_dead_engine(project):
    run = project.run("-k", "host_memory or no_oom", args="--exit-at-start 1", limits={"host_peak": "1GiB"})
    assert (run.code, run.cell()["verdict"]) == (125, "unknown")


def test_a_run_that_judged_nothing_is_no_pass(project):
    assert project.run("-k", "speed").code == 125
    assert project.run("-k", "nothing_has_this_name").code == 2
    assert project.run("-k", "a and").code == 2
    assert project.noted("start") == []


def test_selecting_a_candidate_starts_its_baseline_and_nothing_else(project):
    run = project.run("-k", "host_memory and v3-c2", versions=["v1", "v2", "v3"], concurrency=[1, 2])
    assert (run.code, [cell["id"] for cell in run.cells], len(project.noted("start"))) == (0, ["v3-c2"], 2)


def test_one_failure_in_five_trials_fails_the_cell(project):
    run = project.run(repeat=5, args=[*OOM, "--fault-starts", "count:2,4"])
    assert (run.code, run.cell()["trials"], run.cell()["failure"]["cause"]) == (1, {"run": 5, "failed": 2}, "gpu_oom")
    assert "2 of 5" in run.stdout
    assert len(list(run.out.glob("cells/*/engine*.log"))) == 5


OWN_CHECKS = """
import pytest

def test_many_tokens(cell, record):
    assert record.load.tokens > 100, f"only {record.load.tokens} tokens from {cell.version}"

def test_same_prompts(record, baseline):
    assert record.load.mean_prompt_tokens == baseline.load.mean_prompt_tokens

def test_buggy(record):
    record.no_such_field
"""


def test_own_checks_run_beside_the_shipped_ones(project):
    (project.folder / "test_survival.py").write_text(OWN_CHECKS)
    (project.folder / "pytest.ini").write_text("[pytest]\naddopts = --no-such-option\n")
    run = project.run("--checks", "test_survival.py", versions=["old", "new"])
    old, new = (run.cell(version)["checks"] for version in ("old", "new"))
    assert new["many_tokens"] == {"verdict": "fail", "message": "only 64 tokens from new"}
    assert [checks["same_prompts"]["verdict"] for checks in (old, new)] == ["skip", "pass"]
    assert "test_survival.py:11 raised AttributeError" in new["buggy"]["message"]
    assert (new["buggy"]["verdict"], new["startup"]["verdict"]) == ("unknown", "pass")


@pytest.mark.parametrize("workers", ["1", "2"])
def test_own_checks_that_cannot_be_loaded_are_bad_usage(project, workers):
    (project.folder / "test_own.py").write_text("import no_such_module\n")
    run = project.run("--checks", "test_own.py", "-n", workers, concurrency=[1, 2])
    assert (run.code, "no_such_module" in run.stderr, project.noted("start")) == (2, True, [])


@pytest.mark.parametrize("workers", ["0", "2"])
def test_pytest_gives_the_same_verdicts(project, workers):
    versions = scenarios(old="", new=OOM, fat="--host-mib 200", absent={"command": "no-such-engine"})
    run = project.run(versions=versions, known_failures=known(cause="gpu_oom"))
    by_command = {cell["id"]: (cell["verdict"], failed(cell), verdicts(cell, "pass")) for cell in run.cells}
    by_pytest = project.pytest(ROOT / "suites", "--matrix", "matrix.yaml", "-n", workers)
    assert {
        cell["id"]: (cell["verdict"], failed(cell), verdicts(cell, "pass")) for cell in by_pytest.cells
    } == by_command
    assert (run.code, by_pytest.code, len(project.noted("start"))) == (1, 1, 6)
    assert "3 xfailed" in by_pytest.stdout


@pytest.mark.parametrize(("keys", "code"), [({}, 0), ({"command": "no-such-engine"}, 125)])
def test_unknown_is_not_green_in_pytest(project, keys, code):
    assert project.pytest(ROOT / "suites", "--matrix", project.write(**keys)).code == code


@pytest.mark.parametrize(
    "test", ["def test_mine(recrod): pass", "def test_speed__mine(record): pass", "def check_it(record): pass"]
)
def test_an_own_test_whose_verdict_would_be_lost_is_refused(project, test):
    (project.folder / "test_own.py").write_text(test)
    run = project.run("--checks", "test_own.py")
    assert (run.code, "test_own.py: " in run.stderr, project.noted("start")) == (2, True, [])


def test_pytest_without_a_matrix_is_a_usage_error(project):
    finished = project.pytest(ROOT / "suites")
    assert finished.code == pytest.ExitCode.USAGE_ERROR
    assert "--matrix" in finished.stderr


def test_the_plugin_is_inert_in_other_test_suites(project):
    own = (
        "import sys, pytest\n@pytest.fixture\ndef cell(): return 1\ndef test_it(cell):\n"
        "    assert {m for m in sys.modules if m.startswith('hotfire')} == {'hotfire', 'hotfire.plugin'}\n"
    )
    (project.folder / "test_other.py").write_text(own)
    assert project.pytest("test_other.py").code == 0
    assert not project.out.exists()


def test_no_secret_reaches_a_file_or_the_terminal(project):
    project.env |= {"HF_TOKEN": "inherited-sesame", "OPENAI_API_KEY": "complete"}
    hidden = ["A_TOKEN=word-sesame", "run --hf-token 'inner-sesame'", "git+https://url-sesame@host/x"]
    args = [
        *hidden,
        "--api-key",
        "flag-sesame",
        "--say-env",
        "HF_TOKEN",
        "--say-env",
        "DB_PASSWORD",
        "--fault",
        "error",
    ]
    run = project.run(args=[*args, "--fault-says", "bad key flag-sesame"], env={"DB_PASSWORD": "matrix-sesame"})
    assert project.noted("start")[0]["env"]["HF_TOKEN"] == "inherited-sesame"
    assert "HF_TOKEN=***" in (run.out / run.cell()["log"]).read_text()
    assert "bad key ***" in run.stdout
    files = b"".join(path.read_bytes() for path in run.out.rglob("*") if path.is_file())
    assert "sesame" not in files.decode() + run.stdout + run.stderr


def test_every_version_gets_the_same_prompts(project):
    project.run(versions=scenarios(old="--no-usage", new=""), workload={"prompt_tokens": 200, "max_tokens": 8})
    prompts = [entry["prompt"] for entry in project.noted("prompt")]
    assert prompts[:8] == prompts[8:]
    assert len(set(prompts)) == 8


def test_a_process_gets_the_environment_no_gpu_and_an_empty_compile_cache(project):
    project.env |= {"INHERITED": "yes", "TRITON_CACHE_DIR": "/warm"}
    run = project.run(concurrency=[1, 2], env={"OWN": "c{concurrency}"})
    first, second = (start["env"] for start in project.noted("start"))
    assert first.items() >= {"INHERITED": "yes", "OWN": "c1", "CUDA_VISIBLE_DEVICES": ""}.items()
    assert len({"/warm", first["TRITON_CACHE_DIR"], second["TRITON_CACHE_DIR"]}) == 3
    assert "INHERITED" not in json.dumps(run.results)
