from typing import Any

import click

from hotfire.cli.options import from_run_option, json_option, search_options
from hotfire.common.vocabulary import ExitCode

MOST_TRIALS = 50


@click.command()
@search_options("hotfire-explain")
@from_run_option
@click.option("--good", metavar="V", help="A version that passes. Default: the first that is listed.")
@click.option("--bad", metavar="V", help="A version that fails. Default: the last that is listed.")
@click.option(
    "--max-trials", type=click.IntRange(1), metavar="N", default=MOST_TRIALS, show_default=True, help="The budget."
)
@json_option
def explain(good: str | None, bad: str | None, max_trials: int, as_json: bool, **shared: Any) -> int:
    """Find what changed, a workaround and the smallest load. Exits 0 if the failure showed, and otherwise 125."""
    from hotfire.cli.searching import conclude, say, search_from
    from hotfire.commands.explain.budget import TrialBudget
    from hotfire.commands.explain.explanation import Explanation, cells_to_explain
    from hotfire.commands.search_trials import open_trials
    from hotfire.matrix.secrets import redactor_for
    from hotfire.report.progress import showing_progress

    search = search_from(**shared)
    cells = cells_to_explain(search, good, bad)
    mask = redactor_for(cells).text
    with open_trials(search, "explain.json", showing_progress) as trials:
        result = Explanation(TrialBudget(search, trials, max_trials, lambda text: say(mask(text))), cells).find()
        conclude(search, cells, "explain.json", result, as_json)
    if result.interrupted:
        return ExitCode.INTERRUPTED
    return ExitCode.PASSED if result.found else ExitCode.UNTESTED
