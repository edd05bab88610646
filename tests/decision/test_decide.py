"""The headline and the exit code, on verdicts of every shape."""

from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from hotfire.common.shipped_checks import CHECKS
from hotfire.common.vocabulary import Cause, Verdict, worst
from hotfire.decision.decide import decide
from hotfire.decision.verdicts import Policy
from hotfire.matrix.cell import KnownFailure
from hotfire.records.failure import Failure
from hotfire.records.load import Pressure
from hotfire.records.record import Capacity
from hotfire.records.results import CellResult, CheckResult, Requests, Results, Trials
from hotfire.report.junit import as_junit
from tests.matrix.planning import cells_of

PASS, FAIL = CheckResult(Verdict.PASS, "", compared=True), CheckResult(Verdict.FAIL, "it failed")
WORSE = replace(FAIL, against_baseline=True, compared=True)
MATRIX = "image: a:{version}\nconcurrency: [1, 4, 8]\nversions: [old, new]"


def result_of(cell, checks, *, gate=False, **fields):
    failed = [check for check in checks.values() if check.verdict is Verdict.FAIL]
    return CellResult(
        **{name: getattr(cell, name) for name in ("id", "matrix", "version", "model", "concurrency", "params")},
        workload=None,
        baseline=cell.baseline_id,
        decides=not (gate and cell.is_baseline),
        verdict=worst([Verdict.PASS, *(check.verdict for check in checks.values())]),
        known=bool(failed) and all(check.known for check in failed),
        checks=checks,
        trials=Trials(1, 0),
        **fields,
    )


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    return cells_of(tmp_path_factory.mktemp("matrix"), "image: a:{version}\nversions: [old, new, newer]")


any_check = st.builds(
    lambda verdict, known, compared, half_judged: CheckResult(
        verdict,
        "why",
        known=known and verdict is Verdict.FAIL,
        compared=compared,
        not_judged="why not" * (half_judged and verdict is Verdict.FAIL),
    ),
    st.sampled_from([Verdict.PASS, Verdict.PASS, *Verdict]),
    *[st.booleans()] * 3,
)


@settings(max_examples=300)
@given(
    checks=st.lists(
        st.dictionaries(st.sampled_from([*CHECKS, "own"]), any_check, min_size=1, max_size=3), min_size=3, max_size=3
    ),
    policy=st.builds(Policy, gate=st.booleans(), fail_on=st.sampled_from([(), (), ("speed",)])),
    same=st.booleans(),
    gaps=st.sampled_from([(), (), ("a shard is missing",)]),
)
def test_the_exit_code_the_headline_and_junit_agree(cells, checks, policy, same, gaps):
    results = {
        cell.id: result_of(cell, own, gate=policy.gate, same_as_baseline=same and not cell.is_baseline)
        for cell, own in zip(cells, checks, strict=True)
    }
    code, headlines = decide(cells, results, policy, gaps=gaps)
    counting = [check for result in results.values() if result.decides for check in result.checks.values()]
    has_failed = any(check.verdict is Verdict.FAIL and not check.known for check in counting)
    is_unjudged = any(check.verdict is Verdict.UNKNOWN or check.not_judged for check in counting)

    assert (code == 0) == all(
        not each.lead.startswith(("Could not tell", "Do not", "The baseline")) for each in headlines
    )
    assert (code == 125) == headlines[0].lead.startswith("Could not tell")
    assert code != 0 or not (has_failed or is_unjudged or gaps)
    assert policy.fail_on or (code == 1) == has_failed
    assert all(str(each).endswith(".") for each in headlines)
    stored = Results(verdict=Verdict.PASS, exit_code=code, headlines=headlines, cells=tuple(results.values()))
    junit = ElementTree.fromstring(as_junit(stored))[0].attrib
    assert (int(junit["failures"]) > 0, int(junit["failures"]) + int(junit["errors"]) > 0) == (code == 1, code != 0)


