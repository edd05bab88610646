"""A file of traffic in one line, with none of its text."""

from collections.abc import Sequence

from hotfire.common.text import counted, excerpt
from hotfire.common.units import format_time
from hotfire.traffic.store import Traffic


def median(lengths: Sequence[int]) -> int:
    import numpy  # Slow to import. Sorting a million lengths without it would take 40 MB.

    return int(numpy.quantile(lengths, 0.5, method="higher"))


def _spread(lengths: Sequence[int], what: str) -> str:
    if not lengths:
        return ""
    low, high = min(lengths), max(lengths)
    return f"{low:,} {what}" if low == high else f"{low:,} to {high:,} {what} (median {median(lengths):,})"


def left_out(traffic: Traffic) -> str:
    reasons = [f"{count:,} ({reason})" for reason, count in traffic.skipped.items()]
    reasons += [f"all after the first {len(traffic):,} (the limit)"] if traffic.is_cut else []
    return f"left out: {', '.join(reasons)}" if reasons else ""


def describe_traffic(traffic: Traffic) -> str:
    facts = [
        f"{counted(len(traffic), 'request')} ({', '.join(traffic.kinds)})",
        _spread(traffic.characters, "characters in"),
        _spread(traffic.input_tokens, "tokens in"),
        _spread(traffic.output_tokens, "tokens out"),
        f"over {format_time(traffic.arrivals[-1])}" if traffic.arrivals else "no times to replay",
        left_out(traffic),
        f"keys that are not sent: {excerpt(', '.join(traffic.unsent_keys), 200)}" if traffic.unsent_keys else "",
    ]
    return "; ".join(filter(None, facts))
