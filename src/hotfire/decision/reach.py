"""How far a version's test went, since a pass says nothing of what lies beyond."""

from collections.abc import Iterator

from msgspec.structs import replace

from hotfire.common.text import counted, in_a_row
from hotfire.decision.version import JudgedVersion
from hotfire.features.probes.answers.further.losses import compare_further
from hotfire.features.probes.api.outcomes import Fate, probe_outcomes
from hotfire.features.stress.judgement import judge_stress
from hotfire.records.record import Record
from hotfire.records.results import CellResult

# Each feature that a headline names, with the probes that show it.
_FEATURES = {
    "chat": ("chat", "chat_stream"),
    "completions": ("completion", "completion_stream"),
    "tool calls": ("tool_required", "tool_named", "tool_auto"),
    "structured output": ("json_mode", "json_schema"),
    "logprobs": ("logprobs", "completion_logprobs"),
    "embeddings": ("embeddings",),
    "reranking": ("rerank",),
    "/v1/responses": ("responses",),
    "/v1/messages": ("messages",),
    "/api/chat": ("ollama_chat",),
}


def reach_of(version: JudgedVersion) -> str:
    served = [result for result in version.results if result.requests.complete]
    if not served:
        return ""
    streams = max(result.requests.peak_open or 1 for result in served)
    parts = [f"{counted(streams, 'stream')} at once"]
    if prompt := max(result.requests.longest_prompt_tokens or 0 for result in served):
        contexts = [tokens for result in served if (tokens := result.capacity.context_tokens)]
        context = f" (the context holds {max(contexts):,})" if contexts else ""
        parts.append(f"prompts of {prompt:,} tokens{context}")
    if usages := [usage for result in served if (usage := result.pressure.peak_kv_usage)]:
        parts.append(f"{max(usages):.0%} of the KV cache")
    honoured = {name for result in served for name in result.features}
    features = in_a_row(feature for feature, probes in _FEATURES.items() if honoured.intersection(probes))
    sentence = f"The test went up to {in_a_row(parts)}."
    sentence += f" It used {features}." if features else ""
    compared = in_a_row(part for result in served for part in result.also_compared)
    sentence += f" It also compared {compared}." if compared else ""
    return " ".join([sentence, *dict.fromkeys(text for result in served for text in _of_the_stress(result))])


def _of_the_stress(result: CellResult) -> Iterator[str]:
    if result.stress and result.stress.reach:
        yield f"Under stress it {result.stress.reach}."
    if result.stress and result.stress.shared:
        yield f"Warning: {result.stress.shared[0]}."


def with_its_stress(result: CellResult, record: Record | None, baseline: Record | None) -> CellResult:
    if not (record and record.stress and record.stress.waves) or record.cell.is_baseline or record.cell.is_stored:
        return result
    if result.stress_check is None or (baseline and not baseline.started):
        return result
    # Only a first engine's lines are in the cell's log.
    lines = (each.failure.line for each in record.stress.waves if each.failure)
    return replace(result, stress=judge_stress(record, baseline).summary, log_line=result.log_line or next(lines, None))


def with_what_was_probed(result: CellResult, record: Record | None, baseline: Record | None) -> CellResult:
    if not (record and record.probing and baseline and baseline.probing):
        return result
    outcomes = probe_outcomes(record.probing, baseline.probing, record.cell.settings.probes)
    untested = {outcome.name: outcome.before for outcome in outcomes if outcome.fate is Fate.UNTESTED}
    refusal = None
    if untested.keys() >= set(_FEATURES["tool calls"]) and (before := untested["tool_required"]):
        refusal = before.problem if before.status != 200 else None
    also_compared = tuple(compare_further(record, baseline).covered())
    return replace(result, untested_probes=tuple(untested), tools_refusal=refusal, also_compared=also_compared)
