"""Each kind of file, as it is written and as it is saved, gives the requests that it means."""

import gzip
import json

import pytest

from hotfire.common.errors import UserError
from hotfire.common.files import fingerprint
from hotfire.traffic import store
from hotfire.traffic.describe import describe_traffic
from hotfire.traffic.entry import plain_text, user_says
from hotfire.traffic.privacy import without

TOOLS = [{"type": "function", "function": {"name": "oven", "parameters": {"type": "object"}}}]


@pytest.fixture
def read(tmp_path):
    def read(content, name="traffic"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return store.Traffic(tmp_path / name)

    return read


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def entries(traffic):
    return list(traffic.first(100))


def turns(*pairs):
    return [{"from": speaker, "value": text} for speaker, text in pairs]


TWO = [{"prompt": "Rye, or wheat?"}, {"prompt": "Où?"}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Rye, or wheat?\r\n\r\n Où?"),
        ("a.txt", lines(*TWO)),
        ("a.jsonl", lines("Rye, or wheat?", user_says("Où?"))),
        ("a.jsonl", lines(user_says("Rye, or wheat?"), "Où?")),
        ("a.jsonl", json.dumps(TWO)),
        ("a.jsonl", lines(*({"examples": ["a"], "conversation": "c1", "call_type": "b"} | row for row in TWO))),
        ("a", json.dumps(TWO, indent=2)),
        ("a.txt", json.dumps(["Rye, or wheat?", "Où?"])),
        ("a.json", json.dumps({"version": 1, "Data": TWO})),
        ("a.json", "\n".join(json.dumps(row, indent=1) for row in TWO)),
        ("a.csv", 'prompt\n"Rye, or wheat?"\nOù?\n'),
        ("a.csv", "Prompt\nRye, or wheat?\nOù?\n"),
        ("a.CSV", "Prompts\r\nof May;\r\n\r\nid; TEXT \r\n1;Rye, or wheat?\r\n;\r\n2;Où?\r\nTotal;2\r\n"),
        ("a.txt", "id\tinput\n1\tRye, or wheat?\n2\tOù?"),
        ("a.txt", "Export of Monday\n\nid;input\n1;Rye, or wheat?\n2;Où?"),
        ("a.txt", 'Export of Monday\nid,input\n1,"Rye, or wheat?"\n2,Où?'),
        ("a.yml", "# bread\nprompts:\n  - Rye, or wheat?\n  - prompt: Où?\n"),
        ("a", "---\n- Rye, or wheat?\n- Où?\n"),
    ],
)
def test_the_kind_is_told_from_the_content(read, name, content, encoding):
    traffic = read(content.encode(encoding), name)
    assert [entry.messages for entry in entries(traffic)] == [user_says("Rye, or wheat?"), user_says("Où?")]
    assert traffic.id == fingerprint([user_says("Rye, or wheat?"), user_says("Où?")]), "as in stored results"


