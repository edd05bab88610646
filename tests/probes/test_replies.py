"""hotfire reads a response as the official client does, and can store whatever it is sent."""

import json
import subprocess
from contextlib import contextmanager

import msgspec
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.lib.streaming.chat import ChatCompletionStreamState

from hotfire.backends.process import free_port
from hotfire.features.probes.answers.asking import _answer
from hotfire.features.probes.answers.degenerate import in_answers
from hotfire.features.probes.answers.questions import Question
from hotfire.features.probes.api.catalog import CHAT, COMPLETIONS, Expect, shipped_probes
from hotfire.features.probes.api.sending import expectation_of
from hotfire.features.probes.expectations import Inconclusive, unmet
from hotfire.features.probes.reply import read_reply
from hotfire.load import control
from hotfire.load.degeneracy import degeneracy_of
from hotfire.load.target import Target
from hotfire.records.probes import Answer, AskMode
from tests.probes.talking import TALKER, having
from tests.project import ROOT, wait_until

PROBES = shipped_probes()
ORDINARY = [name for name, probe in PROBES.items() if probe.path in (CHAT, COMPLETIONS) and not probe.expect.refused]


@contextmanager
def serving(*traits):
    target = Target("127.0.0.1", free_port())
    with subprocess.Popen([*TALKER[:-1], str(target.port), *having(*traits)]) as server:
        try:
            wait_until(lambda: control.call(target, "/v1/models").status)
            with openai.OpenAI(base_url=target.url("/v1"), api_key="any", max_retries=0) as client:
                yield target, client
        finally:
            server.kill()


@pytest.fixture(scope="module")
def healthy():
    with serving() as served:
        yield served


def by_the_client(client, probe, body):
    """Each choice's text and calls. The client's own signature refuses a field that the API does not have."""
    if probe.path == COMPLETIONS:
        answer = client.completions.create(**body)
        return [("".join(c.text for part in (answer if body.get("stream") else [answer]) for c in part.choices), [])]
    answer = client.chat.completions.create(**body)
    if body.get("stream"):
        state = ChatCompletionStreamState()
        for chunk in answer:
            state.handle_chunk(chunk)
        answer = state.current_completion_snapshot
    messages = [choice.message for choice in answer.choices]
    return [
        (each.content or "", [json.loads(call.function.arguments) for call in each.tool_calls or ()])
        for each in messages
    ]


@pytest.mark.parametrize("name", ORDINARY)
def test_the_client_sends_each_probe_and_reads_what_hotfire_does(healthy, name):
    (target, client), probe = healthy, PROBES[name]
    body = probe.requests({"model": "toy"})[0] | {"seed": 1}
    reply = read_reply(*control.call(target, probe.path, body))
    ours = [
        (each.text, [json.loads(call["arguments"]) for call in each.calls.values()]) for each in reply.choices.values()
    ]
    assert by_the_client(client, probe, body) == ours


@pytest.mark.parametrize(
    ("trait", "name"),
    [
        ("arguments as an object", "tool_required"),
        ("every index is 0", "tool_parallel"),
        ("drops a character", "tool_stream"),
    ],
)
def test_what_hotfire_calls_broken_breaks_the_client(trait, name):
    probe = PROBES[name]
    body = probe.requests({"model": "toy"})[0]
    with serving(trait) as (target, client):
        assert unmet(expectation_of(probe), read_reply(*control.call(target, CHAT, body)), bool(body.get("stream")))
        with pytest.raises((TypeError, ValueError)):
            by_the_client(client, probe, body)


@pytest.mark.parametrize("name", [name for name, probe in PROBES.items() if probe.expect.refused])
def test_the_client_raises_for_each_refusal(healthy, name):
    body = PROBES[name].requests({"model": "toy"})[0]
    with pytest.raises((openai.BadRequestError, openai.NotFoundError)):
        healthy[1].post("/chat/completions", body=body, cast_to=object)


def reply_with(text, finish):
    return read_reply(200, json.dumps({"choices": [{"message": {"content": text}, "finish_reason": finish}]}).encode())


@given(st.data())
def test_any_beginning_of_a_json_object_will_do_if_the_limit_cut_it(data):
    whole = json.dumps({"a": [1.5e-3, -2, True, None], "b": {"c": 'é "x" \n'}})
    text = whole[: data.draw(st.integers(1, len(whole) - 1))]
    assert unmet({"json": {"type": "object"}}, reply_with(text, "length"), False) is None
    assert unmet({"json": {"type": "object"}}, reply_with(text, "stop"), False)


