"""Fills in the words of one command, as bash does."""

import ast
import operator
import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from hotfire.common.shell_words import Tokenizer, UnclosedQuote
from hotfire.common.text import excerpt
from hotfire.deployment.gaps import as_the_shell_sees, has_gap, unknown, unset
from hotfire.deployment.shell.variables import Variables

_SPECIAL = re.compile(
    r"""(?P<joined> \\\n | \\\Z ) | (?P<comment> (?<!\S)\#[^\n]* ) | (?P<end> \n ) | (?P<quoted> \$?" )
      | \$'(?P<escaped> (?:\\.|[^'\\])* )' | (?P<reference> [$`] ) | (?P<home> (?<![^\s=])~(?=[/\s:]|$) )""",
    re.VERBOSE,
)
_IN_QUOTES = re.compile(r'\\([$`"\\\n])|[$`"]')
_PLAIN = re.compile(r"\$([A-Za-z_]\w*|[\d@*#?!$-])")
_BRACED = re.compile(r"([#!]?)([A-Za-z_]\w*|\d+|[@*#?!$-])(?:\[([^]]*)])?(:?[-=?+]|##?|%%?|//?|\^\^|,,|:|)(.*)", re.S)
_NESTING = re.compile(r"""\\.|\$[{(]|[()}"']""", re.S)
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Mod: operator.mod,
    ast.Div: operator.floordiv,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
# Cutting a pattern off a value tries each length.
_LONGEST_CUT_VALUE = 2000

# Gives what the commands in a `$(...)` would print.
OutputOf = Callable[[str], str]


class Words(Tokenizer):
    def __init__(self, text: str, variables: Variables, output_of: OutputOf, *, splits: bool = True) -> None:
        """Without `splits` a value stays one word, as in an assignment."""
        super().__init__(text)
        self._variables = variables
        self._output_of = output_of
        self._splits = splits

    def as_one_value(self) -> str:
        return " ".join(self.all_words())

    def _inner(self, text: str, *, splits: bool = False) -> "Words":
        return Words(text, self._variables, self._output_of, splits=splits)

    def read_special(self) -> bool:
        if (special := _SPECIAL.match(self.text, self.position)) is None:
            return False
        self.position = special.end()
        match special.lastgroup:
            case "end":
                self.end_command()
            case "quoted":
                self._read_quoted()
            case "escaped":
                self.add(special["escaped"].replace("\\n", "\n").replace("\\t", "\t").replace("\\'", "'"))
            case "reference":
                self._add_reference(special.start(), is_quoted=False)
            case "home":
                self.add(self._variables.get("HOME") or "~")
        return True

    def _read_quoted(self) -> None:
        is_only_a_list = re.compile(r'\$(@|\{@[^}]*}|\{\w+\[@][^}]*})"').match(self.text, self.position)
        if not is_only_a_list:
            self.add("")
        while found := _IN_QUOTES.search(self.text, self.position):
            if plain := self.text[self.position : found.start()]:
                self.add(plain)
            self.position = found.end()
            if found[0] == '"':
                return
            if found[1]:
                self.add(found[1].strip("\n"))
            else:
                self._add_reference(found.start(), is_quoted=True)
        raise UnclosedQuote

    def _add_items(self, items: list[str], *, splits: bool) -> None:
        for number, item in enumerate(re.split(r"\s+", " ".join(items)) if splits else items):
            if number:
                self.end_word()
            if item or not splits:
                self.add(item)

    def _add_reference(self, start: int, *, is_quoted: bool) -> None:
        text, splits = self.text, self._splits and not is_quoted
        if text.startswith("${", start):
            self._add_braced(self._read_up_to("}", start + 2), splits=splits)
        elif text.startswith("$((", start):
            expression = self._inner(self._read_up_to(")", start + 2)).as_one_value()
            number = calculate(expression, self._variables)
            self.add(unknown("$((...))") if number is None else str(number))
        elif text.startswith("$(", start):
            self._add_items([self._output_of(self._read_up_to(")", start + 2))], splits=splits)
        elif text[start] == "`":
            commands, closing, _ = text[start + 1 :].partition("`")
            self.position = start + 1 + len(commands + closing)
            self._add_items([self._output_of(commands)], splits=splits)
        elif plain := _PLAIN.match(text, start):
            self.position = plain.end()
            self._add_braced(plain[1], splits=splits)
        else:
            self.add("$")

    def _read_up_to(self, closing: str, start: int) -> str:
        awaited = [closing]
        for found in _NESTING.finditer(self.text, start):
            mark, is_quoted = found[0], awaited[-1] == '"'
            if mark == awaited[-1]:
                awaited.pop()
            elif awaited[-1] == "'":
                continue
            elif mark in ("${", "$(") or (not is_quoted and (mark == '"' or (mark in "'(" and awaited[-1] == ")"))):
                awaited.append({"{": "}", "(": ")"}.get(mark[-1], mark))
            if not awaited:
                self.position = found.end()
                return self.text[start : found.start()]
        raise ValueError(f"a {closing} is missing after a $; add it")

    def _add_braced(self, reference: str, *, splits: bool) -> None:
        if (parts := _BRACED.fullmatch(reference)) is None or (parts[5] and not parts[4]):
            self.add(unknown(excerpt(re.sub(r"\W+", "_", reference), 30)))
            return
        prefix, name, index, how, rest = parts.groups()
        is_list = index in ("@", "*") or name in ("@", "*")
        items = self._items(prefix, name, index)
        value = as_the_shell_sees(" ".join(items))
        is_set = bool(value) if how.startswith(":") or has_gap("".join(items)) else bool(items)
        if how.endswith("+") or (how.endswith(("-", "=")) and not is_set):
            items = self._inner(rest, splits=splits).all_words() if is_set == how.endswith("+") else []
            if how.endswith("="):
                self._variables.set(name, " ".join(items))
            self._add_items(items if splits or is_list else [" ".join(items)], splits=False)
            return
        if not items and not is_list:
            items = [unset(f"${name}" if name.isdecimal() else name)]
        elif how == ":" and is_list:
            items = self._sliced([""] * (name in "@*") + items, rest)
        elif how and how[-1] not in "-=?":
            edited = [self._edited(item, how, rest) for item in items]
            self._variables.note_derived(" ".join(items), edited)
            items = edited
        self._add_items(items if "@" in (name, index) else [" ".join(items)], splits=splits)

    def _items(self, prefix: str, name: str, index: str | None) -> list[str]:
        items = self._variables.items_of(name)
        if prefix == "!":
            return [unknown(name)] if index else self._variables.items_of("".join(items))
        if index not in (None, "@", "*"):
            place = calculate(self._inner(str(index)).as_one_value(), self._variables)
            items = [unknown(name)] if place is None else items[place:][:1]
        elif index is None and name not in "@*":
            items = items[:1]
        if prefix == "#":
            length = len(items) if index in ("@", "*") else len(as_the_shell_sees("".join(items)))
            return [unknown(name) if has_gap(as_the_shell_sees("".join(items))) else str(length)]
        return items

    def _sliced(self, items: list[str], span: str) -> list[str]:
        numbers = [calculate(self._inner(part).as_one_value(), self._variables) for part in span.split(":")]
        if None in numbers:
            return [unknown("a_slice")]
        return items[numbers[0] :][: numbers[1] if numbers[1:] else None]

    def _edited(self, value: str, how: str, rest: str) -> str:
        if has_gap(value):
            return value
        if how in ("^^", ",,"):
            return value.upper() if how == "^^" else value.lower()
        if how == ":":
            return "".join(self._sliced(list(value), rest))
        if how.startswith("/"):
            old, new = (self._inner(part).as_one_value() for part in [*re.split(r"(?<!\\)/", rest, maxsplit=1), ""][:2])
            if not old or re.search(r"[*?[]|^[#%]", old):
                return unknown("a_replacement")
            self._variables.spend(value.count(old) * len(new))
            return value.replace(old, new, -1 if how == "//" else 1)
        self._variables.spend(len(value) * 10)
        return _cut(value, how, self._inner(rest).as_one_value())


