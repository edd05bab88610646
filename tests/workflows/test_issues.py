"""One issue for a failure and one comment for a pull request, whatever the nights and GitHub do."""

import time

import pytest

from hotfire.common.errors import RunnerError
from hotfire.nightly import investigate
from hotfire.nightly.comment import sync_comment
from hotfire.nightly.github.api import Api
from hotfire.nightly.issues import sync_issues
from hotfire.nightly.night import Night
from tests.doubles.github import REPOSITORY, TOKEN, github
from tests.history.nights import write_nights
from tests.matrix.planning import cells_of


@pytest.fixture
def api(monkeypatch):
    with github() as double:
        names = {"API_URL": double.url, "REPOSITORY": REPOSITORY, "TOKEN": TOKEN, "SHA": "c1", "REF_NAME": "bump"}
        names["RUN_ID"] = "8"
        for name, value in names.items():
            monkeypatch.setenv(f"GITHUB_{name}", value)
        yield double


def night_of(folder, count, new):
    return Night(write_nights(folder, count, new)[-1], folder)


def states(api, folder, marks):
    """The issues' states after each night: F failed, . passed and ? could not be judged."""
    verdicts = [{"F": "fail", ".": "pass", "?": "unknown"}[mark] for mark in marks]
    for count in range(1, len(marks) + 1):
        list(sync_issues(Api(), night_of(folder, count, lambda night: {"verdict": verdicts[night]}), folder, "link"))
        yield "".join(issue["state"][0] for issue in api.issues) or "-"


@pytest.mark.parametrize(
    ("marks", "after"), [(".F?F.", "-oooc"), (".F.F...F", "-ocooooo"), ("F.F.......", "ocoooooccc")]
)
def test_an_issue_is_closed_only_when_its_failure_is_gone(api, tmp_path, marks, after):
    assert "".join(states(api, tmp_path, marks)) == after


def test_its_issue_is_found_on_a_later_page(api, tmp_path):
    list(states(api, tmp_path, "F"))
    for _ in range(120):
        api.add(api.issues, labels=["hotfire"], body=api.issues[0]["body"], pull_request={})
    api.writes.clear()
    list(sync_issues(Api(), night_of(tmp_path, 2, lambda _: {"verdict": "fail"}), tmp_path, "link"))
    assert api.writes == [("PATCH", "issues/1")]


def test_creep_gets_one_issue(api, tmp_path):
    for count in (29, 30):
        list(sync_issues(Api(), night_of(tmp_path, count, lambda night: {"memory": 1 + night / 140}), tmp_path, "link"))
    assert [issue["title"] for issue in api.issues] == ["hotfire: Peak GPU memory has got worse"]


def test_a_later_step_of_the_same_figure_gets_its_own_issue(api, tmp_path):
    def new(night):
        return {"memory": 1.8 if night >= 20 else 1.15 if night >= 10 else 1}

    for count in (12, 13, 22, 23):
        list(sync_issues(Api(), night_of(tmp_path, count, new), tmp_path, "link"))
    assert len(api.issues) == 2


def test_a_second_regression_does_not_reopen_the_first_ones_issue(api, tmp_path):
    assert list(states(api, tmp_path, ".FF....FF."))[-3:] == ["co", "co", "cc"]


def test_the_comment_fits_and_a_persons_copy_of_its_mark_is_left_alone(api, tmp_path, monkeypatch):
    api.add(api.pulls, head={"label": "acme:bump", "sha": "a later commit"})
    for _ in range(101):
        api.add(api.comments, issue=1, body="<!-- hotfire gate -->", user={"type": "User"})
    list(sync_comment(Api(), tmp_path, "link"))
    assert "Could not tell" in api.comments[-1]["body"]
    (tmp_path / "summary.md").write_text("x" * 100_000)
    list(sync_comment(Api(), tmp_path, "link"))
    monkeypatch.setenv("GITHUB_RUN_ID", "7")
    list(sync_comment(Api(), tmp_path, "link"))
    assert api.writes == [("POST", "issues/1/comments"), ("PATCH", "issues/comments/102")]


def test_it_waits_as_long_as_a_rate_limit_says_and_not_for_a_refusal(api, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    used_up = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + 100)}
    api.refusals += [(429, {"retry-after": "7"}), (403, used_up), (502, {})]
    assert (list(Api().each("issues", labels="hotfire")), waits) == ([], pytest.approx([7, 100, 3], abs=2))
    api.refusals += [(403, {})]
    with pytest.raises(RunnerError, match="check the job's permissions"):
        Api().send("POST", "issues", title="a")


def test_a_moving_tag_is_explained_against_its_last_green_digest(tmp_path, monkeypatch):
    searches = []
    monkeypatch.setattr(investigate, "_search", lambda words, *_: searches.append(words))
    for count in (2, 3):
        night = night_of(tmp_path, count, lambda night: {"verdict": "fail" if night else "pass"})
        investigate.investigate("m.yaml", night, tmp_path, 60, print)
    ((command, *_, good, bad),) = searches
    assert (command, good, bad) == ("explain", "--good=nightly@sha256:000000000001", "--bad=nightly")
    for image in ("'e:{version}'", "'e:nightly'"):
        matrix = f"versions: [{{name: nightly, image: {image}, args: -x}}]"
        (cell,) = cells_of(tmp_path, matrix, versions=good.partition("=")[2])
        assert (cell.settings.image, cell.settings.args) == ("e:nightly@sha256:000000000001", ("-x",))