@pytest.mark.parametrize("text", ["Hello there", "true", "[1, 2", '{"a": 1} and more', '{"a": oops', "```json\n{"])
def test_other_text_will_not(text):
    assert unmet({"json": {"type": "object"}}, reply_with(text, "length"), False)


def test_a_cut_object_is_held_to_the_keys_of_its_schema():
    expect = expectation_of(PROBES["json_schema"])
    assert [bool(unmet(expect, reply_with(text, "length"), False)) for text in ('{"zq": "r', '{"hi": "H')] == [
        False,
        True,
    ]


def test_a_model_that_is_still_thinking_has_shown_nothing():
    with pytest.raises(Inconclusive):
        unmet({"calls": 1}, reply_with("<think>Well", "length"), False)


def test_a_text_that_thinking_left_empty_does_not_show_that_a_word_is_lacking():
    choice = {"message": {"content": "", "reasoning": "Well then"}, "finish_reason": "length"}
    with pytest.raises(Inconclusive):
        unmet({"lacks": ["e"]}, read_reply(200, json.dumps({"choices": [choice]}).encode()), False)


@pytest.mark.parametrize(("text", "finish"), [("<think>Hm", "length"), ("<think>Hm</think>Hi", "stop")])
def test_thinking_that_is_left_in_the_text_is_part_of_it(text, finish):
    assert unmet({"lacks": ["<think>"]}, reply_with(text, finish), False)


def test_a_response_that_is_still_queued_needs_no_finish_reason():
    reply = read_reply(200, json.dumps({"object": "response", "id": "a", "status": "queued"}).encode())
    assert unmet({"has": ["id"]}, reply, False) is None


@pytest.mark.parametrize(("finish", "counts"), [("length", {}), ("stop", {"only_reasoning": 1})])
def test_only_thinking_that_ends_by_itself_is_degenerate(finish, counts):
    reply = reply_with("<think>The user asks about the rain", finish)
    assert in_answers([_answer(Question("a", COMPLETIONS, {"prompt": "a"}), AskMode.ALONE, reply)]).counts == counts


NAMES = (
    "choices message delta content text tool_calls function arguments index id name logprobs token logprob "
    "top_logprobs tokens token_logprobs usage prompt_tokens finish_reason"
)
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=4)
ANY = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES.split()), inner, max_size=4),
)


@settings(max_examples=300)
@given(st.dictionaries(st.sampled_from(["message", "text", "logprobs", "index", "finish_reason"]), ANY), ANY)
def test_no_response_is_an_error_in_hotfire(choice, usage):
    body = {"choices": [{"finish_reason": "stop"} | choice], "usage": usage}
    reply = read_reply(200, json.dumps(body).encode())
    answer = _answer(Question("a", COMPLETIONS, {"prompt": "a"}), AskMode.ALONE, reply)
    assert msgspec.json.decode(msgspec.json.encode(answer), type=Answer) == answer
    assert all(isinstance(kind, str) for kind in reply.fields().values())


KINDS = "message content_block_start content_block_delta message_delta response.completed response.output_text.delta"
OTHER_NAMES = "object status output content content_block delta response message done index stop_reason"


@settings(max_examples=200)
@given(st.sampled_from(KINDS.split()), st.dictionaries(st.sampled_from(OTHER_NAMES.split()), ANY | st.just("response")))
def test_no_event_of_another_api_is_an_error_in_hotfire(kind, event):
    reply = read_reply(200, f"data: {json.dumps(event | {'type': kind})}\n\n".encode())
    assert reply.flaw or all(isinstance(text, str) for text in reply.texts)


@pytest.mark.parametrize(
    ("text", "oddity"),
    [
        ("!!!!!!!!", "loop"),
        ("K4T7 is the code. and then and then and then and then and then and th", "loop"),
        ("The quick brown fox jumps over the lazy dog", None),
        ("caf\ufffd au lait", "broken_utf8"),
        ("the limit cut this \ufffd", None),
    ],
)
def test_a_degenerate_text_is_told(text, oddity):
    assert degeneracy_of(text, tokens=9, ended_itself=False, only_thinks=False) == oddity


def test_every_probe_and_key_is_in_the_manual():
    page = (ROOT / "docs/probes.md").read_text()
    names = (*PROBES, *Expect.__struct_fields__, *type(PROBES["n"]).__struct_fields__)
    assert [name for name in names if f"`{name}`" not in page] == []
