from pathlib import Path
from typing import Any

import click

from hotfire.cli.options import from_run_option, json_option, search_options
from hotfire.common.errors import UserError
from hotfire.common.vocabulary import ExitCode


@click.command()
@search_options("hotfire-bisect")
@from_run_option
@click.option("--good", metavar="V", help="A version that passes. Default: the first that is listed.")
@click.option("--bad", metavar="V", help="A version that fails. Default: the last that is listed.")
@click.option("--find-fix", is_flag=True, help="The old version is the bad one: find the first that passes.")
@click.option("--discover", is_flag=True, help="Try all published versions between the ends, not only those listed.")
@click.option(
    "--repo", type=click.Path(exists=True, file_okay=False, path_type=Path), help="Try this repository's commits."
)
@click.option("--build", metavar="COMMAND", help="Builds a commit in its checkout, which the matrix calls {worktree}.")
@click.option("--certain", is_flag=True, help="The failure always shows: believe each trial, as git bisect does.")
@click.option(
    "--confidence", type=click.FloatRange(0.5, 0.9999), default=0.975, show_default=True, help="When to stop."
)
@click.option("--max-trials", type=click.IntRange(2), metavar="N", default=300, show_default=True, help="The budget.")
@json_option
def bisect(
    good: str | None,
    bad: str | None,
    find_fix: bool,
    discover: bool,
    repo: Path | None,
    build: str | None,
    certain: bool,
    confidence: float,
    max_trials: int,
    as_json: bool,
    **shared: Any,
) -> int:
    """Find the first bad version. Exits 0 when there is one answer, and otherwise 125."""
    from hotfire.cli.searching import conclude, say, search_from
    from hotfire.commands.bisect.candidates import find_candidates
    from hotfire.commands.bisect.regression import Method, Regression
    from hotfire.commands.search_trials import open_trials
    from hotfire.common.typed_yaml.words import split_command
    from hotfire.report.progress import showing_progress
    from hotfire.sources.commits import Commits

    if build and not repo:
        raise UserError("--build needs --repo")
    search = search_from(**shared)
    try:
        commits = Commits(repo, split_command(build or "")) if repo else None
    except ValueError as error:
        raise UserError(f"--build: {error}") from None
    if commits:
        search.constants["worktree"] = commits.worktree
    older, newer = (bad, good) if find_fix else (good, bad)
    candidates = find_candidates(search, older, newer, commits, discover, say)
    with open_trials(search, "bisect.json", showing_progress) as trials:
        result = Regression(
            search, trials, candidates, Method(confidence, max_trials, certain, find_fix), commits, say
        ).find()
        conclude(search, search.cells([candidates[0], candidates[-1]]), "bisect.json", result, as_json)
    if result.problem == "interrupted":
        return ExitCode.INTERRUPTED
    return ExitCode.PASSED if result.found else ExitCode.UNTESTED
