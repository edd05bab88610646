"""The files that a script writes from its own text, such as the engine's settings or the script that starts it."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tree_sitter import Node

from hotfire.deployment.shell.statements import text_of
from hotfire.deployment.shell.words import Words


class Write(NamedTuple):
    name: str
    text: str
    appends: bool


def written_by(command: Sequence[str], redirects: Sequence[Node], words: Callable[[str], Words]) -> Write | None:
    heredocs = [each for each in redirects if each.type == "heredoc_redirect"]
    every = [*redirects, *(inner for each in heredocs for inner in each.children_by_field_name("redirect"))]
    file = next((each for each in every if re.match(r">>? *(?!&|/dev/)[^ >]", text_of(each))), None)
    if file is None:
        return None
    match command:
        case ["cat"] if heredocs:
            parts = {child.type: text_of(child) for child in heredocs[0].children}
            text = parts.get("heredoc_body", "")
            if parts.get("heredoc_start", "").isidentifier():
                text = words('"' + re.sub(r'\$\([^)]*\)|\$\{[^}]*}|"', _escaped, text) + '"').as_one_value()
        case ["printf", "%s\\n", *lines]:
            text = "".join(f"{line}\n" for line in lines)
        case ["echo" | "printf", *said]:
            text = " ".join(word for word in said if word not in ("-e", "-n")).replace("\\n", "\n") + "\n"
        case _:
            return None
    name = words(text_of(file.child_by_field_name("destination"))).as_one_value()
    return Write(name, text, text_of(file).startswith(">>")) if name.strip("/.") else None


def _escaped(found: re.Match[str]) -> str:
    return '\\"' if found[0] == '"' else found[0]
