"""Splits a command line into words as a shell would, without being one."""

import json
import re

from hotfire.common.shell_words import Tokenizer
from hotfire.common.typed_yaml.convert import text_of
from hotfire.common.typed_yaml.nodes import Node

_SPECIAL = re.compile(
    r"""(?P<continued> \\[ \t]*\r?\n | (?<!\S)\\(?:\s|$) | \\\s(?=[-{]) )
      | (?P<comment> (?<!\S)\#(?=[\s-]|$)[^\n]* | (?<![^\n])\#[^\n]* )
      | (?P<json> (?<![^\s=]) (?=\{\s*"|\[\s*["{]) . )
      | (?P<shell> \$[({A-Za-z_] | ` | && | (?<!\S)(?:\|\|?|&|\d?>>?|<)(?:\s|$|[/&]) | ;(?:\s|$)
                 | (?<!\S)(?:\d?>>?|&>)[\w.~/] | (?<!\S)~/ )""",
    re.VERBOSE | re.DOTALL,
)
_VARIABLE = re.compile(r"(?<!\\)\$[({]?[A-Za-z_]\w*")
_BEFORE_A_SCRIPT = re.compile(r"(?<!\S)-[a-z]*c\s+$")


def words_of(node: Node) -> tuple[str, ...]:
    """The words of a command. A list is taken word for word; a string is split."""
    if isinstance(node.value, list):
        for item in node.value:
            if not item.quoted and (two := re.fullmatch(r"(--[\w-]+) (.+)", text_of(item))):
                raise ValueError(f"{two[0]!r} would be one word; list {two[1]} and its value apart, or quote it")
        return tuple(text_of(item) for item in node.value)
    return split_command(text_of(node), has_comments=node.keeps_lines)


def split_command(line: str, *, has_comments: bool = False) -> tuple[str, ...]:
    """Splits a line into words.

    A comment, a backslash that continues a line and a no-break space are spaces. Bare JSON keeps its quotes.
    """
    return tuple(_MatrixWords(line, has_comments).all_words())


class _MatrixWords(Tokenizer):
    def __init__(self, text: str, has_comments: bool) -> None:
        super().__init__(text)
        self._has_comments = has_comments

    def read_special(self) -> bool:
        if (special := _SPECIAL.match(self.text, self.position)) is None:
            return False
        if special.lastgroup == "shell":
            raise _shell_syntax(special[0].strip())
        if special.lastgroup == "comment" and not self._has_comments:
            raise ValueError(
                "YAML joins these lines, so # would hide all that follows; start the block with |, or quote the #"
            )
        if special.lastgroup == "json":
            self.position = _end_of_json(self.text, special.start())
            self.add(self.text[special.start() : self.position])
        else:
            self.position = special.end()
            self.end_word()
        return True

    def unquote(self, text: str) -> str:
        is_script = _BEFORE_A_SCRIPT.search(self.text, max(0, self.position - 20), self.position)
        if not is_script and (variable := _VARIABLE.search(text)):
            raise _shell_syntax(variable[0])
        return super().unquote(text)


def _shell_syntax(text: str) -> ValueError:
    return ValueError(
        f"{text!r} is shell syntax, and no shell reads this; write the value itself, put single quotes "
        'around it to pass it on as it is, or use command: [sh, -c, "..."]'
    )


def _end_of_json(line: str, start: int) -> int:
    try:
        return json.JSONDecoder().raw_decode(line, start)[1]
    except (ValueError, RecursionError):
        raise ValueError(f"{line[start:][:40]!r} is not valid JSON; put single quotes around it") from None
