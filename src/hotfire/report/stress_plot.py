"""Both versions' memory through the steps of the stress."""

from collections.abc import Iterator, Sequence

from hotfire.common.units import GIB, MIB
from hotfire.common.vocabulary import StressStep
from hotfire.records.record import Record
from hotfire.records.stress import WaveResult
from hotfire.report.chart import Chart, Point, Ruler

_STEPS = list(StressStep)


def stress_charts(record: Record, baseline: Record | None) -> Iterator[Chart]:
    """Each step has the same width and each wave the same place, since the two versions' times differ."""
    own = record.stress.waves if record.stress else ()
    before = baseline.stress.waves if baseline and baseline.stress else ()
    waves_in = {
        step: 1 + max((r.wave.place for r in (*own, *before) if r.wave.step is step), default=0) for step in _STEPS
    }

    def across(result: WaveResult, share: float) -> float:
        step = result.wave.step
        return _STEPS.index(step) - 0.5 + (result.wave.place + share) / waves_in[step]

    def curve(results: Sequence[WaveResult], gpu: int | None) -> list[Point]:
        points = []
        for result in results:
            memory = result.memory
            levels = memory.host_bytes if gpu is None else next(iter(memory.gpu_bytes[gpu:]), [])
            points += [(across(result, at / len(levels)), float(level)) for at, level in enumerate(levels) if level]
        return sorted(points)

    for gpu in (*range(len(record.memory.gpus)), None):
        if not (line := curve(own, gpu)):
            continue
        earlier = curve(before, gpu)
        most = max(level for _, level in line + earlier)
        unit, name = (GIB, "GiB") if most >= 2 * GIB else (MIB, "MiB")
        place = "Host memory" if gpu is None else f"GPU {gpu} memory"
        chart = Chart(f"{place} under stress, {name}", Ruler.of_names(_STEPS, ""), Ruler.up_to(1.08 * most / unit, ""))
        top = chart.y.high
        chart.lines("phase", None, [[(edge + 0.5, 0), (edge + 0.5, top)] for edge in range(len(_STEPS) - 1)])
        label = f"{baseline.cell.version} (baseline)" if baseline else None
        chart.lines("baseline", label, [[(x, level / unit) for x, level in earlier]])
        chart.lines("own", record.cell.version, [[(x, level / unit) for x, level in line]])
        chart.lines("death", "died", [[(across(each, 1), 0), (across(each, 1), top)] for each in own if each.failure])
        yield chart
