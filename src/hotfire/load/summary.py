"""Turns a finished load into its part of the record."""

import dataclasses
from collections.abc import Iterator

from msgspec.structs import replace

from hotfire.load.driver import Driven
from hotfire.load.pacing import OpenLoop, Pace
from hotfire.load.tally import Tally
from hotfire.load.workload import RequestSource
from hotfire.records.load import LoadResult
from hotfire.traffic.describe import left_out

_LATE_S = 0.05


def summarise(pace: Pace, source: RequestSource, tally: Tally, driven: Driven, *, warmed_up: bool) -> LoadResult:
    whole = tally.whole
    # A load of one wave has no warm part, and is timed as it is.
    timing = (tally.warm.timing() if tally.warm and not warmed_up else None) or whole.timing()
    peaks = {"peak_open": driven.peak_open, "peak_streaming": driven.peak_streaming}
    held_back, send_delay_s = 0, None
    if isinstance(pace, OpenLoop):
        held_back, send_delay_s = pace.held_back, round(pace.lateness.quantile(0.99), 6)
        driven = dataclasses.replace(
            driven, was_bottleneck=driven.was_bottleneck or pace.lateness.quantile(0.9) > _LATE_S
        )
        # Here the peak follows from the engine's speed, and says nothing of the work.
        peaks["peak_open"] = pace.most_open
    return LoadResult(
        sent=driven.sent,
        complete=whole.responses,
        hung_up=tally.hung_up,
        unsent=driven.unsent,
        tokens=whole.tokens,
        tokens_estimated=whole.tokens_estimated,
        faults=dict(tally.faults.most_common()),
        examples=tally.examples,
        statuses=dict(tally.statuses),
        stalled=driven.stalled,
        duration_s=round(driven.duration_s, 4),
        peak_open=driven.peak_open,
        peak_streaming=driven.peak_streaming,
        mean_prompt_tokens=whole.mean_prompt_tokens,
        longest_prompt_tokens=source.longest_input or tally.longest_prompt_tokens or None,
        ttft=whole.first_token.latency(),
        between_tokens=whole.token_time.latency(),
        tokens_per_s=round(whole.tokens / driven.duration_s, 2) if whole.responses else None,
        longest_pause_s=round(whole.longest_pause_s, 6) if whole.responses else None,
        timing=timing and replace(timing, driver_was_bottleneck=driven.was_bottleneck, **peaks),
        inspected=tally.inspected,
        oddities=dict(tally.oddities),
        odd_texts=tally.odd_texts,
        own_markers=tally.own_markers,
        crossed_markers=tally.crossed_markers,
        crossed_example=tally.crossed_example,
        driver_cpu_share=round(driven.cpu_share, 3),
        driver_was_bottleneck=driven.was_bottleneck,
        warnings=tuple(_warnings(pace, source, tally, driven)),
        held_back=held_back,
        send_delay_s=send_delay_s,
        bars=tuple(tally.bars),
        salt=source.salt,
        sized_by=source.sized_by,
        counted_by=source.counted_by,
        prompts_id=source.prompts_id,
        common_fields=source.fields,
    )


def _warnings(pace: Pace, source: RequestSource, tally: Tally, driven: Driven) -> Iterator[str]:
    if driven.was_bottleneck:
        yield "the load driver was the bottleneck, so the speed figures are not the engine's"
    if source.traffic and (skipped := left_out(source.traffic)):
        yield f"of the rows of {source.workload.prompts}, these were {skipped}"
    if not tally.whole.responses:
        return
    if (median := tally.share_of_length.quantile(0.5)) < 0.249 and not (
        source.traffic and source.traffic.has_own_limits
    ):
        yield (
            f"the load was light: the median answer had {median:.0%} of max_tokens, "
            "and this engine cannot be made to go on"
        )
    if isinstance(pace, OpenLoop):
        if pace.held_back:
            yield (
                f"{pace.held_back:,} of {driven.sent:,} requests were due while {pace.most_open} were open, "
                "and their wait counts in their times; raise the concurrency to send them on time"
            )
    elif driven.peak_open < pace.most_open:
        yield f"at most {driven.peak_open} of {pace.most_open} requests were open at once"
    if not tally.whole.prompts_counted:
        yield "the engine reports no prompt tokens, so a cut prompt would not show"
    elif source.lengths_are_estimates:
        yield "prompt lengths are an estimate, since the engine's token count could not be learned"
