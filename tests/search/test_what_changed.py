"""An engine's own account of itself: its settings and its --help."""

import pytest

from hotfire.commands.explain.advised import advised_flags
from hotfire.commands.explain.help_text import Help, changed_flags, successor
from hotfire.commands.explain.ideas import Ideas, Version
from hotfire.diagnosis.settings import read_settings
from hotfire.engines.catalog import load_profile
from tests.matrix.planning import cells_of


@pytest.mark.parametrize(
    ("engine", "log"),
    [
        (
            "vllm",
            "non-default args: {'port': 1, 'size': 8}\nwith config: model='/m', fast=True, a=A(b=None)",
        ),
        (
            "sglang",
            "[2026-01-01 10:00:00] server_args=ServerArgs(size=8.0, fast=True, b=None, random_seed=3, api_key='k')",
        ),
        ("lmdeploy", "updated backend_config=TurbomindEngineConfig(size=8, fast=True, b=None, download_dir='x')"),
        ("tgi", 'Args {\n    size: Some(\n        8,\n    ),\n    fast: true,\n    b: None,\n    hostname: "a",\n}'),
        ("llama.cpp", "llama_context: size  = 8\nllama_context: fast = true\nllama_context: b = none\nload: c = 1"),
        ("openai", 'settings: {"size": 8, "fast": true, "started": 1}\nb = null\nrequest 7 took 3 ms, status=ok here'),
    ],
)
def test_settings_are_read_without_their_noise(engine, log):
    assert read_settings(log.encode(), load_profile(engine).settings.lines) == {
        "size": "8",
        "fast": "true",
        "b": "none",
    }


def test_secrets_are_no_settings_and_a_level_is_one():
    info = {"admin_pass": "hunter3333", "db": "user=bob password=hunter2", "hfAuth": "abcdef", "fusion_pass": True}
    log = b"Effective configuration:\n  opt_level: 3\n  log_level: info\nready"
    found = read_settings(log, load_profile("openai").settings.lines, [info])
    assert found == {"fusion_pass": "true", "opt_level": "3"}


def test_settings_come_from_ollamas_map_and_from_a_route():
    log = b'msg="server config" env="map[HTTP_PROXY: OLLAMA_NUM_PARALLEL:4 OLLAMA_MODELS:/a OLLAMA_NOPRUNE:true]"'
    found = read_settings(
        log, load_profile("ollama").settings.lines, [{"limits": {"top_k": 40}, "model_path": "m"}, None]
    )
    assert found == {"top_k": "40", "OLLAMA_NUM_PARALLEL": "4", "OLLAMA_NOPRUNE": "true"}


@pytest.mark.parametrize(
    "text",
    [
        "options:\n  --mode {a,b}, -m {a,b}\n              the mode, as for\n"
        "              --other (default: a)\n  --fast, --no-fast  quick",
        "Options:\n  -m, --mode <MODE>\n          [env: MODE=]\n"
        "          [default: a]\n          [possible values: a, b]\n\n      --fast\n",
        "-m,    --mode [a|b]      the mode (default: 'a')\n                         (env: MODE)\n--fast    quick",
        "Options:\n  -m, --mode [a|b]  The mode. Defaults to a.\n  --fast / --no-fast  quick",
        "╭─ Options ─╮\n│ --mode  -m    [a|b]  The mode. [default: a] │\n│ --fast    --no-fast    quick │\n╰──╯",
    ],
    ids=["argparse", "clap", "llama.cpp", "click", "typer"],
)
def test_a_flag_is_read_from_each_kind_of_help(text):
    mode, fast = Help(text).options
    assert (set(mode.names), mode.default, mode.choices, mode.takes_value) == ({"-m", "--mode"}, "a", ("a", "b"), True)
    assert (fast.name, fast.takes_value) == ("--fast", False)


def test_a_flags_meaning_has_its_long_name_and_no_link():
    told = Help("-r, --ram N  the cache's size[(more info)](https://example.org/pull/1) (default: 8)")
    assert told.meanings(["-r", "0"]) == {"-r (--ram)": "the cache's size (default: 8)"}


OLD = Help(
    "--size N  of a page (default: 1)\n--disable-log-requests  be quiet\n--slots N  streams at once\n--dropped  x"
)
NEW = Help(
    "--size N  of a page (default: 2)\n--enable-log-requests, --no-enable-log-requests  log them\n"
    "--lanes N  streams at once\n--share F  of the GPU (default: 0.9)"
)


def test_flags_that_changed_came_and_went_are_listed_with_their_successors():
    assert list(map(str, changed_flags(OLD, NEW)))[::3] == [
        "--size went from 1 to 2",
        "--share is new (0.9)",
        "--dropped is gone",
    ]
    found = [successor(flag, OLD, NEW) for flag in ("--disable-log-requests", "--slots", "--dropped")]
    assert [option and option.name for option in found] == ["--enable-log-requests", "--lanes", None]


