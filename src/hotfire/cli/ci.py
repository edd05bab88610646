import json
import os
from collections.abc import Iterable
from pathlib import Path

import click

from hotfire.common.errors import UserError

_FOLDER = click.Path(file_okay=False, path_type=Path)
_results = click.option("--results", type=_FOLDER, required=True, metavar="DIR", help="Of this workflow run.")
_history = click.option(
    "--history", type=_FOLDER, required=True, metavar="DIR", help="Where to check out the earlier nights."
)
_searches = click.option("--searches", type=_FOLDER, required=True, metavar="DIR", help="For what investigate finds.")


@click.group()
def ci() -> None:
    """The steps of the GitHub workflows that init writes."""


def _show(lines: Iterable[str]) -> None:
    from hotfire.common.text import inert

    for line in lines:
        click.echo(inert(line))


def _link() -> str:
    from hotfire.nightly.github.api import from_actions

    return "{}/{}/actions/runs/{}".format(
        *map(from_actions, ("GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID"))
    )


@ci.command()
@_history
def fetch(history: Path) -> None:
    """Check out the earlier nights from the branch hotfire-history."""
    from hotfire.nightly.github.branch import HistoryBranch

    HistoryBranch(history).fetch()


@ci.command()
@click.argument("matrix")
@_results
@_history
@_searches
@click.option("--budget", default="2h", show_default=True, metavar="TIME", help="For all searches together.")
def investigate(matrix: str, results: Path, history: Path, searches: Path, budget: str) -> None:
    """Bisect and explain each failure that is new tonight."""
    from hotfire.common.units import parse_time
    from hotfire.nightly.investigate import investigate
    from hotfire.nightly.night import Night

    try:
        budget_s = parse_time(budget)
    except ValueError as error:
        raise UserError(f"--budget: {error}") from None
    investigate(matrix, Night(results, history), searches, budget_s, lambda line: _show([line]))


@ci.command()
@_results
@_history
@_searches
def record(results: Path, history: Path, searches: Path) -> None:
    """Add tonight to the history, and open, update or close its issues."""
    from hotfire.common.files import slug
    from hotfire.nightly.github.api import Api
    from hotfire.nightly.github.branch import HistoryBranch
    from hotfire.nightly.issues import sync_issues
    from hotfire.nightly.night import Night

    branch = HistoryBranch(history)
    branch.fetch()
    night = Night(results, history)
    name = f"{night.run.started_at:%Y/%m-%d-%H%M%S}-{slug(night.run.results.run[:8])}"
    branch.add(name, (results / "results.json").read_bytes())
    _show(sync_issues(Api(), night, searches, _link()))


@ci.command()
@_results
def comment(results: Path) -> None:
    """Put the verdict in one comment on the branch's pull request."""
    from hotfire.nightly.comment import sync_comment
    from hotfire.nightly.github.api import Api

    _show(sync_comment(Api(), results, _link()))


@ci.command()
@click.argument("matrix")
@click.option("--release", required=True, metavar="V", help="The last release, as the matrix names versions.")
@click.option("--image", metavar="NAME", help="The image that the commit built.")
@click.option("--wheels", type=_FOLDER, metavar="DIR", help="The folder with the wheel that it built.")
def versions(matrix: str, release: str, image: str | None, wheels: Path | None) -> None:
    """Give the next step the versions that compare a commit's build with the last release."""
    from hotfire.matrix.plan import plan

    built = sorted(str(path.absolute()) for path in wheels.glob("*.whl")) if wheels else []
    if not (image or built):
        raise UserError("the commit built neither an image nor a wheel; give the workflow its image or wheel-artifact")
    released = plan([matrix], versions=release)[0].settings
    # A wheel goes on top of the release's image, where the matrix has one.
    sources = {"image": image or released.image, "pip": built}
    listed = json.dumps([release, {"name": "commit", **{key: value for key, value in sources.items() if value}}])
    with Path(os.environ.get("GITHUB_OUTPUT", "/dev/stdout")).open("a") as outputs:
        outputs.write(f"result={listed}\n")
