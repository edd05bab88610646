from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hotfire.common.errors import UserError
from hotfire.common.units import parse_share, parse_size, parse_time
from hotfire.matrix.command import build_command
from hotfire.matrix.document import MATRIX_KEYS
from tests.matrix.planning import cells_of, problems_of
from tests.matrix.test_cells import CLEAN

BITS = b", ".join(b"p%d: [1, 2]" % n for n in range(16))
# What follows `command: serve` on the second line, and what the error must say.
MISTAKES = {
    "concurency: 4": "unknown key 'concurency' in the matrix; did you mean 'concurrency'?",
    "limits: {gpu_peek: 1GiB}": "did you mean 'gpu_peak'?",
    "args: --v {verison}": "unknown placeholder {verison}; did you mean 'version'?",
    "args: --v {version}": "add versions",
    "command: again": "'command' is repeated (first on line 1)",
    "memory: 160": "has no unit; write it like 160MiB",
    "memory: lots": "not a size",
    "timeouts: {stall: soon}": "not a time",
    "timeouts: {stall: 0}": "more than 0",
    "limits: {host_increase: 10}": "ambiguous; write 10% or 1000%",
    "limits: {gpu_peak: 90%}": "add gpus: 1",
    "limits: 5": "expected a mapping",
    "\tgpus: 1": "a tab",
    "args: --log x > out.txt": "'>' is shell syntax",
    "args: --token $HF_TOKEN": "shell syntax",
    'args: --key "$KEY"': "'$KEY' is shell syntax",
    "args: --a 2>err.log": "shell syntax",
    "args: --model ~/weights": "shell syntax",
    "args: [--length 4096]": "would be one word",
    "env: {HF_TOKEN: $HF_TOKEN}": "nothing fills in $HF_TOKEN",
    "env: {A:1, B: 2}": "write A: 1",
    "models: [$MODEL]": "nothing fills in $MODEL",
    "models: a/b, c/d": "for several, write [a/b, c/d]",
    "versions: [v0.5.0 v0.6.0]": "for several, write [v0.5.0, v0.6.0]",
    "params: {more: '--v {verison}'}": "did you mean 'version'?",
    "exclude: [{version: != 0.6}]": "put quotes around",
    "exclude: [{version: 0.6.*}]": 'write "==0.6.*"',
    "exclude: [{concurrency: '~=4'}]": "not a range of numbers",
    "overrides: [{when: {version: v9}, memory: 20}]": "has no unit",
    "known_failures: [{when: {version: a}, checks: [gpu_oom]}]": "write cause: gpu_oom",
    "args: --a && b": "shell syntax",
    "args: --a 'open": "never closed",
    "concurrency: [0]": "the least is 1",
    "concurrency: [1.5]": "not a whole number",
    "concurrency: []": "leaves no cell",
    "versions: 1, 2": "for several, write [1, 2]",
    "conda: a ==${version}": "nothing fills in ${version}",
    "```": "Markdown",
    "gpus:\xa01\nrepeat: 1": "no-break space",
    "versions: [a, a]": "lists 'a' twice",
    "versions: [{args: --a}]": "needs a name",
    "params: {port: [1]}": "cannot name a param",
    "engine: vlm": "did you mean 'vllm'?",
    "models: builtin:tiney": "did you mean 'builtin:tiny'?",
    "image: x:{port}": "chosen when the engine starts",
    "docker: {ipc: host}": "need an image",
    "workload: {requests: 5, duration: 1m}": "keep one",
    "workload: {prompt_tokens: 9-3}": "not a length",
    "workload: {body: {stream: false}}": "hotfire sets stream itself",
    "workload: [{max_tokens: 1}, {max_tokens: 2}]": "needs a name",
    "exclude: [{verison: a}]": "did you mean 'version'?",
    "exclude: [{version: '>=x'}]": "not a range",
    "overrides: [{args: --a}]": "add the cells that this is for",
    "known_failures: [{when: {version: a}, reason: x}]": "would accept every failure",
    "known_failures: [{when: {version: a}, cause: oom}]": "'oom' is not known",
    "known_failures: [{when: {version: a}, checks: [compelte]}]": "did you mean 'complete'?",
    "known_failures: [{when: {version: a}, checks: [[leak]]}]": "expected one value",
    "env: {A: [1]}": "expected one value",
    "args: a: b": "not valid YAML",
    "gpus: *nowhere": "not valid YAML",
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_is_named_with_its_line_and_its_fix(tmp_path, line):
    problems = problems_of(tmp_path, f"command: serve\n{line}\n".encode())
    assert problems.startswith("m.yaml:2: ")
    assert MISTAKES[line] in problems
    assert "\n" not in problems


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"", "empty"),
        (b"- a list", "expected a mapping"),
        (b"versions: [a]", "nothing to start"),
        (b"engine: vllm", "needs a model"),
        (b"engine: vllm\nmodels: llama", "not a hub id"),
        (b"command: a\nimage: b\nconda: c", "two sources"),
        (b"command: a\n---\ncommand: b", "give each a name"),
        (b"command: a\nexclude: {concurrency: 1}", "leaves no cell"),
        (b"command: caf\xe9", "save it as UTF-8"),
        (b"engine: tgi\nmodels: a/b\nversions: 2.0.0", "set workload.endpoint: chat"),
        (b"engine: sglang\nmodels: a/b\nsimulate_card_size: 12GiB", "would not act as a smaller one"),
        (b"a: " + b"[" * 100_000, "levels deep"),
        (b"a: &a [*a]", "aliases"),
        (
            b"x-0: &0 [a, a]\n" + b"".join(b"x-%d: &%d [*%d, *%d]\n" % (n + 1, n + 1, n, n) for n in range(30)),
            "aliases",
        ),
        (b"versions: [" + b"a," * 60_000 + b"]", "over 50,000 values"),
        (b"x-a: &a " + b"a" * 200_000 + b"\nargs: [" + b"*a," * 2000 + b"]", "aliases"),
        (b"".join(b"---\nname: m%d\ncommand: a\nparams: {%s}\n" % (n, BITS) for n in range(9)), "cells are over"),
        (b"command: a\nargs: >\n  --a # why\n  --b", "start the block with |"),
        (b"command: A=1 serve", "move it to env"),
        (b"command: a\nparams:\n  ctx: 4096, 8192", "for several, write [4096, 8192]"),
        (b"image: a\ndocker: {volumes: ['$HOME/a:/a']}", "nothing fills in $HOME"),
        ("command: a\n\tgpus: 1".encode("utf-16"), "a tab"),
        (b"#" * 600_000, "over the limit"),
        (b"command: a\nparams:\n" + b"".join(b"  p%d: [1, 2]\n" % n for n in range(60)), "cells are over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_run_is_refused(tmp_path, text, words):
    assert words in problems_of(tmp_path, text)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sets": ["gpus"]}, "KEY=VALUE"),
        ({"sets": ["gpsu=1"]}, "--set gpsu: unknown key"),
        ({"versions": "a,,b"}, "--versions: "),
        ({"only": ["version=z"]}, "leaves no cell; version is one of a, b"),
        ({"only": ["verison=a"]}, "did you mean 'version'?"),
    ],
)
def test_a_bad_flag_is_named(tmp_path, options, words):
    assert words in problems_of(tmp_path, "command: serve\nversions: [a, b]", **options)


