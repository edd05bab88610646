"""The sentence that a report opens with, the versions side by side, and what was not checked."""

import pytest

from hotfire.decision.samples import samples_of
from hotfire.records.probes import Answer, AskMode, Probing
from hotfire.records.record import Record
from hotfire.report.side_by_side import describe_sample
from tests.matrix.planning import cells_of
from tests.project import patched_hotfire, scenarios


@pytest.fixture(scope="module")
def run(module_project):
    versions = scenarios(
        old="",
        fine={"env": {"MODE": "b"}, "args": "--api-key open-sesame"},
        crowded="--fault exit --fault-streams 3",
        excused="--short-answers",
        absent={"command": "absent"},
        same="",
    )
    known = [{"when": {"version": "excused"}, "checks": ["complete"]}]
    return module_project.run(
        versions=versions, concurrency=[1, 4], args="--token-delay 0.01", known_failures=known, env=None
    )


@pytest.mark.parametrize(
    "sentence",
    [
        "Upgrade to version fine with MODE=b --api-key ***: it passed every check that ran, against old.",
        "Do not upgrade to version crowded: it crashes at 4 streams, and old does not.",
        "Upgrade to version excused only if you accept its known failures: it breaks responses, and old does not.",
        "Could not tell whether version absent is safe: 'absent' is not on this host",
        "Could not tell whether version same is safe: it was started just as old was",
    ],
)
def test_each_candidate_gets_its_decision_first(run, sentence):
    assert any(line.startswith(sentence) for line in run.stdout.splitlines()[:7]), run.stdout
    for name in ("summary.md", "report.html"):
        assert sentence.partition(":")[0].partition(" with ")[0] in (run.out / name).read_text()


@pytest.mark.parametrize(
    "words", ["Tested on 20", "The digests are", "Peak host memory", "Start-up time", "set limits.leak"]
)
def test_every_report_has_the_circumstances_the_figures_and_the_gaps(run, words):
    texts = [run.stdout, *((run.out / name).read_text() for name in ("summary.md", "report.html"))]
    assert [words in text for text in texts] == [True] * 3


def test_the_gravest_headline_comes_first_and_a_pass_has_its_reach(run):
    assert [each["verdict"] for each in run.results["headlines"]] == ["fail", "unknown", "unknown", "pass", "pass"]
    for text in (run.stdout, *((run.out / name).read_text() for name in ("summary.md", "report.html"))):
        assert "The test went up to 4 streams at once and prompts of 32 tokens." in text


def test_repeats_give_the_noise_and_a_missing_part_gives_no_go_ahead(project):
    run = project.run(versions=scenarios(old="", new="--say b"), repeat=2)
    assert run.cell("new")["spread"].keys() >= {"tokens_per_s", "ttft", "startup_s"}
    assert "\N{PLUS-MINUS SIGN}" in next(line for line in run.stdout.splitlines() if "Tokens a second" in line)
    assert project.hotfire("report", run.out, "never-came", out="merged").stdout.startswith("Could not tell")


def test_samples_show_where_the_answers_part(tmp_path):
    (cell,) = cells_of(tmp_path, "command: a")

    def answering(*texts):
        answers = (
            Answer(question="q", mode=AskMode.ALONE, is_chat=True, asked=str(n), prompt="Bake", text=text)
            for n, text in enumerate(texts)
        )
        return Record(cell=cell, probing=Probing(answers=tuple(answers)))

    (sample,) = samples_of(answering("same", "the rye loaf"), answering("same", "the oat loaf"))
    assert (
        describe_sample("1", "2", sample)
        == """To "Bake" both begin 'the '; then 1 says 'oat loaf' and 2 says 'rye loaf'."""
    )


def test_a_report_that_cannot_be_written_changes_the_stored_exit_code_too(project):
    no_page = (
        "import hotfire.report.files as files\ndef full(*_): raise OSError(27, 'File too large')\nfiles.run_page = full"
    )
    run = project.hotfire("run", project.write(), program=patched_hotfire(no_page))
    assert (run.code, run.results["exit_code"]) == (125, 125), run
    for text in (run.stdout, (run.out / "summary.md").read_text(), (run.out / "junit.xml").read_text()):
        assert "Could not tell" in text