def headline(folder, new, old=None, matrix=MATRIX, **fields):
    """`new` and `old` give the checks that do not pass, by concurrency."""
    planned = cells_of(folder, matrix)
    checks = {
        cell.id: {"alive": PASS} | ((old or {}) if cell.is_baseline else new).get(cell.concurrency, {})
        for cell in planned
    }
    results = {cell.id: result_of(cell, checks[cell.id], **fields) for cell in planned}
    return decide(planned, results, Policy()).headlines[0]


@pytest.mark.parametrize(
    ("new", "old", "reason"),
    [
        ({4: {"speed": WORSE}}, {}, "it runs slower than old in 1 of 3 tests."),
        ({8: {"speed": FAIL}}, {}, "it runs too slowly at 8 streams, and old does not."),
        (
            {1: {"speed": WORSE}, 4: {"complete": FAIL}, 8: {"complete": FAIL, "host_memory": WORSE}},
            {},
            "it breaks responses at 4 streams, and old does not. "
            "It also uses too much host memory and runs too slowly.",
        ),
        ({8: {"drain": FAIL}}, {8: {"drain": FAIL}}, "it leaves requests stuck at 8 streams, and so does old."),
        (
            {streams: {"capacity": replace(WORSE, kind="context")} for streams in (1, 4, 8)},
            {},
            "it has a smaller context, and old does not.",
        ),
    ],
)
def test_a_failure_is_a_whole_sentence_that_leads_with_the_gravest(tmp_path, new, old, reason):
    assert str(headline(tmp_path, new, old)) == f"Do not upgrade to version new: {reason}"


def test_a_death_does_not_hide_another_fault(tmp_path):
    found = headline(tmp_path, {8: {"alive": FAIL, "isolation": FAIL}}, failure=Failure(cause=Cause.GPU_OOM))
    assert found.reason == "it runs out of GPU memory at 8 streams, and old does not. It also mixes up responses."


def test_a_baseline_that_decides_the_exit_code_is_named_first(tmp_path):
    assert str(headline(tmp_path, {}, {8: {"complete": FAIL}})) == (
        "The baseline version old fails: it breaks responses at 8 streams. With --gate, that does not count."
    )


LONG = "--chat-template " + "t" * 200


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("-a 1 -b 2 -c", "-a 3 -b 2 -c", " with -a 3"),
        ("-a 1 -a 9", "-a 2 -a 9", " with -a 2 -a 9"),
        ("-a 1 -b 2", "-b=2 -a 1", ""),
        ("-a 1 -b", f"-a 1 {LONG}", f" with {LONG} and without -b"),
    ],
)
def test_it_names_only_the_flags_that_differ_and_cuts_none(tmp_path, old, new, words):
    matrix = f"image: a:{{version}}\nversions: [{{name: old, args: {old}}}, {{name: new, args: {new}}}]"
    assert headline(tmp_path, {}, matrix=matrix).lead == f"Upgrade to version new{words}"


def test_of_a_variable_from_an_env_file_it_gives_the_name_alone(tmp_path):
    (tmp_path / "vars").write_text("PIN=abc")
    matrix = "image: a:{version}\nversions: [old, {name: new, docker: {env_file: vars}}]"
    assert headline(tmp_path, {}, matrix=matrix).lead == "Upgrade to version new with PIN"


def test_a_pass_says_how_far_the_test_went(tmp_path):
    figures = {
        "requests": Requests(complete=8, peak_open=8, longest_prompt_tokens=1256),
        "capacity": Capacity(context_tokens=8192),
        "pressure": Pressure(peak_kv_usage=0.12),
        "features": ("models", "chat", "tool_auto"),
    }
    assert headline(tmp_path, {}, **figures).reach == (
        "The test went up to 8 streams at once, prompts of 1,256 tokens (the context holds 8,192) and 12% of the KV "
        "cache. It used chat and tool calls."
    )


@pytest.mark.parametrize(
    ("check", "is_excused"),
    [("complete", True), ("gpu_memory", True), ("own", True), ("isolation", False), ("capacity", False)],
)
def test_a_known_cause_excuses_only_what_it_can_have_caused(check, is_excused):
    assert KnownFailure(cause=Cause.GPU_OOM).covers(check, Cause.GPU_OOM) is is_excused
