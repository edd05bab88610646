"""What goes over the wire for a user's file, a rate, a replay and a conversation, and how the answers are judged."""

import itertools
import statistics
import time

import pytest

from hotfire.common.errors import UserError
from hotfire.load.pacing import due_times
from hotfire.matrix.settings import Workload
from hotfire.traffic.entry import plain_text, user_says
from tests.doubles.scripted import DONE, HOLD, chunked, healthy, in_the_load, serving, whole_body
from tests.load.driving import load
from tests.traffic.test_files import TOOLS, lines

CALL = {"id": "c1", "type": "function", "function": {"name": "oven", "arguments": "{}"}}
WITH_A_RESULT = [
    *user_says("Bake"),
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "hot"},
]


@pytest.fixture
def send(tmp_path):
    def send(*rows, script=healthy, **options):
        if rows:
            (tmp_path / "own.jsonl").write_text(lines(*rows))
            options = {"prompts": tmp_path / "own.jsonl", "requests": len(rows)} | options
        with serving(in_the_load(script)) as server:
            result = load(server.url, **options)
        return server.load, result

    return send


def test_a_lines_whole_request_is_sent_untouched(send):
    own = {
        "messages": WITH_A_RESULT,
        "tools": TOOLS,
        "response_format": {"type": "text"},
        "top_p": 0.5,
        "max_tokens": 9,
    }
    (asked,), result = send(own | {"model": "theirs"}, markers="false", engine="vllm")
    assert asked.path == "/v1/chat/completions"
    assert asked.body == own | {"model": "listed", "stream": True, "stream_options": {"include_usage": True}}
    assert result.complete == 1


def test_only_a_length_of_hotfires_or_a_recorded_one_is_forced(send):
    rows = [{"prompt": "a"}, {"prompt": "a", "output_tokens": 7}, {"prompt": "a", "max_tokens": 8}]
    asked, _ = send(*rows, {"prompt": "a", "tools": TOOLS}, engine="vllm")
    assert [(each.tokens, "ignore_eos" in each.body) for each in asked] == [
        (20, True),
        (7, True),
        (8, False),
        (20, False),
    ]


def test_the_workloads_body_wins_over_a_line(send):
    (asked,), _ = send({"prompt": "a", "top_p": 0.5, "seed": 1, "n": 1}, body='{"top_p": 1, "seed": null}')
    assert [asked.body.get(name) for name in ("top_p", "seed", "n")] == [1, None, 1]


def test_a_build_that_fails_on_tools_is_caught(send):
    def script(a):
        return whole_body(500, {"error": "no tools"}) if "tools" in a.body else healthy(a)

    _, result = send({"prompt": "a"}, {"messages": WITH_A_RESULT, "tools": TOOLS}, script=script)
    assert (result.complete, result.faults) == (1, {"http_status": 1})


@pytest.mark.parametrize(
    ("fields", "script", "is_whole"),
    [
        ({"tools": TOOLS}, lambda a: [a.event("", delta={"tool_calls": [CALL]}), a.finish("tool_calls")], True),
        ({"tools": TOOLS}, lambda a: [a.finish("length"), a.usage()], True),
        ({"tools": TOOLS}, lambda a: [a.finish("tool_calls"), a.usage()], False),
        ({"stop": ["\n"]}, lambda a: [a.finish("stop"), a.usage(1)], True),
        ({"stop": ["\n"]}, lambda a: [a.finish("stop"), a.usage(20)], False),
        ({"tools": TOOLS}, lambda a: [*a.text(2), a.finish("tool_calls")], False),
        (
            {"n": 2},
            lambda a: [*a.text(), *[a.event(" w", index=1)] * 20, a.finish(), a.event("", "length", 1), a.usage()],
            True,
        ),
        ({"n": 2}, lambda a: [*a.text(), a.event(" w", "length", 1), a.finish(), a.usage()], False),
        ({"top_p": 1}, lambda a: [a.finish("stop"), a.usage(1)], False),
        ({"top_p": 1}, lambda a: [a.finish("length"), a.usage()], False),
    ],
)
def test_what_is_whole_follows_the_request(send, fields, script, is_whole):
    _, result = send({"messages": user_says("a"), **fields}, script=lambda a: chunked(*script(a), DONE))
    assert result.complete == is_whole, result.examples


@pytest.mark.parametrize(
    ("script", "oddities"),
    [
        (lambda a: [*a.text(2), a.finish(), a.usage()], {"little_text": 1}),
        (
            lambda a: [*(a.event("", delta=calling(part)) for part in ('{"ci', 'ty": ', "1}")), a.finish("tool_calls")],
            {},
        ),
        (lambda a: [a.event("", delta=calling('{"ci')), a.finish("tool_calls")], {"broken_call": 1}),
    ],
)
def test_what_only_tools_excuse_is_counted_for_the_baseline_to_judge(send, script, oddities):
    _, result = send({"prompt": "a", "tools": TOOLS}, script=lambda a: chunked(*script(a), DONE))
    assert (result.complete, result.oddities) == (1, oddities)


def calling(arguments):
    return {"tool_calls": [{"index": 0, "function": {"name": "oven", "arguments": arguments}}]}


