import click

from hotfire.cli.options import matrix_options, runner_option
from hotfire.common.vocabulary import ExitCode


@click.command()
@click.argument("matrices", nargs=-1, metavar="[MATRIX]...")
@matrix_options
@runner_option
def doctor(
    matrices: tuple[str, ...],
    versions: str | None,
    against: str | None,
    sets: tuple[str, ...],
    only: tuple[str, ...],
    runner: str | None,
) -> int:
    """Check this runner, and what a matrix needs of it. Exits 125 if something that is needed is missing."""
    from hotfire.host.runner_profile import choose_runner
    from hotfire.matrix.plan import plan
    from hotfire.matrix.secrets import redactor_for
    from hotfire.report.console import console, plain

    cells = plan(matrices, versions=versions, sets=sets, only=only, to_run=True, against=against) if matrices else []
    chosen = choose_runner(runner)
    # Before the hub's client reads its folders.
    chosen.apply()

    from hotfire.commands.doctor.examine import examine

    findings = examine(chosen, cells)
    out, redactor = console(), redactor_for(cells)
    styles = {"ok": "green", "absent": "yellow", "problem": "bold red"}
    for subject, state, text in findings:
        out.print(plain(f"{state:8}", styles[state]) + plain(redactor.text(f"{subject}: {text}")))
    return ExitCode.UNTESTED if any(finding.state == "problem" for finding in findings) else ExitCode.PASSED
