import click

from hotfire.cli.options import json_option, matrix_options, print_json

_FLEET = ("cpu", "nvidia-single", "nvidia-multi", "amd", "kubernetes")


@click.command()
@click.argument("matrices", nargs=-1, required=True, metavar="MATRIX...")
@matrix_options
@json_option
@click.option("--github", is_flag=True, help="Print a job matrix for GitHub Actions, on one line.")
@click.option(
    "--runner",
    "runners",
    multiple=True,
    metavar="NAME",
    help=f"With --github: your fleet. Default: {', '.join(_FLEET)}.",
)
@click.option("--max-jobs", type=click.IntRange(1, 256), default=256, metavar="N", help="With --github. Default: 256.")
def plan(
    matrices: tuple[str, ...],
    versions: str | None,
    against: str | None,
    sets: tuple[str, ...],
    only: tuple[str, ...],
    as_json: bool,
    github: bool,
    runners: tuple[str, ...],
    max_jobs: int,
) -> None:
    """Show the cells and their commands. Starts nothing."""
    import msgspec

    from hotfire.common.text import inert
    from hotfire.host.runner_profile import load_runner
    from hotfire.load.prompt_file import describe_files
    from hotfire.matrix.plan import plan
    from hotfire.report.plan import plan_as_json, plan_as_text
    from hotfire.run.loop import healthy_starts
    from hotfire.run.preflight import check_feature_settings
    from hotfire.run.shards import job_matrix

    cells = plan(matrices, versions=versions, sets=sets, only=only, to_run=True, against=against)
    check_feature_settings(cells)
    files = describe_files(cells)
    for doubt in dict.fromkeys(doubt for cell in cells for doubt in cell.doubts):
        click.echo(inert(f"warning: {doubt}"), err=True)
    if github:
        click.echo(
            msgspec.json.encode(job_matrix(cells, {name: load_runner(name) for name in runners or _FLEET}, max_jobs))
        )
    elif as_json:
        print_json(plan_as_json(cells))
    else:
        click.echo(plan_as_text(cells, files, healthy_starts(cells)))
