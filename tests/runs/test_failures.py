"""Each way in which an engine fails, and each way in which a runner does, in one run."""

import re
import signal
import socket

import pytest

from tests.doubles.engine import TORCH_OOM
from tests.project import DOUBLE, failed, scenarios, verdicts

OOM_ADVICE = "INFO If you are running out of memory, consider decreasing gpu_memory_utilization"
RAY_KILL = "ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory."


def dies_saying(line):
    return ["--say", line, "--exit-at-start", "1"]


# The double's flags; the failed checks; the cause and the phase.
ENGINE_FAULTS = {
    "exits_0_at_start": ("--exit-at-start 0", {"startup"}, ("crash", "startup")),
    "oom_at_start": (dies_saying(TORCH_OOM), {"startup", "no_oom"}, ("gpu_oom", "startup")),
    "refuses": (
        dies_saying("ValueError: No available memory for the cache blocks."),
        {"startup"},
        ("does_not_fit", "startup"),
    ),
    "rejects_a_flag": (dies_saying("x: error: unrecognized arguments: --old"), {"startup"}, ("bad_config", "startup")),
    "wrong_gpu": (
        dies_saying("CUDA error: no kernel image is available"),
        {"startup"},
        ("unsupported_gpu", "startup"),
    ),
    "never_ready": ({"args": "--start-delay 600", "timeouts": {"startup": "1s"}}, {"startup"}, ("hang", "startup")),
    "hangs_after_its_download": (
        {"args": ["--say", "Fetching 4 files: 100%|#", "--start-delay", "600"], "timeouts": {"startup": "1s"}},
        {"startup"},
        ("hang", "startup"),
    ),
    "ray_at_the_users_cap": (
        {"args": dies_saying(RAY_KILL), "memory": "1GiB"},
        {"startup", "no_oom"},
        ("host_oom", "startup"),
    ),
    "oom_then_never_ready": (
        {"args": ["--say", TORCH_OOM, "--start-delay", "600"], "timeouts": {"startup": "1s"}},
        {"startup", "no_oom"},
        ("gpu_oom", "startup"),
    ),
    "oom_in_the_load": (
        ["--fault", "exit", "--fault-says", TORCH_OOM],
        {"no_oom", "complete", "alive"},
        ("gpu_oom", "load"),
    ),
    "oom_but_lives": (["--fault", "error", "--fault-says", TORCH_OOM], {"no_oom", "complete"}, ("gpu_oom", "load")),
    "oom_only_logged": (["--fault", "say", "--fault-says", TORCH_OOM], {"no_oom"}, ("gpu_oom", "load")),
    "exits_0_in_the_load": ("--fault exit --fault-code 0", {"complete", "alive"}, ("crash", "load")),
    "segfaults": (f"--fault signal --fault-code {signal.SIGSEGV}", {"complete", "alive"}, ("crash", "load")),
    "kills_itself": (f"--fault signal --fault-code {signal.SIGKILL}", {"complete", "alive"}, ("crash", "load")),
    "dies_and_leaves_a_child": ("--fault exit --child detached", {"complete", "alive"}, ("crash", "load")),
    "hangs": ({"args": "--fault hang", "timeouts": {"stall": "0.7s"}}, {"complete", "alive"}, ("hang", "load")),
    "exits_after_the_load": ("--fault exit-after-load", {"alive"}, ("crash", "after_load")),
    "hangs_after_the_load": (
        {"args": "--fault hang-after-load", "timeouts": {"stall": "1s"}},
        {"alive"},
        ("hang", "after_load"),
    ),
    "core_dies_behind_a_live_server": (
        ["--fault", "brain-dead", "--fault-says", "EngineCore encountered a fatal error."],
        {"complete", "alive"},
        ("crash", "load"),
    ),
    "breaks_off_after_the_load": ("--fault break-after-load", {"alive"}, ("crash", "after_load")),
    "oom_after_a_missing_plugin": (
        ["--say", "ModuleNotFoundError: No module named 'plugin'", *dies_saying(TORCH_OOM)],
        {"startup", "no_oom"},
        ("gpu_oom", "startup"),
    ),
    "faults_and_goes_on_answering": (
        ["--fault", "say", "--fault-says", "RuntimeError: CUDA error: an illegal memory access was encountered"],
        {"alive"},
        ("crash", "load"),
    ),
    "stalls_and_answers_a_probe": (
        {"args": "--fault stall", "timeouts": {"stall": "0.7s"}},
        {"complete"},
        ("hang", "load"),
    ),
    "faults_after_an_oom_that_it_survived": (
        ["--fault", "say", "--fault-says", f"{TORCH_OOM}\nTriton Error [CUDA]: device-side assert triggered"],
        {"no_oom", "alive"},
        ("gpu_oom", "load"),
    ),
    "stalls_until_its_requests_time_out": (
        {"args": "--fault stall", "timeouts": {"request": "0.4s"}},
        {"complete"},
        ("hang", "load"),
    ),
    "breaks_one_stream": ("--fault error", {"complete"}, None),
    "mixes_up_requests": ("--fault crosstalk", {"isolation"}, None),
}

