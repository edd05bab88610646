"""The answer of `hotfire load`, in words."""

from hotfire.common.text import inert
from hotfire.common.units import format_time
from hotfire.records.load import Latency, LoadResult


def _latency(latency: Latency) -> str:
    return (
        f"median {format_time(latency.median_s)}, p95 {format_time(latency.p95_s)}, most {format_time(latency.max_s)}"
    )


def load_as_text(load: LoadResult) -> str:
    about = "about " if load.tokens_estimated else ""
    facts = {
        "hung up on purpose": load.hung_up,
        "never sent": load.unsent,
        "open at once": f"{load.peak_open}, of which {load.peak_streaming} streamed together",
        "sent on time": load.send_delay_s is not None and f"99% within {load.send_delay_s * 1000:.1f} ms",
        "prompts": load.mean_prompt_tokens and f"{load.mean_prompt_tokens:.0f} tokens on average",
        "throughput": load.tokens_per_s and f"{about}{load.tokens:,} tokens, {load.tokens_per_s:,.0f} a second",
        "first token": load.ttft and _latency(load.ttft),
        "between tokens": load.between_tokens and _latency(load.between_tokens),
    }
    lines = [
        f"{load.complete} of {load.sent} responses were complete, in {format_time(load.duration_s)}.",
        *(f"  {name}: {value}" for name, value in facts.items() if value),
        *(f"FAULT {fault} ({count}): {load.examples[fault].detail}" for fault, count in load.faults.items()),
        *([f"FAULT isolation ({load.crossed_markers}): {load.crossed_example.detail}"] if load.crossed_example else []),
        *(f"warning: {warning}" for warning in load.warnings),
    ]
    return inert("\n".join(lines))
