"""The probes of a cell: the shipped ones and the user's, read from their files, and the requests that they make."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from hotfire.common.errors import UserError
from hotfire.common.files import beside, fingerprint
from hotfire.common.typed_yaml.convert import convert, from_text
from hotfire.common.typed_yaml.nodes import Problems
from hotfire.common.typed_yaml.read import read_documents
from hotfire.common.typed_yaml.types import Pattern
from hotfire.features.probes import dialects
from hotfire.matrix.cell import Cell
from hotfire.matrix.settings import FURTHER_PARTS
from hotfire.records.probes import ProbeResult

CHAT, COMPLETIONS, EMBEDDINGS = "/v1/chat/completions", "/v1/completions", "/v1/embeddings"
_RANKING_PATHS = ("/v1/rerank", "/v1/score")
_SHIPPED = Path(__file__).with_name("api.yaml")
_MOST_PROBES = 200
_USUAL_TOKENS = 8
_TOO_LONG = "long_prompt"
_MOST_TIMES = 25_000_000


def _parse_path(text: str) -> str:
    if not re.fullmatch(r"/[!-~]*", text):
        raise ValueError(f"{text!r} is not a route; write it like {CHAT}")
    return text


class Expect(Struct, frozen=True, omit_defaults=True):
    refused: bool = False
    metrics: bool = False
    choices: Annotated[int, Meta(ge=1)] | None = None
    has: tuple[str, ...] = ()
    most_tokens: Annotated[int, Meta(ge=1)] | None = None
    answers: bool = False
    lacks: tuple[str, ...] = ()
    matches: Pattern | None = None
    top_logprobs: Annotated[int, Meta(ge=1)] | None = None
    json: dict[str, Any] | None = None
    calls: Annotated[int, Meta(ge=0)] | None = None
    function: str | None = None
    arguments: dict[str, Any] | None = None
    items: Annotated[int, Meta(ge=1)] | None = None
    repeats: bool = False
    as_unstreamed: bool = False


class ApiProbe(Struct, frozen=True):
    name: str
    path: Annotated[str, from_text(_parse_path)] = CHAT
    # Each is one try. Several are for a probe whose result may depend on the model.
    prompts: tuple[str, ...] = ()
    times: Annotated[int, Meta(ge=1, le=1_000_000)] = 1
    builds_on: str | None = None
    body: dict[str, Any] = {}
    expect: Expect = Expect()

    @property
    def generates(self) -> bool:
        return self.path in (CHAT, COMPLETIONS) or (self.path in dialects.PATHS and bool(self.prompts))

    @property
    def asks_for_logprobs(self) -> bool:
        return bool(self.body.get("logprobs"))

    @property
    def asks_for_a_grammar(self) -> bool:
        """Whether the server has to constrain its output, as it does for a schema or a forced tool call."""
        return bool(self.body.get("response_format")) or self.body.get("tool_choice") not in (None, "auto", "none")

    def path_for(self, metrics_path: str) -> str:
        return metrics_path if self.path == "/metrics" else self.path

    def requests(self, common: Mapping[str, Any]) -> list[dict[str, Any] | None]:
        """The body of each try, or None for a GET. `common` is what the server wants in every request."""
        if not self.body and not self.prompts:
            return [None]
        if not self.generates:
            return [{"model": common.get("model"), **self.body}]
        if self.path in dialects.PATHS:
            requests = (dialects.greedy_request(self.path, prompt * self.times) for prompt in self.prompts)
            return [{"model": common.get("model"), **request, **self.body} for request in requests]
        length = {} if "max_completion_tokens" in self.body else {"max_tokens": _USUAL_TOKENS}
        fixed = {**common, "temperature": 0, **length, **self.body}
        return [fixed | prompt_field(self.path, prompt * self.times) for prompt in self.prompts] or [fixed]


def prompt_field(path: str, text: str) -> dict[str, Any]:
    return {"messages": [{"role": "user", "content": text}]} if path == CHAT else {"prompt": text}


def shipped_probes() -> dict[str, ApiProbe]:
    return {probe.name: probe for probe in _read(_SHIPPED)}


def probe_behind(result: ProbeResult) -> ApiProbe | None:
    """The probe that gave a stored result. None for a shipped one that has changed since."""
    if result.definition:
        return msgspec.convert(result.definition, ApiProbe)
    probe = shipped_probes().get(result.name)
    return probe if probe and fingerprint(probe) == result.asked else None


def probes_of(cell: Cell) -> list[ApiProbe]:
    """What the cell's engine is sent, the user's own first. Raises `UserError` for a mistake in a file."""
    settings, probes = cell.settings.probes, dict[str, ApiProbe]()
    for path in (*(beside(cell.folder, name) for name in settings.files), _SHIPPED) if settings.enabled else ():
        for probe in _read(path):
            # The user's replaces a shipped one of its name.
            if probes.setdefault(probe.name, probe) is not probe and path != _SHIPPED:
                raise UserError(f"{path}: the probe {probe.name!r} is there twice; rename one")
    return [probe for probe in probes.values() if probe.name not in settings.skip and _is_safe_for(cell, probe)]


def suits(probe: ApiProbe, pooled: str | None) -> bool:
    """Whether a server of this kind is sent it. The user's own go to any."""
    if shipped_probes().get(probe.name) != probe:
        return True
    if probe.path in _RANKING_PATHS:
        return pooled is not None
    return not (pooled and probe.generates) and not (pooled == "rerank" and probe.path == EMBEDDINGS)


