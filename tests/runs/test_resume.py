"""What is run again, and what is not."""

import shutil
from pathlib import Path

import pytest

from hotfire.sources.mounted_files import stamp_inputs
from tests.matrix.planning import cells_of
from tests.project import DOUBLE, ENGINE, scenarios, wait_until


def new_starts(project, *arguments, **keys):
    before = len(project.noted("start"))
    run = project.run(*arguments, **keys)
    return run.code, len(project.noted("start")) - before


def test_resume_runs_only_what_is_missing_unknown_or_changed(project):
    keys = {"versions": scenarios(a="", b={"command": ["./late", "--port", "{port}"]}), "concurrency": [1]}
    assert new_starts(project, **keys) == (125, 1)
    (project.folder / "late").write_text(f'#!/bin/sh\nexec {DOUBLE[0]} {ENGINE} --journal journal "$@"\n')
    (project.folder / "late").chmod(0o755)
    assert new_starts(project, "--resume", **keys) == (0, 1)
    assert new_starts(project, "--resume", **keys, limits={"host_peak": "1MiB"}) == (1, 0)
    assert new_starts(project, "--resume", **keys | {"concurrency": [1, 2]}) == (0, 2)
    assert new_starts(project, "--resume", **keys, workload={"max_tokens": 9}) == (0, 2)
    (project.folder / "late").write_text((project.folder / "late").read_text() + "# rebuilt\n")
    assert new_starts(project, "--resume", **keys, workload={"max_tokens": 9}) == (0, 1)
    (project.out / "cells/a-c1/record.json").write_text('{"format": 1, "ce')
    assert new_starts(project, "--resume", **keys, workload={"max_tokens": 9}) == (0, 1)


def test_an_edited_script_is_a_change_wherever_the_command_names_it(project):
    script = Path(shutil.copy(ENGINE, project.folder / "server.py"))
    keys = {"command": ["env", "A=1", DOUBLE[0], "-u", "server.py", "--port", "{port}"]}
    assert project.run(**keys).code == 0
    script.write_text("raise SystemExit(1)")
    assert project.run("--resume", **keys).code == 1


def test_so_is_an_edited_template(project):
    for text in ("sound", "broken"):
        (project.folder / "chat.jinja").write_text(text)
        assert new_starts(project, "--resume", args="--chat-template chat.jinja") == (0, 1)


@pytest.mark.parametrize(
    ("keys", "file", "is_a_change"),
    [
        ("image: a\ndocker: {volumes: ['./etc:/etc/llm']}", "etc/chat.jinja", True),
        ("image: a\ndocker: {volumes: ['./etc/template:/t']}", "etc/template", True),
        ("image: a\ndocker: {volumes: ['./etc:/e']}\nargs: --chat-template /e/template", "etc/template", True),
        ("command: a --chat-template=etc/template", "etc/template", True),
        ("command: a\nenv: {SETTINGS: etc/server.json}", "etc/server.json", True),
        ("image: a\ndocker: {volumes: ['./etc:/etc/llm']}", "etc/server.log", False),
        ("command: a --log-file etc/server.json", "etc/server.json", False),
    ],
)
def test_an_edit_of_what_the_engine_reads_is_a_change(tmp_path, keys, file, is_a_change):
    (tmp_path / "etc").mkdir()
    (tmp_path / file).write_text("sound")
    (cell,) = cells_of(tmp_path, keys)
    before = stamp_inputs(cell)
    (tmp_path / file).write_text("broken")
    assert (stamp_inputs(cell) != before) is is_a_change


def test_without_resume_earlier_results_are_neither_reused_nor_destroyed(project):
    project.run(args="--exit-at-start 1")
    (project.out / "notes.txt").write_text("mine")
    earlier = {path.relative_to(project.out): path.read_bytes() for path in project.out.rglob("*") if path.is_file()}
    assert new_starts(project) == (0, 1)
    (kept,) = (project.out / "earlier").iterdir()
    shutil.copy(project.out / "notes.txt", kept)
    assert {path.relative_to(kept): path.read_bytes() for path in kept.rglob("*") if path.is_file()} == earlier


def test_two_runs_cannot_share_a_folder(project):
    first = project.start("run", project.write(args="--start-delay 600"))
    wait_until(lambda: project.noted("start"))
    second = project.hotfire("run", "matrix.yaml")
    first.terminate()
    assert (project.finish(first).code, second.code, "another run" in second.stderr) == (130, 2, True)


def test_a_launch_that_failed_is_not_tried_for_each_concurrency(project):
    run = project.run(concurrency=[1, 2, 4], args="--exit-at-start 1 --say last-words")
    assert ([cell["verdict"] for cell in run.cells], len(project.noted("start"))) == (["fail"] * 3, 1)
    assert all("last-words" in (run.out / cell["log"]).read_text() for cell in run.cells)


def test_resume_keeps_no_record_of_another_gpu_or_of_a_shared_engine(project, add_gpus):
    gpus = add_gpus(project, (80_000, "A"))
    keys = {"gpus": 1, "args": "--gpu-mib 30000", "concurrency": [1, 2]}
    assert new_starts(project, reuse_engine=True, **keys) == (0, 1)
    assert new_starts(project, "--resume", **keys) == (0, 1)
    (gpus.folder / "gpus").write_text("24000 A\n")
    assert new_starts(project, "--resume", **keys) == (1, 1)


def test_the_cell_that_made_a_built_in_model_is_not_run_again(project):
    project.env["HOTFIRE_CACHE"] = str(project.folder / "cache")
    keys = {"models": "builtin:tiny", "args": "--model {model}"}
    assert [new_starts(project, "--resume", **keys) for _ in range(2)] == [(0, 1), (0, 0)]
