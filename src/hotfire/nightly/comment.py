"""Keeps one comment, with the gate's verdict, on the pull requests of a branch."""

import re
from collections.abc import Iterator
from pathlib import Path

from hotfire.nightly.github.api import Api, from_actions
from hotfire.report.markdown import MOST_BYTES

_MARK = "<!-- hotfire gate -->"
_RUN = re.compile(r"<!-- run (\d+) -->")
_NO_RESULTS = "## Could not tell whether this is safe\n\nThe run wrote no results. Its log says why.\n"


def sync_comment(api: Api, results: Path, link: str) -> Iterator[str]:
    summary = results / "summary.md"
    text = summary.read_text(encoding="utf-8")[: MOST_BYTES + 1000] if summary.exists() else _NO_RESULTS
    commit = from_actions("GITHUB_SHA")
    run = int(from_actions("GITHUB_RUN_ID"))
    body = f"{_MARK}<!-- run {run} -->\n{text}\nFor {commit[:12]}; [the run]({link}) has the full report."
    head = f"{api.repository.partition('/')[0]}:{from_actions('GITHUB_REF_NAME')}"
    for pull in api.each("pulls", head=head, state="open"):
        comments = f"issues/{pull['number']}/comments"
        # Anyone can write the mark, but not as a bot.
        ours = (each for each in api.each(comments) if each["user"]["type"] == "Bot" and each["body"].startswith(_MARK))
        if (comment := next(ours, None)) is None:
            yield "wrote " + api.send("POST", comments, body=body)["html_url"]
        # A slow run of an earlier commit must not have the last word.
        elif not (last := _RUN.search(comment["body"])) or int(last[1]) <= run:
            yield "updated " + api.send("PATCH", f"issues/comments/{comment['id']}", body=body)["html_url"]
