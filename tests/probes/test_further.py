"""Images, adapters, thinking, long answers and tasks with known answers: planted faults and healthy changes."""

import pytest

from hotfire.load.adapters import adapters_of
from tests.matrix.planning import cells_of
from tests.probes.talking import KEYS, having, reproduced
from tests.project import failed, scenarios

pytestmark = pytest.mark.in_memory

OFFERS = ("sees", "an adapter", "long-winded", "able", "reasons")
# The traits that are added, or with a dash taken away; the kind of failure; words of its message.
FAULTS = {
    "refuses_images": (["-sees"], "answers.images", "it fails 1 request when asked about an image"),  # ollama 10730
    "sees_wrongly": (["sees wrongly"], "answers.images", "when asked about an image"),  # sglang 36480
    "drops_images": (["drops images"], "answers.images", "it ignores images"),
    "dies_of_an_image": (["dies of an image"], "death", "failed on the prompts of answers.images"),
    "no_adapter": (["-an adapter"], "answers.adapters", "it no longer lists the adapter tuned"),
    "idle_adapter": (["ignores its adapter"], "answers.adapters", "the adapter tuned now answers as the base model"),
    "other_adapter": (["another adapter"], "answers.adapters", "of the effect that it had"),
    "late": (["garbled from token 40"], "answers.long", "They part at token 41"),
    "switch": (["ignores the switch"], "answers.thinking", "no longer turns its thinking off"),
    "unthinking": (["garbled without thinking"], "answers.thinking", "with thinking off"),
    "after_thinking": (["thinks wrongly"], "answers.tasks", "reasoning fell from 100% to 0% of 24 tasks"),
    "recall": (["forgetful"], "answers.tasks", "recall fell from 100% to "),
    "tool": (["counts in text"], "answers.tasks", "tool calling fell from 100% to 0% of 36 tasks"),
}


def with_(*changes, noise=0.0):
    kept = [trait for trait in OFFERS if f"-{trait}" not in changes]
    return having(*kept, *(trait for trait in changes if not trait.startswith("-")), noise=noise)


def answers_of(run, version):
    return run.cell(version)["checks"]["answers"]


@pytest.fixture(scope="module")
def run(module_project):
    faults = {name: with_(*entry[0]) for name, entry in FAULTS.items()}
    versions = scenarios(old=with_(), kernel=with_("slips", noise=0.03), **faults)
    return module_project.run("-n", 2, versions=versions, **KEYS)


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_fails_once_and_for_its_own_reason(run, name):
    _, kind, words = FAULTS[name]
    check = answers_of(run, name)
    assert (failed(run.cell(name)), check["kind"], words in check["message"]) == ({"answers"}, kind, True), check


def test_a_healthy_change_passes_with_all_of_it_compared_and_no_start_added(run):
    cell = run.cell("kernel")
    assert (cell["verdict"], cell["warnings"]) == ("pass", [])
    assert cell["also_compared"] == ["images", "adapters", "reasoning", "long answers", "tasks with known answers"]
    assert run.results["engine_starts"] == len(run.cells) + 1


def test_versions_that_run_side_by_side_go_on_from_one_text(run):
    old, new = ({a["asked"] for a in run.record(name)["probing"]["further"]["answers"]} for name in ("old", "kernel"))
    sequels = [a for a in run.record("old")["probing"]["further"]["answers"] if " from " in a["question"]]
    assert (old, len(sequels)) == (new, 12)


@pytest.mark.parametrize(
    "name", ["refuses_images", "dies_of_an_image", "no_adapter", "idle_adapter", "late", "switch", "recall"]
)
def test_a_reproduction_fails_on_the_candidate_and_not_on_the_baseline(run, module_project, name):
    bad, good = (reproduced(module_project, name, args) for args in (with_(*FAULTS[name][0]), with_()))
    assert (bad.returncode, good.returncode, bad.stderr) == (1, 0, ""), (bad, good)


def test_a_baseline_that_only_dropped_images_may_be_followed_by_one_that_refuses_them(project):
    run = project.run(versions=scenarios(old=having("drops images"), new=""), **KEYS)
    assert (run.code, "images" in run.cell("new")["also_compared"]) == (0, False), run


