"""Public regressions that kill nothing, and healthy changes, each against one baseline."""

import json

import pytest

from tests.probes.talking import KEYS, having
from tests.project import failed, scenarios

pytestmark = pytest.mark.in_memory

# The traits; the check that fails; words of its message. A comment names the report that it re-enacts.
FAULTS = {
    "loops": (["loops"], "answers", "repeat one token or phrase"),  # vllm 21601
    "soup": (["soup"], "answers", "however it is asked"),  # ollama 13444
    "long": (["garbled when long"], "answers", "only behind a long prompt"),  # vllm 9448, 20816
    "spoiled": (["spoiled by the load"], "answers", "answers repeat one token"),  # ollama 12142
    "batch": (["garbled in a batch"], "answers", "only among other streams"),  # TensorRT-LLM 17964
    "warm": (["garbled when warm"], "answers", "only from a warm cache"),  # vllm-ascend 5269
    "in_the_load": (["loops in the load"], "answers", "8 of 8 responses of the load repeat"),
    "other_scripts": (["garbled unless ascii"], "answers", "its logprobs move"),
    "utf8": (["broken utf-8"], "answers", "broken UTF-8"),
    "no_spaces": (["no spaces"], "answers", "the same tokens into another text"),
    "ends": (["ends at once"], "answers", "end at once"),
    "penalty": (["penalty"], "answers", "a sampler default has changed"),
    "template": (["another template"], "answers", "the chat template has changed"),
    "upper_case": (["loses upper case"], "answers", 'that of "THE QUICK'),  # ollama 13942
    "dies_in_answers": (["dies of answers"], "answers", "RuntimeError: it broke"),
    "streamed": (["streams marks"], "api", "chat_stream: it streams"),
    "object": (["arguments as an object"], "api", "arguments are a JSON object"),  # llama.cpp 20198
    "index": (["every index is 0"], "api", "two tool calls have the index 0"),  # llama.cpp 18591
    "joined": (["drops a character"], "api", "tool_stream: the text of a call's arguments is not JSON"),  # vllm 10395
    "no_calls": (["no calls"], "api", "tool_required: it holds 0 tool calls"),
    "tool_schema": (["ignores a tool's schema"], "api", "tool_schema: the text of a call's arguments does not fit"),
    "no_arguments": (["nothing for no arguments"], "api", "tool_no_arguments: the text of a call's arguments is not"),
    "nested": (["flat arguments"], "api", "tool_nested: the text of a call's arguments does not fit"),
    "non_ascii": (["mangles arguments"], "api", "tool_non_ascii: the text of a call's arguments does not fit"),
    "schema": (["ignores the schema"], "api", "json_schema: its text is not JSON"),  # llama.cpp 11988
    "nulls": (["500 for null"], "api", "null_fields: it answered with HTTP 500"),  # ollama 8146
    "choices": (["one choice"], "api", "1 of 2 choices"),  # sglang 11048
    "stop": (["ignores stop"], "api", "stop: its text holds"),
    "seed": (["ignores the seed"], "api", "seed: the same request gave"),
    "limit": (["ignores max_completion_tokens"], "api", "max_completion_tokens: "),
    "logprobs": (["no logprobs"], "api", "logprobs: no token has"),
    "retyped": (["created as text"], "api", "created is now a JSON string"),
    "status": (["422"], "api", "refuses with HTTP 422, and did with 400"),
    "too_long": (["500 when too long"], "api", "long_prompt: it answered with HTTP 500"),
    "dies_in_a_probe": (["dies of tool_named"], "api", "the probe tool_named killed"),
}
# The flags, and words of a warning.
HEALTHY = {
    "new_kernel": (having(noise=0.05), None),
    "adds_a_field": (having("adds a field"), None),
    "usage": (having("usage only if asked"), "usage is no longer sent"),  # llama.cpp PR 16052
    "own_field": (having("loses its timings"), "timings is gone"),
    "metric": (having("loses a metric"), "the metric queue_size is gone"),
    "stumbles": (having("stumbles on usage"), "in 1 of 2 tries"),
    "hangs_up_once": (having("hangs up on answers"), None),
    "respelt": (having("spells without spaces", noise=0.05), "a weaker test"),
    "stumbles_in_answers": (having("stumbles on answers"), None),
}


@pytest.fixture(scope="module")
def run(module_project):
    faults = {name: having(*entry[0]) for name, entry in FAULTS.items()}
    healthy = {name: entry[0] for name, entry in HEALTHY.items()}
    return module_project.run("-n", 2, versions=scenarios(old="", **faults, **healthy), **KEYS)


