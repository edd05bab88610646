"""hotfire as a user installs it: outside the checkout, from a wheel and from a git URL."""

import shutil
import subprocess
import sys

import pytest

from tests.conftest import unavailable
from tests.project import ROOT, Project

pytestmark = pytest.mark.engine

OWN_CHECK = (
    "def test_own(cell, record, baseline):\n    assert record.load.sent == baseline.load.sent > cell.concurrency\n"
)
STREAMS = ["quickstart", "--only", "matrix=streams", "--only", "concurrency=4"]
NO_PROBES = ["--set", "probes=false"]


def call(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """From a repository of the files as they are now, so that a change which is not committed is tested too."""
    folder = tmp_path_factory.mktemp("install")
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / "source" / name)
    for command in ("init", "add .", "-c user.name=Test -c user.email=test@example.invalid commit -m All"):
        call("git", *command.split(), cwd=folder / "source")
    call(sys.executable, "-m", "venv", folder / "env")
    call(folder / "env/bin/pip", "install", "--no-compile", f"git+file://{folder}/source")
    return folder


@pytest.mark.parametrize("origin", ["git", "wheel"])
@pytest.mark.long
def test_the_quickstart_and_an_own_check_run(installed, tmp_path, origin):
    programs, project = installed / "env/bin", Project(tmp_path)
    if origin == "wheel":
        call(programs / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, installed / "source")
        call(programs / "pip", "install", "--no-deps", "--force-reinstall", *tmp_path.glob("*.whl"))
    (tmp_path / "test_own.py").write_text(OWN_CHECK)
    run = project.hotfire("run", *STREAMS, "--checks", "test_own.py", program=[programs / "hotfire"])
    assert (run.code, [cell["verdict"] for cell in run.cells]) == (0, ["pass", "fail"]), run
    selection = ["--hotfire-only", "matrix=streams", "--hotfire-only", "concurrency=1"]
    by_pytest = project.hotfire(
        "test_own.py", "--matrix", "quickstart", *selection, "--hotfire-shipped-checks", program=[programs / "pytest"]
    )
    assert [by_pytest.cell("6999")["checks"][name]["verdict"] for name in ("own", "complete")] == ["pass", "pass"]
    assert project.hotfire("init", program=[programs / "hotfire"]).code == 0


@pytest.mark.long
def test_a_second_run_needs_no_network(project):
    offline = ["unshare", "--map-root-user", "--net", sys.executable, "-c"]
    loopback = (
        "import fcntl, socket, struct, hotfire.cli; "
        "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH14x', b'lo', 1)); hotfire.cli.main()"
    )
    if subprocess.run([*offline, "pass"]).returncode:
        unavailable("no network namespace can be made here")
    project.hotfire("run", *STREAMS, *NO_PROBES, out="online")
    run = project.hotfire("run", *STREAMS, *NO_PROBES, program=[*offline, loopback])
    assert (run.code, "warning" in run.stdout) == (0, False), run
