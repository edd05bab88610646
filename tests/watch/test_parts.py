import itertools
import random
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hotfire.backends.log import EngineLog
from hotfire.backends.watch import memory
from hotfire.backends.watch.gauges import parse_gauges
from hotfire.backends.watch.neighbours import Neighbours
from hotfire.backends.watch.timeline import MOST_POINTS, TimelineBuilder
from hotfire.common.redaction import Redactor
from hotfire.engines.catalog import load_profile
from hotfire.host.cgroup import CgroupMeter, memory_cgroup
from hotfire.host.gpus.gpu import HARDWARE_SLOWDOWN
from hotfire.host.gpus.nvml import NvidiaGpu
from hotfire.records.memory_growth import fit_growth
from tests.project import DATA, MIB, wait_until


@given(st.integers(0, 19_999), st.integers(0, 19_999))
@settings(max_examples=15)
def test_thinning_keeps_each_peak_near_its_time(host_at, gpu_at):
    builder = TimelineBuilder()
    for number in range(20_000):
        builder.add(number * 0.04, number, [900 if number == host_at else 5, 700 if number == gpu_at else None])
    timeline = builder.build(1)
    assert len(timeline.time_s) < MOST_POINTS
    assert timeline.time_s[timeline.host_bytes.index(900)] == pytest.approx(host_at * 0.04, abs=30)
    assert [level for level in timeline.gpu_bytes[0] if level] == [700]


def verdict(level_at, requests=400, limit=64 << 10, noise_mib=0.2):
    rng = random.Random(0)
    done = list(range(requests + 1))
    growth = fit_growth(done, [int((500 + level_at(n) + rng.uniform(0, noise_mib)) * MIB) for n in done], 4)
    return growth and growth.exceeds(limit)


@pytest.mark.parametrize(
    ("level_at", "leaks"),
    [
        pytest.param(lambda n: 0, False, id="flat"),
        pytest.param(lambda n: n * 0.116, True, id="a steady leak"),
        pytest.param(lambda n: n // 20 * 8, True, id="a leak in steps"),
        pytest.param(lambda n: n * 0.02, False, id="under the limit"),
        pytest.param(lambda n: min(n, 30) * 9, False, id="warm-up"),
        pytest.param(lambda n: min(n, 250) * 2, False, id="a cache that fills late"),
        pytest.param(lambda n: -n * 0.1, False, id="falling"),
        pytest.param(lambda n: max(0, n - 300) * 2, True, id="a leak that starts late"),
    ],
)
def test_a_leak_is_told_from_what_looks_like_one(level_at, leaks):
    assert verdict(level_at) is leaks


@pytest.mark.parametrize(
    "options", [{"requests": 8}, {"requests": 200, "noise_mib": 23}, {"requests": 60, "limit": 1024}]
)
@pytest.mark.parametrize("rate", [0, 0.002])
def test_a_run_that_is_too_short_or_noisy_tells_nothing(options, rate):
    assert verdict(lambda n: n * rate, **options) is None


def test_cgroup_v2_counts_anonymous_and_shared_memory_and_not_the_page_cache(tmp_path):
    folder = tmp_path / "cgroup/system.slice/docker-1.scope"
    (folder / "inner").mkdir(parents=True)
    (tmp_path / "proc/7").mkdir(parents=True)
    (tmp_path / "proc/7/cgroup").write_text("0::/system.slice/docker-1.scope\n")
    (folder / "memory.stat").write_text(
        "anon 1000\nfile 90000\nshmem 200\nanon_thp 512\nshmem_thp 64\ninactive_anon 7\n"
    )
    (folder / "memory.events").write_text("oom 5\noom_kill 2\noom_group_kill 9\n")
    (folder / "cgroup.procs").write_text("7\n")
    (folder / "inner/cgroup.procs").write_text("8\n9\n")
    meter = CgroupMeter(memory_cgroup(7, tmp_path / "cgroup", tmp_path / "proc"))
    assert (meter.name, meter.used_bytes(), meter.oom_kills(), meter.pids()) == ("cgroup v2", 1200, 2, {7, 8, 9})
    for name in ("memory.stat", "memory.events"):
        (folder / name).unlink()
    assert (meter.used_bytes(), meter.oom_kills()) == (None, 2)


def test_a_busy_program_is_a_neighbour_unless_it_is_the_engine():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            as_neighbour, as_engine = Neighbours(None), Neighbours(SimpleNamespace(pids=lambda: [busy.pid]))
            wait_until(lambda: psutil.Process(busy.pid).cpu_times().user > 0.5)
            assert as_neighbour.cpu_share() - as_engine.cpu_share() > 0.1 / psutil.cpu_count()
        finally:
            busy.kill()


def test_gauges_are_read_from_real_metrics():
    text = (DATA / "captures/vllm-cpu-0.30.0/metrics.http").read_text()
    metrics = load_profile("vllm").metrics
    assert parse_gauges(text, metrics) == {
        "running": 0,
        "waiting": 0,
        "kv_usage": 0,
        "preemptions": 0,
        "cached_tokens": 0,
    }
    ranks = "".join(
        f'vllm:{name}{{rank="{n}"}} 0.{n}\n'
        for name in ("num_requests_running", "gpu_cache_usage_perc")
        for n in (2, 5)
    )
    assert parse_gauges(ranks, metrics) == {"running": 0.7, "kv_usage": 0.5}
    assert parse_gauges("vllm:num_requests_running{oops 1\n", metrics) == {}


@pytest.mark.parametrize("size", [1, 7, 100_000])
@pytest.mark.parametrize("padding", [10, 262_140])
def test_a_secret_is_masked_however_the_output_is_split(tmp_path, size, padding):
    start, rest = b"x" * padding, b"sesame-street https://me:pass@host/ hf_" + b"a" * 34 + b"\nend"
    log = EngineLog(tmp_path / "log", Redactor(["sesame-street"]))
    log.follow([start, *(rest[at : at + size] for at in range(0, len(rest), size))])
    log.wait_for_end(10)
    assert log.path.read_bytes() == start + b"*** https://***@host/ ***\nend"


@pytest.mark.parametrize(("surveys", "is_throttled"), [([1, 0, 1, 0], False), ([1, 1, 1], True)])
def test_a_hardware_slowdown_counts_only_if_it_lasts(monkeypatch, surveys, is_throttled):
    monkeypatch.setattr(memory, "OtherProcessWatch", lambda gpu: None)
    monkeypatch.setattr(memory, "time", SimpleNamespace(monotonic=itertools.count(1, 0.3).__next__))
    readings = ({HARDWARE_SLOWDOWN} if is_slowed else set() for is_slowed in surveys)
    gpu = memory.GpuWatch(SimpleNamespace(memory=lambda: None, throttles=readings.__next__, listen_for_errors=list), 0)
    for _ in surveys:
        gpu.look_for_throttles()
    assert bool(gpu.throttles) is is_throttled


@pytest.mark.parametrize(
    "call", ["nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons"]
)
def test_throttling_is_read_by_whichever_call_the_driver_has(call):
    gpu = SimpleNamespace(_ask=lambda asked: 0x20 if asked.__name__ == call else None)
    assert NvidiaGpu.throttles(gpu) == {"heat"}
