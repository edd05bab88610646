"""The one shell tokenizer: spaces, quotes and backslashes. A subclass says what `$`, `#` and the like mean to it."""

import re
from collections.abc import Iterator

_PIECE = re.compile(
    r"""(?P<gap> [ \t\r\n\xa0] )
      | '(?P<single>[^']*)' | "(?P<double>(?:\\.|[^"\\])*)"
      | \\(?P<escaped>.) | (?P<plain>[^'"\\])""",
    re.VERBOSE | re.DOTALL,
)


class UnclosedQuote(ValueError):
    def __init__(self) -> None:
        super().__init__("a quote is never closed; close it, or write the words as a list")


class Tokenizer:
    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0
        # Of the command at hand: where it began, its words, and the word that is being read.
        self.start = 0
        self.words: list[str] = []
        self.word: str | None = None
        self._command_has_ended = False

    def read_special(self) -> bool:
        """If something other than quotes and words stands at `position`, reads past it and gives True."""
        return False

    def unquote(self, text: str) -> str:
        """What stands between double quotes that begin at `position`."""
        return re.sub(r'\\(["\\])', r"\1", text)

    def add(self, text: str) -> None:
        self.word = (self.word or "") + text

    def end_word(self) -> None:
        if self.word is not None:
            self.words.append(self.word)
        self.word = None

    def end_command(self) -> None:
        self._command_has_ended = True

    def commands(self) -> Iterator[list[str]]:
        """The words of each command. One is read only when it is asked for, since an earlier one may set variables."""
        while self.position < len(self.text):
            if not self.words and self.word is None:
                self.start = self.position
            if not self.read_special():
                self._read_piece()
            if self._command_has_ended or self.position >= len(self.text):
                self.end_word()
                if self.words:
                    yield self.words
                self.words, self._command_has_ended = [], False

    def all_words(self) -> list[str]:
        return [word for words in self.commands() for word in words]

    def _read_piece(self) -> None:
        if (piece := _PIECE.match(self.text, self.position)) is None:
            raise UnclosedQuote
        kind = str(piece.lastgroup)
        if kind == "gap":
            self.end_word()
        elif kind == "double":
            self.add(self.unquote(piece[kind]))
        else:
            self.add(piece[kind])
        self.position = piece.end()


def split_words(text: str) -> list[str]:
    """With nothing expanded and nothing refused."""
    return Tokenizer(text).all_words()
