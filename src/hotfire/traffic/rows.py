"""Takes a file apart into rows, by what it holds and in little memory: JSON, JSON Lines, a table, YAML or text."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

import ijson
import webencodings

from hotfire.common.errors import UserError
from hotfire.common.typed_yaml.convert import as_json
from hotfire.common.typed_yaml.nodes import Node, Problems
from hotfire.common.typed_yaml.read import read_documents
from hotfire.common.units import KIB, MIB, format_size
from hotfire.traffic.names import is_header, names, plain_name

# Each with its place: a line, or words such as " item 3".
Rows = Iterator[tuple[int | str, Any]]

SHAPES = 'write each line like {"prompt": "..."} or {"messages": [{"role": "user", "content": "..."}]}'
_LONGEST_ROW = 32 * MIB
_HEAD = 256 * KIB
_MOST_TITLE_LINES = 20
_MOST_TITLE_LINES_IN_TEXT = 3
_SEPARATORS = ",;\t|"
_LIKE_JSON = re.compile(r"""\s*(\{\s*["']|\[\s*(\{|\[\s*\{|"([^"\\]|\\.)*"\s*(,|]\s*$)))""")
_SURROGATE = re.compile(r"(?i)(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w")
_UNFINISHED_ESCAPE = re.compile(r"(?i)\\(u\w{0,3}|ud[89ab]\w\w)?\Z")
_LIKE_YAML = re.compile(r"(?:(?:#.*|---|\w+:)?[ \t]*[\r\n])*+ *- ")


def rows_of(path: Path) -> Rows:
    try:
        with path.open("rb") as file:
            start = file.peek(64)[:64]
            _refuse_unreadable(start, path)
            encoding = webencodings.decode(start, "utf-8")[1].codec_info.name
            with io.TextIOWrapper(file, encoding, newline="") as text:
                try:
                    yield from _File(path, text).rows()
                except UnicodeDecodeError as error:
                    line = _line_at(path, file.tell() - len(error.object) + error.start)
                    raise UserError(f"{path}:{line}: is not UTF-8; save it as UTF-8") from None
    except OSError as error:
        raise UserError(f"{path}: the prompts cannot be read ({error.strerror}); check the path") from None


def _refuse_unreadable(start: bytes, path: Path) -> None:
    opening = start.lstrip().lower()
    for kind in names().unreadable:
        if any(opening.startswith(each.encode("latin-1").lower()) for each in kind.starts):
            raise UserError(f"{path}: {kind.fix}")


def _line_at(path: Path, offset: int) -> int:
    with path.open("rb") as file:
        return 1 + sum(file.read(min(MIB, offset - done)).count(b"\n") for done in range(0, offset, MIB))


class _File:
    def __init__(self, path: Path, text: TextIO) -> None:
        self._path = path
        self._text = text
        self._head = text.read(_HEAD).removeprefix("\ufeff")
        text.seek(0)
        if text.read(1) != "\ufeff":
            text.seek(0)

    def rows(self) -> Rows:
        head, suffix = self._head, self._path.suffix.lower()
        # UTF-16 with no byte order mark reads as UTF-8 with a NUL after each letter.
        if "\0" in head:
            line = head.count("\n", 0, head.index("\0")) + 1
            raise UserError(f"{self._path}:{line}: is not UTF-8 text; save it as UTF-8")
        if not head.strip():
            return iter(())
        if suffix in (".yaml", ".yml"):
            return self._yaml_rows(self._yaml_items())
        if _LIKE_JSON.match(head):
            return self._json()
        if header := self._find_header(is_table=suffix in (".csv", ".tsv")):
            return self._table(*header)
        if suffix in (".jsonl", ".ndjson", ".json"):
            return self._json()
        if suffix in (".csv", ".tsv") or self._is_unknown_table():
            raise UserError(
                f"{self._path}:1: this table has no column of prompts or of their lengths; "
                "name one in its first line: prompt, or input_tokens and output_tokens"
            )
        if _LIKE_YAML.match(head):
            # A list with dashes may as well be text, with a colon in some of its lines.
            with suppress(UserError):
                items = self._yaml_items()
                if all(isinstance(item.value, str) or is_header(item.entries) for item in items):
                    return self._yaml_rows(items)
        return ((number, line.strip()) for number, line in self._lines() if line.strip())

    def _lines(self) -> Iterator[tuple[int, str]]:
        for number, line in enumerate(iter(lambda: self._text.readline(_LONGEST_ROW), ""), 1):
            if len(line) == _LONGEST_ROW:
                raise UserError(f"{self._path}:{number}: is over {format_size(_LONGEST_ROW)} long; shorten that line")
            yield number, line

    def read(self, size: int) -> bytes:
        """The text as UTF-8 for ijson, which cannot take half of a surrogate pair."""
        text = self._text.read(size)
        while _UNFINISHED_ESCAPE.search(text[-11:]) and (more := self._text.read(1)):
            text += more
        return (_SURROGATE.sub(lambda found: found[1] or "?", text) if "\\ud" in text.lower() else text).encode()

    def _json(self) -> Rows:
        prefix = None if self._starts_with_a_row() else self._array_of_rows()
        if prefix is None and self._has_a_value_on_each_line():
            return self._json_lines()
        return self._json_values(prefix or "")

    def _starts_with_a_row(self) -> bool:
        """Whether a list in the first object is a row's own, and not all the rows."""
        try:
            first, end = json.JSONDecoder().raw_decode(head := self._head.lstrip())
        except (ValueError, RecursionError):
            return False
        others = (key for key in first if plain_name(key) not in names().wrappers) if isinstance(first, dict) else ()
        return isinstance(first, dict) and (bool(head[end:].strip()) or is_header(others))

    def _array_of_rows(self) -> str | None:
        """Where the rows are if one JSON value holds them all, as ijson names it."""
        with suppress(ijson.JSONError, UnicodeError):
            for prefix, event, value in ijson.parse(io.BytesIO(self._head.encode()), buf_size=64):
                if event == "start_array" and plain_name(prefix) in names().wrappers and "." not in prefix:
                    return f"{prefix}.item"
                # A list of messages is one row.
                if (prefix, event, value) == ("item", "map_key", "role") or (prefix, event) == ("", "end_map"):
                    return None
                if prefix == "item" and event not in ("start_map", "map_key"):
                    return "item"
        return "item" if self._head.lstrip().startswith("[") else None

    def _has_a_value_on_each_line(self) -> bool:
        first = re.split(r"[\r\n]", self._head.lstrip(), maxsplit=1)[0].rstrip()
        return not first.endswith(("{", "[", ","))

    def _json_lines(self) -> Rows:
        for number, line in self._lines():
            if line.strip():
                try:
                    yield number, json.loads(line)
                except (ValueError, RecursionError) as error:
                    why = f" ({error.msg} at column {error.colno})" if isinstance(error, json.JSONDecodeError) else ""
                    why = " (JSON has no comments)" if line.lstrip().startswith(("#", "//")) else why
                    raise UserError(f"{self._path}:{number}: is not JSON{why}; {SHAPES}") from None

    def _json_values(self, prefix: str) -> Rows:
        number = 0
        try:
            for number, value in enumerate(ijson.items(self, prefix, use_float=True, multiple_values=True), 1):
                yield f" item {number}", value
        except ijson.JSONError as error:
            why = str(error).removeprefix("b'").replace("\\n", "\n").partition("\n")[0].rstrip(". ")
            place = f"after item {number}" if number else "near its start"
            raise UserError(f"{self._path}: is not JSON {place} ({why}); correct it, or fetch it again") from None

    def _first_lines(self) -> list[str]:
        return list(itertools.islice(io.StringIO(self._head, newline=""), _MOST_TITLE_LINES))

    def _find_header(self, *, is_table: bool) -> tuple[int, str] | None:
        """The number of lines above the header, and the separator. `is_table` is what the file's name says."""
        lines, found = self._first_lines(), []
        for above, line in enumerate(lines):
            for separator in _SEPARATORS:
                cells = _cells_of(line, separator)
                has_rows = any(separator in below for below in lines[above + 1 :])
                if is_table:
                    fits = len(cells) == 1 or has_rows or above == len(lines) - 1
                else:
                    # Further down, a line like a header is one of the prompts.
                    is_near_top = above <= _MOST_TITLE_LINES_IN_TEXT and len(lines) > 2 * above
                    is_first = not "".join(lines[:above]).strip()
                    is_placed = is_first if len(cells) == 1 else has_rows and (is_first or is_near_top)
                    fits = is_placed and _are_names(cells, line)
                if fits and is_header(cell for cell in cells if is_table or _is_name(cell)):
                    # A title may be a word such as Prompts, above the real header.
                    has_one_column = sum(map(bool, cells)) < 2
                    found.append((has_one_column, above, -len(cells), separator))
        if not found:
            return None
        _, above, _, separator = min(found)
        return above, separator

    def _is_unknown_table(self) -> bool:
        header, *rows = self._first_lines()
        return any(
            re.fullmatch(rf"\w+({re.escape(separator)}\w+)+", header.strip())
            and any(rows)
            and all(separator in row for row in rows if row.strip())
            for separator in _SEPARATORS
        )

    def _table(self, above: int, separator: str) -> Rows:
        csv.field_size_limit(_LONGEST_ROW)
        lines = (line for _, line in itertools.islice(self._lines(), above, None))
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        header = [cell.strip() for cell in next(reader)]
        number = above + 2
        try:
            for cells in reader:
                if len(header) == 1:
                    cells = [f"{separator} ".join(cells)]
                if any(cell.strip() for cell in cells[len(header) :]):
                    raise csv.Error(f"it has more than the {len(header)} values of the header")
                values = [cell.strip() for cell in cells]
                is_total = values[1:] and re.fullmatch(r"(?i)(grand )?(total|sum):?", values[0])
                if any(values) and values != header and not is_total:
                    yield number, dict(itertools.zip_longest(header, values[: len(header)], fillvalue=""))
                number = above + reader.line_num + 1
        except csv.Error as error:
            fix = f"put quotes around text that holds {separator!r} or a quote, and double each quote inside"
            raise UserError(f"{self._path}:{number}: this row cannot be read ({error}); {fix}") from None

    def _yaml_items(self) -> list[Node]:
        problems, items = Problems(), []
        for document in read_documents(self._path, problems):
            wrapped = (node for key, node in document.entries.items() if plain_name(key) in names().wrappers)
            items += next(wrapped, document).items
        problems.raise_if_any()
        return items

    def _yaml_rows(self, items: list[Node]) -> Rows:
        for item in items:
            if item.value is not None:
                yield item.place.line, item.value if isinstance(item.value, str) else as_json(item)


def _cells_of(line: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return []


def _are_names(cells: list[str], line: str) -> bool:
    """Whether they are no sentence, which has a space after its commas."""
    most_words = 1 if ", " in line else 3
    return all(len(cell.split()) <= most_words and "?" not in cell for cell in cells)


def _is_name(cell: str) -> bool:
    return bool(re.fullmatch(r"[\w ()-]+", cell.strip()))