def _cut(value: str, how: str, pattern: str) -> str:
    if len(value) > _LONGEST_CUT_VALUE:
        return unknown("a_part")
    places = range(len(value) + 1)
    for place in places if how in ("#", "%%") else reversed(places):
        gone, kept = (value[:place], value[place:]) if how[0] == "#" else (value[place:], value[:place])
        if fnmatchcase(gone, pattern):
            return kept
    return value


def calculate(expression: str, variables: Variables) -> int | None:
    """The value of simple arithmetic, or None."""

    def value(node: ast.expr) -> int:
        match node:
            case ast.Constant(value=int(number)):
                return number
            case ast.Name(id=name):
                return int(variables.get(name) or 0)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -value(operand)
            case ast.BinOp(left, how, right) | ast.Compare(left, [how], [right]):
                if abs(result := int(_OPERATORS[type(how)](value(left), value(right)))) < 1 << 63:
                    return result
        raise ValueError

    try:
        return value(ast.parse(expression.strip(), mode="eval").body) if len(expression) < 200 else None
    except (ValueError, SyntaxError, KeyError, ZeroDivisionError):
        return None


def calculate_and_assign(expression: str, variables: Variables) -> int | None:
    """As `calculate`, for one that may set a variable."""
    expression = re.sub(r"^\s*(?:(\w+)([-+])\2|([-+])\3(\w+))\s*$", r"\1\4\2\3=1", expression)
    if not (found := re.fullmatch(r"\s*(\w+)\s*([-+*/%]?)=(?!=)(.*)", expression, re.S)):
        return calculate(expression, variables)
    name, how, rest = found.groups()
    number = calculate(f"{name}{how}({rest})" if how else rest, variables)
    variables.set(name, unknown(name) if number is None else str(number))
    return number
