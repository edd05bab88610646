from pathlib import Path

import click

from hotfire.cli import options
from hotfire.common.errors import UserError


@click.command()
@click.argument("matrices", nargs=-1, required=True, metavar="MATRIX...")
@options.matrix_options
@options.out_option("hotfire-results")
@click.option(
    "-n", "workers", default="1", metavar="N", help="Cells to run at once, or auto for as many as the GPUs allow."
)
@click.option("-k", "keyword", metavar="EXPR", help="Only the checks and cells that match, as in pytest.")
@options.checks_option
@options.runner_option
@click.option("--resume", is_flag=True, help="Run only the cells that are missing, unknown or changed.")
@click.option("--baseline", type=click.Path(path_type=Path), metavar="DIR", help="Compare with this stored run.")
@click.option("--shard", metavar="ROWS", help="Run this runner's part, as plan --github prints it.")
@options.strict_option
@options.gate_option
@options.fail_on_option
def run(
    matrices: tuple[str, ...],
    versions: str | None,
    against: str | None,
    sets: tuple[str, ...],
    only: tuple[str, ...],
    out: Path,
    workers: str,
    keyword: str | None,
    checks: tuple[Path, ...],
    runner: str | None,
    resume: bool,
    baseline: Path | None,
    shard: str | None,
    strict: bool,
    gate: bool,
    fail_on: tuple[str, ...],
) -> int:
    """Run the suite. MATRIX is a file, or the name of a shipped matrix."""
    from hotfire.host.runner_profile import choose_runner
    from hotfire.matrix.plan import plan

    if workers != "auto" and not workers.isdecimal():
        raise UserError(f"-n {workers}: give a number, or auto")
    planned = plan(matrices, versions=versions, sets=sets, only=only, to_run=True, against=against)
    host = choose_runner(runner)

    # Slow to import, so a mistake in the matrix is shown first.
    from hotfire.cli.showing import show
    from hotfire.commands.run import RunOptions, run_cells
    from hotfire.common.text import inert
    from hotfire.decision.verdicts import Policy
    from hotfire.report.plan import announcements
    from hotfire.report.progress import showing_progress

    for line in announcements(planned):
        click.echo(inert(line), err=True)
    chosen = RunOptions(
        out=out,
        runner=host,
        policy=Policy(strict, gate, options.split_names(fail_on)),
        checks=checks,
        keyword=keyword,
        workers=None if workers == "auto" else int(workers),
        resume=resume,
        baseline=baseline,
        shard=shard,
    )
    return show(*run_cells(planned, chosen, showing_progress), out)
