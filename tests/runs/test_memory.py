"""For each check on memory and on the engine's figures, a planted fault and a healthy look-alike."""

import pytest

from tests.project import MIB, assert_outcome, failed, patched_hotfire, scenarios, wait_until

SOAK = {"prompt_tokens": 32, "max_tokens": 8, "requests": 160}


PASS = ("pass", set())
GPU = {
    "same": ("", PASS),
    "over_its_peak": ({"args": "--gpu-spike-mib 200", "limits": {"gpu_peak": "10100MiB"}}, ("fail", {"gpu_memory"})),
    "over_a_share": ({"limits": {"gpu_peak": "40%"}}, ("fail", {"gpu_memory"})),
    "each_gpu_under_its_peak": ({"limits": {"gpu_peak": "11GiB", "gpu_headroom": "12GiB"}}, PASS),
    "little_headroom": ({"limits": {"gpu_headroom": "14GiB"}}, ("fail", {"gpu_memory"})),
    "larger": ("--gpu-mib 11500", ("fail", {"gpu_memory"})),
    "a_little_larger": ("--gpu-mib 10900", PASS),
    "same_peak_more_growth": ("--gpu-mib 9000 --gpu-stream-mib 500", ("fail", {"gpu_memory"})),
    "growth_under_the_noise": ("--gpu-stream-mib 100", PASS),
    "grows_on_one_gpu": ("--gpu-stream-mib 300 --only-gpu 1", ("fail", {"gpu_memory"})),
    "on_the_cpu": ("--gpu-mib 0", ("fail", {"gpu_memory"})),
    "ignores_a_gpu": ("--unused-gpu 1", ("fail", {"gpu_memory"})),
    "half_on_the_cpu": ("--gpu-mib 4000", ("fail", {"gpu_memory"})),
    "larger_and_breaks_a_stream": ("--gpu-mib 11500 --fault error", ("fail", {"complete", "gpu_memory"})),
    "headroom_that_a_stranger_took": ({"limits": {"gpu_headroom": "13200MiB"}}, ("unknown", {"gpu_memory"})),
    "leaner": ("--gpu-mib 6000", PASS),
    "runs_out": ("--gpu-stream-mib 8000", ("fail", {"no_oom", "complete", "alive"})),
    "leaks": (
        {"args": "--gpu-leak-mib 1 --only-gpu 1", "limits": {"leak": "512KiB"}, "workload": SOAK},
        ("fail", {"leak"}),
    ),
    "caches": ({"args": "--gpu-leak-mib 2 --gpu-cache-mib 150", "limits": {"leak": "512KiB"}, "workload": SOAK}, PASS),
}


@pytest.fixture(scope="module")
def gpu_run(module_project, add_gpus):
    gpus = add_gpus(module_project, 24_000, 24_000, 24_000)
    module_project.env["CUDA_VISIBLE_DEVICES"] = f"2,{gpus.uuid(0)}"
    versions = scenarios(baseline="", **{name: keys for name, (keys, _) in GPU.items()})
    with gpus.stranger(0, 700):
        return module_project.run(versions=versions, gpus=2, concurrency=2, args="--gpu-mib 10000 --token-delay 0.004")


@pytest.mark.parametrize("name", GPU)
def test_gpu_memory(gpu_run, name):
    assert_outcome(gpu_run.cell(name), GPU[name][1])


def test_a_gpus_figures_are_above_what_others_held(gpu_run, module_project):
    clean, shared = gpu_run.cell("over_its_peak")["memory"]["gpus"]
    figures = {"total_bytes": 24_000 * MIB, "ready_bytes": 10_000 * MIB, "peak_bytes": 10_200 * MIB}
    assert clean.items() >= (figures | {"held_before_bytes": 300 * MIB, "least_free_bytes": 13_500 * MIB}).items()
    assert shared.items() >= (figures | {"held_before_bytes": 1000 * MIB, "least_free_bytes": 12_800 * MIB}).items()
    environment = module_project.noted("start")[0]["env"]
    assert (environment["CUDA_VISIBLE_DEVICES"], environment["CUDA_DEVICE_ORDER"]) == ("2,0", "PCI_BUS_ID")
    assert gpu_run.cell("same")["environment"].items() >= {"driver": "999.99", "cuda": "12.8"}.items()


def test_the_timeline_runs_from_before_launch_to_after_stop(gpu_run):
    timeline = gpu_run.record("over_its_peak")["memory"]["timeline"]
    assert list(timeline["marks_s"]) == ["launch", "ready", "load", "after_load", "stop"]
    assert [(gpu[0], max(gpu), gpu[-1]) for gpu in timeline["gpu_bytes"]] == [(0, 10_200 * MIB, 0)] * 2


def test_a_leak_comes_with_its_rate_and_the_time_that_is_left(gpu_run):
    message = gpu_run.cell("leaks")["checks"]["leak"]["message"]
    assert "of memory on GPU 1 per request" in message
    assert "it reaches 22.46 GiB in" in message


