"""Savings that the engine's own counters show, and that no clock is needed for."""

import pytest
from msgspec.structs import replace

from hotfire.features.speed.collapse import collapses
from tests.project import failed, scenarios
from tests.speed_simulation import measured

USUAL = replace(measured("quiet")[0], responses=32)


def found(field, now, before, responses=32, drop=0.5, same_history=True):
    own, *baselines = (replace(USUAL, responses=responses, **{field: share}) for share in (now, *before))
    return [each.is_sure for each in collapses(own, baselines, drop, same_history=same_history)]


@pytest.mark.parametrize(
    ("now", "before", "options", "sure"),
    [
        (0.05, [0.65, 0.6], {}, [True]),
        (0.4, [0.65, 0.6], {}, []),
        (0.0, [0.05, 0.08], {}, []),
        (0.1, [0.9, 0.3], {}, []),
        (0.1, [0.3, 0.3], {"responses": 8}, [False]),
        (None, [0.65, 0.6], {}, [False]),
        (0.0, [None, None], {}, []),
        (0.0, [0.65, 0.6], {"drop": 1}, []),
    ],
    ids=["collapse", "a dip", "nothing to lose", "an unsteady baseline", "few", "no counter", "none before", "allowed"],
)
@pytest.mark.parametrize("field", ["cached_share", "drafted_share"])
def test_only_a_collapse_beyond_the_baselines_spread_and_beyond_chance_is_sure(field, now, before, options, sure):
    assert found(field, now, before, **options) == sure


def test_hits_of_the_load_are_not_compared_if_only_one_engine_had_seen_earlier_loads():
    assert found("cached_share", 0.0, [0.5], same_history=False) == []
    assert found("repeat_cached_share", 0.0, [0.9], responses=2, same_history=False) == [True]


@pytest.mark.in_memory
def test_a_collapse_fails_speed_with_no_extra_start_and_can_be_accepted(project):
    versions = scenarios(old="", no_cache="--no-prompt-cache", no_drafts="--accepted 0.05", fewer="--accepted 0.5")
    args = ["--counters", "--say", "GPU KV cache size: 9,000 tokens"]
    keys = {"engine": "vllm", "gpus": 0, "probes": False, "concurrency": 12, "args": args, "versions": versions}
    run = project.run(**keys)
    assert [failed(cell) for cell in run.cells] == [set(), {"speed"}, {"speed"}, set()], run
    assert "0% of a repeated prompt comes from the prefix cache, against 100%" in run.stdout.replace("\n", " ")
    assert "of its tokens are accepted drafts, against" in run.cell("no_drafts")["checks"]["speed"]["message"]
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
        limits={"speed_starts": 6},
    )
    assert (run.code, failed(run.cell("new")), run.results["engine_starts"]) == (1, {"speed"}, 3), run
    assert (
        "0% of a repeated prompt comes from the prefix cache, against 9"
        in run.cell("new")["checks"]["speed"]["message"]
    )
