from pathlib import Path

import click

from hotfire.cli.options import checks_option, fail_on_option, gate_option, split_names, strict_option


@click.command()
@click.argument("folders", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="DIR...")
@click.option(
    "--out", type=click.Path(path_type=Path), metavar="DIR", help="Default: the one folder given, or hotfire-results."
)
@checks_option
@strict_option
@gate_option
@fail_on_option
def report(
    folders: tuple[Path, ...],
    out: Path | None,
    checks: tuple[Path, ...],
    strict: bool,
    gate: bool,
    fail_on: tuple[str, ...],
) -> int:
    """Merge results folders, judge their records again, and write the reports. Starts nothing."""
    from hotfire.cli.showing import show
    from hotfire.commands.report import merge
    from hotfire.decision.verdicts import Policy
    from hotfire.run.lifecycle import DEFAULT_OUT

    in_place = len(folders) == 1 and (folders[0] / "plan.json").exists()
    out = out or (folders[0] if in_place else Path(DEFAULT_OUT))
    return show(*merge(folders, out, Policy(strict, gate, split_names(fail_on)), checks), out)
