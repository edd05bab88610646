from pathlib import Path

import click


@click.command()
@click.argument("folder", type=click.Path(path_type=Path), default="hotfire-results", metavar="[DIR]")
@click.argument("cell", required=False)
@click.option(
    "--out", type=click.Path(path_type=Path), metavar="DIR", help="Default: repro/CELL in the results folder."
)
def repro(folder: Path, cell: str | None, out: Path | None) -> None:
    """Write a reproduction that needs no hotfire, with the text of an issue. Default: the first new failure."""
    from hotfire.commands.repro.choose import reproduce
    from hotfire.common.text import inert

    written = reproduce(folder, cell, out)
    others = f"\nAlso failed: {', '.join(written.also_failed[:10])}" if written.also_failed else ""
    advice = "Start with ISSUE.md, and read it before you post it."
    click.echo(inert(f"Wrote {written.out}, for {written.cell}. {advice}{others}"))
