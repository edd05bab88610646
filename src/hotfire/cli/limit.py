from typing import Any

import click

from hotfire.cli.options import json_option, search_options
from hotfire.common.vocabulary import ExitCode


@click.command()
@search_options("hotfire-limit")
@click.option("--vary", required=True, metavar="AXIS", help="concurrency, prompt_tokens, max_tokens or a param.")
@click.option("--from", "start", required=True, metavar="A", help="One end of the range.")
@click.option("--to", "end", required=True, metavar="B", help="The other end.")
@click.option("--resolution", metavar="STEP", help="Default: 1, or 0.01 for fractions.")
@json_option
def limit(vary: str, start: str, end: str, resolution: str | None, as_json: bool, **shared: Any) -> int:
    """Find the edge of what each version holds. Exits 125 if one could not be settled."""
    from hotfire.cli.searching import conclude, say, search_from
    from hotfire.commands.limit import LimitSearch, Scale
    from hotfire.commands.search_trials import open_trials
    from hotfire.records.searches import LimitResult
    from hotfire.report.progress import showing_progress

    search = search_from(**shared)
    edges = LimitSearch(search, vary, Scale.parse(start, end, resolution))
    with open_trials(search, "limit.json", showing_progress) as trials:
        limits = tuple(edges.find(trials, say))
        conclude(search, search.cells(), "limit.json", LimitResult(axis=vary, limits=limits), as_json)
    return ExitCode.PASSED if all(limit.settled for limit in limits) else ExitCode.UNTESTED
