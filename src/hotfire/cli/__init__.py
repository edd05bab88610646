"""The command line. Each command imports the library only when it runs, so that `--help` is quick."""

import sys
from typing import NoReturn

import click

from hotfire import __version__
from hotfire.cli import (
    bisect,
    ci,
    clean,
    diagnose,
    doctor,
    explain,
    history,
    init,
    limit,
    load,
    plan,
    report,
    repro,
    run,
    schema,
)
from hotfire.cli.streams import forgive_closed_streams
from hotfire.common import interruption
from hotfire.common.errors import RunnerError, UserError
from hotfire.common.vocabulary import ExitCode


@click.group(
    commands=[
        run.run,
        plan.plan,
        explain.explain,
        bisect.bisect,
        limit.limit,
        load.load,
        diagnose.diagnose,
        report.report,
        history.history,
        repro.repro,
        doctor.doctor,
        init.init,
        ci.ci,
        clean.clean,
        schema.schema,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Exit codes: 0 passed, 1 a check failed, 2 bad usage, 125 something could not be tested, 130 interrupted.",
)
@click.version_option(__version__, prog_name="hotfire")
def hotfire() -> None:
    """The regression suite to run before you upgrade an LLM inference engine.

    Try: hotfire run quickstart
    """


def _give_up(message: str, code: ExitCode) -> NoReturn:
    from hotfire.common.redaction import Redactor
    from hotfire.common.text import inert

    click.echo(inert(Redactor().text(message)), err=True)
    sys.exit(code)


def main() -> NoReturn:
    """Runs a command, and turns its errors into exit codes.

    Nothing but a failed check exits 1, since `git bisect run` takes that for a bad commit.
    """
    interruption.install()
    forgive_closed_streams()
    try:
        sys.exit(hotfire.main(prog_name="hotfire", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(ExitCode.USAGE)
    except UserError as error:
        _give_up(str(error), ExitCode.USAGE)
    except RunnerError as error:
        _give_up(f"unknown: {error}", ExitCode.UNTESTED)
    except (KeyboardInterrupt, click.Abort):
        _give_up("interrupted", ExitCode.INTERRUPTED)
    except Exception as error:
        from hotfire.common.debug import show_where
        from hotfire.common.redaction import Redactor

        show_where(error, Redactor())
        advice = "check the disk and permissions" if isinstance(error, OSError) else "please report this"
        _give_up(f"hotfire failed ({error!r}); {advice}. HOTFIRE_DEBUG=1 shows where", ExitCode.UNTESTED)
