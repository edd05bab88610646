"""What HOTFIRE_DEBUG shows."""

import os
import traceback

from hotfire.common.redaction import Redactor
from hotfire.common.text import inert


def show_where(error: Exception, redactor: Redactor) -> None:
    """Prints the traceback of an error that hotfire did not expect, if HOTFIRE_DEBUG is set."""
    if os.environ.get("HOTFIRE_DEBUG"):
        # While checks run, `sys.stderr` is not the terminal's.
        os.write(2, redactor.text(inert("".join(traceback.format_exception(error)))).encode())
