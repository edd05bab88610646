"""What hotfire adds to an engine's environment and requests, and what it takes from its gauges and figures."""

import pytest

from hotfire.engines.catalog import load_profile
from hotfire.load.forcing import forcing_fields
from hotfire.matrix.command import CommandTemplate, build_command
from tests.matrix.planning import cells_of
from tests.project import ROOT, scenarios


def test_an_engine_sees_neither_pytest_nor_a_blank_token_and_each_header_once(project):
    project.env |= {"HF_TOKEN": "", "HUGGING_FACE_HUB_TOKEN": " ", "PYTEST_ADDOPTS": "-q", "EMPTY": ""}
    matrix = project.write()
    assert [project.hotfire("run", matrix).code, project.pytest(ROOT / "suites", "--matrix", matrix, "-n", 2).code] == [
        0,
        0,
    ]
    for env in (start["env"] for start in project.noted("start")):
        assert ([name for name in env if name.startswith("PYTEST_") or name.endswith("_TOKEN")], env["EMPTY"]) == (
            [],
            "",
        )
    assert {tuple(request["encodings"]) for request in project.noted("request")} == {("identity",)}


@pytest.mark.parametrize(
    ("body", "forced"),
    [
        ({"temperature": 0, "response_format": {"type": "text"}, "tools": None}, True),
        ({"response_format": {"type": "json_object"}}, False),
        ({"json_schema": {}}, False),
        ({"guided_regex": "a+"}, False),
        ({"tools": [{"type": "function"}]}, False),
        ({"ignore_eos": False}, False),
        ({"ignore_eos": None}, False),
    ],
)
@pytest.mark.parametrize("engine", ["lmdeploy", "sglang"])
def test_the_length_is_forced_only_where_the_request_does_not_say_how_it_ends(engine, body, forced):
    fields = {"ignore_eos": True, "skip_special_tokens": False}
    assert forcing_fields(load_profile(engine), body) == (fields if forced else {})


@pytest.mark.parametrize(("zombies", "verdict"), [(3, "fail"), (0, "pass")])
def test_a_gauge_that_is_updated_on_a_timer_is_not_believed_at_once(project, zombies, verdict):
    (project.folder / "own.yaml").write_text("gpus: 0\nmetrics: {running: vllm:num_requests_running, refresh: 1s}")
    args = f"--zombie-requests {zombies} --stale-gauges-s 0.9"
    cell = project.run(engine="own.yaml", args=args, timeouts={"drain": "0.2s"}).cell()
    assert cell["checks"]["drain"]["verdict"] == verdict


def test_lmdeploys_gauges_come_with_0_10_and_are_ten_seconds_old():
    old, new = (load_profile("lmdeploy", version).metrics for version in ("0.9.2", "0.10.0"))
    assert (old.running, bool(new.running), new.refresh) == ((), True, 10)


def test_a_size_that_was_rounded_down_can_show_a_drop_and_cannot_rule_one_out(project):
    versions = scenarios(
        **{
            "v0.7.0": ["--say", "block_size = 1 MB", "--say", "max_block_count = 1000"],
            "v0.15.0": ["--say", "Object cache budget: 1000 MB"],
            "v0.16.0": ["--say", "Object cache budget: 500 MB"],
        }
    )
    (project.folder / "own.yaml").write_text(
        (ROOT / "src/hotfire/engines/profiles/lmdeploy.yaml").read_text().replace("refresh: 10s", "refresh: 0s")
    )
    run = project.run("-k", "capacity", engine="own.yaml", gpus=0, versions=versions)
    assert [cell["checks"]["capacity"]["verdict"] for cell in run.cells[1:]] == ["skip", "fail"]


@pytest.mark.parametrize(
    ("version", "entrypoint", "start"),
    [
        ("v0.35.0", ["vllm", "serve"], ["a/b"]),
        ("prod", ["/entrypoint.sh"], ["--model", "a/b"]),
        ("v0.10.2", [], ["--model", "a/b"]),
        ("my-build", ["python3", "-m", "vllm.entrypoints.openai.api_server"], ["--model", "a/b"]),
    ],
)
def test_vllms_image_gets_the_model_as_its_entrypoint_takes_it(tmp_path, version, entrypoint, start):
    (cell,) = cells_of(tmp_path, f"engine: vllm\nimage: any\nmodels: a/b\nversions: {version}")
    assert CommandTemplate(cell, entrypoint).planned.words[: len(start)] == start


@pytest.mark.parametrize(
    ("engine", "off"), [("tgi", {"USAGE_STATS": "off"}), ("tensorrt-llm", {"TRTLLM_NO_USAGE_STATS": "1"})]
)
def test_usage_reports_are_off(tmp_path, engine, off):
    (cell,) = cells_of(tmp_path, f"engine: {engine}\nmodels: a/b")
    assert build_command(cell).env.items() >= off.items()


@pytest.mark.parametrize(("args", "revision"), [("", "abc"), ("--hf_revision own", "own")])
def test_tensorrt_llm_is_pinned_unless_the_user_pins_it(tmp_path, args, revision):
    (cell,) = cells_of(tmp_path, f"engine: tensorrt-llm\nmodels: a/b\nargs: '{args}'")
    assert build_command(cell, revision="abc").words[-1] == revision


@pytest.mark.parametrize(("line", "verdict"), [("Cache", "fail"), ("Room", "unknown")])
def test_a_stored_kv_cache_is_compared_only_if_the_same_pattern_read_it(project, line, verdict):
    profile = "gpus: 0\nfigures: {kv_tokens: [{pattern: 'LINE=(\\d+)'}]}"
    (project.folder / "own.yaml").write_text(profile.replace("LINE", "Cache"))
    project.hotfire("run", project.write(engine="own.yaml", args="--say Cache=1000"), out="stored")
    (project.folder / "own.yaml").write_text(profile.replace("LINE", line))
    run = project.run("--baseline", "stored", engine="own.yaml", args="--say Cache=500 --say Room=2000")
    assert run.cells[1]["checks"]["capacity"]["verdict"] == verdict
