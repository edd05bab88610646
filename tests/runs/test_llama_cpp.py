"""Real builds of llama.cpp, as processes and as images."""

import re
import shutil
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.utils._shared_blobs import publish_blob_to_shared_store

from hotfire.sources.builtin_models import write_model
from tests.project import MIB, failed
from tests.reports.browser import opened
from tests.sources.services import hub

pytestmark = pytest.mark.engine

MEMORY = {
    "engine": "llama.cpp",
    "command": None,
    "models": ["builtin:wide-kv"],
    "concurrency": 4,
    "args": "-t 1 -c 1024 -np 4",
    "workload": {"requests": 128, "prompt_tokens": 16, "max_tokens": 4},
}


@pytest.fixture(scope="module")
def quickstart(module_project):
    return module_project.hotfire("run", "quickstart")


def test_the_quickstart_shows_both_regressions_and_exits_0(quickstart):
    assert quickstart.code == 0, quickstart
    assert {cell["id"]: failed(cell) for cell in quickstart.cells if cell["verdict"] != "pass"} == {
        "streams-6999-builtin:tiny-c4": {"complete"},
        "memory-6999-builtin:wide-kv-c4": {"host_memory", "leak"},
    }
    assert quickstart.stdout.count("regressed") == 2
    assert "Context size has been exceeded" in quickstart.stdout


def test_the_prompts_have_the_length_that_was_asked_for(quickstart):
    assert quickstart.record("6441", matrix="streams", concurrency=1)["load"]["mean_prompt_tokens"] == 300


def test_the_leak_is_about_1_2_mib_a_request(quickstart):
    message = quickstart.cell("6999", matrix="memory")["checks"]["leak"]["message"]
    assert float(re.search(r"leaks ([\d.]+) MiB", message)[1]) == pytest.approx(1.2, abs=0.15)


@pytest.mark.parametrize(("scheme", "background"), [("light", "rgb(255, 255, 255)"), ("dark", "rgb(15, 19, 24)")])
def test_the_quickstarts_report_is_drawn_offline_with_no_error(quickstart, needs_program, scheme, background):
    with opened(needs_program("chromium"), quickstart.out / "report.html", color_scheme=scheme) as (page, events):
        assert "Upgrade to llama.cpp 6999 only if you accept its known failures" in page.inner_text("h1")
        assert "Memory leaks" not in page.inner_text("body"), "one of its matrices checks that"
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == background
        for mark in ("own", "baseline", "broken", "whole", "v0"):
            # Any one line may be short, as when the throughput is the same at each concurrency.
            lines = page.locator(f"figure > svg path.{mark}:visible").all()
            assert max(line.bounding_box()["width"] for line in lines) > 5, mark
        passed = page.locator("details.cell.pass").first
        assert not passed.locator("figure").first.is_visible()
        page.locator(".grid td.pass a").first.click()
        assert passed.locator("figure").first.is_visible()
    assert events == []


def test_on_a_phone_the_new_versions_verdict_is_in_view(quickstart, needs_program):
    phone = {"width": 420, "height": 800}
    with opened(needs_program("chromium"), quickstart.out / "report.html", viewport=phone) as (page, _):
        boxes = [cell.bounding_box() for cell in page.locator(".grid td.fail").all()]
    assert {box["x"] + box["width"] <= phone["width"] for box in boxes} == {True}


def test_strict_exits_1(quickstart, project):
    shutil.copytree(quickstart.out, project.out)
    run = project.hotfire("run", "quickstart", "--strict", "--resume")
    assert (run.code, "starting" in run.stderr) == (1, False)


def test_without_its_prompt_cache_6999_does_not_leak(project):
    keys = MEMORY | {"args": "-t 1 -c 1024 -np 4 --cache-ram 0", "limits": {"leak": "256KiB"}}
    run = project.run(conda="llama.cpp =={version} cpu*", versions=["6999"], **keys)
    assert (run.code, run.cell()["checks"]["leak"]["verdict"]) == (0, "pass")


def test_the_oldest_and_the_newest_build_pass_every_check_on_chat(project):
    keys = MEMORY | {"models": "builtin:tiny", "workload": {"endpoint": "chat", "prompt_tokens": 150, "max_tokens": 32}}
    run = project.run(conda="llama.cpp =={version} cpu*", versions=["5649", "9222"], **keys)
    assert run.code == 0, run
    assert [run.cell("9222")["checks"][name]["verdict"] for name in ("capacity", "drain")] == ["pass", "pass"]
    assert run.record("5649")["load"]["mean_prompt_tokens"] == pytest.approx(150, abs=3)


