from pathlib import Path

import click

from hotfire.cli.options import json_option, out_option, print_json


@click.command()
@click.argument("folders", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="DIR...")
@out_option("hotfire-history")
@json_option
def history(folders: tuple[Path, ...], out: Path, as_json: bool) -> None:
    """Plot many runs over time, and find steps, slow creep and flaky failures."""
    import msgspec

    from hotfire.common.text import inert
    from hotfire.nightly.history.page import finding_lines, headline, history_as_markdown
    from hotfire.nightly.history.write import write_history
    from hotfire.report import actions

    findings = write_history(folders, out)
    actions.add_summary(history_as_markdown(findings))
    for warning in findings.warnings:
        click.echo(inert(f"warning: {warning}"), err=True)
    if as_json:
        print_json(msgspec.json.encode(findings))
    else:
        lines = (f"{kind}: {cell}: {text}" for kind, cell, text in finding_lines(findings))
        click.echo(inert("\n".join([*lines, f"{headline(findings)} Report: {out / 'history.html'}"])))
