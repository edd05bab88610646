"""Printing that no log line or model name can turn into markup, a terminal code or a workflow command."""

import sys
from typing import IO

from rich.console import Console
from rich.text import Text

from hotfire.common.text import inert


def plain(text: str, style: str = "") -> Text:
    return Text(inert(text), style)


def console(file: IO[str] | None = None) -> Console:
    file = file or sys.stdout
    # In a CI log, a table that is folded to 80 columns is unreadable.
    return Console(
        file=file,
        markup=False,
        highlight=False,
        emoji=False,
        soft_wrap=True,
        width=None if file.isatty() else 400,
    )