@pytest.mark.parametrize(
    ("fault", "verdict", "words"),
    [
        ("xid --fault-code 79", "unknown", "Xid 79"),
        ("xid --fault-code 31", "pass", ""),
        ("lost", "unknown", "stopped answering"),
    ],
)
def test_a_broken_gpu_is_not_the_engines_fault(project, add_gpus, fault, verdict, words):
    add_gpus(project, 24_000)
    cell = project.run(gpus=1, args=f"--gpu-mib 500 --fault {fault}").cell()
    assert (cell["verdict"], words in (cell["trouble"] or "")) == (verdict, True)
    assert cell["memory"]["gpus"][0]["xids"] == [int(code) for code in fault.split()[2:]]


def test_a_stranger_in_mid_cell_makes_an_oom_unknown(project, add_gpus):
    gpus = add_gpus(project, 24_000)
    matrix = project.write(
        gpus=1, args="--gpu-mib 10000 --gpu-leak-mib 100 --token-delay 0.02", workload={"max_tokens": 8, "requests": 30}
    )
    process = project.start("run", matrix)
    wait_until(lambda: project.noted("prompt"))
    with gpus.stranger(0, 12_000) as stranger:
        run = project.finish(process)
    assert (run.code, run.cell()["failure"]) == (125, None)
    assert f"sleep (pid {stranger.pid}, 11.72 GiB) took memory on GPU 0" in run.stdout


def test_memory_that_another_program_frees_in_mid_cell_is_not_taken_off_the_engines(project, add_gpus):
    gpus = add_gpus(project, 24_000)
    matrix = project.write(
        gpus=1,
        args="--gpu-mib 10800 --start-delay 1",
        limits={"gpu_peak": "10000MiB"},
        concurrency=[1, 2],
        reuse_engine=True,
    )
    with gpus.stranger(0, 1000):
        process = project.start("run", matrix)
        wait_until(lambda: project.noted("start"))
    run = project.finish(process)
    assert "another program freed 1000 MiB on GPU 0" in run.cell(concurrency=1)["trouble"]


def test_a_stranger_is_seen_where_the_drivers_process_ids_mean_nothing(project, add_gpus):
    gpus = add_gpus(project, 24_000)
    in_a_pod = (
        "import hotfire.host.gpus.holders as h, hotfire.backends.local as e\n"
        "h.OtherProcessWatch.poll = lambda *_: None; e._RELEASE_PATIENCE_S = 0.2"
    )
    matrix = project.write(gpus=1, args="--gpu-mib 10000 --start-delay 1")
    process = project.start("run", matrix, program=patched_hotfire(in_a_pod))
    wait_until(lambda: project.noted("start"))
    with gpus.stranger(0, 13_000):
        run = project.finish(process)
    assert (run.code, "took memory on GPU 0" in run.stdout) == (125, True), run


@pytest.mark.parametrize(("held_mib", "verdict"), [(0, "fail"), (1000, "unknown")])
def test_a_fraction_that_an_empty_gpu_cannot_give_is_the_engines_failure(project, add_gpus, held_mib, verdict):
    refusal = "ValueError: Free memory on device on startup is less than desired GPU memory utilization"
    with add_gpus(project, 24_000).stranger(0, held_mib):
        assert project.run(gpus=1, args=["--say", refusal, "--exit-at-start", "1"]).cell()["verdict"] == verdict


def test_a_gpu_that_shares_the_hosts_memory_is_measured_there(project, add_gpus):
    add_gpus(project, (0, "Orin"))
    (gpu,) = project.run(gpus=1, args="--host-mib 1500").cell()["memory"]["gpus"]
    assert gpu["shares_host_memory"]
    assert gpu["peak_bytes"] == pytest.approx(1500 * MIB, rel=0.4)


HOST = {
    "over_its_peak": ({"args": "--host-mib 40", "limits": {"host_peak": "45MiB"}}, ("fail", {"host_memory"})),
    "larger": ("--host-mib 100", ("fail", {"host_memory"})),
    "larger_and_breaks_a_stream": ("--host-mib 100 --fault error", ("fail", {"complete", "host_memory"})),
    "larger_under_the_noise": ("--host-mib 40", PASS),
    "over_its_cap": (
        {"args": "--host-leak-mib 30 --token-delay 0.02", "memory": "100MiB"},
        ("fail", {"no_oom", "complete", "alive"}),
    ),
    "a_child_over_the_cap": ({"args": "--child hog", "memory": "100MiB"}, ("fail", {"no_oom"})),
    "shares_pages": ({"args": "--child shares-memory", "memory": "200MiB", "limits": {"host_increase": "5000%"}}, PASS),
    "leaks": ({"args": "--host-leak-mib 0.3", "limits": {"leak": "100KiB"}, "workload": SOAK}, ("fail", {"leak"})),
    "caches": (
        {"args": "--host-leak-mib 0.5 --host-cache-mib 35", "limits": {"leak": "100KiB"}, "workload": SOAK},
        PASS,
    ),
    "too_short_to_tell": ({"limits": {"leak": "100KiB"}}, ("unknown", {"leak"})),
}


