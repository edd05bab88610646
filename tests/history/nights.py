"""Made-up nights, as the results.json that each would leave."""

import random
from datetime import UTC, datetime, timedelta

import msgspec

from hotfire.common.shipped_checks import CHECKS
from hotfire.common.units import GIB
from hotfire.common.vocabulary import Verdict
from hotfire.records.load import Latency
from hotfire.records.memory import GpuUsage, Host
from hotfire.records.record import Capacity, Environment
from hotfire.records.results import CellResult, CheckResult, MemoryFigures, Requests, Results, Trials

FIRST = datetime(2026, 1, 1, 2, tzinfo=UTC)


def cell(
    rng,
    version,
    night,
    *,
    row=1,
    memory=1,
    speed=1,
    verdict="pass",
    driver="550",
    settings=None,
    digest=None,
    gpu="A40",
):
    def noisy(value, share):
        return value * rng.gauss(1, share)

    checks = dict.fromkeys(CHECKS, CheckResult(Verdict.PASS, "")) | {
        "drain": CheckResult(Verdict(verdict), "it is stuck")
    }
    gpu = GpuUsage(uuid="GPU-0", name=gpu, peak_bytes=int(noisy(30 * GIB * memory, 0.01)))
    return CellResult(
        id=f"{version}-c{row}",
        matrix="hotfire",
        version=version,
        model="default",
        concurrency=row,
        workload=None,
        params={},
        baseline=None if version == "stable" else f"stable-c{row}",
        verdict=Verdict(verdict),
        known=False,
        checks=checks,
        trials=Trials(1, int(verdict == "fail")),
        startup_s=noisy(90, 0.05),
        requests=Requests(
            sent=8, complete=8, tokens_per_s=noisy(900 * speed, 0.03), ttft=Latency(noisy(0.1, 0.05), 0.2, 0.3)
        ),
        memory=MemoryFigures(Host(peak_bytes=int(noisy(4 * GIB, 0.01))), (gpu,)),
        capacity=Capacity(kv_tokens=65_536),
        environment=Environment(
            image=f"engine:{version}",
            image_digest=f"sha256:{digest or (0 if version == 'stable' else night + 1):012}",
            driver=driver,
            settings=settings or {},
        ),
    )


def write_nights(folder, count, new=lambda night: {}, old=lambda night: {}, rows=1):
    """`new` and `old` give what is unusual about each version on a night. The folders' names are not in order."""
    rng, written = random.Random(count), []
    for night in range(count):
        versions = ({"version": "stable"} | old(night), {"version": "nightly"} | new(night))
        cells = tuple(cell(rng, night=night, row=row + 1, **facts) for row in range(rows) for facts in versions)
        started_at = (FIRST + timedelta(days=night)).isoformat()
        results = Results(run=str(night), started_at=started_at, verdict=cells[-1].verdict, exit_code=0, cells=cells)
        written.append(folder / f"run-{night}")
        written[-1].mkdir(parents=True, exist_ok=True)
        (written[-1] / "results.json").write_bytes(msgspec.json.format(msgspec.json.encode(results)))
    return written
