import base64
import json
import math
import re
import struct
import zlib

import pytest

from hotfire.common.errors import UserError
from hotfire.load.markers import Markers
from hotfire.traffic.store import read_traffic
from tests.doubles.scripted import DONE, chunked, healthy, serving, whole_body
from tests.load.driving import load

TOKENIZERS = {
    "words": lambda text: len(text.split()),
    "characters and a start token": lambda text: len(text) + 1,
    "four characters": lambda text: math.ceil(len(text) / 4),
    "words, digits and stops in a chat template": lambda text: 30 + len(re.findall(r"[A-Za-z]+|\S", text)),
    "pieces of up to three letters": lambda text: len(re.findall(r"[A-Za-z]{1,3}|\S", text)),
}


def counting(count, by="usage", cut=10**9):
    def script(a):
        if a.path == "/tokenize":
            return whole_body(200, {"count": count(a.body["prompt"])}) if by == "route" else whole_body(404, {})
        usage = [a.usage(prompt=min(cut, count(a.prompt)))] if by else []
        return chunked(*a.text(), a.finish(), *usage, DONE)

    return script


def sent(script=healthy, **options):
    with serving(script) as server:
        result = load(server.url, **options)
    return server.load, result


@pytest.mark.parametrize("by", ["usage", "route"])
@pytest.mark.parametrize("tokens", [300, 2600])
@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_lengths_are_within_two_percent(tokenizer, tokens, by):
    count = TOKENIZERS[tokenizer]
    requests, result = sent(counting(count, by), engine="vllm", prompt_tokens=tokens, requests=6)
    assert result.complete == 6
    assert [count(asked.prompt) for asked in requests] == pytest.approx([tokens] * 6, rel=0.02)


@pytest.mark.parametrize("tokens", [9, 16, 40])
def test_short_lengths_are_exact(tokens):
    requests, _ = sent(counting(len), prompt_tokens=tokens, requests=8)
    assert [len(asked.prompt) for asked in requests] == pytest.approx([tokens] * 8, abs=1 if tokens == 9 else 0)


@pytest.mark.parametrize("cut", [8, 32, 128, 445, 900])
@pytest.mark.parametrize("tokenizer", ["words", "characters and a start token"])
def test_an_engine_that_cuts_prompts_cannot_hide_it(tokenizer, cut):
    _, result = sent(counting(TOKENIZERS[tokenizer], cut=cut), prompt_tokens=1000)
    assert result.faults == {"prompt_cut": 2}


def test_an_engine_that_cannot_count_gets_an_estimate_and_a_warning():
    requests, result = sent(counting(None, by=None), prompt_tokens=500)
    assert len(re.findall(r"\w+|\.", requests[0].prompt)) == pytest.approx(500, rel=0.05)
    assert not result.sized_by.measured
    assert any("cut prompt would not show" in warning for warning in result.warnings)


def test_prompts_are_seeded_and_differ_from_their_first_letter():
    first, again, other = ([asked.prompt for asked in sent(requests=52, seed=seed)[0]] for seed in (0, 0, 1))
    assert first == again
    assert not set(first) & set(other)
    assert len({prompt[0] for prompt in first}) == 52
    assert all(re.fullmatch(r"\w{8} is your code\. Write the code again[A-Za-z .]+", prompt) for prompt in first)


def test_a_shared_prefix_comes_before_the_marker():
    requests, result = sent(prefix="shared", prompt_tokens=400, requests=4)
    prefixes, markers = zip(
        *(re.match(r"(.*) (\w{8}) is your code", asked.prompt).groups() for asked in requests), strict=True
    )
    assert len(set(prefixes)) == 1
    assert len(prefixes[0].split()) > 380
    assert len(set(markers)) == 4
    assert result.mean_prompt_tokens == pytest.approx(400, rel=0.02)


