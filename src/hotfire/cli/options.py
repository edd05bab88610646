"""Options and output that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def matrix_options(command: F) -> F:
    for option in (
        click.option("--only", multiple=True, metavar="AXIS=VALUE", help="Only these cells, and their baselines."),
        click.option(
            "--set",
            "sets",
            multiple=True,
            metavar="KEY=VALUE",
            help="Replace a key, as in workload.max_tokens=64.",
        ),
        click.option("--against", metavar="REF", help="The baseline is the matrix and its deployment at this git ref."),
        click.option("--versions", metavar="A,B", help="Replace the versions. The first is the baseline."),
    ):
        command = option(command)
    return command


def out_option(default: str) -> Callable[[F], F]:
    return click.option(
        "--out",
        type=click.Path(path_type=Path),
        metavar="DIR",
        default=default,
        show_default=True,
        help="Folder for the results.",
    )


json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")
runner_option = click.option(
    "--runner", metavar="NAME", help="Runner profile: a shipped name or a file. Default: detect."
)
checks_option = click.option(
    "--checks",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="A file or folder of your own checks.",
)


fail_on_option = click.option(
    "--fail-on", multiple=True, metavar="NAME", help="Count only this check or cause as a failure; any other is 125."
)
strict_option = click.option("--strict", is_flag=True, help="Ignore known_failures.")
gate_option = click.option("--gate", is_flag=True, help="Let only the candidates decide the exit code.")
from_run_option = click.option(
    "--from-run",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Begin with this run's results, and start no engine for what they show.",
)


def search_options(out: str) -> Callable[[F], F]:
    def add(command: F) -> F:
        resume = click.option(
            "--resume", is_flag=True, help="Use the folder's trials even if its search had come to an end."
        )
        for option in (
            resume,
            fail_on_option,
            runner_option,
            checks_option,
            out_option(out),
            matrix_options,
            click.argument("matrix"),
        ):
            command = option(command)
        return command

    return add


def split_names(given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for names in given for name in names.split(","))


def print_json(data: bytes) -> None:
    import msgspec

    click.echo(msgspec.json.format(data))
