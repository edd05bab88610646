"""Answers `[ ... ]` and `[[ ... ]]` where the text allows. None means that only running it would tell."""

import operator
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

import re2

from hotfire.deployment.gaps import as_the_shell_sees, is_unknown

_COMPARISONS = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_OF_A_FILE = re.compile(r"-[efdrswxL]")

Exists = Callable[[str], bool | None]


def holds(words: Sequence[str], exists: Exists) -> bool | None:
    if "(" in words:
        return None
    for joints, deciding in ((("||", "-o"), True), (("&&", "-a"), False)):
        if at := next((at for at, word in enumerate(words[:-1]) if word in joints), None):
            sides = holds(words[:at], exists), holds(words[at + 1 :], exists)
            return deciding if deciding in sides else None if None in sides else not deciding
    if words[1:] and words[0] == "!":
        answer = holds(words[1:], exists)
        return None if answer is None else not answer
    return None if any(map(is_unknown, words)) else _compare(list(map(as_the_shell_sees, words)), exists)


def _compare(words: list[str], exists: Exists) -> bool | None:
    match words:
        case []:
            return False
        case [value] | ["-n", value]:
            return bool(value)
        case ["-z", value]:
            return not value
        case [test, path] if _OF_A_FILE.fullmatch(test):
            return bool(path) and exists(path)
        case [left, "=" | "==" | "!=" as how, right]:
            return fnmatchcase(left, right) != (how == "!=")
        case [left, "=~", pattern]:
            return _matches(left, pattern)
        case [left, how, right] if how in _COMPARISONS and re.fullmatch(r"-?\d{1,18} -?\d{1,18}", f"{left} {right}"):
            return bool(_COMPARISONS[how](int(left), int(right)))
    return None


def _matches(text: str, pattern: str) -> bool | None:
    quiet = re2.Options()
    quiet.log_errors = False
    try:
        return bool(re2.search(pattern, text, quiet))
    except re2.error:
        return None
