"""Savings that the engine's own counters show, and that no clock is needed for."""

import pytest
from msgspec.structs import replace

from hotfire.features.speed.collapse import collapses
from tests.project import failed, scenarios
from tests.speed_simulation import measured

USUAL = replace(measured("quiet")[0], responses=32, prompt_tokens=1000)
LONG_ENOUGH = {"prompt_tokens": 100, "max_tokens": 8}


def found(field, now, before, responses=32, drop=0.5, same_history=True):
    own, *baselines = (replace(USUAL, responses=responses, **{field: share}) for share in (now, *before))
    return [each.verdict for each in collapses(own, baselines, drop, same_history=same_history)]


@pytest.mark.parametrize(
    ("now", "before", "options", "verdicts"),
    [
        (0.05, [0.65, 0.6], {}, ["fail"]),
        (0.4, [0.65, 0.6], {}, []),
        (0.0, [0.05, 0.08], {}, []),
        (0.1, [0.9, 0.3], {}, []),
        (0.1, [0.3, 0.3], {"responses": 8}, ["pass"]),
        (None, [0.65, 0.6], {}, ["unknown"]),
        (0.0, [None, None], {}, []),
        (0.0, [0.65, 0.6], {"drop": 1}, []),
    ],
    ids=["collapse", "a dip", "nothing to lose", "an unsteady baseline", "few", "no counter", "none before", "allowed"],
)
@pytest.mark.parametrize("field", ["cached_share", "drafted_share"])
def test_only_a_collapse_beyond_the_baselines_spread_and_beyond_chance_fails(field, now, before, options, verdicts):
    assert found(field, now, before, **options) == verdicts


def test_hits_of_the_load_are_not_compared_if_only_one_engine_had_seen_earlier_loads():
    assert found("cached_share", 0.0, [0.5], same_history=False) == []
    assert found("repeat_cached_share", 0.0, [0.9], responses=2, same_history=False) == ["fail"]


def test_one_block_of_a_short_prompt_is_only_a_warning():
    now, before = (replace(USUAL, prompt_tokens=24, repeat_cached_share=share) for share in (0.0, 0.67))
    assert [each.verdict for each in collapses(now, [before], 0.5, same_history=True)] == ["pass"]


@pytest.mark.in_memory
def test_a_collapse_fails_speed_with_no_extra_start_and_can_be_accepted(project):
    versions = scenarios(old="", no_cache="--no-prompt-cache", no_drafts="--accepted 0.05", fewer="--accepted 0.5")
    args = ["--counters", "--say", "GPU KV cache size: 9,000 tokens"]
    keys = {"engine": "vllm", "gpus": 0, "probes": False, "args": args, "versions": versions}
    keys |= {"concurrency": [2, 12], "reuse_engine": True, "workload": LONG_ENOUGH}
    run = project.run(**keys)
    assert [failed(cell) for cell in run.cells[4:]] == [set(), {"speed"}, {"speed"}, set()], run
    assert "0% of a repeated prompt comes from the prefix cache, against 100%" in run.stdout.replace("\n", " ")
    assert (
        "of its tokens are accepted drafts, against"
        in run.cell("no_drafts", concurrency=12)["checks"]["speed"]["message"]
    )
    assert run.results["engine_starts"] == 5
    accepted = project.run("--resume", limits={"counter_drop": "100%"}, **keys)
    assert (accepted.code, accepted.results["engine_starts"]) == (0, 0), accepted


@pytest.mark.engine
def test_real_llama_cpp_without_its_prompt_cache_fails(project):
    run = project.run(
        engine="llama.cpp",
        command=None,
        conda="llama.cpp ==9222 cpu*",
        models="builtin:tiny",
        args="-t 1 -c 2048 -np 2",
        versions=scenarios(old="", new="--no-cache-prompt"),
        workload=LONG_ENOUGH,
        limits={"speed_starts": 6},
    )
    assert (run.code, failed(run.cell("new")), run.results["engine_starts"]) == (1, {"speed"}, 3), run
    assert (
        "0% of a repeated prompt comes from the prefix cache, against 9"
        in run.cell("new")["checks"]["speed"]["message"]
    )
