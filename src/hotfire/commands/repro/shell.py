"""Words for a shell script: quoted, but for the parts that the script's own variables stand for."""

import re
import shlex
from collections.abc import Sequence

from hotfire.common.redaction import MASK
from hotfire.common.redaction.names import is_secret_name

_MASK = re.escape(MASK)
_ANY_KEY = '"${API_KEY:?set API_KEY to any key}"'
_OF_A_URL = '"${URL_SECRET:?set URL_SECRET to the login or the token of the URL in this script}"'


class Quoter:
    def __init__(self) -> None:
        self._variables: dict[str, str] = {}

    def replace(self, pattern: str, variable: str) -> None:
        self._variables[pattern] = f'"${variable}"'

    def word(self, text: str, before: str = "") -> str:
        """`before` is the word before it, which may be the flag of a value that was masked."""
        flag = before if text == MASK else text.removesuffix(f"={MASK}")
        variables = self._variables | {_MASK: _OF_A_URL if "://" in text else _value_of(flag)}
        pieces = re.split(f"({'|'.join(variables)})", text)
        quoted = (
            next((value for pattern, value in variables.items() if re.fullmatch(pattern, piece)), None)
            or shlex.quote(piece)
            for piece in pieces
            if piece
        )
        return "".join(quoted) or "''"

    def words(self, texts: Sequence[str]) -> str:
        return " ".join(map(self.word, texts, ["", *texts]))


def _value_of(flag: str) -> str:
    """What stands for a flag's masked value. Any key will do for the engine's own."""
    if not re.fullmatch(r"--?[A-Za-z][\w-]*", flag) or is_secret_name(flag):
        return _ANY_KEY
    name = "VALUE_OF_" + flag.lstrip("-").replace("-", "_").upper()
    return f'"${{{name}:?set {name} to the value of {flag}}}"'
