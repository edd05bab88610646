"""Servers that do not generate, with no workload given: planted faults and healthy changes."""

import json

import pytest

from hotfire.load.pooled import read_pooled
from tests.probes.talking import TALKER, having, reproduced
from tests.project import failed, outcome, scenarios

pytestmark = pytest.mark.in_memory

KEYS = {"command": TALKER, "workload": None, "probes": None, "concurrency": 2}
# The kind of server; its fault; the check that fails; words of its message.
FAULTS = {
    "unusable": ("embeds", "500 for inputs", "startup", "does not embed: HTTP 500"),  # ollama 9805
    "nan": ("embeds", "NaN when long", "complete", "NaN"),
    "dropped": ("embeds", "drops an input", "complete", "results for 7 of 8 inputs"),
    "cut": ("embeds", "cuts its inputs", "complete", "had the prompt cut short"),
    "shorter": ("embeds", "a small batch size", "complete", "the input is too large"),
    "turned": ("embeds", "turns its vectors", "answers", "embed your index again"),
    "unnormalised": ("embeds", "does not normalise", "answers", "another length"),
    "reversed": ("embeds", "reverses a batch", "answers", "embeddings have changed in a batch"),
    "order": ("reranks", "ignores the query", "answers", "It no longer ranks"),
    "scale": ("reranks", "gives probabilities", "answers", "The order is the same, but a threshold"),
    "mixed_up": ("reranks", "reverses a batch", "answers", "of their range in a batch"),
    "top_n": ("reranks", "ignores top_n", "api", "rerank_top_n"),
}


def arguments_of(name):
    kind, fault, *_ = FAULTS[name]
    return having(f"only {kind}", fault)


@pytest.fixture(scope="module")
def runs(new_project):
    def run(kind):
        project, faults = new_project(kind), {name: arguments_of(name) for name in FAULTS if FAULTS[name][0] == kind}
        versions = scenarios(old=having(f"only {kind}"), kernel=having(f"only {kind}", noise=0.02), **faults)
        return project, project.run(versions=versions, **KEYS)

    return {kind: run(kind) for kind in ("embeds", "reranks")}


@pytest.mark.parametrize(("kind", "endpoint"), [("embeds", "embeddings"), ("reranks", "rerank")])
def test_two_healthy_versions_pass_with_inputs_up_to_the_limit_that_was_found(runs, kind, endpoint):
    _, run = runs[kind]
    cell = run.cell("kernel")
    assert (outcome(run.cell("old")), outcome(cell), cell["warnings"]) == (("pass", set()), ("pass", set()), [])
    assert {cell["checks"][check]["verdict"] for check in ("complete", "speed", "answers", "api")} == {"pass"}
    assert (run.record("kernel")["pooled"], 220 < cell["requests"]["longest_prompt_tokens"] < 256) == (endpoint, True)
    assert "chat" not in cell["untested_probes"]


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_fails_for_its_own_reason(runs, name):
    kind, _, check, words = FAULTS[name]
    cell = runs[kind][1].cell(name)
    assert (check in failed(cell), words in cell["checks"][check]["message"]) == (True, True), cell["checks"]


@pytest.mark.parametrize("name", ["dropped", "turned", "reversed", "order", "top_n"])
def test_a_reproduction_fails_on_the_candidate_and_not_on_the_baseline(runs, name):
    kind = FAULTS[name][0]
    bad, good = (reproduced(runs[kind][0], name, args) for args in (arguments_of(name), having(f"only {kind}")))
    assert (bad.returncode, good.returncode, bad.stderr) == (1, 0, ""), (bad, good)


def test_min_cosine_accepts_a_change(project):
    versions = scenarios(old=having("only embeds"), new=arguments_of("turned"))
    assert project.run(versions=versions, limits={"min_cosine": 0.95}, **KEYS).code == 0


def test_only_score_shift_accepts_other_scores(project):
    versions = scenarios(old=having("only reranks"), new=arguments_of("order"))
    assert project.run(versions=versions, limits={"answer_drift": 9}, **KEYS).code == 1
    assert project.run("--resume", versions=versions, limits={"score_shift": "200%"}, **KEYS).code == 0


def test_an_embedder_that_also_reranks_is_loaded_as_an_embedder(project):
    run = project.run(versions=scenarios(old=having("only embeds", "scores by cosine")), **KEYS)
    assert (run.record("old")["pooled"], "rerank" in run.cell("old")["features"]) == ("embeddings", True)


def test_a_version_that_only_embeds_where_its_baseline_generates_does_not_start(project):
    run = project.run(versions=scenarios(old="", new=having("only embeds")), **KEYS)
    assert failed(run.cell("new")) >= {"startup"}


def test_one_that_fails_to_generate_is_not_taken_for_an_embedder(project):
    run = project.run(versions=scenarios(new=having("500 for generation")), **KEYS)
    assert (failed(run.cell("new")) >= {"startup"}, run.record("new")["pooled"]) == (True, None)


def test_a_named_endpoint_keeps_to_the_length_given_and_a_slower_version_fails(project):
    versions = scenarios(old="", new="--first-token-delay 0.2")
    run = project.run(versions=versions, **KEYS | {"workload": {"endpoint": "embeddings", "prompt_tokens": 64}})
    assert (run.cell("new")["requests"]["longest_prompt_tokens"], failed(run.cell("new"))) == (64, {"speed"})


def test_bisect_finds_the_version_whose_vectors_changed(project):
    good, bad = having("only embeds"), arguments_of("turned")
    matrix = project.write(versions=scenarios(a=good, b=[*good, "--salt", "b"], c=bad, d=[*bad, "--salt", "d"]), **KEYS)
    found = project.hotfire("bisect", matrix, "--certain", "--json").json
    assert (found["check"], found["first_bad"]) == ("answers", "c")


@pytest.mark.with_processes
def test_explain_finds_the_flag_that_changed_the_vectors(project):
    matrix = project.write(
        versions=scenarios(old="", new=["--bug", "turns its vectors"]), args=having("only embeds"), **KEYS
    )
    found = project.hotfire("explain", matrix, "--json").json
    assert found["workaround"]["remove"] == ["--bug"], found


def test_scores_are_read_in_the_order_of_the_request_from_either_form():
    wrapped = {"results": [{"index": 1, "relevance_score": 0.9}, {"index": 0, "relevance_score": 0.1}]}
    bare = [{"index": 1, "score": 0.9}, {"index": 0, "score": 0.1}]
    assert [read_pooled("rerank", json.dumps(body), 2).vectors for body in (wrapped, bare)] == [[[0.1], [0.9]]] * 2


@pytest.mark.parametrize(
    ("vectors", "words"),
    [
        ([[1, None], [1, 2]], "no list of vectors"),
        ([[0, 0], [1, 2]], "all zeros"),
        ([[1], [1, 2]], "differ in their dimensions"),
        ([[[1, 2]], [[1, 2]]], "no list of vectors"),
        (["not base64", "AAAA"], "no list of vectors"),
    ],
)
def test_vectors_that_no_client_could_use_are_refused(vectors, words):
    body = json.dumps({"data": [{"index": n, "embedding": vector} for n, vector in enumerate(vectors)]})
    with pytest.raises(ValueError, match=words):
        read_pooled("embeddings", body, 2)