@pytest.mark.parametrize(
    "text",
    [
        "[INST] Hello [/INST]\nGood day",
        "{name} is here\nGood day",
        "One\nTwo\nThree\nrole|text|time\na|b|c",
        "Hello there\ntext\nGood day",
        "- to do: bake\n- to do: eat: all",
        "Question, if I may: why, and how?\nYes, why not, then",
        "Summarise this, text, please\nYes, why not",
    ],
)
def test_text_that_resembles_another_kind_stays_text(read, text):
    assert [plain_text(entry.messages) for entry in entries(read(text, "a.txt"))] == text.split("\n")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.json", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        ("a.jsonl", gzip.compress(b"{}", mtime=0), "is compressed"),
        ("a", b"PAR1\x15\x04", "is Parquet"),
        ("a.csv", b"PK\x03\x04", "is a spreadsheet"),
        ("a.json", "<!DOCTYPE html>\n<html>", "is a web page"),
        ("a.csv", "name,age\nA,3", "a.csv:1: this table has no column"),
        ("a.txt", "name,age\nA,3", "a.txt:1: this table has no column"),
        ("a.csv", "prompt,output_tokens\nRye, or wheat?,5", "a.csv:2: .*put quotes around"),
        ("a.csv", 'prompt,output_tokens\n"a\nb",5\nc,many', "a.csv:4: output_tokens is not a number"),
        ("a.csv", 'prompt,id\na,1\n"b,2\nc,3', "a.csv:3: this row cannot be read"),
        ("a.json", '[{"prompt": "a"}, {"prompt": "b', "is not JSON after item 1"),
        ("a.json", '[{"prompt": "a"}, {"answer": "b"}]', "item 2: holds no prompt"),
        ("a.jsonl", lines({"conversations": turns(("cat", "meow"))}), ":1: has a turn of no known speaker"),
        ("a.jsonl", lines({"url": "/v1/embeddings", "body": {"input": "a"}}), "can be sent .not a completion"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(read, name, content, words):
    with pytest.raises(UserError, match=words):
        read(content, name)


def test_sharegpt_runs_from_the_first_question_to_the_last(read):
    call = json.dumps({"name": "oven", "arguments": {"heat": 200}})
    rows = [
        {"conversations": turns(("gpt", "Hi"), ("human", "a"), ("gpt", "b"), ("human", "c"), ("gpt", "d"))},
        {"conversations": []},
        {
            "conversations": turns(("human", "Bake"), ("function_call", call), ("observation", "hot"), ("gpt", "Ok")),
            "system": "Be brief",
            "tools": json.dumps([TOOLS[0]["function"]]),
        },
    ]
    plain, with_tools = entries(traffic := read(json.dumps(rows)))
    assert [(each["role"], each["content"]) for each in plain.messages] == [
        ("user", "a"),
        ("assistant", "b"),
        ("user", "c"),
    ]
    assert [each["role"] for each in with_tools.messages] == ["system", "user", "assistant", "tool"]
    (made,) = with_tools.messages[2]["tool_calls"]
    assert made["function"] == {"name": "oven", "arguments": '{"heat": 200}'}
    assert (with_tools.messages[3]["tool_call_id"], with_tools.fields) == (made["id"], {"tools": TOOLS})
    assert describe_traffic(traffic) == (
        "2 requests (ShareGPT); 7 to 19 characters in (median 19); no times to replay; left out: 1 (empty)"
    )


def test_alpaca_sends_the_instruction_with_its_input_and_never_the_output(read):
    (entry,) = entries(read(lines({"instruction": "Sort", "input": "b a", "output": "a b", "history": [["q", "r"]]})))
    assert (plain_text(entry.messages), entry.fields, entry.endpoint) == ("q\n\nr\n\nSort\nb a", {}, "chat")


def test_a_request_keeps_every_field_and_a_data_set_loses_its_labels(read):
    body = {"model": "m", "messages": user_says("a"), "stream": False, "own_field": 1, "max_completion_tokens": 9}
    rows = [
        {"custom_id": "1", "url": "/v1/chat/completions", "body": body},
        body,
        {"id": 7, "model": "m", "messages": user_says("a"), "category": "food"},
        {"prompt": "a", "category": "food", "tools": TOOLS, "temperature": 0},
        {"custom_id": "2", "url": "/v1/completions", "body": {"prompt": ["a"], "max_tokens": -1}},
    ]
    assert [(entry.endpoint, entry.fields) for entry in entries(read(lines(*rows)))] == [
        *[("chat", {"own_field": 1, "max_completion_tokens": 9})] * 2,
        (None, {}),
        ("chat", {"tools": TOOLS, "temperature": 0}),
        ("completions", {}),
    ]


def test_a_litellm_log_is_sorted_and_its_hidden_texts_become_lengths(read):
    def row(at, text, **more):
        counts = {"prompt_tokens": 40, "completion_tokens": 7}
        return {"call_type": "acompletion", "startTime": at, "messages": text and user_says(text), **counts} | more

    sent = json.dumps({"messages": user_says("spent"), "top_p": 0.5, "metadata": {"key": "k"}, "api_key": "k"})
    traffic = read(
        lines(
            row(1700000002.5, "redacted-by-litellm"),
            row(1700000000, "first", model_parameters={"max_tokens": 20, "stream": True, "max_retries": 2}),
            row("2023-11-14T22:13:21Z", {}, proxy_server_request=sent),
            row(1700000003, "vector", call_type="aembedding"),
            row(1700000004, "refused", status="failure"),
        )
    )
    assert [(plain_text(e.messages), e.fields, e.input_tokens, e.output_tokens) for e in entries(traffic)] == [
        ("first", {"max_tokens": 20}, None, None),
        ("spent", {"top_p": 0.5}, None, 7),
        ("", {}, 40, 7),
    ]
    assert (list(traffic.arrivals), traffic.skipped.total()) == ([0, 1, 2.5], 2)


@pytest.mark.parametrize(
    "content",
    [
        lines(*({"timestamp": at, "input_length": 1200, "output_length": 9} for at in (500, 2000))),
        "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:15:46.6805900,1200,9\n"
        "2023-11-16 18:15:48.1805900,1200,9",
        "TIMESTAMP,ContextTokens,GeneratedTokens\n2024-05-10 01:00:00+01:00,1200,9\n2024-05-10 00:00:01.5+00:00,1200,9",
        "Timestamp,Session ID,Request tokens,Response tokens\n5,a,1200,9\n6,a,80,0\n6.5,b,1200,9",
        "timestamp;input tokens;output tokens\n5;1.200;9\n6,5;1200,0;9",
        "time,input_tokens,output_tokens\n1700000000000,1200,9\n1700000001500,1200,9",
        "time,input_tokens,output_tokens\n01/02/2024 10:00:00,1200,9\n01/02/2024 10:00:01.5,1200,9",
        "time,input_tokens,output_tokens\n12.03.2024 23:59:59,1200,9\n13.03.2024 00:00:00.5,1200,9",
    ],
)
def test_a_trace_gives_lengths_and_times(read, content):
    traffic = read(content)
    assert [(entry.input_tokens, entry.output_tokens) for entry in entries(traffic)] == [(1200, 9)] * 2
    assert list(traffic.arrivals) == [0, 1.5]


def test_a_sessions_later_turn_follows_by_its_delay(read):
    rows = ({"session_id": 1, "input_length": 9, **when} for when in ({"timestamp": 1000}, {"delay": 500}))
    assert list(read(lines(*rows)).arrivals) == [0, 0.5]


def test_keys_that_are_taken_for_labels_are_named(read):
    traffic = read(lines({"prompt": "a", "mirostat": 1, "extra_body": {"top_k": 1}}))
    assert (traffic[0].fields, describe_traffic(traffic).rpartition("; ")[2]) == (
        {"top_k": 1},
        "keys that are not sent: mirostat",
    )


@pytest.mark.parametrize(
    ("second", "words"),
    [("02/02/2024", "the day or the month first"), ("soon", ":3: 'soon' is not a time"), ("", ":3: has no")],
)
def test_times_that_cannot_be_read_only_rule_out_a_replay(read, second, words):
    traffic = read(f"time,prompt\n01/02/2024,a\n{second},b")
    assert len(traffic) == 2
    assert words in traffic.untimed


def test_half_a_surrogate_pair_is_sent_as_text(read):
    for content in ('{"prompt": "a\\ud83d b"}', '[{"prompt": "a\\ud83d b \\ude00"}]'):
        assert plain_text(read(content)[0].messages).encode().startswith(b"a")


def test_a_large_file_is_kept_on_disk_and_the_limit_is_named(read, monkeypatch):
    monkeypatch.setattr(store, "_IN_MEMORY_BYTES", 100)
    monkeypatch.setattr(store, "MOST_REQUESTS", 50)
    traffic = read("\n".join(f"prompt number {number}" for number in range(60)))
    assert plain_text(traffic[49].messages) == "prompt number 49"
    assert "all after the first 50" in describe_traffic(traffic)


@pytest.mark.parametrize(
    ("said", "left"),
    [
        ("bad prompt 'The ledger of\\nthe north mill' (400)", "bad prompt '[withheld]' (400)"),
        ("cannot read PIN: 4921.", "cannot read [withheld]."),
        ("Failed to parse input at pos 0: an answer", "Failed to parse input at pos 0: [withheld]"),
        ("CUDA out of memory in the mill", "CUDA out of memory in the mill"),
    ],
)
def test_an_engines_words_lose_what_they_repeat(said, left):
    assert without(said, ["Read: The ledger of\nthe north mill, please", "PIN 4921", "of"]) == left
