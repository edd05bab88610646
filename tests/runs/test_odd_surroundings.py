"""hotfire's own troubles end with a message and the right exit code."""

import os
import subprocess

import pytest

from tests.project import HOTFIRE, patched_hotfire

NO_PASSWD_ENTRY = "import pwd\ndef absent(uid): raise KeyError(uid)\npwd.getpwuid = absent"


@pytest.mark.in_memory
@pytest.mark.parametrize("debug", ["", "1"])
def test_hotfire_debug_shows_the_traceback_of_a_trial(project, debug):
    project.env["HOTFIRE_DEBUG"] = debug
    process = project.start("run", project.write(args="--fault bug"))
    stderr = process.communicate()[1]
    assert (process.returncode, "Traceback" in stderr and "in load" in stderr) == (125, bool(debug))


@pytest.mark.parametrize(("args", "code"), [("", 0), ("--fault error", 1)])
def test_the_exit_code_is_the_verdict_when_nobody_reads_the_output(project, args, code):
    command, options = [*HOTFIRE, "run", project.write(args=args)], {"cwd": project.folder, "env": project.env}
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        assert subprocess.run(command, stdout=pipe, stderr=pipe, **options).returncode == code
    assert subprocess.run(["sh", "-c", '"$@" >&- 2>&-', "sh", *command], **options).returncode == code


def test_a_user_with_no_home_is_told_what_to_set(project):
    for name in ("HOME", "USER", "LOGNAME", "HOTFIRE_CACHE", "XDG_CACHE_HOME"):
        project.env.pop(name, None)
    program = patched_hotfire(NO_PASSWD_ENTRY)
    refused = project.hotfire("run", project.write(), program=program)
    assert (refused.code, "set HOME or HOTFIRE_CACHE" in refused.stdout + refused.stderr) == (125, True)
    project.env["HOTFIRE_CACHE"] = str(project.folder / "cache")
    assert project.hotfire("run", project.write(), program=program).code == 0


@pytest.mark.parametrize("file", ["results.json", "cells/default-c1/record.json"])
def test_a_truncated_file_is_named(project, file):
    project.run(args="--fault error")
    os.truncate(project.out / file, 300)
    refused = project.hotfire("repro", project.out)
    assert (refused.code, f"{file}: is damaged" in refused.stderr) == (2, True)
    assert project.hotfire("report", project.out).code in (2, 125)
    assert project.hotfire("run", "matrix.yaml", "--resume").code == 1
