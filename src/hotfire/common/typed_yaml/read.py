"""Reads YAML into nodes, within limits that keep a runaway file from costing time or memory."""

import re
from pathlib import Path
from typing import TypeVar

import msgspec
import webencodings
import yaml

from hotfire.common.errors import UserError
from hotfire.common.typed_yaml.nodes import Node, Place, Problems
from hotfire.common.units import KIB, format_size

MOST_BYTES = 512 * KIB
MOST_DEPTH = 40
MOST_VALUES = 50_000
MOST_EXPANDED_BYTES = 4 * MOST_BYTES

T = TypeVar("T")

_TOO_DEEP = f"nested over {MOST_DEPTH} levels deep; flatten it"
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_table(path: Path, kind: type[T]) -> T:
    """A data file that ships with hotfire. It needs neither the limits nor the line numbers of a user's file."""
    return msgspec.convert(yaml.load(path.read_bytes(), _Loader), kind)


def read_documents(path: Path, problems: Problems) -> list[Node]:
    return parse_documents(read_bytes(path), str(path), problems)


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}); check the path") from None
    if len(data) > MOST_BYTES:
        raise UserError(f"{path}: is over the limit of {format_size(MOST_BYTES)}; is it the right file?")
    return data


def parse_documents(data: bytes | str, source: str, problems: Problems) -> list[Node]:
    try:
        _refuse_excess(data, source)
        builder = _Builder(source, problems)
        documents = [builder.build(node) for node in yaml.compose_all(data, _Loader)]
    except yaml.MarkedYAMLError as error:
        raise UserError(_explain(error, webencodings.decode(_as_bytes(data), "utf-8")[0], source)) from None
    except yaml.reader.ReaderError as error:
        line = _as_bytes(data)[: error.position].count(b"\n") + 1
        raise UserError(f"{source}:{line}: is not text ({error.reason}); save it as UTF-8") from None
    return [document for document in documents if document.value is not None]


def _as_bytes(data: bytes | str) -> bytes:
    return data if isinstance(data, bytes) else data.encode()


def _refuse_excess(data: bytes | str, source: str) -> None:
    """Raises `UserError` for a file that is too deep or too large.

    The composer recurses in C and builds everything, so depth and size have to be checked before it runs.
    """
    depth = values = 0
    for event in yaml.parse(data, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        values += isinstance(event, yaml.NodeEvent)
        if (depth > MOST_DEPTH or values > MOST_VALUES) and event.start_mark:
            problem = _TOO_DEEP if depth > MOST_DEPTH else f"the file is over {MOST_VALUES:,} values; split it"
            raise UserError(f"{source}:{event.start_mark.line + 1}: {problem}")


def _explain(error: yaml.MarkedYAMLError, text: str, source: str) -> str:
    mark = error.problem_mark or error.context_mark
    number = mark.line + 1 if mark else 1
    line = "".join(text.split("\n")[number - 1 : number])
    if "nesting depth" in str(error.problem):
        return f"{source}:{number}: {_TOO_DEEP}"
    if re.match(r"[ -]*\t", line):
        return f"{source}:{number}: a tab indents this line; use spaces"
    if line.startswith("```"):
        return f"{source}:{number}: this line is Markdown's fence and not YAML; remove it"
    if pasted := re.search(":\xa0|^ *\xa0", text, re.M):
        number = text.count("\n", 0, pasted.start()) + 1
        return f"{source}:{number}: a no-break space stands here, as from a web page; type a plain space"
    start = error.context_mark
    context = f" ({error.context} from line {start.line + 1})" if error.context and start else ""
    return (
        f"{source}:{number}: not valid YAML: {error.problem}{context}; check the indentation, "
        "and put quotes around a value that holds ': ' or starts with one of { [ > * & @"
    )


class _Builder:
    def __init__(self, source: str, problems: Problems) -> None:
        self._source = source
        self._problems = problems
        self._values = 0
        self._characters = 0

    def _place(self, node: yaml.Node) -> Place:
        return Place(self._source, node.start_mark.line + 1)

    def build(self, node: yaml.Node, place: Place | None = None, depth: int = 0) -> Node:
        place = place or self._place(node)
        self._values += 1
        self._characters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        if self._values > MOST_VALUES or depth > MOST_DEPTH or self._characters > MOST_EXPANDED_BYTES:
            raise UserError(
                f"{place}: with its aliases expanded, the file is over {MOST_VALUES:,} values, "
                f"{format_size(MOST_EXPANDED_BYTES)} or {MOST_DEPTH} levels; use fewer aliases"
            )
        if node.tag.startswith("!"):
            self._problems.add(place, f"YAML reads {node.tag} as a tag; put quotes around a value that starts with !")
        if isinstance(node, yaml.ScalarNode):
            is_null = node.tag.endswith(":null")
            return Node(None if is_null else node.value, place, quoted=bool(node.style), keeps_lines=node.style == "|")
        if isinstance(node, yaml.SequenceNode):
            return Node([self.build(item, depth=depth + 1) for item in node.value], place)
        if name := _unquoted_placeholder(node):
            return Node(f"{{{name}}}", place)
        return Node(self._entries(node, depth + 1), place)

    def _entries(self, mapping: yaml.Node, depth: int) -> dict[str, Node]:
        inherited: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for key, value in mapping.value:
            place = self._place(key)
            if not isinstance(key, yaml.ScalarNode):
                self._problems.add(place, "a key must be plain text; put quotes around it")
            elif key.tag.endswith(":merge"):
                for parent in self.build(value, depth=depth).items:
                    inherited = parent.entries | inherited
            elif value.value == "" and not key.style and (joined := re.fullmatch(r"([\w.-]+):(.+)", key.value)):
                self._problems.add(place, f"{key.value} is a key with no value; write {joined[1]}: {joined[2]}")
            elif key.value in own:
                first = own[key.value].place.line
                self._problems.add(place, f"{key.value!r} is repeated (first on line {first}); keep one")
            else:
                own[key.value] = self.build(value, place, depth)
        return inherited | own


def _unquoted_placeholder(mapping: yaml.Node) -> str | None:
    """The name in a placeholder that has no quotes. YAML reads `gpus: {tp}` as a mapping with one empty key."""
    if len(mapping.value) != 1 or not getattr(mapping, "flow_style", False):
        return None
    key, value = mapping.value[0]
    is_bare = isinstance(key, yaml.ScalarNode) and value.value == "" and value.tag.endswith(":null")
    return str(key.value) if is_bare and mapping.end_mark.index - key.end_mark.index == 1 else None