def test_ideas_come_in_groups_with_the_likeliest_first(tmp_path):
    old, new = cells_of(tmp_path, "command: serve --disable-log-requests\nversions: [a, {name: b, args: --lanes 2}]")
    log = "warning: set USE_OLD_PATH_V0=0 or add --port 1, or set SAFE_MODE=1 to restore it"
    good, bad = Version(old, OLD, {"size": "1"}, {}, ""), Version(new, NEW, {"size": "2"}, {}, log)
    groups = Ideas(good, bad, "Lower --share (try 0.5).", "").groups()
    assert [[(*change.args, *change.env, *change.remove) for change in group] for group in groups] == [
        [("--no-enable-log-requests", "--disable-log-requests")],
        [("--disable-log-requests",)],
        [("--lanes",)],
        [("--size", "1")],
        [(("SAFE_MODE", "1"),)],
        [("--share", "0")],
        *([("--share", share)] for share in ("0.5", "0.81", "0.54")),
    ]


@pytest.mark.parametrize(
    ("old", "new", "tried"),
    [
        ("", "  -fused\n    \tone kernel (default true)", ["-fused=false", "-fused"]),
        ("--model-impl NAME  (default: a)", "--model-impl NAME  (default: b)", ["--model-impl", "a"]),
        ("--impl {a,b}  (default: a)", "--impl {b,c}  (default: b)", []),
        ("--model NAME  (default: a)", "--model NAME  (default: b)", []),
        ("  SRV_ASYNC  (default: 0)", "  SRV_ASYNC  (default: 1)", [("SRV_ASYNC", "0")]),
        ("", "--mock  answer with a canned word", []),
    ],
)
def test_what_the_help_suggests(tmp_path, old, new, tried):
    cells = cells_of(tmp_path, "command: serve\nversions: [a, b]")
    good, bad = (
        Version(cell, Help(f"--x N  x (default: 1)\n{text}"), {}, {}, "")
        for cell, text in zip(cells, (old, new), strict=True)
    )
    groups = Ideas(good, bad, "", "").groups()
    assert [word for group in groups for change in group for word in (*change.args, *change.env)] == tried


@pytest.mark.parametrize(
    ("engine", "cause", "flag", "present", "tried"),
    [
        ("vllm", "gpu_oom", "--gpu-memory-utilization", "0.9", ["0.81", "0.54"]),
        ("vllm", "gpu_oom.profiling", "--max-num-seqs", "256", ["16", "128", "32"]),
        ("vllm", "does_not_fit", "--gpu-memory-utilization", "0.9", ["0.95"]),
        ("vllm", "does_not_fit", "--max-model-len", "8192", ["4096", "1024"]),
        ("sglang", "gpu_oom", "--mem-fraction-static", "0.9", ["0.81", "0.54"]),
        ("lmdeploy", "gpu_oom.tuning", "--cache-max-entry-count", "0.8", ["0.25", "0.72", "0.48"]),
        ("tgi", "gpu_oom.graph_capture", "--cuda-graphs", "1", ["0"]),
        ("tensorrt-llm", "does_not_fit", "--max_seq_len", "8192", ["4096", "1024"]),
    ],
)
def test_the_wording_of_shipped_advice_gives_its_experiments(engine, cause, flag, present, tried):
    (advised,) = [each for each in advised_flags(load_profile(engine).advice[cause]) if each.name == flag]
    assert advised.values_to_try(present) == tried


@pytest.mark.parametrize(
    ("now", "tried"),
    [({"size": "1"}, ["--auto-calls", "--call-parser", "hermes"]), ({}, [])],
    ids=["shows the others", "shows none"],
)
def test_a_setting_that_only_the_good_version_shows_is_put_back_unless_it_is_the_default(tmp_path, now, tried):
    old, new = cells_of(tmp_path, "command: serve\nversions: [a, b]")
    flags = Help("--auto-calls  x\n--call-parser NAME  x (default: None)\n--eager  x\n--lanes N  x (default: 4)")
    before = {"size": "1", "auto_calls": "true", "call_parser": "hermes", "eager": "false", "lanes": "4", "gone": "2"}
    groups = Ideas(Version(old, flags, before, {}, ""), Version(new, flags, now, {}, ""), "", "").groups()
    assert [word for group in groups for change in group for word in change.args] == tried


@pytest.mark.parametrize(("tail", "allows_others"), [("", False), (" or name registered in --plugin", True)])
def test_a_long_list_of_choices_is_not_taken_for_the_flags_meaning(tail, allows_others):
    choices = ",".join(f"parser_{number}" for number in range(70))
    option = Help(f"  --parser {{{choices}}}{tail}\n        Reads tool calls.").get("--parser")
    assert (option.names, option.text, option.allows(["mine"])) == (("--parser",), "Reads tool calls.", allows_others)


def test_a_chat_template_shows_as_a_digest():
    one, other = (read_settings(b"", [], [{"chat_template": f"{{% if a %}}{word}"}]) for word in ("one", "other"))
    assert (list(one), one == other) == (["chat_template_digest"], False)
