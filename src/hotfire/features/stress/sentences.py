"""Waves, and what they did, in words."""

from hotfire.common.text import counted, excerpt, in_a_row
from hotfire.common.vocabulary import Cause, StressStep
from hotfire.records.stress import Ingredient, Wave, WaveResult

STEPS = {
    StressStep.CONTEXT: "prompts up to the whole context, with something to recall in them",
    StressStep.SEQUENCES: "more streams than it runs at once",
    StressStep.KV_POOL: "more tokens than its KV pool holds",
    StressStep.ABORTS: "hang-ups at every stage, and then the full number of streams again",
    StressStep.FEATURES: "shared prefixes, images, adapters, tools, schemas and sampling parameters, in one batch",
    StressStep.SOAK: "distinct short requests, to see whether memory keeps climbing",
    StressStep.MIXED: "seeded traces that combine all of these",
}
INGREDIENTS = {
    Ingredient.LONG: "long prompts",
    Ingredient.PREFIX: "a shared prefix",
    Ingredient.HANG_UP: "hang-ups",
    Ingredient.CHAT: "chat requests",
    Ingredient.IMAGE: "images",
    Ingredient.ADAPTER: "adapters",
    Ingredient.TOOLS: "tools",
    Ingredient.SCHEMA: "JSON schemas",
    Ingredient.SAMPLING: "sampling parameters",
    Ingredient.CHOICES: "n=2",
    Ingredient.LOGPROBS: "logprobs",
}
_ENDS = {
    Cause.GPU_OOM: "ran out of GPU memory",
    Cause.HOST_OOM: "ran out of host memory",
    Cause.SHARED_MEMORY: "ran out of shared memory",
    Cause.HANG: "hung",
}


def describe_wave(wave: Wave) -> str:
    """As in "4 streams of 900 tokens in and 64 out, with hang-ups and a shared prefix"."""
    lengths = f"{wave.prompt_tokens:,} tokens in and {wave.max_tokens:,} out"
    text = f"{counted(wave.streams, 'stream')} of {lengths}"
    if wave.requests > wave.streams:
        text = f"{counted(wave.requests, 'request')} of {lengths}, {wave.streams:,} at once"
    if wave.step is StressStep.CONTEXT:
        text = f"a prompt of {wave.prompt_tokens:,} tokens"
    words = INGREDIENTS | {Ingredient.LONG: f"prompts of {wave.long_tokens:,} tokens"}
    return f"{text}, with {in_a_row(words[each] for each in wave.ingredients)}" if wave.ingredients else text


def what_it_did(result: WaveResult) -> str | None:
    """The worst that shows in a wave with no other to compare it with, as in "hung"."""
    if result.failure:
        return _ENDS.get(result.failure.cause, "crashed")
    if result.broken:
        return f"broke {result.broken:,} of {counted(result.sent, 'response')}"
    if result.failed_requests:
        return f"refused {result.failed_requests:,} of {counted(result.sent, 'request')}"
    if result.mixed_up:
        return "mixed up responses"
    return "left requests stuck" if result.stuck else None


def evidence_of(result: WaveResult) -> str:
    """The same, in the engine's words."""
    if result.failure:
        return excerpt(result.failure.evidence or result.example, 300)
    gauges = ", ".join(f"{name} {value:g}" for name, value in (result.stuck or {}).items())
    return excerpt(result.example or result.mixed_up or gauges, 300)
