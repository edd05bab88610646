"""AMD's GPUs, on a folder tree in the place of the driver's files."""

import os

import pytest

from hotfire.backends.docker.container import gpu_options
from hotfire.backends.kubernetes.node import read_node
from hotfire.common.errors import RunnerError
from hotfire.host.gpus.inventory import all_gpus, unusable_gpus, visible_gpus
from hotfire.host.runner_profile import Runner, choose_runner, load_runner
from hotfire.run.shards import job_matrix
from tests.doubles.amd import AmdDoubles, put
from tests.matrix.planning import cells_of, problems_of
from tests.project import MIB, failed, scenarios

AMD = Runner("test", gpu_vendor="amd")


@pytest.fixture
def cards(tmp_path, monkeypatch):
    doubles = AmdDoubles(tmp_path, [8000, 8000, 8000])
    monkeypatch.setenv("HOTFIRE_SYSTEM_ROOT", str(doubles.root))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return doubles


def test_a_run_leases_and_measures_them(cards, project):
    cards.hold(0, 4000)
    project.env |= cards.env | {"HIP_VISIBLE_DEVICES": "0,2"}
    versions = scenarios(old="--gpu-mib 2000 --start-delay 0.1", new="--gpu-mib 3000 --start-delay 0.1", idle="")
    with cards.following():
        run = project.run(versions=versions, gpus=1, gpu_vendor="amd")
    assert [failed(cell) for cell in run.cells] == [set(), {"gpu_memory"}, {"gpu_memory"}], run
    (gpu,) = run.record("old")["memory"]["gpus"]
    assert (gpu["uuid"], gpu["name"], gpu["peak_bytes"]) == ("GPU-0000000000000abe", "AMD GPU 0x74a1", 2000 * MIB)
    env = project.noted("start")[0]["env"]
    assert [env[f"{name}_VISIBLE_DEVICES"] for name in ("ROCR", "HIP", "CUDA")] == ["2", "0", "0"]


def test_a_busy_one_names_its_holder(cards, project):
    cards.hold(0, 4000)
    project.env |= cards.env | {"ROCR_VISIBLE_DEVICES": "GPU-0000000000000abc"}
    run = project.run(gpus=1, gpu_vendor="amd", timeouts={"gpu": 0})
    assert (run.code, f"pid {os.getpid()}, 3.91 GiB" in " ".join(run.stdout.split())) == (125, True), run


def test_a_container_gets_only_its_own_devices(cards):
    options, _ = gpu_options(AMD, all_gpus(AMD)[1:2])
    assert options["devices"] == [f"{cards.root}/dev/kfd", f"{cards.root}/dev/dri/renderD136"]


def test_a_partition_and_a_hidden_one_are_left_out(cards):
    put(cards.node(0) / "mem_banks/0/properties", f"size_in_bytes {1000 * MIB}")
    (cards.node(1) / "properties").unlink()
    assert ([gpu.minor for gpu in visible_gpus(AMD)], "partition" in unusable_gpus(AMD)[0]) == ([144], True)


def test_a_processors_own_gpu_counts_the_hosts_memory_too(cards):
    put(cards.node(0) / "mem_banks/0/properties", f"size_in_bytes {64_000 * MIB}")
    for name, mib in (("total", 64_000), ("used", 30_000)):
        put(cards.card(0) / f"mem_info_gtt_{name}", mib * MIB)
    assert all_gpus(AMD)[0].memory().used_bytes == 30_000 * MIB


def test_a_build_for_cuda_never_gets_one(cards, tmp_path):
    runner = choose_runner()
    vendors = [
        runner.for_cell(cells_of(tmp_path, f"gpus: 1\n{keys}")[0]).gpu_vendor
        for keys in ("image: a:1", "image: a:1-rocm", "image: a:vulkan", "command: a")
    ]
    assert vendors == ["nvidia", "amd", runner.gpu_vendor, runner.gpu_vendor]
    with pytest.raises(RunnerError, match="set gpu_vendor: amd"):
        all_gpus(Runner("of NVIDIA"))


@pytest.mark.parametrize(
    ("server", "gpus"),
    [
        ("docker run --device /dev/kfd --device /dev/dri -e HIP_VISIBLE_DEVICES=2,3 a/vllm:1 vllm serve a/b -tp 2", 2),
        ("docker run --device /dev/kfd --device /dev/dri/renderD128 --device /dev/dri/renderD129 ollama/ollama:1", 2),
        ("docker run --device /dev/kfd --device /dev/dri ghcr.io/ggml-org/llama.cpp:server-vulkan-b1 -hf a/b", 1),
        ("#!/bin/sh\nROCR_VISIBLE_DEVICES=1 llama-server -hf a/b", 1),
    ],
)
def test_a_deployment_says_that_it_needs_them(tmp_path, server, gpus):
    (tmp_path / "server").write_text(server)
    (cell,) = cells_of(tmp_path, "deployment: server\nmodels: [a/b]")
    assert (cell.gpu_vendor, cell.gpus, cell.settings.env) == ("amd", gpus, {})
    (job,) = job_matrix([cell], {"a": load_runner("nvidia-multi"), "b": Runner("b", ("amd",), 2, gpu_vendor="amd")}, 9)[
        "include"
    ]
    assert job["runner"] == "b"


def test_no_package_for_cuda_and_no_ballast_is_planned_for_them(tmp_path):
    (tmp_path / "server").write_text("#!/bin/sh\nHIP_VISIBLE_DEVICES=1 vllm serve a/b")
    assert "where versions of vllm come from" in problems_of(tmp_path, "deployment: server\nversions: [1]")
    assert "through CUDA" in problems_of(tmp_path, "image: rocm/a\ngpus: 1\nsimulate_card_size: 8GiB")


def test_a_pod_sees_its_own():
    node = read_node(b"online 0-7,16-23\namdgpu 6.8\namd renderD136 800 20 AMD Instinct MI300X\nreport \n")
    assert (node.cpu_count, node.driver, node.gpus[0][:4]) == (
        16,
        "amdgpu 6.8",
        ("renderD136", "AMD Instinct MI300X", 800, 20),
    )
