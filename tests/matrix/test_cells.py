import pytest

from hotfire.common.redaction import secrets_in
from hotfire.common.units import GIB, MIB
from hotfire.matrix.command import build_command
from hotfire.matrix.settings import Span
from tests.matrix.planning import cells_of, words_of


def test_axes_multiply_and_each_candidate_has_its_baseline(tmp_path):
    cells = cells_of(
        tmp_path,
        """
        command: serve
        versions: [a, b, c]
        models: [x, y]
        concurrency: [1, 30]
        params: {ctx: [4096, 8192]}
        workload: [{name: short}, {name: long, prompt_tokens: 2000}]
        """,
    )
    by_id = {cell.id: cell for cell in cells}
    assert len(by_id) == 48
    for cell in cells:
        baseline = by_id.get(cell.baseline_id)
        assert baseline is None if cell.version == "a" else baseline.axes == cell.axes | {"version": "a"}
    assert by_id["b-y-long-c30-ctx=8192"].settings.workload.prompt_tokens == Span(2000, 2000)


def test_keys_apply_in_order_and_args_add_up(tmp_path):
    (cell,) = cells_of(
        tmp_path,
        """
        command: serve
        args: --top
        env: {A: top, B: top, C: top, D: top}
        memory: 1GiB
        limits: {host_peak: 1GiB, host_increase: 5%}
        versions: [{name: v2, args: --version, env: {B: version, C: version, D: version}, memory: 2GiB}]
        models: [{name: m, args: [--model], env: {C: model, D: model}, limits: {host_peak: 512MiB}}]
        overrides:
          - {when: {version: ">=2"}, args: --new, env: {D: override}, workload: {max_tokens: 5}}
          - {when: {version: "<2"}, args: --old}
        """,
    )
    assert build_command(cell).words == ["serve", "--top", "--version", "--model", "--new"]
    assert cell.settings.env == {"A": "top", "B": "version", "C": "model", "D": "override"}
    assert (cell.settings.memory, cell.limits.host_peak, cell.limits.host_increase) == (2 * GIB, 512 * MIB, 0.05)
    assert cell.settings.workload.max_tokens == Span(5, 5)


def test_placeholders_work_in_any_value(tmp_path):
    (cell,) = cells_of(
        tmp_path,
        """
        image: org/engine:{version}-cu12
        command: serve {model} --at {host}:{port} --tp={gpus} --seqs {concurrency}
        versions: v1
        models: a model
        concurrency: 7
        params: {tp: 2, length: 900}
        gpus: {tp}
        workload: {prompt_tokens: "{length}", body: {top_k: "{tp}", user: "u{tp}"}}
        """,
    )
    assert build_command(cell).words == ["serve", "a model", "--at", "0.0.0.0:8000", "--tp=2", "--seqs", "7"]
    assert (cell.settings.image, cell.gpus) == ("org/engine:v1-cu12", 2)
    assert cell.settings.workload.prompt_tokens.low == 900
    assert cell.settings.workload.body == {"top_k": 2, "user": "u2"}


def test_a_param_alone_may_be_no_flag_or_several(tmp_path):
    matrix = "command: serve\nargs: --a {more} --b={more}\nparams: {more: ['', '--x 1 --y']}"
    assert words_of(tmp_path, matrix) == [
        ["serve", "--a", "--b="],
        ["serve", "--a", "--x", "1", "--y", "--b=--x 1 --y"],
    ]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("""--json '{"a": {"b": 1}}'""", ["--json", '{"a": {"b": 1}}']),
        ("""--json {"a": "x y"} --next""", ["--json", '{"a": "x y"}', "--next"]),
        ("""--json={"a":[1]}""", ['--json={"a":[1]}']),
        ("--template '{{message}} {% if %}' {}", ["--template", "{{message}} {% if %}", "{}"]),
        ('-c "echo $HOME" a#fff', ["-c", "echo $HOME", "a#fff"]),
        ("--stop '$HOME | > ;' a\\ b", ["--stop", "$HOME | > ;", "a b"]),
    ],
)
def test_other_braces_and_quoted_text_stay_as_typed(tmp_path, args, words):
    assert words_of(tmp_path, f"command: serve\nargs: >-\n  {args}") == [["serve", *words]]


def test_versions_are_text_exactly_as_typed(tmp_path):
    cells = cells_of(
        tmp_path, "command: serve\nversions: [0.10, 0.1, 1.0, no, 1e5, 010, 2024-01-01]\nenv: {A: 0.10, B: no}"
    )
    assert [cell.version for cell in cells] == ["0.10", "0.1", "1.0", "no", "1e5", "010", "2024-01-01"]
    assert cells[0].settings.env == {"A": "0.10", "B": "no"}