def test_a_trace_gets_its_lengths_and_shares_its_blocks(send):
    rows = [(1300, [0, 1, 2]), (700, [0, 3]), (1620, [0, 1, 4, 5]), (300, [6])]
    asked, result = send(*({"input_length": n, "output_length": 6, "hash_ids": ids} for n, ids in rows))
    words = [each.prompt.split() for each in asked]
    assert [len(each) for each in words] == [1300, 700, 1620, 300]
    shared = [next(at for at, word in enumerate(each) if word != words[0][at]) for each in words[1:]]
    assert shared == pytest.approx([512, 1024, 0], abs=3)
    assert result.tokens == 24


def test_each_turn_carries_the_answers_so_far(send):
    asked, result = send(turns=3, requests=5)
    assert [len(each.body["messages"]) for each in asked] == [1, 3, 5, 1, 3]
    second, third = (each.body["messages"] for each in asked[1:3])
    assert third[:3] == second
    assert third[3] == {"role": "assistant", "content": "".join(f" w{number}" for number in range(20))}
    assert result.faults == {"prompt_cut": 3}, "this server reads only the last message"


def test_a_conversation_may_repeat_its_own_marker(send):
    def script(a):
        read = len(plain_text(a.body["messages"]).split())
        return chunked(a.event(a.prompt[:9]), *a.text(19), a.finish(), a.usage(prompt=read), DONE)

    _, result = send(script=script, turns=2, requests=6, concurrency=2)
    assert (result.complete, result.own_markers, result.crossed_markers) == (6, 6, 0)


def in_one_piece(a, tokens=None, reason="length", claimed=None):
    text = "".join(f" w{number}" for number in range(a.tokens if tokens is None else tokens))
    part = {"message": {"content": text}} if "messages" in a.body else {"text": text}
    return whole_body(200, {"choices": [{**part, "finish_reason": reason}], "usage": a.counts(claimed or tokens)})


@pytest.mark.parametrize("endpoint", ["chat", "completions"])
@pytest.mark.parametrize(
    ("script", "fault"),
    [
        (in_one_piece, None),
        (lambda a: in_one_piece(a, 5), "too_few_tokens"),
        (lambda a: in_one_piece(a, 1, claimed=40), "too_few_tokens"),
        (lambda a: in_one_piece(a, 8, claimed=40), "too_few_tokens"),
        (lambda a: in_one_piece(a, 0), "empty"),
        (lambda a: in_one_piece(a, reason=None), "no_finish_reason"),
        (lambda a: whole_body(200, {"error": {"message": "no"}}), "error_event"),
        (healthy, "bad_event"),
        (lambda a: [HOLD], "stalled"),
    ],
)
def test_a_response_in_one_piece_is_held_to_the_same_rules(endpoint, script, fault):
    with serving(lambda a: script(a) if a.tokens > 4 else in_one_piece(a)) as server:
        result = load(server.url, stream="false", endpoint=endpoint, max_tokens=40, requests=1, stall="0.5")
    assert all(not a.body["stream"] and "stream_options" not in a.body for a in server.asked)
    assert (list(result.faults), result.between_tokens) == ([fault] if fault else [], None)


@pytest.mark.parametrize(("burstiness", "spread"), [(1, 1), (0.25, 2), (100, 0.1)])
def test_a_rate_has_its_mean_and_its_bursts(burstiness, spread):
    times = list(due_times(Workload(rate=50, burstiness=burstiness), 20_000, ()))
    gaps = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert statistics.fmean(gaps) == pytest.approx(0.02, rel=0.05)
    assert statistics.stdev(gaps) == pytest.approx(0.02 * spread, rel=0.05)


def test_a_replay_goes_round_again_and_ends_by_the_clock():
    assert list(due_times(Workload(prompts="a", replay=2, duration=5), None, [0, 1, 4])) == [0, 0.5, 2, 3, 3.5]


def test_a_replay_sends_the_whole_file_once_at_its_times(send):
    rows = ({"timestamp": at, "prompt": str(at)} for at in (103, 100, 101))
    asked, result = send(*rows, replay=10, requests=None, markers="false", concurrency=None)
    assert [each.prompt for each in asked] == ["100", "101", "103"]
    starts = [bar.start_s for bar in sorted(result.bars, key=lambda bar: bar.request)]
    assert [start - starts[0] for start in starts] == pytest.approx([0, 0.1, 0.3], abs=0.002)


def test_a_slow_server_cannot_hide_its_queue(send):
    _, result = send(script=lambda a: time.sleep(0.05) or healthy(a), rate=1000, requests=8, concurrency=1)
    assert result.ttft.max_s > 0.35
    assert (result.held_back, result.peak_open) == (7, 1)
    assert "7 of 8 requests were due while 1 were open" in result.warnings[-1]


def test_an_open_loop_does_not_wait_for_answers(send):
    _, result = send(script=lambda a: time.sleep(0.5) or healthy(a), rate="6000/min", requests=8, concurrency=None)
    assert (result.peak_open, result.held_back, result.complete) == (8, 0, 8)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"replay": 1}, "own.jsonl:1: has no time"),
        ({"endpoint": "completions"}, "own.jsonl:1: has tools"),
        ({"turns": 2}, "keep one"),
        ({"rate": 0}, "not a number above 0"),
        ({"rate": 1, "replay": 1}, "both rate and replay"),
        ({"burstiness": 2}, "add rate"),
    ],
)
def test_keys_that_do_not_fit_are_refused(send, options, words):
    with pytest.raises(UserError, match=words):
        send({"prompt": "a", "tools": TOOLS}, **options)
