"""A baseline that is broken neither lets a bad version through nor blocks its own fix."""

import pytest

from tests.probes.talking import KEYS, having
from tests.project import failed, scenarios, verdicts

pytestmark = pytest.mark.in_memory


def headlines(run):
    return {each["lead"]: each["reason"] for each in run.results["headlines"]}


def gate(project, old, **candidates):
    versions = scenarios(old=old, **{name: having(*traits, noise=0.001) for name, traits in candidates.items()})
    return project.run("--gate", versions=versions, **KEYS)


def test_one_503_excuses_nothing(project):
    run = gate(project, having("503 once"), sound=[], soup=["soup"])
    assert (run.code, failed(run.cell("old")), failed(run.cell("soup"))) == (1, {"complete"}, {"answers"}), run
    assert verdicts(run.cell("sound"), "pass") >= {"answers", "api", "host_memory"}


def test_where_it_never_starts_the_others_have_to_live_and_make_sense(project):
    run = gate(project, "--exit-at-start 1", sound=[], garbage=["says !!!!"], fragile=["dies of seed"])
    assert run.code == 1, run
    assert headlines(run) == {
        "Do not upgrade to version garbage": "it answers nonsense.",
        "Do not upgrade to version fragile": "it dies of a request to its API.",
        "version sound works, but nothing was compared": "old crashes. It passed every check that needs no baseline.",
    }


def test_one_that_died_in_its_load_is_started_once_more_for_the_probes(project):
    run = gate(project, having("dies in the load"), sound=[], toolless=["no calls", "garbled when long"])
    assert (failed(run.cell("toolless")), run.cell("sound")["verdict"]) == ({"answers", "api"}, "pass"), run
    assert verdicts(run.cell("sound"), "pass") >= {"answers", "api"}
    assert run.stderr.count("running again for the probes") == 1


def test_where_logprobs_kill_both_the_rest_is_still_compared(project):
    killer = "dies of logprobs asked"
    run = gate(project, having(killer), toolless=[killer, "no calls"])
    assert failed(run.cell("toolless")) == {"api"}, run
    assert "tool_required" in run.cell("toolless")["checks"]["api"]["message"]
    assert any("both versions" in warning for warning in run.cell("toolless")["warnings"])


def test_a_version_alone_fails_if_a_probe_kills_it(project):
    run = project.run(args=having("dies of json_mode"), **KEYS)
    assert (run.code, failed(run.cell())) == (1, {"api"}), run


def test_a_stored_baseline_is_probed_though_it_broke_a_response(project):
    versions = scenarios(old=having("503 once"), new=having("soup"))
    project.run("--versions", "old", "--out", "stored", versions=versions, **KEYS)
    assert failed(project.hotfire("run", "matrix.yaml", "--baseline", "stored", "--gate").cell("new")) == {"answers"}
