"""The page, the summary, JUnit and annotations."""

import re
from xml.etree import ElementTree

import msgspec
import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from hotfire.records.folder import Plan
from hotfire.records.results import Results
from hotfire.report.actions import annotations
from hotfire.report.chart import Chart, Ruler
from hotfire.report.markdown import run_as_markdown
from tests.doubles.engine import TORCH_OOM
from tests.project import scenarios
from tests.reports.browser import opened

MARKUP = "<img src=x onerror=alert(1)></svg></pre>[a](http://127.0.0.1:1) **b** `c` | ]]> @d \x1b[2J##[error]e"


@pytest.fixture(scope="module")
def chromium(needs_program):
    return needs_program("chromium")


def test_a_mark_lies_on_the_tick_of_its_value():
    chart = Chart("", Ruler.up_to(9.3, "x", snug=True), Ruler.up_to(222, ""))
    chart.lines("own", None, [[(8, 200)]])
    svg = ElementTree.fromstring(chart.svg())
    ticks = {tick.find("text").text: tick.find("line") for tick in svg.iterfind(".//g[@class='tick']")}
    assert svg.find(".//path").get("d") == f"M{ticks['8'].get('x1')} {ticks['200'].get('y1')}"


@pytest.fixture(scope="module")
def hostile(module_project):
    project = module_project
    project.env |= {
        "GITHUB_ACTIONS": "true",
        "GITHUB_WORKSPACE": str(project.folder),
        "GITHUB_STEP_SUMMARY": str(project.folder / "step.md"),
    }
    name = MARKUP.replace("\x1b", "")
    versions = [
        "old",
        {"name": f"::error::{name}", "args": ["--fault", "error", "--fault-says", f"{MARKUP}\n::warning::f\ufffe"]},
        *scenarios(oom=["--fault", "exit", "--fault-says", f"{TORCH_OOM} {MARKUP}"], absent={"command": "absent"}),
    ]
    return project.run(versions=versions, models=name, concurrency=[1, 2], memory="200MiB")


def test_markup_stays_text_in_the_page(hostile, chromium):
    with opened(chromium, hostile.out / "report.html") as (page, events):
        assert page.locator("img, script").count() == 0
        blamed = page.locator("pre .blamed").all_text_contents()
        assert ["<img src=x onerror=alert(1)></svg></pre>" in line for line in blamed] == [True] * 4
        assert page.locator("figure > svg path.death").count() == 2
    assert events == []


def test_markup_stays_text_in_the_summary(hostile):
    summary = (hostile.out / "summary.md").read_text()
    html = MarkdownIt("commonmark").enable("table").render(summary)
    assert set(re.findall(r"<(\w+)", html)) == {"h2", "h3", "ul", "li", "table", "thead", "tbody", "tr", "th", "td"}
    assert "&lt;img src=x" in html
    assert "**b**" in html
    assert (html.rpartition("<table>")[2].count("<td>"), "@d" in summary) == (14, False)
    assert (hostile.out.parent / "step.md").read_text() == summary


def test_markup_stays_text_in_junit(hostile):
    suite = ElementTree.parse(hostile.out / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("112", "8")
    assert int(suite.get("errors")) > 0
    assert any("<img src=x" in failure.get("message") for failure in suite.iter("failure"))


def test_only_hotfires_own_annotations_are_workflow_commands(hostile):
    output = hostile.stdout + hostile.stderr
    commands = [line for line in output.splitlines() if line.lstrip().startswith("::")]
    assert [command.partition(",line=")[0] for command in commands] == ["::error file=matrix.yaml"] * 4 + [
        "::warning file=matrix.yaml"
    ] * 2
    assert all("title=%3A%3Aerror" in command for command in commands[:4:2])
    assert "##[" not in output
    assert "\x1b" not in output


def test_a_large_run_stays_within_githubs_limits(hostile, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    results = msgspec.json.decode((hostile.out / "results.json").read_bytes(), type=Results)
    cells = msgspec.json.decode((hostile.out / "plan.json").read_bytes(), type=Plan).cells
    many = replace(results, cells=tuple(replace(cell, concurrency=n) for n in range(500) for cell in results.cells[:4]))
    summary = run_as_markdown(many, cells)
    assert len(summary.encode()) < 65_536
    assert summary.endswith("The rest is in report.html.\n")
    assert len(list(annotations(many, cells))) == 20


@pytest.mark.parametrize(
    "search",
    [["bisect", "--certain"], ["limit", "--vary", "concurrency", "--from", 1, "--to", 2]],
    ids=lambda words: words[0],
)
def test_a_search_gets_its_own_picture(project, chromium, search):
    finished = project.hotfire(*search, project.write(versions=scenarios(old="", new="--fault exit")), out="search")
    with opened(chromium, finished.out / "report.html") as (page, events):
        assert page.locator("h1").inner_text() in finished.stdout
        assert all(page.locator(f"svg .symbol.{verdict}").first.is_visible() for verdict in ("pass", "fail"))
    assert events == []