def test_a_baseline_that_is_too_slow_for_an_image_is_no_pass(project):
    versions = scenarios(old=having("hangs on an image"), new="")
    check = answers_of(project.run("-k", "answers", versions=versions, timeouts={"stall": "3s"}, **KEYS), "new")
    assert (check["verdict"], "raise timeouts.stall" in check["message"]) == ("unknown", True)


def test_after_an_image_has_killed_both_the_rest_is_still_compared(project):
    both = ("dies of an image", "able")
    run = project.run(versions=scenarios(old=having(*both), new=having(*both, "forgetful")), **KEYS)
    assert (failed(run.cell("new")), run.cell("new")["checks"]["api"]["verdict"]) == ({"answers"}, "pass"), run
    assert "recall fell" in answers_of(run, "new")["message"]


@pytest.mark.parametrize(("traits", "verdict"), [((), "pass"), (("forgetful",), "fail")])
def test_tasks_judge_a_baseline_that_never_repeats_itself(project, traits, verdict):
    old = having("unsteady", "able", noise=5)
    run = project.run(
        "-k", "answers", versions=scenarios(old=old, new=[*old, *having(*traits, noise=5), "--salt", "new"]), **KEYS
    )
    assert answers_of(run, "new")["verdict"] == verdict, run


def test_tasks_judge_a_change_that_is_allowed_to_move_the_answers(project):
    versions = scenarios(
        old=having("able"), same=having("able", noise=0.5), worse=having("able", "forgetful", noise=0.5)
    )
    run = project.run("-k", "answers", versions=versions, limits={"answer_drift": 1}, **KEYS)
    assert [answers_of(run, name)["verdict"] for name in ("same", "worse")] == ["pass", "fail"]


def test_lost_tool_calls_fail_api_alone(project):
    run = project.run(versions=scenarios(old=having("able"), new=having("able", "no calls")), **KEYS)
    assert failed(run.cell("new")) == {"api"}


def test_with_no_time_a_lost_feature_still_fails_and_a_pass_says_what_was_left_out(project):
    versions = scenarios(old=with_(), same=with_(noise=0.03), blind=with_("-sees"))
    run = project.run(versions=versions, **KEYS | {"probes": {"budget": 0}})
    assert [failed(cell) for cell in run.cells] == [set(), set(), {"answers"}]
    (warning,) = run.cell("same")["warnings"]
    assert "probes.budget cut short the test of images (4 asked)" in warning
    assert "long answers (none asked)" in warning


def test_on_a_shared_engine_the_widest_load_fails(project):
    versions = scenarios(old=having("sees"), new="")
    run = project.run(versions=versions, reuse_engine=True, **KEYS | {"concurrency": [1, 4]})
    assert ([failed(cell) for cell in run.cells_of("new")], run.code) == ([set(), {"answers"}], 1)


def test_a_stored_baseline_gives_its_text_to_go_on_from(project):
    project.hotfire("run", project.write(versions=scenarios(old=having("long-winded")), **KEYS), out="stored")
    run = project.run("--baseline", "stored", versions=scenarios(new=having("long-winded", noise=0.1)), **KEYS)
    old, new = (run.record(name)["probing"]["further"]["script"] for name in ("old", "new"))
    assert new["text of voyage"] == old["text of voyage"] != ""


@pytest.mark.parametrize("fault", ["sees wrongly", "counts in text"])
def test_bisect_finds_the_first_version_with_it(project, fault):
    good, bad = having("sees", "able"), having("sees", "able", fault)
    matrix = project.write(versions=scenarios(a=good, b=[*good, "--salt", "b"], c=bad, d=[*bad, "--salt", "d"]), **KEYS)
    found = project.hotfire("bisect", matrix, "--certain", "--json").json
    assert (found["check"], found["first_bad"]) == ("answers", "c")


def test_without_logprobs_a_dropped_image_still_fails(project):
    versions = scenarios(old=having("sees"), new=having("drops images"))
    run = project.run("-k", "answers", versions=versions, **KEYS | {"probes": {"logprobs": False, "budget": 0}})
    assert "it ignores images" in answers_of(run, "new")["message"]


