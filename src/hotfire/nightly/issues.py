"""Keeps one issue for each failure: opens it, updates it each night, and closes it when the failure is gone."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from hotfire.common.files import fingerprint
from hotfire.common.text import counted, excerpt
from hotfire.nightly.github.api import Api
from hotfire.nightly.night import Night, NightlyFailure
from hotfire.records.searches import BisectResult, ExplainResult
from hotfire.report import story
from hotfire.report.figures import FIGURES
from hotfire.report.markdown import as_block, as_text, bounded
from hotfire.report.searches import search_lines
from hotfire.run.stored import read_stored

LABEL = "hotfire"
_MARK = re.compile(r"<!-- hotfire (\w+) -->")
_TOLD_UNTIL = re.compile(r"<!-- until (.+?) -->")
# What follows it is written once, and what stands before it every night.
_FINDINGS = "\n<!-- findings -->\n"
_PART_BYTES = 30_000
_MOST_NEW_ISSUES, _MOST_CELLS = 5, 10
# Within this time, a failure that comes back is the same one.
_RECENT = timedelta(days=30)
_NOTABLE_SHARE, _FRESH_RUNS = 0.1, 7


def sync_issues(api: Api, night: Night, searches: Path, link: str) -> Iterator[str]:
    """Gives a line for each thing that it does."""
    issues = _ours(api)
    room = _MOST_NEW_ISSUES
    for failure in night.failures():
        issue = issues.get(failure.key)
        # Another regression of the same check has another cause.
        if issue and issue["state"] == "closed" and failure.nights == 1 and not night.comes_and_goes(failure):
            issue = None
        earlier = (issue["body"] if issue else "").replace("\r\n", "\n").partition(_FINDINGS)[2]
        found = bounded(_findings(searches / failure.key), _PART_BYTES).strip() or earlier
        body = (
            f"<!-- hotfire {failure.key} -->\n{bounded(_status(failure, night, link), _PART_BYTES)}{_FINDINGS}{found}"
        )
        if issue:
            yield "updated " + api.send("PATCH", f"issues/{issue['number']}", body=body, state="open")["html_url"]
        elif (room := room - 1) >= 0:
            yield _open(api, f"hotfire: {failure.check} fails on {failure.cell.version} ({failure.cell.matrix})", body)
    for key in sorted(night.gone() & issues.keys()):
        if issues[key]["state"] == "open":
            path = f"issues/{issues[key]['number']}"
            api.send(
                "POST", f"{path}/comments", body=f"It no longer fails in [the run of {night.run.date} UTC]({link})."
            )
            yield f"closed {api.send('PATCH', path, state='closed', state_reason='completed')['html_url']}"
    yield from _of_trends(api, night, issues, link)


def _ours(api: Api) -> dict[str, Any]:
    """By key. Only those who may write to the repository can give an issue the label."""
    issues: dict[str, Any] = {}
    for issue in api.each("issues", labels=LABEL, state="all"):
        mark = _MARK.match(issue["body"] or "")
        is_current = (
            issue["state"] == "open" or datetime.now(UTC) - datetime.fromisoformat(issue["closed_at"]) < _RECENT
        )
        if mark and is_current and "pull_request" not in issue:
            issues.setdefault(mark[1], issue)
    return issues


def _open(api: Api, title: str, body: str) -> str:
    return f"opened {api.send('POST', 'issues', title=excerpt(title, 200), body=body, labels=[LABEL])['html_url']}"


def _status(failure: NightlyFailure, night: Night, link: str) -> Iterator[str]:
    yield f"It has failed in {counted(failure.nights, 'run')} in a row, the last on [{night.run.date} UTC]({link})."
    if green := failure.last_green:
        digest = f" ({green.cell.environment.image_digest})" if green.cell.environment.image_digest else ""
        yield as_text(f"It last passed on {green.run.date} UTC, with {green.cell.version}{digest}.")
    for cell in (series[-1].cell for series in failure.series[:_MOST_CELLS]):
        yield f"\n**{as_text(cell.id)}**"
        yield from (f"- {as_text(sentence)}" for sentence in story.sentences(cell, night.run.results))
        yield from (f"- {name.capitalize()}: {as_text(text)}" for name, text in story.details(cell))
        yield from (
            f"- {as_text(str(each))}"
            for each in night.findings.flaky
            if (each.cell, each.check) == (cell.id, failure.check)
        )


def _findings(folder: Path) -> Iterator[str]:
    for title, name, kind in (("First bad version", "bisect", BisectResult), ("Workaround", "explain", ExplainResult)):
        if (path := folder / name / f"{name}.json").exists():
            result: BisectResult | ExplainResult = read_stored(path, kind)  # type: ignore[assignment]
            lines = search_lines(result)
            yield f"\n### {title}\n\n{as_block(lines.answer)}\n"
            yield from (
                f"- {as_text(fact)}: {as_text(text)}"
                for fact, text in lines.details
                if name == "explain" or fact == "doubt"
            )
            if name == "explain" and lines.reproduce:
                yield f"\n{as_block(lines.reproduce, 'sh')}"


def _of_trends(api: Api, night: Night, issues: dict[str, Any], link: str) -> Iterator[str]:
    """One issue each time that a figure gets much worse. A person closes it."""
    notable = [
        change
        for change in night.findings.changes
        if change.is_worse and change.is_latest and abs(change.share) >= _NOTABLE_SHARE
    ]
    for name, figure in FIGURES.items():
        fresh = [each for each in notable if each.figure == name and (each.kind == "creep" or each.runs <= _FRESH_RUNS)]
        key = fingerprint("trend", name)
        told = _TOLD_UNTIL.search(issues[key]["body"]) if key in issues else None
        if fresh := [each for each in fresh if not told or each.date > told[1]]:
            lines = (f"- {as_text(change.cell)}: {as_text(str(change))}" for change in fresh)
            body = bounded(
                [
                    f"<!-- hotfire {key} --><!-- until {night.run.date} -->",
                    *lines,
                    f"\nThe plots are in the hotfire-history artifact of [this run]({link}).",
                ]
            )
            yield _open(api, f"hotfire: {figure.title} has got worse", body)
