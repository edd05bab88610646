"""The JSON Schema of a matrix, made from the types that read one."""

import json
from typing import Any

from msgspec import inspect

from hotfire.deployment.read import DeploymentKey
from hotfire.engines.catalog import engine_names
from hotfire.matrix.cell import KnownFailure
from hotfire.matrix.document import MATRIX_KEYS
from hotfire.matrix.settings import Settings

Schema = dict[str, Any]

# Any value may be a placeholder, and a number may be meant as text.
_SCALAR: Schema = {"type": ["string", "number", "boolean", "null"]}


def _one_or_many(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "array", "items": schema}]}


def _mapping(properties: Schema, *required: str) -> Schema:
    return {
        "type": ["object", "null"],
        "properties": properties,
        "additionalProperties": False,
        "required": list(required),
    }


def _suggesting(values: list[Any]) -> Schema:
    return {"anyOf": [{"enum": values}, {"type": ["string", "null"]}]}


def _of(info: inspect.Type) -> Schema:
    match info:
        case inspect.UnionType(types=types):
            return _of(types[0])
        case inspect.Metadata(extra={"short_for": _}, type=mapping):
            return {"anyOf": [_SCALAR, _of(mapping)]}
        case inspect.Metadata():
            return {"anyOf": [_one_or_many(_SCALAR), _mapping(dict.fromkeys(("min", "max"), _SCALAR))]}
        case inspect.StructType(fields=fields):
            return _mapping({field.name: _of(field.type) for field in fields})
        case inspect.VarTupleType(item_type=item):
            return _one_or_many(_of(item))
        case inspect.DictType(value_type=value):
            return {"type": ["object", "null"], "additionalProperties": _of(value)}
        case inspect.LiteralType(values=values):
            return _suggesting(list(values))
        case inspect.EnumType(cls=members):
            return _suggesting([member.value for member in members])
        case inspect.AnyType():
            return {}
    return _SCALAR


def schema_text() -> str:
    own = _of(inspect.type_info(Settings))["properties"] | {"engine": _suggesting(engine_names())}
    settings = {key: {"$ref": f"#/definitions/{key}"} for key in own}
    selector = {"type": "object", "additionalProperties": _one_or_many(_SCALAR)}
    named = _one_or_many({"anyOf": [_SCALAR, _mapping({"name": _SCALAR, **settings}, "name")]})
    properties = settings | {
        "name": _SCALAR,
        "deployment": {"anyOf": [_one_or_many(_SCALAR), _of(inspect.type_info(DeploymentKey))]},
        "versions": named,
        "models": named,
        "concurrency": _one_or_many(_SCALAR),
        "params": selector,
        "workload": _one_or_many(settings["workload"]),
        "overrides": _one_or_many(_mapping({"when": selector, **settings}, "when")),
        "exclude": _one_or_many(selector),
        "known_failures": _one_or_many(
            _mapping({"when": selector, **_of(inspect.type_info(KnownFailure))["properties"]}, "when")
        ),
    }
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A hotfire matrix",
        **_mapping({key: properties[key] for key in MATRIX_KEYS}),
        "patternProperties": {"^x-": {}},
        "definitions": own,
    }
    return json.dumps(schema, indent=1) + "\n"
