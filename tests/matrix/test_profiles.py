"""Profiles against each engine's own argument definitions, as extracted in data/engine-flags.json."""

import json
import re

import msgspec
import pytest

from hotfire.diagnosis.figures import read_capacity
from hotfire.diagnosis.settings import read_settings
from hotfire.engines.catalog import engine_names, load_profile
from hotfire.matrix.command import build_command, chosen_port
from hotfire.matrix.plan import plan
from tests.matrix.planning import cells_of, problems_of, words_of
from tests.project import DATA, ROOT

DEFINED = {
    (engine, version): set(entry["flags"])
    for engine, versions in json.loads((DATA / "engine-flags.json").read_text()).items()
    for version, entry in versions.items()
}


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][\w-]+|OLLAMA_\w+", text))


@pytest.mark.parametrize(("engine", "version"), DEFINED)
@pytest.mark.parametrize("source", ["", "image: any"], ids=["process", "container"])
def test_planned_and_advised_flags_exist_in_that_version(tmp_path, engine, version, source):
    (cell,) = cells_of(
        tmp_path, f"engine: {engine}\nversions: {version}\nmodels: a/b\nworkload: {{endpoint: chat}}\n{source}"
    )
    words, env = build_command(cell, revision="main")
    profile = cell.profile
    used = flags_in(
        " ".join(
            [
                *words,
                *env,
                *profile.advice.values(),
                *profile.card_budget.small_defaults,
                profile.card_budget.flag or "",
            ]
        )
    )
    assert len(used) > 3
    assert used - DEFINED[engine, version] == set()


@pytest.mark.parametrize("path", sorted((ROOT / "matrices").glob("*.yaml")), ids=lambda path: path.stem)
def test_a_shipped_matrix_plans_with_flags_that_its_engine_has(path):
    for cell in plan([path.stem]):
        versions = [flags for (engine, _), flags in DEFINED.items() if engine == cell.profile.name]
        exact = DEFINED.get((cell.profile.name, cell.version.removeprefix("v")))
        words = build_command(cell).words
        assert words
        assert not versions or flags_in(" ".join(words)) <= (exact or set().union(*versions))


@pytest.mark.parametrize("engine", engine_names())
def test_a_cell_is_the_same_after_its_journey_to_a_worker(tmp_path, engine):
    (cell,) = cells_of(tmp_path, f"engine: {engine}\nimage: any\nmodels: a/b")
    sent = msgspec.json.encode(cell)
    assert msgspec.json.encode(msgspec.json.decode(sent, type=type(cell))) == sent


def test_each_engine_has_a_starter():
    assert {path.stem for path in (ROOT / "matrices").glob("*.yaml")} >= set(engine_names()) - {"openai"}


@pytest.mark.parametrize(
    ("engine", "args", "absent"),
    [
        ("vllm", "-tp 4", "--tensor-parallel-size"),
        ("vllm", "--tensor_parallel_size=4", "--tensor-parallel-size"),
        ("sglang", "--tp 4", "--tp-size"),
        ("lmdeploy", "--log-level DEBUG", "INFO"),
    ],
)
def test_a_flag_that_the_user_gives_is_not_given_twice(tmp_path, engine, args, absent):
    matrix = f"engine: {engine}\nmodels: a/b\n"
    assert absent in words_of(tmp_path, matrix)[0]
    assert absent not in words_of(tmp_path, f"{matrix}args: {args}")[0]


@pytest.mark.parametrize(
    "keys", ["engine: lmdeploy\nargs: --server-port 3000", "engine: ollama\nenv: {OLLAMA_HOST: '0.0.0.0:3000'}"]
)
def test_a_port_that_the_user_gives_is_the_one_that_is_used(tmp_path, keys):
    assert chosen_port(cells_of(tmp_path, f"image: any\nmodels: a/b\n{keys}")[0]) == 3000


def test_the_command_follows_the_version(tmp_path):
    versions = "[v0.2.6, v0.6.2, nightly, {name: 9cabcb764, behaves_as: v0.2.2}]"
    starts = [words[:2] for words in words_of(tmp_path, f"engine: vllm\nmodels: a/b\nversions: {versions}")]
    assert starts == [["python", "-m"], ["vllm", "serve"], ["vllm", "serve"], ["python", "-m"]]


@pytest.mark.parametrize(
    ("version", "has_flag"), [("v0.9.1-cu12", False), ("v0.9.2-cu12", True), ("v0.10.2", True), ("v0.11.0", False)]
)
def test_a_flag_can_come_and_go(version, has_flag):
    assert ("--enable-metrics" in load_profile("lmdeploy", version).flags) == has_flag


def test_a_users_profile_is_one_file(tmp_path):
    (tmp_path / "own.yaml").write_text(
        "command: own-server {model}\nflags: {--listen: "
        "'{host}:{port}'}\nreleases:\n- {when: '<2', flags: {--old: []}}\n"
    )
    old, new = words_of(tmp_path, "engine: own.yaml\nmodels: a/b\nversions: [1, 2]")
    assert (new, old[-1]) == (["own-server", "a/b", "--listen", "127.0.0.1:8000"], "--old")


def test_a_mistake_in_a_profile_names_its_line(tmp_path):
    (tmp_path / "bad.yaml").write_text("command: own-server\nhelth: /up\n")
    assert problems_of(tmp_path, "engine: bad.yaml\nmodels: a/b").startswith("bad.yaml:2: unknown key 'helth'")


@pytest.mark.parametrize(("release", "first"), [("0.10.2", "--help"), ("0.11.0", "--help=all")])
def test_vllm_is_asked_for_all_of_its_help(release, first):
    assert load_profile("vllm", release).help_flags[0] == first


def test_all_of_sglangs_settings_are_read():
    line = "server_args=ServerArgs(" + ", ".join(f"setting_{number}=1" for number in range(600)) + ")"
    assert len(read_settings(line.encode(), load_profile("sglang").settings.lines)) == 600


@pytest.mark.parametrize(
    ("engine", "log", "tokens"),
    [
        (
            "vllm",
            "Initializing an LLM engine (v0.4.2) with config: model='a', max_seq_len=4096, download_dir=None",
            4096,
        ),
        ("sglang", "max_total_num_tokens=99, chunked_prefill_size=8, context_len=32768", 32768),
        ("lmdeploy", "updated backend_config=TurbomindEngineConfig(tp=1, session_len=8192, max_batch_size=128)", 8192),
        ("lmdeploy", "`session_len` truncated to 640.\nupdated backend_config=Config(session_len=8192)", 640),
        (
            "tensorrt-llm",
            "[TRT-LLM] [I] max_seq_len=8224, max_num_requests=8\nmax_seq_len=4097, max_num_requests=8",
            4097,
        ),
    ],
)
def test_the_context_is_read_from_the_log(engine, log, tokens):
    assert read_capacity(log.encode(), load_profile(engine)).context_tokens == tokens
