"""The figures that reports and the history show for each cell."""

from collections.abc import Callable
from typing import NamedTuple

from hotfire.common.units import format_size, format_time
from hotfire.records.results import CellResult


class ShownFigure(NamedTuple):
    title: str
    read: Callable[[CellResult], float | None]
    show: Callable[[float], str]
    more_is_better: bool = False


def under_load(read: Callable[[CellResult], float | None]) -> Callable[[CellResult], float | None]:
    """A load that broke says nothing of these."""

    def if_served(cell: CellResult) -> float | None:
        requests = cell.requests
        is_served = requests.sent and not (cell.trouble or requests.faults or requests.unsent)
        return read(cell) if is_served else None

    return if_served


def finely(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 1 else format_time(seconds)


FIGURES = {
    "gpu_peak_bytes": ShownFigure(
        "Peak GPU memory",
        under_load(lambda cell: max((gpu.peak_bytes or 0 for gpu in cell.memory.gpus), default=None)),
        format_size,
    ),
    "host_peak_bytes": ShownFigure(
        "Peak host memory", under_load(lambda cell: cell.memory.host.peak_bytes), format_size
    ),
    "kv_tokens": ShownFigure(
        "KV cache tokens", lambda cell: cell.capacity.kv_tokens, "{:,.0f}".format, more_is_better=True
    ),
    "kv_bytes": ShownFigure(
        "KV cache size",
        lambda cell: None if cell.capacity.kv_tokens else cell.capacity.kv_bytes,
        format_size,
        more_is_better=True,
    ),
    "startup_s": ShownFigure("Start-up time", lambda cell: cell.startup_s, finely),
    "tokens_per_s": ShownFigure(
        "Tokens a second", under_load(lambda cell: cell.requests.tokens_per_s), "{:,.0f}".format, more_is_better=True
    ),
    "ttft_s": ShownFigure(
        "Time to first token (median)",
        under_load(lambda cell: cell.requests.ttft.median_s if cell.requests.ttft else None),
        finely,
    ),
}