@pytest.mark.parametrize(
    ("selector", "left"),
    [
        ("{version: v0.5.0}", ["v0.4.2", "v0.7.0.post3-cu12", "v0.10.0", "nightly", "1a2b3c4"]),
        ("{version: [0.5.0, nightly]}", ["v0.4.2", "v0.7.0.post3-cu12", "v0.10.0", "1a2b3c4"]),
        ("{version: '>=0.7'}", ["v0.4.2", "v0.5.0", "1a2b3c4"]),
        ("{version: '>0.4.2,<=0.7.0'}", ["v0.4.2", "v0.10.0", "nightly"]),
    ],
)
def test_selectors_take_values_lists_and_ranges(tmp_path, selector, left):
    versions = "[v0.4.2, v0.5.0, v0.7.0.post3-cu12, v0.10.0, nightly, {name: 1a2b3c4, behaves_as: v0.6.0}]"
    cells = cells_of(tmp_path, f"command: serve\nversions: {versions}\nexclude: [{selector}]")
    assert [cell.version for cell in cells] == left


@pytest.mark.parametrize(
    ("wanted", "left"), [(">=0.85", ["0.8", "awq"]), (">0.8,<200000", ["0.8", "262144", "awq"]), ("==0.90", None)]
)
def test_a_range_of_a_param_compares_numbers(tmp_path, wanted, left):
    values = ["0.8", "0.85", "0.9", "131072", "262144", "awq"]
    cells = cells_of(tmp_path, f"command: serve\nparams: {{p: {values}}}\nexclude: [{{p: '{wanted}'}}]")
    assert [cell.params["p"] for cell in cells] == (left or [value for value in values if value != "0.9"])


def test_a_range_of_a_param_that_holds_versions_compares_versions(tmp_path):
    cells = cells_of(tmp_path, "command: s\nparams: {torch: [2.4.0, 2.5.1, 2.10]}\nexclude: [{torch: '>=2.5'}]")
    assert [cell.params["torch"] for cell in cells] == ["2.4.0"]


def test_a_param_may_hold_another(tmp_path):
    matrix = "command: serve {more}\nparams: {ctx: 9, more: '--length {ctx} --seqs {concurrency}'}"
    assert words_of(tmp_path, matrix) == [["serve", "--length", "9", "--seqs", "1"]]


def test_a_cell_whose_baseline_is_excluded_has_none(tmp_path):
    cells = cells_of(
        tmp_path, "command: s\nversions: [a, b]\nconcurrency: [1, 2]\nexclude: {version: a, concurrency: 2}"
    )
    assert {cell.id: cell.baseline_id for cell in cells} == {"a-c1": None, "b-c1": "a-c1", "b-c2": None}


def test_versions_and_set_change_the_matrix_as_if_it_were_edited(tmp_path):
    matrix = (
        "command: serve\nargs: --old\nmemory: 1GiB\nversions: [a, "
        "{name: b, args: --b}]\nworkload: [{name: x}, {name: y}]"
    )
    sets = [
        "args=--new {version}",
        "concurrency=2,3",
        "workload.max_tokens=9",
        "env.A=[0.10]",
        "memory=",
        "params.p=[u]",
    ]
    cells = cells_of(tmp_path, matrix, versions="b, 0.10", sets=sets)
    assert len(cells) == 8
    assert [build_command(cell).words for cell in cells[:2]] == [
        ["serve", "--new", "b", "--b"],
        ["serve", "--new", "0.10"],
    ]
    assert {
        (cell.settings.workload.max_tokens.low, cell.settings.env["A"], cell.settings.memory) for cell in cells
    } == {(9, "[0.10]", None)}


def test_only_brings_the_baseline(tmp_path):
    cells = cells_of(
        tmp_path, "command: s\nversions: [a, b, c]\nconcurrency: [1, 2]", only=["version=c", "concurrency=2"]
    )
    assert [cell.id for cell in cells] == ["a-c2", "c-c2"]


def test_a_file_may_hold_several_matrices(tmp_path):
    cells = cells_of(
        tmp_path, "---\nname: one\ncommand: a\nversions: [x, y]\n---\nname: two\ncommand: b\nversions: [x, y]\n---\n"
    )
    assert [(cell.id, cell.baseline_id) for cell in cells][1::2] == [("one-y-c1", "one-x-c1"), ("two-y-c1", "two-x-c1")]


