"""Holds a version's probes to its baseline's: what the baseline honours and sends, the candidate must too."""

import difflib
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from hotfire.common.text import excerpt
from hotfire.features.probes.dialects import MESSAGES
from hotfire.records.probes import ProbeResult

_MESSAGES = ("choices[].message", "choices[].delta")
_TOKENS = ("choices[].logprobs.content[]", "choices[].logprobs.content[].top_logprobs[]")
_CALLS = tuple(f"{message}.tool_calls[]" for message in _MESSAGES)
_MOST_TOLD = 4
_UNASKED_USAGE = "unasked_usage"
# Where a tool is forced, OpenAI's own API has given either finish reason.
_MUST_SAY_CALLS = ("tool_auto",)
# A quarter of what a model is given to think in.
_BRIEF_TOKENS = 128


def _under(parents: Sequence[str], names: str) -> list[str]:
    return [f"{parent}.{name}".lstrip(".") for parent in parents for name in names.split()]


# What OpenAI, Anthropic and Ollama document of their APIs, and the reasoning field, each with its type.
_DOCUMENTED = {
    **dict.fromkeys(
        [
            *_under([""], "id object model system_fingerprint choices[].finish_reason choices[].text"),
            *_under(_MESSAGES, "role content refusal reasoning reasoning_content"),
            *_under(_CALLS, "id type function.name function.arguments"),
            *_under(_TOKENS, "token"),
            *_under(["data[]"], "id object owned_by"),
            *_under(["error"], "message type code param"),
            *_under([""], "status role stop_reason done_reason"),
        ],
        "string",
    ),
    **dict.fromkeys(
        [
            *_under([""], "created choices[].index choices[].delta.tool_calls[].index"),
            *_under(_TOKENS, "logprob bytes[]"),
            *_under(["choices[].logprobs"], "token_logprobs[] text_offset[]"),
            *_under(["usage"], "prompt_tokens completion_tokens total_tokens"),
            *_under(["usage"], "prompt_tokens_details.cached_tokens completion_tokens_details.reasoning_tokens"),
            *_under(["data[]"], "index created embedding[]"),
            *_under([""], "eval_count prompt_eval_count message.usage.input_tokens"),
            *_under(["usage", "response.usage"], "input_tokens output_tokens"),
        ],
        "number",
    ),
}


class ApiChange(NamedTuple):
    # What `probes.skip` takes to accept it.
    name: str
    what: str
    # The probe that shows it.
    probe: str
    # Clients are promised it. Otherwise it is a warning.
    is_promised: bool = True
    field: str | None = None


def comparable(now: Sequence[ProbeResult], before: Sequence[ProbeResult]) -> list[tuple[ProbeResult, ProbeResult]]:
    """Each probe that the baseline honoured at all, with the candidate's result for the same one."""
    known = {result.asked: result for result in now}
    return [(known[old.asked], old) for old in before if old.asked in known and old.honoured]


def api_changes(
    now: Sequence[ProbeResult], before: Sequence[ProbeResult], accepted: Collection[str]
) -> list[ApiChange]:
    pairs = [(new, old) for new, old in comparable(now, before) if new.name not in accepted]
    found = [*(change for new, old in pairs for change in _of_a_probe(new, old)), *_of_fields(pairs, now)]
    return [change for change in found if change.name not in accepted]


