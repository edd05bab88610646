import dataclasses
import itertools
import json
import resource
import ssl
import threading
import time

import pytest
import trustme

from hotfire.common.errors import RunnerError
from hotfire.engines.profile import Stream
from hotfire.load.driver import Answers, Observer, allow_open_files, drive
from hotfire.load.probes import probe_request
from hotfire.load.stopwatch import Histogram
from hotfire.load.tally import Tally
from hotfire.load.target import Target
from hotfire.matrix.settings import Timeouts, Workload
from tests.doubles.scripted import (
    DONE,
    HOLD,
    chunked,
    healthy,
    in_the_load,
    serving,
    whole_body,
)
from tests.load.driving import load, load_script
from tests.load.forms import BROKEN
from tests.project import wait_until


def paced(pause_s, first_s=0.0):
    def script(asked):
        time.sleep(first_s)
        for piece in healthy(asked):
            yield piece
            time.sleep(pause_s)

    return script


def test_all_streams_are_open_at_once_and_none_is_sent_twice():
    together = threading.Barrier(40, timeout=20)

    def script(asked):
        together.wait()
        return BROKEN["closed in mid-stream"][2](asked)

    with serving(in_the_load(script)) as server:
        result = load(server.url, concurrency=40, requests=80)
    assert (result.peak_open, result.faults) == (40, {"cut_off": 80})
    assert len({asked.prompt for asked in server.load}) == len(server.load) == 80
    assert {asked.headers["connection"] for asked in server.load} == {"close"}


def test_a_queued_request_is_not_stalled_while_another_progresses():
    slot = threading.Lock()

    def one_at_a_time(asked):
        with slot:
            yield from paced(0.02)(asked)

    result = load_script(in_the_load(one_at_a_time), concurrency=5, requests=5, stall="1")
    assert result.complete == 5
    assert result.ttft.max_s > 1


@pytest.mark.parametrize("endpoint", ["completions", "chat"])
def test_one_stuck_request_times_out_while_the_others_go_on(endpoint):
    numbers = itertools.count()
    script = in_the_load(lambda asked: [HOLD] if next(numbers) == 0 else paced(0.002)(asked))
    result = load_script(script, concurrency=2, requests=40, timeout="1", endpoint=endpoint)
    assert (result.complete, result.faults) == (39, {"timeout": 1})


def test_usage_is_not_asked_for_again_once_it_is_refused():
    def strict(asked):
        if "stream_options" in asked.body:
            return whole_body(400, {"message": "Extra inputs are not permitted"})
        return chunked(*asked.text(), asked.finish(), DONE)

    with serving(strict) as server:
        result = load(server.url)
    assert (result.complete, result.tokens, result.tokens_estimated) == (2, 40, True)
    assert sum("stream_options" in asked.body for asked in server.asked) == 1


@pytest.mark.parametrize(("letters", "faults"), [("abcd", {}), ("ab", {"too_few_tokens": 2})])
def test_with_no_usage_the_engine_recounts_the_text(letters, faults):
    def one_letter_a_token(asked):
        if asked.path == "/v1/encode":
            return whole_body(200, {"length": len(asked.body["input"])})
        return chunked(*[asked.event(letters)] * 5, asked.finish(), DONE)

    assert load_script(one_letter_a_token, engine="lmdeploy", release="v0.4.2").faults == faults