def test_a_build_that_cuts_prompts_silently_fails(project):
    keys = MEMORY | {
        "models": "builtin:tiny",
        "args": "-t 1 -c 512",
        "workload": {"prompt_tokens": 700, "max_tokens": 4},
    }
    run = project.run(conda="llama.cpp =={version} cpu*", versions=["6191"], **keys)
    assert run.cell()["requests"]["faults"] == {"prompt_cut": 8}


def test_a_version_that_the_channel_lacks_is_unknown(project):
    run = project.run(conda="llama.cpp =={version} cpu*", versions=["1"], **MEMORY)
    assert (run.code, "conda could not install" in run.stdout) == (125, True)
    examined = project.hotfire("doctor", "matrix.yaml", "--versions", "1,6441")
    assert (examined.code, examined.stdout.count("the channel has no")) == (125, 1), examined
    assert "6441 cpu*: in its" in examined.stdout, examined


@pytest.mark.long
def test_in_docker_the_kernel_kills_6999_and_6441_passes(project, llama_images, new_containers):
    run = project.run(image=llama_images, versions=["6441", "6999"], memory="160MiB", **MEMORY)
    old, new = run.cells
    assert (run.code, old["verdict"], old["requests"]["complete"]) == (1, "pass", 128), run
    assert new["failure"].items() >= {"cause": "host_oom", "phase": "load"}.items()
    assert failed(new) == {"no_oom", "complete", "alive"}
    assert 50 * MIB < old["memory"]["host"]["peak_bytes"] < 100 * MIB < new["memory"]["host"]["peak_bytes"] <= 160 * MIB
    assert new_containers() == set()


SCHEMA = {"type": "object", "properties": {"a": {"type": "boolean"}}, "required": ["a"], "additionalProperties": False}


def test_a_schema_in_the_body_or_in_the_flags_is_served(project):
    in_body = {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}}
    workload = {"endpoint": "chat", "prompt_tokens": 100, "max_tokens": 100}
    keys = MEMORY | {"models": "builtin:tiny", "conda": "llama.cpp ==6999 cpu*", "concurrency": 1}
    for own in (
        {"workload": workload | {"body": in_body}},
        {"workload": workload | {"endpoint": "completions"}, "args": ["-t", "1", "--grammar", 'root ::= "yes"']},
    ):
        run = project.run(**keys | own)
        assert (run.code, run.cell()["requests"]["complete"]) == (0, 8), run


@pytest.mark.long
def test_the_starters_shape_runs_in_docker_on_a_gguf_among_the_hubs_shared_blobs(project, llama_images):
    weights = project.folder / "m-Q4_K_M.gguf"
    write_model("builtin:tiny", weights)
    sets = [f"image={llama_images}", "gpus=0", "limits=", "models=org/name:Q4_K_M", "args=-t 1 -c 4096 -np 16"]
    sets += ["workload.prompt_tokens=64", "workload.max_tokens=8"]
    with hub({weights.name: weights.read_bytes()}, ["a" * 40], []) as url:
        project.env["HF_ENDPOINT"] = url
        cache = project.folder / "hub"
        file = Path(hf_hub_download("org/name", weights.name, cache_dir=cache, endpoint=url))
        # What the client does after a download over Xet, which the double does not speak.
        publish_blob_to_shared_store(
            blob_path=file.resolve(), xet_hash="b" * 64, cache_dir=cache, expected_size=file.stat().st_size
        )
        assert file.resolve().is_relative_to(cache / "blobs")
        flags = ["--versions", "6441,6999", *(word for each in sets for word in ("--set", each))]
        run = project.hotfire("run", "llama.cpp", *flags)
    assert (run.code, [cell["requests"]["complete"] for cell in run.cells]) == (0, [8, 8, 32, 32]), run

    (project.folder / "linked").symlink_to(file.parent)
    local = project.run(
        **MEMORY
        | {
            "image": llama_images,
            "versions": "6441",
            "models": f"./linked/{file.name}",
            "workload": {"prompt_tokens": 16, "max_tokens": 4},
        }
    )
    assert local.code == 0, local
