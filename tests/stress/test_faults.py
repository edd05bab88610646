"""Each step has faults that only it shows, and healthy changes pass."""

import pytest

from tests.project import failed, scenarios
from tests.stress.straining import KEYS, fault, reproduced, stress_of

# With it, all of a wave's streams are open together however busy the machine is.
SLOW = ["--token-s", "0.02"]
# By name: the double's flags, the step that shows it, and the kind of failure.
FAULTS = {
    "long_prompt_kills": (fault("prompt>700", "oom"), "context", "death"),
    "long_prompt_is_cut": (fault("prompt>700", "cut"), "context", "broken"),
    "long_prompt_is_forgotten": (fault("prompt>700", "garble"), "context", "answers"),
    "many_streams_hang": ([*fault("streams>18", "hang"), *SLOW], "sequences", "death"),
    "many_streams_are_refused": (["--queue", "2"], "sequences", "broken"),
    "many_streams_are_mixed_up": (fault("streams>18", "mix_up"), "sequences", "mixed_up"),
    "full_pool_breaks": (fault("pool>0.7 prompt>500", "error"), "kv_pool", "broken"),
    "full_pool_garbles": ([*fault("pool>0.7", "garble"), "--token-s", "0.004"], "kv_pool", "answers"),
    "full_pool_takes_memory": (fault("pool>0.7", "grow"), "kv_pool", "memory"),
    "hang_up_keeps_its_slot": (fault("hang_up", "lose_slot"), "aborts", "stuck"),
    "two_adapters_kill": (fault("law sql", "die"), "features", "death"),
    "schema_beside_logprobs_garbles": (fault("schema logprobs", "garble"), "features", "answers"),
    "leak": (["--leak-mib", "0.5"], "soak", "leak"),
    "hang_up_with_a_prefix_kills": (fault("hang_up prefix", "die"), "mixed", "death"),
    "hang_up_with_tools_breaks": (fault("hang_up tools", "error"), "mixed", "broken"),
}
HEALTHY = {
    "same": [],
    "slower": ["--token-s", "0.002"],
    "longer_template": ["--template", "30"],
    "a_little_less_context": ["--context", "960"],
    "more_of_everything": ["--context", "2048", "--seqs", "64", "--pool", "8192"],
    "cache_that_levels_off": ["--leak-mib", "0.5", "--cache-mib", "40"],
    "no_images": ["--no-images"],
}


@pytest.fixture(scope="module")
def run(module_project):
    versions = scenarios(good=[], **HEALTHY, **{name: args for name, (args, _, _) in FAULTS.items()})
    return module_project.run("--gate", **KEYS, versions=versions)


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_fails_the_stress_alone(run, name):
    cell, (_, step, kind) = run.cell(name), FAULTS[name]
    assert (failed(cell), stress_of(cell)) == ({"stress"}, ("fail", kind)), cell["checks"]["stress"]
    assert cell["stress"]["failed_steps"][0] == step
    assert "A fresh engine showed it again" in cell["checks"]["stress"]["message"]


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_change_passes_with_no_replay(run, name):
    assert (run.cell(name)["verdict"], stress_of(run.cell(name))) == ("pass", ("pass", None)), run.cell(name)["checks"]
    assert run.record(name)["stress"]["replays"] == []


def test_a_failure_costs_two_starts_and_a_pass_none(run):
    assert run.results["engine_starts"] == 1 + len(HEALTHY) + 3 * len(FAULTS)


def test_a_pass_says_how_far_it_went(run):
    (headline,) = [each for each in run.results["headlines"] if "vllm same" in each["lead"]]
    assert headline["reach"].endswith(
        "Under stress it held at 1,004 tokens of a context of 1,024, 20 streams and a full KV pool, "
        "with images, 2 adapters, tools and JSON schemas."
    )
    assert "images" not in run.cell("no_images")["stress"]["reach"]
    assert "gaps" not in run.cell("same")["stress"]


def test_both_versions_get_the_same_waves(run):
    old, new = ([each["wave"] for each in run.record(name)["stress"]["waves"]] for name in ("good", "slower"))
    for wave in (*old, *new):
        if wave["step"] == "sequences":
            # Either may need longer answers for its streams to overlap.
            del wave["max_tokens"]
    assert old == new


@pytest.mark.parametrize("name", ["long_prompt_kills", "long_prompt_is_cut", "long_prompt_is_forgotten"])
def test_a_length_is_shrunk_to_within_a_quarter_of_its_edge(run, name):
    assert 700 < run.cell(name)["stress"]["smallest"]["prompt_tokens"] <= 875


def test_a_trace_is_shrunk_to_the_ingredients_that_matter(run):
    smallest = {name: run.cell(name)["stress"]["smallest"] for name in FAULTS}
    assert smallest["hang_up_with_tools_breaks"]["ingredients"] == ["hang_up", "tools"]
    assert smallest["hang_up_with_a_prefix_kills"]["ingredients"] == ["prefix", "hang_up"]
    assert smallest["two_adapters_kill"]["ingredients"] == ["adapter"]


def test_a_failure_comes_with_its_cause_and_advice(run):
    cell = run.cell("long_prompt_kills")
    assert (cell["failure"], cell["stress"]["failure"]["cause"], cell["log_line"]) == (None, "gpu_oom", 3)
    assert "ran out of GPU memory in the stress step context" in run.stdout
    assert "advice: Lower --gpu-memory-utilization" in run.stdout
    assert "at this rate it reaches" in run.cell("leak")["checks"]["stress"]["message"]


def test_the_report_plots_memory_through_the_steps(run):
    assert (run.out / "report.html").read_text().count('aria-label="Host memory under stress') == len(run.cells)


@pytest.mark.parametrize("name", ["full_pool_breaks", "long_prompt_is_forgotten", "two_adapters_kill"])
def test_a_reproduction_needs_no_hotfire(module_project, run, name):
    assert module_project.hotfire("repro", run.out, run.cell(name)["id"], out=name).code == 0
    bad, good = (reproduced(module_project.folder / name, args) for args in (FAULTS[name][0], []))
    assert (bad.returncode, good.returncode) == (1, 0), (bad, good)
    assert "in waves, the smallest that failed first" in (module_project.folder / name / "ISSUE.md").read_text()


def test_stored_results_come_to_the_same_verdicts(module_project, run):
    before = [stress_of(cell) for cell in run.cells]
    again = module_project.hotfire("report", run.out)
    assert [stress_of(cell) for cell in again.cells] == before