def _of_a_probe(new: ProbeResult, old: ProbeResult) -> Iterator[ApiChange]:
    name = new.name
    if new.broken and old.broken:
        # The model decides some of the baseline's tries, so only an error in their place is the server's.
        if not new.honoured:
            yield ApiChange(name, f"{name}: {new.problem}", name, is_promised=new.status != old.status)
    elif new.broken:
        what = f"{name}: {new.problem}"
        sometimes = f"{what} (in {new.broken} of {new.broken + new.honoured} tries)"
        yield ApiChange(name, sometimes if new.honoured else what, name, is_promised=not new.honoured)
    elif not new.honoured and old.tokens is not None and old.tokens < _BRIEF_TOKENS and not old.broken:
        yield ApiChange(name, f"{name}: its reasoning does not end in an answer, where the baseline's soon does", name)
    elif not new.honoured:
        why = "the model ran out of tokens first" if old.status == 200 else "its context holds that prompt"
        yield ApiChange(name, f"{name}: {why}, so this was not tested", name, is_promised=False)
    elif (old.finish, new.finish) == ("tool_calls", "stop") and name in _MUST_SAY_CALLS:
        yield ApiChange(name, f"{name}: its finish reason is stop, and was tool_calls", name)
    elif new.status != old.status and not old.broken:
        # A client raises another kind of error for it.
        yield ApiChange(name, f"{name}: it refuses with HTTP {new.status}, and did with {old.status}", name)
    for family in () if new.broken else sorted(set(old.metric_families) - set(new.metric_families)):
        yield ApiChange(family, f"the metric {family} is gone", name, is_promised=False)


def _of_fields(pairs: Sequence[tuple[ProbeResult, ProbeResult]], now: Sequence[ProbeResult]) -> Iterator[ApiChange]:
    """A field is gone only if no response of its route has it, since the model decides some of them."""
    sent = {_place(result, path) for result in now for path in result.fields}
    reported: set[str] = set()
    lost: dict[str, ApiChange] = {}
    for new, old in ((new, old) for new, old in pairs if new.honoured):
        for path, kind in old.fields.items():
            is_unasked = _place(old, path)[1]
            is_promised = _DOCUMENTED.get(path) == kind and not is_unasked
            name = _UNASKED_USAGE if is_unasked else _field_name(path)
            if _place(old, path) not in sent:
                what = (
                    "usage is no longer sent in a stream that does not ask for it" if is_unasked else f"{path} is gone"
                )
            elif new.fields.get(path, kind) != kind:
                what = f"{path} is now a JSON {new.fields[path]}, and was a {kind}"
            else:
                continue
            # What is inside an engine's own field goes with it.
            if is_promised or not any(path.startswith((f"{parent}.", f"{parent}[")) for parent in reported):
                lost.setdefault(what, ApiChange(name, f"{what} ({old.route})", old.name, is_promised, path))
            reported.add(path)
    yield from lost.values()


def _place(result: ProbeResult, path: str) -> tuple[str, bool, str]:
    """Where a field was seen: its route, whether it is usage that nobody asked for, and its path."""
    is_unasked = path.startswith("usage") and result.route.endswith("streamed") and not result.asks_for_usage
    # Anthropic's streams end with their count of output tokens, asked for or not.
    is_always_sent = result.route.startswith(MESSAGES) and path == "usage.output_tokens"
    return result.route, is_unasked and not is_always_sent, path


def describe_changes(found: Sequence[ApiChange], *, with_fix: bool = True) -> str:
    """The first few changes, and how to accept them all."""
    told = "; ".join(excerpt(change.what, 260) for change in found[:_MOST_TOLD])
    more = f"; and {len(found) - _MOST_TOLD} more" if found[_MOST_TOLD:] else ""
    names = ", ".join(dict.fromkeys(change.name for change in found))
    return f"{told}{more}. To accept that, set probes.skip: [{names}]" if with_fix else f"{told}{more}"


def mistake_in_skip(name: str, probes: Sequence[str], *, strict: bool) -> str | None:
    """What is wrong with a name in `probes.skip`, if it cannot be one that a failure gives.

    Under `strict` an engine's own fields and metrics fail too, and their names are not known beforehand.
    """
    known = [*probes, *dict.fromkeys(map(_field_name, _DOCUMENTED)), _UNASKED_USAGE]
    if name in known or ":" in name:
        return None
    if close := difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.8):
        return f"did you mean {close[0]!r}?"
    if strict:
        return None
    return f"an engine's own field or metric fails only under probes.strict. The probes are {', '.join(probes)}"


def _field_name(path: str) -> str:
    return path.replace("[]", "").rpartition(".")[2]