def test_where_logprobs_kill_both_the_rest_is_compared_without_them(project):
    old = having("dies of logprobs asked", "sees")
    run = project.run(versions=scenarios(old=old, new=[*old, "--has", "dies of an image"]), **KEYS)
    assert "failed on the prompts of answers.images" in answers_of(run, "new")["message"]


def test_an_adapter_that_changes_nothing_in_the_baseline_is_not_reported_as_compared(project):
    idle = having("an adapter", "ignores its adapter")
    cell = project.run(versions=scenarios(old=idle, new=[*idle, "--salt", "new"]), **KEYS).cell("new")
    assert ("adapters" in cell["also_compared"], "with and without the adapter tuned" in cell["warnings"][0]) == (
        False,
        True,
    )


def test_resume_asks_what_is_no_longer_skipped(project):
    versions = scenarios(old=having("sees"), new="")
    skipping = project.run(versions=versions, **KEYS | {"probes": {"skip": ["answers.images"]}})
    assert (skipping.code, project.run("--resume", versions=versions, **KEYS).code) == (0, 1)


@pytest.mark.parametrize(
    ("engine", "args", "listed", "loaded", "choices"),
    [
        ("vllm", "", [{"id": "m"}, {"id": "a", "parent": "m"}], None, [{"model": "a"}]),
        ("vllm", "", [{"id": "m"}, {"id": "another name"}], {"error": "no"}, []),
        ("sglang", "", [{"id": "m"}, {"id": "a", "parent": "m"}], None, [{"lora_path": "a"}]),
        ("lmdeploy", "", [{"id": "m"}, {"id": "a"}], None, [{"model": "a"}]),
        ("tgi", "--lora-adapters org/a,b=/data/b", None, None, [{"model": "b"}, {"model": "org/a"}]),
        ("llama.cpp", "", [7], [{"id": 0, "path": "/data/a.gguf"}], [{"lora": [{"id": 0, "scale": 1}]}]),
    ],
)
def test_each_engine_names_its_adapters_in_its_own_way(tmp_path, engine, args, listed, loaded, choices):
    (cell,) = cells_of(tmp_path, f"{{engine: {engine}, image: i, models: org/m, args: '{args}'}}")
    assert [adapter.choice for adapter in adapters_of(cell, "m", {"data": listed}, loaded)] == choices


@pytest.mark.long
@pytest.mark.with_processes
@pytest.mark.parametrize("fault", ["sees wrongly", "ignores its adapter", "forgetful"])
def test_explain_finds_the_flag_that_brought_it(project, fault):
    versions = scenarios(old="", new=["--bug", fault])
    matrix = project.write(versions=versions, args=having("sees", "an adapter", "able"), **KEYS)
    found = project.hotfire("explain", matrix, "--json").json
    assert found["workaround"]["remove"] == ["--bug"], found


class TestNoise:
    """0.19 in each launch makes a drift of about 0.25 between two, as FP8 does. A repeat in one launch is exact."""

    NOISY = having("noisy in each launch", noise=0.19)

    def test_the_baselines_second_launch_raises_the_limit_and_a_fault_still_fails(self, project):
        versions = scenarios(old=self.NOISY, new=[*self.NOISY, "--salt", "new"], bad=[*self.NOISY, "--has", "soup"])
        run = project.run(versions=versions, **KEYS)
        assert [failed(cell) for cell in run.cells] == [set(), set(), {"answers"}], run

    @pytest.mark.parametrize(("args", "verdict"), [("", "fail"), ("--quantization fp8", "pass")])
    def test_a_baseline_that_repeats_itself_exactly_allows_that_much_only_in_fp8(self, project, args, verdict):
        versions = scenarios(old="", new=having(noise=0.27))
        run = project.run(versions=versions, args=args, **KEYS)
        assert answers_of(run, "new")["verdict"] == verdict, run

    def test_a_baselines_fault_in_a_batch_excuses_nothing_alone(self, project):
        run = project.run(versions=scenarios(old=having("garbled in a batch"), new=having(noise=0.5)), **KEYS)
        assert "when asked alone" in answers_of(run, "new")["message"]