def test_all_problems_come_at_once_before_anything_starts(project):
    (project.folder / "m.yaml").write_text("command: serve\nmemory: 5\nconcurency: 1\nargs: '{nope}'\n")
    finished = project.hotfire("run", "m.yaml")
    assert finished.code == 2
    assert [line[:9] for line in finished.stderr.splitlines()] == ["m.yaml:2:", "m.yaml:3:", "m.yaml:4:"]
    assert not project.out.exists()


def test_a_missing_matrix_suggests_a_shipped_one(project):
    finished = project.hotfire("run", "quikstart")
    assert (finished.code, "did you mean 'quickstart'" in finished.stderr) == (2, True)


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        *((parse_size, text, 20 << 30) for text in ("20GiB", "20 gib", "20G", "20Gi", "20480M")),
        (parse_size, "20 GB", 20 * 10**9),
        (parse_size, "1.5KiB", 1536),
        (parse_size, "0", 0),
        *((parse_time, text, 90) for text in ("90", "90s", "1.5m", "1m30s", "90000 ms")),
        *((parse_share, text, 0.1) for text in ("10%", "10 %", "0.1", ".1")),
    ],
)
def test_units(parse, text, value):
    assert parse(text) == value


WORDS = st.sampled_from(
    [*MATRIX_KEYS, "when", "name", "checks", "max_tokens", "body", "gpu_peak", "volumes", "version", "vllm",
     "a/b", "~x", "1", "-1",
     "1GiB", "5%", "{version}", "{gpus}", "{p}", "p", ">=1", "'", '"\\0"', "", "null", "<<", "*a", "&a b", "9" * 5000]
)  # fmt: skip
VALUES = st.recursive(
    WORDS,
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(WORDS, inner, max_size=3).map(
            lambda d: "{" + ", ".join(f"{k}: {v}" for k, v in d.items()) + "}"
        )
    ),
    max_leaves=6,
)


def plan_or_refuse(folder, text):
    with suppress(UserError):
        return [build_command(cell) for cell in cells_of(folder, text)]
    return "refused"


@settings(max_examples=500, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(st.sampled_from(MATRIX_KEYS), VALUES, max_size=3))
def test_any_structure_is_planned_or_refused(tmp_path, keys):
    text = "".join(f"{key}: {value}\n" for key, value in ({"command": "serve", "versions": "a"} | keys).items())
    assert plan_or_refuse(tmp_path, text.encode())


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 5), st.binary(max_size=3)), max_size=3))
def test_any_damage_is_planned_or_refused(tmp_path, damage):
    text = CLEAN.encode()
    for place, removed, added in damage:
        text = text[:place] + added + text[place + removed :]
    assert plan_or_refuse(tmp_path, text)