@pytest.mark.parametrize(("words", "faults"), [(10, {}), (1, {"too_few_tokens": 2})])
def test_a_usage_that_claims_far_more_than_the_chunks_is_held_to_the_text(words, faults):
    def script(asked):
        if asked.path == "/tokenize":
            return whole_body(200, {"count": len(asked.body["prompt"].split())})
        return chunked(
            *[asked.event(" lengthy" * words)] * (asked.tokens // 10 or 1), asked.finish(), asked.usage(), DONE
        )

    assert load_script(script, engine="vllm", max_tokens=120).faults == faults


@pytest.mark.parametrize(("tokens", "warns"), [(4, True), (5, False)])
def test_short_answers_warn_of_a_light_load(tokens, warns):
    result = load_script(in_the_load(lambda a: chunked(*a.text(tokens), a.finish("stop"), a.usage(tokens), DONE)))
    assert result.complete == 2
    assert any("load was light" in warning for warning in result.warnings) == warns


def test_clients_hang_up_before_the_first_token_and_in_mid_stream():
    written = []

    def script(asked):
        count = 0
        try:
            time.sleep(0.1)
            for count, piece in enumerate(healthy(asked)):  # noqa: B007
                yield piece
                time.sleep(0.005)
        finally:
            written.append(count)

    result = load_script(in_the_load(script), requests=16, concurrency=4, max_tokens=60, disconnect="50%")
    assert (result.complete, result.hung_up, result.faults) == (8, 8, {})
    first_tokens = [bar.first_token_s for bar in result.bars if bar.outcome == "hung_up"]
    assert sum(first is None for first in first_tokens) == 4
    wait_until(lambda: len(written) == 16)
    assert sum(count > 60 for count in written) == 8


def test_a_fault_before_the_hang_up_still_counts():
    result = load_script(in_the_load(BROKEN["status 500"][2]), requests=1, disconnect="100%")
    assert (result.hung_up, result.faults) == (0, {"http_status": 1})


def test_a_soak_ends_by_the_clock():
    result = load_script(in_the_load(paced(0.001)), requests=None, duration="1s", concurrency=2)
    assert result.duration_s >= 1
    assert result.complete == result.sent > 2


def test_times_come_from_whole_responses_only():
    numbers = itertools.count()

    def script(asked):
        return BROKEN["abort"][2](asked) if next(numbers) % 2 else paced(0.01, first_s=0.2)(asked)

    result = load_script(in_the_load(script), requests=6)
    assert result.ttft.median_s >= 0.2
    assert result.between_tokens.median_s >= 0.008
    assert result.tokens == 60


@pytest.mark.parametrize(("whose", "own", "crossed"), [(-1, 4, 0), (0, 1, 3)])
def test_markers_in_responses_are_traced_to_their_requests(whose, own, crossed):
    def script(a):
        marker = server.load[whose].prompt.split()[0]
        return chunked(*(a.event(letter) for letter in marker), *a.text(12), a.finish(), a.usage(), DONE)

    with serving(in_the_load(script)) as server:
        result = load(server.url, requests=4)
    assert (result.own_markers, result.crossed_markers) == (own, crossed)


def test_a_driver_that_cannot_keep_up_says_so(monkeypatch):
    assert not load_script(in_the_load(paced(0.02))).driver_was_bottleneck
    add = Tally.add
    # How much load saturates the driver depends on the machine, so it is held up instead.
    monkeypatch.setattr(Tally, "add", lambda *arguments: (time.sleep(0.3), add(*arguments)))
    assert load_script(in_the_load(paced(0.02)), requests=4).driver_was_bottleneck


def test_quantiles_are_within_half_a_percent():
    histogram = Histogram()
    for number in range(1, 10_001):
        histogram.add(number / 1000)
    latency = histogram.latency()
    assert (latency.median_s, latency.p95_s, latency.max_s) == pytest.approx((5, 9.5, 10), rel=0.005)


def test_the_command_speaks_https_and_never_shows_its_key(project):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)

    def script(asked):
        key = asked.headers.get("authorization")
        return healthy(asked) if key == "Bearer right-key" else whole_body(401, {"error": f"{key} is wrong"})

    with serving(script, tls) as server:
        untrusted = project.hotfire("load", server.url)
        authority.cert_pem.write_to_path(project.folder / "ca.pem")
        project.env["SSL_CERT_FILE"] = str(project.folder / "ca.pem")
        wrong = project.hotfire("load", server.url, "--api-key", "wrong-key")
        right = project.hotfire(
            "load", f"{server.url}/v1/chat/completions", "--api-key", "right-key", "--max-tokens", 10, "--json"
        )
    assert (untrusted.code, wrong.code, right.code) == (125, 125, 0)
    assert "SSL_CERT_FILE" in untrusted.stderr
    assert "--api-key" in wrong.stderr
    assert "wrong-key" not in wrong.stderr
    assert right.json.items() >= {"sent": 8, "complete": 8, "tokens": 80, "faults": {}}.items()
    assert {(asked.path, asked.body["model"]) for asked in server.load} == {("/v1/chat/completions", "listed")}


def test_the_command_exits_1_and_quotes_the_engine_as_text(project):
    error = {"error": "\x1b[2J[red]gone\n::error::forged"}
    with serving(in_the_load(lambda a: chunked(b"data: " + json.dumps(error).encode() + b"\n\n"))) as server:
        finished = project.hotfire("load", server.url)
    assert finished.code == 1
    assert "FAULT error_event (8): [red]gone ::error::forged\n" in finished.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["ftp://127.0.0.1"], "http://127.0.0.1:8000"),
        (["127.0.0.1:1", "--max-tokens", "many"], "--max-tokens"),
        (["127.0.0.1:1", "--endpoint", "chta"], "did you mean 'chat'"),
        (["127.0.0.1:1", "--prompts", "missing.txt"], "missing.txt"),
    ],
)
def test_bad_usage_exits_2(project, arguments, words):
    finished = project.hotfire("load", *arguments)
    assert finished.code == 2
    assert words in finished.stderr


