from typing import IO

import click

from hotfire.cli.options import json_option, print_json
from hotfire.common.errors import UserError


@click.command()
@click.argument("log", type=click.File("rb"), default="-")
@click.option("--engine", metavar="NAME", help="Whose flags the advice should name. Default: tell from the log.")
@json_option
def diagnose(log: IO[bytes], engine: str | None, as_json: bool) -> None:
    """Explain any engine's log. LOG is a file, or - for a pipe."""
    from hotfire.common.redaction import Redactor
    from hotfire.diagnosis.log_file import diagnose
    from hotfire.engines.catalog import load_profile
    from hotfire.report.diagnosis import diagnosis_as_text

    if log.isatty():
        raise UserError("name a log file, or pipe one in: docker logs NAME 2>&1 | hotfire diagnose -")
    try:
        profile = load_profile(engine) if engine else None
    except ValueError as error:
        raise UserError(f"--engine: {error}") from None
    failure = diagnose(log, profile)
    if as_json:
        print_json(Redactor().json(failure))
    else:
        click.echo(Redactor().text(diagnosis_as_text(failure)))
