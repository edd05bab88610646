"""Real CUDA allocations against what hotfire reports. HOTFIRE_TORCH_PYTHON names a Python that has PyTorch."""

import os
import subprocess
import sys

import pytest

from tests.project import ENGINE, MIB, failed, scenarios

pytestmark = pytest.mark.gpu

PYTHON = os.environ.get("HOTFIRE_TORCH_PYTHON", sys.executable)
SERVER = {"command": [PYTHON, str(ENGINE.with_name("torch_server.py")), "--port", "{port}"], "gpus": 1}


@pytest.fixture(scope="module", autouse=True)
def real_gpu():
    if subprocess.run([PYTHON, "-c", "import torch; assert torch.cuda.is_available()"], capture_output=True).returncode:
        (pytest.fail if os.environ.get("HOTFIRE_TESTS_NEED_GPU") else pytest.skip)("no GPU, or no PyTorch with CUDA")


@pytest.fixture(scope="module")
def run(new_project):
    versions = scenarios(
        old="", same="", larger="--gpu-mib 4096", grows="--gpu-stream-mib 1024", runs_out="--gpu-stream-mib 1000000"
    )
    return new_project("gpu").run(versions=versions, concurrency=2, args="--gpu-mib 2048 --token-delay 0.02", **SERVER)


def test_a_whole_matrix(run):
    assert [failed(cell) for cell in run.cells] == [
        set(),
        set(),
        {"gpu_memory"},
        {"gpu_memory"},
        {"no_oom", "complete", "alive"},
    ], run


def test_nvml_shows_what_was_allocated(run):
    old, larger, grows = (run.cell(version)["memory"]["gpus"][0] for version in ("old", "larger", "grows"))
    assert 2048 * MIB < old["ready_bytes"] < 3500 * MIB, "the tensors and a CUDA context"
    assert larger["peak_bytes"] - old["peak_bytes"] == pytest.approx(2048 * MIB, abs=64 * MIB)
    assert grows["peak_bytes"] - grows["ready_bytes"] == pytest.approx(2048 * MIB, abs=64 * MIB)


def test_a_real_oom_is_named_with_its_size(run):
    failure = run.cell("runs_out")["failure"]
    assert (failure["cause"], failure["phase"]) == ("gpu_oom", "load")
    assert failure["requested_bytes"] == pytest.approx(1_000_000 * MIB, rel=0.001)


def test_ballast_leaves_a_small_gpu(project):
    run = project.run(
        versions=scenarios(fits="--gpu-mib 2048", too_large="--gpu-mib 4608"), simulate_card_size="4GiB", **SERVER
    )
    (gpu,) = run.cell("fits")["memory"]["gpus"]
    assert (run.cell("fits")["verdict"], run.cell("too_large")["failure"]["cause"]) == ("pass", "gpu_oom"), run
    assert gpu["peak_bytes"] + gpu["least_free_bytes"] == pytest.approx(4096 * MIB, abs=256 * MIB)