def test_the_open_file_limit_is_raised(project):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    together = threading.Barrier(200, timeout=30)
    with serving(in_the_load(lambda asked: [] if together.wait() is None else healthy(asked))) as server:
        arguments = ("load", server.url, "--concurrency", 200, "--requests", 200, "--max-tokens", 5, "--json")
        finished = project.hotfire(
            *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, hard))
        )
    assert (finished.json["complete"], finished.json["peak_open"]) == (200, 200)


def test_a_limit_that_cannot_be_raised_is_explained():
    with pytest.raises(RunnerError, match="ulimit -Hn"):
        allow_open_files(2**31)


@pytest.mark.parametrize(
    ("body", "accepts"),
    [
        ('{"ignore_eos": null}', lambda asked: "ignore_eos" not in asked.body),
        ('{"user": "me", "n": 1}', lambda asked: "user" in asked.body and "stream_options" not in asked.body),
    ],
)
def test_probes_are_asked_in_the_way_that_the_body_says_the_server_needs(body, accepts):
    def picky(asked):
        return healthy(asked) if asked.path != "/tokenize" and accepts(asked) else whole_body(400, {"error": "no"})

    result = load_script(picky, engine="vllm", body=body)
    assert (result.complete, result.sized_by.measured) == (2, True)


def test_usage_stays_unasked_though_the_plain_probe_got_no_text():
    def strict(asked):
        if "stream_options" in asked.body:
            return whole_body(400, {"message": "Extra inputs are not permitted"})
        return healthy(asked) if asked.tokens > 4 else chunked(asked.finish("stop"), DONE)

    assert load_script(strict).complete == 2


def test_a_slow_token_route_is_no_stall_and_holds_no_stream_back():
    def script(asked):
        if asked.path != "/tokenize":
            return chunked(asked.event(" w" * asked.tokens), asked.finish(), DONE)
        if asked.body["prompt"].startswith(" w w"):
            wait_until(lambda: len(server.load) == 4)
            time.sleep(0.8)
        return whole_body(200, {"count": len(asked.body["prompt"].split())})

    with serving(script) as server:
        result = load(server.url, engine="vllm", requests=4, stall="0.5")
    assert (result.complete, result.stalled) == (4, False)


def test_a_stall_is_seen_through_requests_that_time_out_first():
    result = load_script(in_the_load(lambda asked: [HOLD]), requests=None, duration="10m", stall="1", timeout="0.2")
    assert (result.stalled, result.faults["stalled"]) == (True, 1)


def test_a_marker_in_reasoning_counts_beside_content():
    def script(a):
        delta = {"content": " w", "reasoning_content": f" {server.load[0].prompt.split()[0]}"}
        return chunked(a.event("", delta=delta), *a.text(19), a.finish(), a.usage(), DONE)

    with serving(in_the_load(script)) as server:
        assert load(server.url, endpoint="chat").crossed_markers == 1


def test_a_one_word_answer_is_whole_though_its_stop_tokens_are_counted():
    def script(a):
        if a.path == "/tokenize":
            return whole_body(200, {"count": len(a.body["prompt"].split())})
        return chunked(a.event(" No"), a.finish("stop"), a.usage(min(7, a.tokens)), DONE)

    assert load_script(script, engine="vllm", body='{"ignore_eos": false}').complete == 2


def test_any_pace_requests_and_sink_go_together():
    class Backwards:
        most_open, planned, first_wave = 1, 3, 0

        async def run(self, send, is_given_up):
            for index in (2, 1, 0):
                await send(index)

    def request(index):
        return dataclasses.replace(probe_request(Workload(), Stream(), {}, "a prompt", index + 1), index=index)

    answers = Answers()
    with serving(healthy) as server:
        driven = drive(Target.from_url(server.url), Backwards(), request, answers, Timeouts(), Observer())
    assert (driven.sent, driven.unsent, driven.peak_open) == (3, 0, 1)
    assert [(index, len(each.text.split())) for index, each in answers.outcomes.items()] == [(2, 3), (1, 2), (0, 1)]
