"""Reads the plain part of the shell's language: words, quotes, variables and assignments. Anything more is refused."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from hotfire.common.shell_words import Tokenizer, UnclosedQuote
from hotfire.common.text import excerpt
from hotfire.deployment.variables import Variables

_SPECIAL = re.compile(
    r"""(?P<gap> \\[ \t]*\n | \\\Z | (?<!\S)\\[ ](?=\s*-) | (?<!\S)(?:\#[^\n]* | `\#[^`\n]*` | 2>&1) )
      | (?P<end> \n | && | ; | &(?=[ \t]*(?:\n|$)) )
      | (?P<variable> \$ ) | (?P<home> (?<![^\s=])~(?=[/\s:]|$) )
      | (?P<placeholder> (?<==)<[\w -]+> )
      | (?P<refused> [|&<>()`] )""",
    re.VERBOSE,
)
_IN_QUOTES = re.compile(r'\\([$`"\\\n])|[$`]')
_KNOWN_OUTPUT = re.compile(r"\$\(\s*(pwd|id -u|id -g)\s*\)")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.S)


class Script(ValueError):
    """Only running it would tell what it does. The argument is the part that shows this."""


class ScriptCommand(NamedTuple):
    number: int
    words: list[str]
    # The variables that it and the lines before it have exported.
    exported: dict[str, str]


def commands_in(text: str, variables: Variables) -> Iterator[ScriptCommand]:
    """Each command, less `set`, `export` and assignments, which only change `variables`."""
    exported: dict[str, str] = {}
    for number, words in _lines(text, variables):
        is_export = words[0] == "export"
        words, assigned = words[is_export:], dict[str, str]()
        while words and ((found := _ASSIGNMENT.fullmatch(words[0])) or words[0] in ("exec", "env")):
            assigned |= {found[1]: found[2]} if found else {}
            words = words[1:]
        if is_export or not words:
            variables.values |= assigned
            names = [*assigned, *words] if is_export else assigned.keys() & exported.keys()
            exported |= {name: variables.values[name] for name in names if name in variables.values}
        elif words[0] != "set":
            yield ScriptCommand(number, words, exported | assigned)


def _lines(text: str, variables: Variables) -> Iterator[tuple[int, list[str]]]:
    script = _ScriptWords(text, variables)
    try:
        for words in script.commands():
            yield text.count("\n", 0, script.start) + 1, words
    except UnclosedQuote:
        raise Script("a quote that is never closed") from None


class _ScriptWords(Tokenizer):
    def __init__(self, text: str, variables: Variables) -> None:
        super().__init__(text)
        self._variables = variables

    def read_special(self) -> bool:
        if (special := _SPECIAL.match(self.text, self.position)) is None:
            return False
        self.position = special.end()
        match special.lastgroup:
            case "gap":
                self.end_word()
            case "end":
                self.end_command()
            case "variable":
                value, self.position = _value_at(self.text, special.start(), self._variables)
                self._add_value(value)
            case "home":
                self.add(self._variables.values.get("HOME", "~"))
            case "placeholder":
                self.add(special[0])
            case _:
                raise Script(excerpt(self.text[special.start() :].partition(" ")[0], 20))
        return True

    def _add_value(self, value: str) -> None:
        """Outside quotes, a shell splits a value into words, unless it is being assigned."""
        only_assignments = all(word == "export" or _ASSIGNMENT.match(word) for word in self.words)
        is_assigned = only_assignments and _ASSIGNMENT.match(self.word or "")
        for number, part in enumerate([value] if is_assigned else re.split(r"\s+", value)):
            if number:
                self.end_word()
            if part:
                self.add(part)

    def unquote(self, text: str) -> str:
        return _in_double_quotes(text, self._variables)


def _value_at(text: str, start: int, variables: Variables) -> tuple[str, int]:
    if known := _KNOWN_OUTPUT.match(text, start):
        outputs = {"pwd": variables.values.get("PWD", "."), "id -u": os.getuid(), "id -g": os.getgid()}
        return str(outputs[known[1]]), known.end()
    if re.match(r"`|\$[(@*\d]", text[start : start + 2]):
        raise Script(excerpt(text[start:].partition(" ")[0], 20))
    return variables.read(text, start)


def _in_double_quotes(text: str, variables: Variables) -> str:
    parts, position = [], 0
    while found := _IN_QUOTES.search(text, position):
        value, end = (found[1].strip("\n"), found.end()) if found[1] else _value_at(text, found.start(), variables)
        parts += [text[position : found.start()], value]
        position = end
    return "".join(parts) + text[position:]
