"""Turns nodes into the typed values that a struct's annotations ask for."""

import functools
import math
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from msgspec import Meta, inspect

from hotfire.common.text import suggest
from hotfire.common.typed_yaml.nodes import Node, Problems

T = TypeVar("T")

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def from_node(read: Callable[[Node], object]) -> Meta:
    """Annotates a field that has its own reader. The reader raises `ValueError` with the fix."""
    return Meta(extra={"read": read})


def from_text(parse: Callable[[str], object]) -> Meta:
    return from_node(lambda node: parse(text_of(node)))


def short_for(key: str) -> Meta:
    """Annotates a mapping for which one value may stand, as that of this key."""
    return Meta(extra={"short_for": key})


def text_of(node: Node) -> str:
    if isinstance(node.value, str):
        if "\0" in node.value:
            raise ValueError("holds a NUL character; remove it")
        return node.value
    found = "nothing" if node.value is None else "a list" if isinstance(node.value, list) else "a mapping"
    raise ValueError(f"expected one value and found {found}; put quotes around text that holds ': ' or braces")


def convert(node: Node, kind: type[T], key: str, problems: Problems) -> T | None:
    """The typed value, or None after adding to `problems`."""
    return cast("T | None", _convert(node, _type_info(kind), key, problems))


def field_converters(struct: type) -> dict[str, Callable[[Node, Problems], Any]]:
    info = cast("inspect.StructType", _type_info(struct))

    def converter(field: inspect.Field) -> Callable[[Node, Problems], Any]:
        return lambda node, problems: _convert(node, field.type, field.name, problems)

    return {field.name: converter(field) for field in info.fields}


def known_entries(node: Node, known: Iterable[str], key: str, problems: Problems) -> dict[str, Node]:
    """A mapping's entries, less the empty ones. Unknown keys are reported."""
    names = list(known)
    if node.value is not None and not isinstance(node.value, dict):
        problems.add(node.place, f"{key}: expected a mapping, with keys such as {', '.join(names[:4])}")
    for name, child in node.entries.items():
        if name not in names:
            problems.add(child.place, f"unknown key {name!r} in {key}; {suggest(name, names)}")
    return {name: child for name, child in node.entries.items() if name in names and child.value is not None}


_type_info: Callable[[Any], inspect.Type] = functools.cache(inspect.type_info)


def _convert(node: Node, info: inspect.Type, key: str, problems: Problems) -> Any:
    try:
        return _read(node, info, key, problems)
    except ValueError as error:
        problems.add(node.place, f"{key}: {error}")
        return None


def _read(node: Node, info: inspect.Type, key: str, problems: Problems) -> Any:
    match info:
        case inspect.Metadata(extra={"read": read}):
            return read(node)
        case inspect.Metadata(extra={"short_for": name}):
            return _read(
                Node({name: node}, node.place) if isinstance(node.value, str) else node, info.type, key, problems
            )
        case inspect.UnionType(types=types):
            return _read(node, next(t for t in types if not isinstance(t, inspect.NoneType)), key, problems)
        case inspect.StructType():
            return _struct(node, info, key, problems)
        case inspect.VarTupleType(item_type=item_type):
            items = tuple(_convert(item, item_type, key, problems) for item in node.items)
            return None if None in items else items
        case inspect.DictType(value_type=value_type):
            if not isinstance(node.value, dict):
                raise ValueError("expected a mapping, as in {name: value}")
            return {
                name: _convert(child, value_type, f"{key}.{name}", problems)
                for name, child in node.value.items()
                if child.value is not None or isinstance(value_type, inspect.AnyType)
            }
        case inspect.AnyType():
            return as_json(node)
    return _scalar(text_of(node), info)


def _struct(node: Node, info: inspect.StructType, key: str, problems: Problems) -> Any:
    fields = {field.name: field for field in info.fields}
    values = {
        name: _convert(child, fields[name].type, f"{key}.{name}", problems)
        for name, child in known_entries(node, fields, key, problems).items()
    }
    if missing := [name for name, field in fields.items() if field.required and name not in values]:
        raise ValueError(f"add the missing {' and '.join(missing)}")
    if any(value is None for value in values.values()):
        return None
    return info.cls(**values)


def _scalar(text: str, info: inspect.Type) -> Any:
    word = text.strip().lower()
    match info:
        case inspect.IntType(ge=least, le=most):
            if not re.fullmatch(r"[-+]?\d[\d_]{0,20}(\.0*)?", word):
                raise ValueError(f"{text!r} is not a whole number; write it like 8")
            number = int(word.partition(".")[0].replace("_", ""))
            if least is not None and number < least:
                raise ValueError(f"{number} is too small; the least is {least}")
            if most is not None and number > most:
                raise ValueError(f"{number} is too large; the most is {most}")
            return number
        case inspect.FloatType():
            return float(word)
        case inspect.BoolType():
            return _choose(word, _BOOLEANS)
        case inspect.EnumType(cls=members):
            return _choose(word, {member.value: member for member in members})
        case inspect.LiteralType(values=values):
            return _choose(word, {str(value): value for value in values})
    return text


def _choose(word: str, choices: dict[str, Any]) -> Any:
    if word not in choices:
        raise ValueError(f"{word!r} is not known; {suggest(word, choices)}")
    return choices[word]


def as_json(node: Node) -> Any:
    """A value that hotfire only passes on: numbers and booleans as in JSON, all else text."""
    if isinstance(node.value, dict):
        return {key: as_json(child) for key, child in node.value.items()}
    if isinstance(node.value, list):
        return [as_json(child) for child in node.value]
    if node.value is None or node.quoted:
        return node.value
    if node.value.lower() in ("true", "false"):
        return node.value.lower() == "true"
    if re.fullmatch(r"[-+]?\d{1,18}", node.value):
        return int(node.value)
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", node.value) and math.isfinite(float(node.value)):
        return float(node.value)
    return node.value