@pytest.fixture(scope="module", params=["a cgroup where allowed", "the process tree"])
def host_run(request, new_project):
    project = new_project("host")
    project.env |= {"HOTFIRE_NO_CGROUP": "1"} if "tree" in request.param else {}
    return project.run(
        versions=scenarios(baseline="", **{name: keys for name, (keys, _) in HOST.items()}), concurrency=2
    )


@pytest.mark.parametrize("name", HOST)
def test_host_memory(host_run, name):
    assert_outcome(host_run.cell(name), HOST[name][1])


@pytest.mark.parametrize("name", ["over_its_cap", "a_child_over_the_cap"])
def test_a_kill_at_the_cap_is_a_host_oom_in_the_load(host_run, name):
    assert host_run.cell(name)["failure"].items() >= {"cause": "host_oom", "phase": "load"}.items()


def test_shared_pages_count_once(host_run):
    assert 100 * MIB < host_run.cell("shares_pages")["memory"]["host"]["peak_bytes"] < 140 * MIB


@pytest.mark.parametrize("memory", [None, "64GiB"])
def test_a_runner_that_is_too_small_stops_the_engine_and_does_not_blame_it(project, memory):
    small_host = "import hotfire.backends.local as e; e.protective_cap_bytes = lambda: 100 << 20"
    matrix = project.write(args="--host-leak-mib 30 --token-delay 0.02", memory=memory)
    run = project.hotfire("run", matrix, program=patched_hotfire(small_host))
    assert (run.code, failed(run.cell())) == (125, set())
    assert "more host memory than this runner can spare" in run.stdout


def test_an_engine_that_a_full_host_killed_below_its_cap_is_not_blamed(project):
    full_host = (
        "import hotfire.backends.local as h, hotfire.host.meter as m, types\n"
        "m.psutil = types.SimpleNamespace(virtual_memory=lambda: types.SimpleNamespace(available=1))\n"
        "h.Handle.oom_kills = lambda self: int(self.exited.is_set())"
    )
    matrix = project.write(args="--start-delay 0.5 --fault signal --fault-code 9", memory="1GiB")
    run = project.hotfire("run", matrix, program=patched_hotfire(full_host))
    assert (run.code, "killed below its cap" in run.stdout) == (125, True), run


def kv(tokens):
    return ["--say", f"INFO GPU KV cache size: {tokens:,} tokens"]


FIGURES = {
    "smaller_cache": (kv(85_000), ("fail", {"capacity"})),
    "nearly_the_same_cache": (kv(95_000), PASS),
    "logs_no_cache": ("", ("unknown", {"capacity"})),
    "pressed": ({"args": kv(100_000), "limits": {"min_kv_usage": "40%"}}, PASS),
    "not_pressed": ({"args": kv(100_000), "limits": {"min_kv_usage": "80%"}}, ("unknown", {"capacity"})),
    "never_drains": (
        {"args": [*kv(100_000), "--zombie-requests", "3"], "timeouts": {"drain": "0.5s"}},
        ("fail", {"drain"}),
    ),
    "drains_after_hang_ups": ({"args": kv(100_000), "workload": {"disconnect": "50%"}}, PASS),
    "has_lost_its_metrics": ([*kv(100_000), "--no-metrics"], ("unknown", {"drain"})),
    "has_lost_one_gauge": ([*kv(100_000), "--without-gauge", "kv_cache_usage_perc"], ("unknown", {"drain"})),
    "counts_blocks_of_its_own_size": (["--block-size", "32", "--say", "# GPU blocks: 3125"], PASS),
    "never_had_metrics": ({"args": [*kv(100_000), "--no-metrics"], "behaves_as": "0.2.1"}, PASS),
}


@pytest.fixture(scope="module")
def figures_run(new_project):
    versions = scenarios(baseline=kv(100_000), **{name: keys for name, (keys, _) in FIGURES.items()})
    project = new_project("figures")
    return project.run(engine="vllm", gpus=0, versions=versions, concurrency=2, args="--token-delay 0.02")


@pytest.mark.parametrize("name", FIGURES)
def test_the_engines_own_figures(figures_run, name):
    assert_outcome(figures_run.cell(name), FIGURES[name][1])


def test_the_result_shows_how_hard_the_load_pressed(figures_run):
    cell = figures_run.cell("baseline")
    assert cell["pressure"].items() >= {"peak_kv_usage": 0.5, "peak_waiting": 0, "preemptions": 2}.items()
    assert (cell["capacity"]["kv_tokens"], cell["environment"]["engine_version"]) == (100_000, "1.2.3")