@pytest.mark.parametrize("name", FAULTS)
def test_a_regression_fails_for_its_own_reason(run, name):
    _, check, words = FAULTS[name]
    cell = run.cell(name)
    assert words in cell["checks"][check]["message"], cell["checks"]
    assert (cell["checks"][check]["verdict"], failed(cell) - {"answers", "api"}) == ("fail", set())
    assert check == "answers" or failed(cell) == {"api"}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_change_passes_with_at_most_a_warning(run, name):
    cell, words = run.cell(name), HEALTHY[name][1]
    assert [cell["verdict"], *(cell["checks"][check]["verdict"] for check in ("answers", "api"))] == ["pass"] * 3
    assert [words in warning for warning in cell["warnings"]] == [True] * bool(words), cell["warnings"]


def test_the_double_honours_every_probe_of_its_routes(run):
    assert {result["status"] for result in run.record("old")["probing"]["api"] if "broken" in result} == {404}


def test_a_failure_shows_the_prompt_both_answers_and_where_they_part(run):
    message = run.cell("penalty")["checks"]["answers"]["message"]
    assert [words in message for words in ('To "', '" old says "', 'and this version "', "They part after")] == [
        True
    ] * 4


@pytest.mark.parametrize("file", ["summary.md", "report.html", "junit.xml"])
def test_a_warning_is_in_every_report(run, file):
    assert "is gone" in (run.out / file).read_text()


def test_stored_records_are_judged_again_alike(run, module_project):
    again = module_project.hotfire("report", run.out, out="again")
    assert [(cell["checks"], cell["warnings"]) for cell in again.cells] == [
        (cell["checks"], cell["warnings"]) for cell in run.cells
    ]


def test_reasoning_needs_its_field_and_an_answer(project):
    traits = {"old": [], "renamed": ["renames reasoning"], "mute": ["never answers"], "same": []}
    run = project.run(versions=scenarios(**{name: having("thinks", *own) for name, own in traits.items()}), **KEYS)
    assert (
        "choices[].message.reasoning_content is gone" in run.cell("renamed")["checks"]["api"]["message"]
    )  # vllm 33616
    assert "reasoning and no answer" in run.cell("mute")["checks"]["answers"]["message"]  # llama.cpp 20268
    assert [failed(cell) - {"complete"} for cell in run.cells] == [set(), {"api"}, {"answers", "api"}, set()]


def test_reasoning_that_no_longer_ends_fails(project):
    run = project.run(versions=scenarios(old=having("thinks"), new=having("thinks", "thinks on and on")), **KEYS)
    assert "chat: its reasoning does not end in an answer" in run.cell("new")["checks"]["api"]["message"]


def test_an_error_fails_where_the_baselines_model_is_not_always_willing_and_its_secret_is_masked(project):
    versions = scenarios(old=having("shy"), errs=having("500 for tools"), unwilling=having("no calls"))
    run = project.run(
        versions=versions,
        env={"MY_API_KEY": "open-sesame-" + "x" * 60},
        **KEYS | {"probes": {"skip": ["tool_parallel"]}},
    )
    assert "tool_required: it answered with HTTP 500" in run.cell("errs")["checks"]["api"]["message"]
    assert (failed(run.cell("unwilling")), "tool_required" in run.cell("unwilling")["warnings"][0]) == (set(), True)
    assert "sesame" not in json.dumps([run.results, run.record("errs"), (run.out / "report.html").read_text()])


def test_without_logprobs_the_text_decides_and_the_result_says_so(project):
    versions = scenarios(old="", kernel=having(noise=0.03), warm=having("garbled when warm"))
    run = project.run(versions=versions, args=["--has", "no logprobs"], **KEYS)
    assert [failed(cell) for cell in run.cells] == [set(), set(), {"answers"}]
    assert "only from a warm cache" in run.cell("warm")["checks"]["answers"]["message"]
    assert "a weaker test" in run.cell("kernel")["warnings"][0]


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (having("loops"), having("loops"), "pass"),
        (having("garbled when warm"), having(), "pass"),
        (having("unsteady", noise=0.25), having("unsteady", noise=0.25), "pass"),
        (having("unsteady", noise=0.25), having("soup", "unsteady", noise=0.25), "fail"),
        (having("unsteady", noise=5), having("unsteady", noise=5), "unknown"),
    ],
    ids=["both degenerate", "mended", "both noisy", "a fault above the noise", "no specification"],
)
def test_only_what_is_worse_than_the_baseline_fails(project, old, new, verdict):
    run = project.run("-k", "answers", versions=scenarios(old=old, new=[*new, "--salt", "new"]), **KEYS)
    assert run.cell("new")["checks"]["answers"]["verdict"] == verdict, run