def test_lengths_may_be_ranges():
    requests, result = sent(prompt_tokens="100-300", max_tokens="10-30", requests=40)
    lengths, limits = [len(asked.prompt.split()) for asked in requests], [asked.tokens for asked in requests]
    assert result.complete == 40
    assert 100 <= min(lengths) < 130 < 270 < max(lengths) <= 300
    assert 10 <= min(limits) < max(limits) <= 30


def test_extra_fields_are_sent_and_null_takes_one_out():
    requests, _ = sent(engine="tensorrt-llm", body='{"temperature": 0.8, "stop": ["0.10"], "ignore_eos": null}')
    assert requests[0].body.items() >= {"temperature": 0.8, "stop": ["0.10"], "stream": True}.items()
    assert "ignore_eos" not in requests[0].body


def test_images_are_valid_and_different():
    requests, _ = sent(images="2 of 100x60")
    urls = [part["image_url"]["url"] for asked in requests for part in asked.body["messages"][0]["content"][1:]]
    assert len(set(urls)) == 4
    png = base64.b64decode(urls[0].removeprefix("data:image/png;base64,"))
    assert struct.unpack(">II", png[16:24]) == (100, 60)
    assert len(zlib.decompress(png[41:-16])) == 60 * (1 + 100 * 3)


def test_own_prompts_take_turns_and_get_a_marker(tmp_path):
    system = {"role": "system", "content": "Be brief."}
    lines = [{"prompt": "Why?"}, {"messages": [system, {"role": "user", "content": "How?"}]}]
    (tmp_path / "own.jsonl").write_text("\n".join(map(json.dumps, lines)))

    def script(a):
        return chunked(*a.text(), a.finish(), DONE)

    requests, result = sent(script, prompts=tmp_path / "own.jsonl", endpoint="chat", requests=3)
    openings = [asked.body["messages"][0]["content"] for asked in requests]
    assert result.complete == 3
    assert [opening.rpartition("\n")[2] for opening in openings] == ["Why?", "Be brief.", "Why?"]
    assert len({opening[:8] for opening in openings}) == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_prompt_file_may_be_saved_in_any_way(tmp_path, encoding, line_end):
    (tmp_path / "own.txt").write_bytes(line_end.join(["Où?", "", "0.10", ""]).encode(encoding))
    traffic = read_traffic(tmp_path / "own.txt")
    assert [entry.messages[0]["content"] for entry in traffic.first(len(traffic))] == ["Où?", "0.10"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "holds no prompt"),
        (b'{"prompt": "a"}\n{oops', ":2: is not JSON"),
        (b'{"input": 1}', ":1: holds no"),
        (b'"a"\n"\xe9"', ":2: is not UTF-8"),
        ('"a"'.encode("utf-16-le"), ":1: is not UTF-8"),
    ],
)
def test_a_bad_prompt_file_names_its_line(tmp_path, content, words):
    (tmp_path / "own.jsonl").write_bytes(content)
    with pytest.raises(UserError, match=words):
        read_traffic(tmp_path / "own.jsonl")


def test_a_marker_is_found_whatever_stands_before_it():
    markers = Markers("seed")
    assert [markers.found_in(f"word1{markers.of(index)}A2", 52) for index in range(52)] == [
        {index} for index in range(52)
    ]


def test_a_marker_decodes_only_to_a_request_that_was_sent():
    markers = Markers("seed")
    text = f"a{markers.of(3)}b {markers.of(99_999)} {markers.of(100_000)} {Markers('other').of(1)} K1A2B3C4"
    assert markers.found_in(text, 100_000) == {3, 99_999}


@pytest.mark.parametrize(("by", "cut", "faults"), [("usage", 128, 2), ("route", 1500, 2), ("route", 10**9, 0)])
def test_an_own_prompt_without_spaces_cannot_be_cut_unseen(tmp_path, by, cut, faults):
    (tmp_path / "prompts.txt").write_text("火" * 2000)
    _, result = sent(counting(len, by, cut), engine="vllm", prompts=tmp_path / "prompts.txt")
    assert result.faults.get("prompt_cut", 0) == faults
