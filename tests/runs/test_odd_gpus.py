"""Hosts that are not a row of healthy GPUs with nothing else on them, on the NVML double."""

import pytest

from hotfire.commands.doctor import host
from hotfire.common.errors import RunnerError
from hotfire.host.gpus.gpu import Gpu
from tests.project import MIB, scenarios, wait_until

WORK = "--gpu-mib 1000"
REFUSAL = "ValueError: Free memory on device on startup is less than desired GPU memory utilization"


@pytest.mark.parametrize(
    ("state", "words", "cuda_index"),
    [("closed", "Insufficient Permissions", "0"), ("lost", "does not answer", "1"), ("mig", "MIG mode", "1")],
)
def test_a_bad_gpu_is_left_out_and_named(project, add_gpus, state, words, cuda_index):
    gpus = add_gpus(project, 24_000, 24_000)
    (gpus.folder / f"0.{state}").touch()
    run = project.run(params={"tp": [1, 2]}, gpus="{tp}", args=WORK)
    assert run.cell(tp="1")["memory"]["gpus"][0]["uuid"] == gpus.uuid(1)
    assert [start["gpus"] for start in project.noted("start")] == [[cuda_index]]
    assert words in run.cell(tp="2")["trouble"]
    assert words in project.hotfire("doctor").stdout


@pytest.mark.parametrize("kind", ["draws", "both"])
def test_a_desktops_memory_is_not_the_engines_and_counts_once(project, add_gpus, kind):
    with add_gpus(project, 24_000).stranger(0, 1000, kind):
        cell = project.run(gpus=1, args="--gpu-mib 22000", limits={"gpu_headroom": "1GiB"}).cell()
    assert (cell["verdict"], cell["memory"]["gpus"][0]["strangers_bytes"]) == ("unknown", 1000 * MIB)


def test_a_graphics_program_in_mid_cell_is_seen(project, add_gpus):
    gpus = add_gpus(project, 24_000)
    process = project.start("run", project.write(gpus=1, args=f"{WORK} --start-delay 1.5"))
    wait_until(lambda: project.noted("start"))
    with gpus.stranger(0, 5000, "draws"):
        run = project.finish(process)
    assert (run.code, "took memory on GPU 0" in run.stdout) == (125, True)


@pytest.mark.parametrize(
    ("fault", "xid", "verdict"),
    [
        ("xid-and-exit", 94, "unknown"),
        ("xid-and-exit", 149, "unknown"),
        ("xid-and-exit", 31, "fail"),
        ("xid", 149, "pass"),
    ],
)
def test_some_hardware_errors_count_only_when_the_trial_fails(project, add_gpus, fault, xid, verdict):
    add_gpus(project, 24_000)
    assert project.run(gpus=1, args=f"{WORK} --fault {fault} --fault-code {xid}").cell()["verdict"] == verdict


def test_a_container_that_lost_its_gpus_is_the_runners_trouble(project):
    run = project.run(args=["--fault", "exit", "--fault-says", "Failed to initialize NVML: Unknown Error"])
    assert (run.code, "cgroupfs" in run.stdout) == (125, True)


@pytest.mark.parametrize(("listed", "wanted"), [(True, ["pass", "fail", "fail"]), (False, ["skip", "skip", "fail"])])
def test_on_unified_memory_the_cpu_does_not_pass_for_the_gpu(project, add_gpus, listed, wanted):
    gpus = add_gpus(project, (0, "Spark"))
    if not listed:
        (gpus.folder / "0.unlisted").touch()
    engines = scenarios(gpu=WORK, cpu="", says_so=["--say", "warning: no usable GPU found"])
    keys = {"engine": "llama.cpp", "gpus": 1, "args": "--host-mib 100"}
    matrices = [project.write(f"{each['name']}.yaml", versions=[each], **keys) for each in engines]
    run = project.hotfire("run", *matrices, "-k", "gpu_memory")
    assert [cell["checks"]["gpu_memory"]["verdict"] for cell in run.cells] == wanted


def test_the_drivers_reserve_does_not_make_a_small_gpu_look_taken(project, add_gpus):
    add_gpus(project, 8000)
    assert project.run(gpus=1, args=["--say", REFUSAL, "--exit-at-start", "1"]).cell()["verdict"] == "fail"


@pytest.mark.parametrize(("fraction", "starts"), [(0.9, True), (0.95, True), (0.99, False)])
def test_under_ballast_vllm_refuses_only_what_the_small_gpu_would(project, add_gpus, fraction, starts):
    add_gpus(project, 80_000)
    args = f"{WORK} --context-mib 530 --gpu-memory-utilization {fraction}"
    run = project.run("-k", "startup", engine="vllm", versions="v0.11.0", simulate_card_size="8GiB", args=args)
    assert (run.code == 0, "Raise simulate_card_size" in run.stdout) == (starts, not starts)


def test_ballast_is_refused_where_it_would_take_the_only_context(project, add_gpus):
    (add_gpus(project, 80_000).folder / "0.exclusive").touch()
    run = project.run(gpus=1, args=WORK, params={"size": ["8GiB", "79500MiB"]}, simulate_card_size="{size}")
    assert ("exclusive compute mode" in run.cell(size="8GiB")["trouble"], len(project.noted("start"))) == (True, 1)


@pytest.mark.parametrize(
    ("spec", "info", "problem"),
    [
        ("", {"CDISpecDirs": []}, "CDI off"),
        ("kind: nvidia.com/gpu\nname: '0'", {}, "1.15"),
        ("kind: nvidia.com/gpu\nname: GPU-a", {}, None),
        ("", {"DiscoveredDevices": [{"Source": "cdi", "ID": "nvidia.com/gpu=GPU-a"}]}, None),
        ("kind: nvidia.com/gpu\nname: GPU-a", {"DiscoveredDevices": [{"ID": "nvidia.com/gpu=0"}]}, "GPU-a"),
    ],
)
def test_doctor_wants_each_gpu_in_cdi_by_its_uuid(tmp_path, monkeypatch, spec, info, problem):
    (tmp_path / "nvidia.yaml").write_text(spec)
    monkeypatch.setattr(host, "visible_gpus", lambda runner: [Gpu(0, "GPU-a", "x")])
    try:
        said = host._require_cdi_devices({"CDISpecDirs": [tmp_path]} | info, None)
    except RunnerError as error:
        said = str(error)
    assert problem in said if problem else said is None