def _is_safe_for(cell: Cell, probe: ApiProbe) -> bool:
    # What a server has to refuse may also kill it, which only one of hotfire's own can afford.
    if probe.expect.refused and not cell.backend.can_take_harm:
        return False
    if shipped_probes().get(probe.name) != probe:
        return True
    return (cell.may_ask_for_logprobs or not probe.asks_for_logprobs) and (
        cell.may_ask_for_grammars or not probe.asks_for_a_grammar
    )


def overflowing(probe: ApiProbe, context_tokens: int | None) -> ApiProbe:
    """The probe as it is sent. The shipped one with a prompt that is too long gets twice this engine's context."""
    if not (context_tokens and probe == shipped_probes()[_TOO_LONG]):
        return probe
    return replace(probe, times=min(2 * context_tokens, _MOST_TIMES))


def probe_names(cell: Cell) -> list[str]:
    """Those of the shipped probes and of the user's, whether or not they are sent."""
    own = (probe for name in cell.settings.probes.files for probe in _read(beside(cell.folder, name)))
    return [*shipped_probes(), *(probe.name for probe in own)]


def probes_id_of(cell: Cell) -> str:
    settings = cell.settings.probes
    further = settings.budget, [part for part in FURTHER_PARTS if part in settings.skip]
    return fingerprint(settings.asks_questions, cell.may_ask_for_logprobs, probes_of(cell), further)


@functools.cache
def _read(path: Path) -> list[ApiProbe]:
    problems = Problems()
    nodes = [node for document in read_documents(path, problems) for node in document.items]
    if not 0 < len(nodes) <= _MOST_PROBES:
        raise UserError(
            f"{path}: holds {len(nodes)} probes; list 1 to {_MOST_PROBES}, each like {{name: a, prompts: Hi}}"
        )
    probes = [(node, convert(node, ApiProbe, "a probe", problems)) for node in nodes]
    for node, probe in probes:
        if probe and (mistake := _mistake_in(probe, is_shipped=path == _SHIPPED)):
            problems.add(node.place, f"the probe {probe.name!r} {mistake}")
    problems.raise_if_any()
    return [probe for _, probe in probes if probe]


def _mistake_in(probe: ApiProbe, *, is_shipped: bool) -> str | None:
    if probe.generates and not (probe.prompts or probe.body):
        return "asks nothing; add prompts or a body"
    if probe.prompts and not probe.generates:
        return "has prompts, which only completions and the chat APIs take; put its input in body"
    for schema in () if is_shipped else filter(None, (probe.expect.json, probe.expect.arguments)):
        import jsonschema  # Slow to import.

        try:
            jsonschema.Draft202012Validator.check_schema(schema)
        except jsonschema.SchemaError as error:
            return f"expects no valid JSON Schema ({error.message}); correct it"
    return None