# The version's keys, and the fix that the message must give.
RUNNER_TROUBLES = {
    "no_program": ({"command": "no-such-engine --port {port}"}, "correct the command"),
    "no_gpu": ({"gpus": 1}, "install the NVIDIA driver|use a runner that has them"),
    "no_daemon": ({"image": "any"}, "start the daemon"),
    "no_model": (dies_saying("Repository Not Found for url: https://huggingface.co/a/b"), "HF_TOKEN"),
    "broken_install": (dies_saying("ModuleNotFoundError: No module named 'transformers'"), "Repair"),
    "full_disk": (dies_saying("OSError: [Errno 28] No space left on device"), "Free some disk space"),
    "port_race": (dies_saying("OSError: [Errno 98] Address already in use"), "holds the port"),
    "small_shm": (dies_saying("Error while creating shared memory segment /dev/shm/nccl-1"), "/dev/shm"),
    "no_network": (dies_saying("httpx.ConnectError: [Errno -3] Temporary failure in name resolution"), "network"),
    "slow_hub": (dies_saying("requests.ReadTimeout: Pool(host='huggingface.co'): Read timed out"), "HF_ENDPOINT"),
    "ray_on_a_small_host": (dies_saying(RAY_KILL), "more host memory"),
    "slow_download": (
        {"args": ["--say", "model.safetensors:  12%|#", "--start-delay", "600"], "timeouts": {"startup": "1s"}},
        "still downloading",
    ),
}

LOOK_ALIKES = {
    "mentions_oom": ["--say", OOM_ADVICE, "--fault", "say", "--fault-says", "Decode out of memory happened."],
    "logs_a_prompt": ["--fault", "say", "--fault-says", f"Received request 1: prompt: '{TORCH_OOM}'"],
    "survives_an_exception": [
        "--say",
        "ImportError: an optional part",
        "--fault",
        "say",
        "--fault-says",
        "KeyError: 1",
    ],
    "must_be_killed": "--ignore-sigterm",
    "wants_a_key": "--api-key sesame-street",
    "starts_slowly": "--start-delay 1",
}


@pytest.fixture(scope="module")
def run(module_project):
    module_project.env |= {"DOCKER_HOST": "unix:///nonexistent.sock", "CUDA_VISIBLE_DEVICES": ""}
    with socket.create_server(("127.0.0.1", 0)) as taken:
        RUNNER_TROUBLES["port_taken"] = ({"command": [*DOUBLE[:-1], str(taken.getsockname()[1])]}, "stop what holds it")
        faults = {name: entry[0] for name, entry in (ENGINE_FAULTS | RUNNER_TROUBLES).items()}
        return module_project.run(versions=scenarios(healthy="", **faults, **LOOK_ALIKES), concurrency=2)


@pytest.mark.parametrize("name", ENGINE_FAULTS)
def test_an_engines_fault_fails_its_checks_with_its_cause(run, name):
    _, checks, cause = ENGINE_FAULTS[name]
    cell = run.cell(name)
    assert (cell["verdict"], failed(cell), verdicts(cell, "unknown")) == ("fail", checks, set())
    assert (cell["failure"] and (cell["failure"]["cause"], cell["failure"]["phase"])) == cause


@pytest.mark.parametrize("name", [*RUNNER_TROUBLES, "port_taken"])
def test_a_runners_trouble_is_unknown_and_gives_the_fix(run, name):
    cell = run.cell(name)
    assert (cell["verdict"], verdicts(cell, "pass", "fail")) == ("unknown", set())
    assert re.search(RUNNER_TROUBLES[name][1], cell["checks"]["startup"]["message"])
    assert cell["checks"]["startup"]["message"].rstrip(".") in run.stdout


@pytest.mark.parametrize("name", ["healthy", *LOOK_ALIKES])
def test_a_look_alike_passes(run, name):
    cell = run.cell(name)
    assert (cell["verdict"], cell["failure"], cell["requests"]["complete"]) == ("pass", None, 8)
    assert verdicts(cell, "pass") >= {"startup", "no_oom", "complete", "alive", "isolation"}


def test_a_failure_outranks_unknown(run):
    assert (run.code, run.results["verdict"], run.results["format"]) == (1, "fail", 1)


def test_a_failure_gets_a_sentence_its_evidence_and_its_log(run):
    cell = run.cell("oom_in_the_load")
    assert (
        cell["failure"].items()
        >= {"evidence": TORCH_OOM, "line": 2, "requested_bytes": 1536 << 20, "free_bytes": 200 << 20}.items()
    )
    assert TORCH_OOM in (run.out / cell["log"]).read_text()
    shown = run.stdout.partition("FAIL oom_in_the_load-c2\n")[2].partition("\n\n")[0]
    assert "version oom_in_the_load ran out of GPU memory" in shown
    assert "into the load (it asked for 1.5 GiB with 200 MiB free; 2 streams," in shown
    assert f"; healthy passed.\n  log line 2: {TORCH_OOM}\n  advice: " in shown
    assert shown.endswith(f"log: hotfire-results/{cell['log']}")


def test_a_death_ends_the_wait_and_the_load_at_once(run):
    assert "died" in run.record("exits_0_at_start")["memory"]["timeline"]["marks_s"]
    requests = run.cell("hangs")["requests"]
    assert requests["sent"] + requests["unsent"] == 8
    assert requests["sent"] == requests["complete"] + requests["faults"]["stalled"] < 8


def test_what_was_not_measured_is_null(run):
    assert run.cell("no_program")["memory"]["host"]["peak_bytes"] is None
    assert run.cell("oom_at_start")["memory"]["host"]["ready_bytes"] is None
    assert run.cell("oom_at_start")["requests"]["tokens_per_s"] is None


def test_progress_goes_to_standard_error(run):
    assert "healthy-c2: starting" in run.stderr
    assert "healthy-c2: 8 of 8 responses complete" in run.stderr
