import itertools
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hotfire.load.length import count_response
from hotfire.load.request import BrokenResponse, Expectation
from hotfire.load.response import Response
from hotfire.records.load import Fault
from tests.doubles.scripted import DONE, HEAD, LAST_CHUNK, Asked, chunked, healthy, in_the_load, serving
from tests.load.driving import load, load_script
from tests.load.forms import BROKEN, LEGAL, STALLS

both_endpoints = pytest.mark.parametrize("endpoint", ["completions", "chat"])


@both_endpoints
@pytest.mark.parametrize("form", BROKEN)
def test_a_broken_response_is_named(form, endpoint):
    fault, words, script = BROKEN[form]
    result = load_script(in_the_load(script), endpoint=endpoint)
    assert result.faults == {fault: 2}
    assert words in result.examples[fault].detail
    assert (result.tokens, result.ttft, result.tokens_per_s) == (0, None, None)


@both_endpoints
@pytest.mark.parametrize("form", LEGAL)
def test_a_legal_response_passes(form, endpoint):
    result = load_script(in_the_load(LEGAL[form]), endpoint=endpoint)
    assert (result.complete, result.examples) == (2, {})


@both_endpoints
@pytest.mark.parametrize("form", STALLS)
def test_a_stall_ends_the_load(form, endpoint):
    result = load_script(in_the_load(STALLS[form]), endpoint=endpoint, stall="0.3", requests=10, concurrency=2)
    assert (result.faults, result.unsent, result.stalled) == ({"stalled": 2}, 8, True)


@both_endpoints
def test_a_server_that_goes_away_is_not_asked_for_ever(endpoint):
    def last_answer(asked):
        server.shutdown()
        server.socket.shutdown(socket.SHUT_RDWR)
        return healthy(asked)

    with serving(in_the_load(last_answer)) as server:
        result = load(server.url, endpoint=endpoint, requests=None, duration="10m")
    assert (result.complete, result.faults) == (1, {"no_connection": 32})


def test_the_forms_cover_every_fault():
    elsewhere = {"stalled", "no_connection", "timeout", "engine_died", "bad_result"}
    assert {fault for fault, _, _ in BROKEN.values()} | elsewhere == set(Fault)


@pytest.mark.parametrize(("engine", "faults"), [("openai", {}), ("tensorrt-llm", {"too_few_tokens": 2})])
def test_an_early_stop_is_a_fault_only_where_the_length_is_forced(engine, faults):
    assert load_script(in_the_load(LEGAL["an early stop"]), engine=engine).faults == faults


@pytest.mark.parametrize(
    ("form", "engine", "release"), [("no terminator", "tgi", "2.0.0"), ("two ids", "tensorrt-llm", "1.0.0")]
)
def test_a_profile_allows_what_its_version_does(form, engine, release):
    assert load_script(in_the_load(BROKEN[form][2]), engine=engine, release=release, endpoint="chat").complete == 2


def test_the_same_quirk_is_a_fault_in_a_later_version():
    result = load_script(in_the_load(BROKEN["no terminator"][2]), engine="tgi", release="3.3.7")
    assert result.faults == {"no_terminator": 2}


@pytest.mark.parametrize(("finished", "faults"), [((0, 1), {}), ((0,), {"no_finish_reason": 2})])
def test_each_of_several_choices_must_finish(finished, faults):
    def two_choices(a):
        text = [a.event(" w", index=number % 2) for number in range(40)]
        return chunked(*text, *(a.event("", "length", index) for index in finished), a.usage(40), DONE)

    assert load_script(in_the_load(two_choices), body='{"n": 2}').faults == faults


def verdict(pieces):
    expectation = Expectation(20, least_prompt_tokens=60, prompt_tokens=64)
    response = Response(expectation)
    try:
        for piece in pieces:
            response.feed(piece)
        response.end()
        return count_response(response, expectation, response.text.decode(errors="replace"), None)
    except BrokenResponse as broken:
        return broken.fault, broken.detail


def finite_bodies():
    for body in ({"prompt": "x " * 64}, {"messages": [{"content": "x " * 64}]}):
        asked = Asked("", {}, body | {"max_tokens": 20})
        for script in (*LEGAL.values(), *(script for _, _, script in BROKEN.values())):
            pieces = script(asked)
            if isinstance(pieces, list) and pieces[:1] == [HEAD] and pieces[-1] == LAST_CHUNK:
                yield b"".join(piece.partition(b"\r\n")[2][:-2] for piece in pieces[1:-1])


BODIES = [body for body in finite_bodies() if len(body) < 20_000]


def split(body, cuts):
    edges = sorted({0, len(body), *(cut % (len(body) + 1) for cut in cuts)})
    return [body[start:end] for start, end in itertools.pairwise(edges)]


@settings(max_examples=600)
@given(st.sampled_from(BODIES), st.lists(st.integers(0, 20_000), max_size=40))
def test_the_verdict_does_not_depend_on_how_the_bytes_are_split(body, cuts):
    assert verdict(split(body, cuts)) == verdict([body])


def test_nor_on_their_coming_one_by_one():
    for body in BODIES:
        assert verdict(split(body, range(len(body)))) == verdict([body])


@settings(max_examples=600)
@given(
    st.sampled_from(BODIES),
    st.lists(
        st.tuples(
            st.integers(0, 20_000),
            st.integers(0, 9),
            st.binary(max_size=4) | st.sampled_from([b"\r", b"\n", b"null", b"-1"]),
        ),
        max_size=4,
    ),
    st.lists(st.integers(0, 20_000), max_size=10),
)
def test_damaged_bytes_give_a_verdict_and_the_same_one_for_any_split(body, damage, cuts):
    for place, removed, added in damage:
        place %= len(body) + 1
        body = body[:place] + added + body[place + removed :]
    assert verdict(split(body, cuts))[0] == verdict([body])[0]