def test_paths_start_at_the_matrix_and_are_mounted_in_a_container(tmp_path):
    matrix = "engine: llama.cpp\nmodels: ./weights/a.gguf\nversions: [process, {name: container, image: x}]"
    process, container = words_of(tmp_path, matrix)
    assert process[:5] == ["llama-server", "-m", f"{tmp_path}/weights/a.gguf", "--host", "127.0.0.1"]
    assert container[:4] == ["-m", "/hotfire/models/a.gguf", "--host", "0.0.0.0"]


CLEAN = """\
engine: vllm
image: vllm/vllm-openai:{version}
versions: ["0.10"]
models: [org/name]
concurrency: [4]
gpus: 2
memory: 20GiB
args: --max-model-len 4096 --enforce-eager
limits: {gpu_increase: 10%}
timeouts: {startup: 600s}
"""
AS_PEOPLE_WRITE = {
    "a BOM": b"\xef\xbb\xbf" + CLEAN.encode(),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "single values": CLEAN.replace("[", "").replace("]", "").replace('"', ""),
    "quoted numbers": CLEAN.replace("[4]", "['4']").replace("gpus: 2", 'gpus: "2"'),
    "empty keys": CLEAN + "env:\nworkload:\nparams:\nknown_failures:\noverrides: []\n",
    "other letter case": CLEAN.replace("engine: vllm", "engine: vLLM").replace("GiB", " gib").replace("600s", "10 Min"),
    "Docker's units": CLEAN.replace("20GiB", "20G").replace("10%", "0.1"),
    "anchors": CLEAN.replace("limits: {gpu_increase: 10%}", "limits: {<<: *usual}").replace(
        "engine:", "x-usual: &usual {gpu_increase: 10%}\nengine:"
    ),
    "backslashes in a block": CLEAN.replace(
        "--max-model-len 4096 --enforce-eager", "|\n  --max-model-len 4096 \\\n  --enforce-eager"
    ),
    "backslashes in a folded block": CLEAN.replace(
        "--max-model-len 4096 --enforce-eager", ">\n  --max-model-len 4096 \\\n  --enforce-eager"
    ),
    "backslashes in plain text": CLEAN.replace("4096 --enforce", "4096\\\n  --enforce"),
    "comments in a block": CLEAN.replace(
        "--max-model-len 4096 --enforce-eager", "|\n  --max-model-len 4096 # enough\n  #--dtype half\n  --enforce-eager"
    ),
    "a no-break space": CLEAN.replace("len 4096", "len\xa04096"),
    "args as a list": CLEAN.replace("--max-model-len 4096 --enforce-eager", "[--max-model-len, 4096, --enforce-eager]"),
}


@pytest.mark.parametrize("form", AS_PEOPLE_WRITE)
def test_a_matrix_as_people_write_it_gives_the_same_cells(tmp_path, form):
    def essence(text):
        (cell,) = cells_of(tmp_path, text)
        return cell.id, build_command(cell), cell.gpus, cell.settings.memory, cell.limits, cell.settings.timeouts

    assert essence(AS_PEOPLE_WRITE[form]) == essence(CLEAN)


def test_plan_needs_nothing_and_shows_no_secret(project):
    project.env |= {"DOCKER_HOST": "unix:///nonexistent", "HOTFIRE_CACHE": str(project.folder / "cache")}
    matrix = project.write(
        engine="vllm",
        command=None,
        image="x:{version}",
        versions=["v0.6.2"],
        models=["org/name"],
        args="--api-key sesame-street",
        env={"HF_TOKEN": "open-sesame"},
    )
    as_json, as_text = project.hotfire("plan", matrix, "--json"), project.hotfire("plan", matrix)
    (cell,) = as_json.json["cells"]
    assert (
        cell.items()
        >= {"version": "v0.6.2", "model": "org/name", "concurrency": 1, "params": {}, "image": "x:v0.6.2"}.items()
    )
    assert cell["command"] == [
        "--model",
        "org/name",
        "--host",
        "0.0.0.0",
        "--port",
        "8000",
        "--tensor-parallel-size",
        "1",
        "--api-key",
        "***",
    ]
    assert "--tensor-parallel-size 1" in as_text.stdout
    assert "sesame" not in as_json.stdout + as_text.stdout
    assert [path.name for path in project.folder.iterdir()] == [matrix]


def test_a_models_tokens_and_a_short_key_are_no_secrets():
    words = ["--kwargs", '{"eos_token": "the-end", "think_token": "<think>", "hf_token": "sesame"}']
    assert set(secrets_in(words, {"CACHE_KEY": "nightly", "OPENAI_KEY": "open-sesame-street"})) == {
        "sesame",
        "open-sesame-street",
    }
