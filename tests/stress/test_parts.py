"""The script, the requests and the shrinking, with no engine."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hotfire.common.vocabulary import StressStep
from hotfire.diagnosis.figures import read_figure
from hotfire.engines.catalog import load_profile
from hotfire.features.stress.reach import gaps_in, reach_of
from hotfire.features.stress.requests import WaveRequests, prose
from hotfire.features.stress.script import Script
from hotfire.features.stress.shrink import shrink
from hotfire.features.stress.sure_answers import SureAnswers
from hotfire.load.control import HttpAnswer
from hotfire.load.prose import predict
from hotfire.load.request import Outcome
from hotfire.matrix.settings import Stress, Workload
from hotfire.records.load import Pressure, TokenRule
from hotfire.records.stress import DeclaredLimits, Ingredient, Stressing, Wave, WaveResult

RULE = TokenRule(measured=True)
OPTIONAL = [Ingredient.CHAT, Ingredient.TOOLS, Ingredient.CHOICES]


def walk(limits, read_per_s, budget=300, breaks=lambda wave: False):
    """The stress of an engine that reads so fast, and takes 20 ms for a decoding step."""
    script, done = Script(settings=Stress(budget=budget), limits=limits, optional=OPTIONAL), []
    for step in StressStep:
        while wave := script.next_wave(step, done):
            running = max(1, min(wave.streams, limits.sequences, wave.streams * limits.kv_tokens // wave.open_tokens))
            seconds = wave.requests * (wave.mean_prompt_tokens / read_per_s + 0.02 * wave.max_tokens / running)
            pressure = Pressure(peak_kv_usage=min(1, wave.open_tokens / limits.kv_tokens))
            figures = {"duration_s": seconds, "spent_s": seconds, "peak_streaming": running, "pressure": pressure}
            done.append(WaveResult(wave=wave, sent=wave.requests, broken=int(breaks(wave)), **figures))
            assert len(done) < 100
    return Stressing(limits=limits, own_limits=limits, waves=tuple(done), ended_steps=tuple(StressStep))


def test_a_gpu_reaches_every_limit_within_the_budget():
    stressing = walk(DeclaredLimits(context_tokens=32_768, sequences=256, kv_tokens=400_000), 20_000)
    assert (
        reach_of(stressing)
        == "held at 32,272 tokens of a context of 32,768, 320 streams and a full KV pool, with tools"
    )
    assert (list(gaps_in(stressing)), stressing.spent_s < 300) == ([], True)


@settings(max_examples=40)
@given(st.integers(64, 1_000_000), st.integers(1, 4096), st.integers(1, 50), st.integers(200, 50_000))
def test_no_wave_is_over_the_context_and_the_budget_holds(context, sequences, contexts_in_pool, read_per_s):
    limits = DeclaredLimits(context_tokens=context, sequences=sequences, kv_tokens=context * contexts_in_pool)
    stressing = walk(limits, read_per_s)
    waves = [result.wave for result in stressing.waves]
    assert max(max(wave.prompt_tokens, wave.long_tokens) + wave.max_tokens for wave in waves) < context
    assert ({wave.step for wave in waves}, stressing.spent_s < 330) == (set(StressStep), True)


def test_a_slow_engine_says_what_the_budget_left_out():
    gaps = list(gaps_in(walk(DeclaredLimits(context_tokens=131_072, sequences=4, kv_tokens=524_288), 300)))
    assert [gap.split()[0] for gap in gaps] == ["prompts", "a"]
    assert all(gap.endswith("for lack of time: raise stress.budget") for gap in gaps)


def test_a_pair_that_the_baseline_breaks_on_is_left_out_of_the_mixed_traces():
    limits = DeclaredLimits(context_tokens=4096, sequences=4, kv_tokens=8192)
    stressing = walk(limits, 20_000, breaks=lambda wave: {Ingredient.CHAT, Ingredient.CHOICES} <= set(wave.ingredients))
    mixed = [result for result in stressing.waves if result.wave.step is StressStep.MIXED]
    assert {(result.held, result.wave.ingredients) for result in mixed} == {
        (True, ("long", "prefix", "hang_up", "chat", "tools"))
    }


def trace(*ingredients, streams=40):
    sizes = {"streams": streams, "requests": 2 * streams, "prompt_tokens": 200, "long_tokens": 2000, "max_tokens": 16}
    return Wave(step=StressStep.MIXED, ingredients=ingredients, **sizes)


@settings(max_examples=50)
@given(st.sets(st.sampled_from(Ingredient), max_size=3), st.integers(1, 40))
def test_shrinking_finds_the_ingredients_and_the_edge(needed, edge):
    smallest = shrink(trace(*Ingredient), lambda wave: needed <= set(wave.ingredients) and wave.streams >= edge)
    assert set(smallest.ingredients) == needed
    assert edge <= smallest.streams <= 1.25 * edge


def requests_of(wave, lap=0):
    stressing = Stressing(sized_by=RULE, counted_by=RULE, common_fields={"model": "m", "ignore_eos": True})
    return WaveRequests(wave, lap, stressing, Workload(), load_profile("vllm"))


def bodies(wave, lap=0):
    return [json.loads(requests_of(wave, lap).request(number).body) for number in range(wave.requests)]


def test_a_trace_keeps_its_shape_on_another_lap_and_with_an_ingredient_less():
    whole = trace(Ingredient.LONG, Ingredient.SAMPLING, streams=8)
    first, again, fewer = bodies(whole), bodies(whole, lap=1), bodies(trace(Ingredient.SAMPLING, streams=8))
    assert first == bodies(whole)
    assert {body["prompt"] for body in first}.isdisjoint(body["prompt"] for body in again)
    shapes = [[("top_p" in body, body["max_tokens"]) for body in each] for each in (first, again, fewer)]
    assert shapes[0] == shapes[1] == shapes[2]
    assert sorted(round(predict(RULE, body["prompt"]), -1) for body in first) == [200] * 8 + [2000] * 8


def test_a_schema_is_never_forced_past_its_end():
    sent = bodies(trace(Ingredient.SCHEMA, Ingredient.TOOLS, streams=8))
    kinds = {("response_format" in body, "tools" in body, "ignore_eos" in body) for body in sent}
    assert kinds == {(True, False, False), (False, True, False), (False, False, True)}


def test_a_long_prompt_has_its_length():
    assert predict(RULE, prose(RULE, 100_000, random.Random(0))) == pytest.approx(100_000, abs=1)


@pytest.mark.parametrize(
    ("leads", "sure"), [([3, 2, 0.1], "Okaythen"), ([0.5, 3, 3], ""), (None, "")], ids=["lead", "tie", "no logprobs"]
)
def test_only_what_the_model_is_sure_of_is_held_against_it(leads, sure):
    words = ["Okay", " then", " so"]
    tops = [{word: -0.1, "other": -0.1 - lead} for word, lead in zip(words, leads or (), strict=False)]
    body = {"choices": [{"logprobs": leads and {"tokens": words, "top_logprobs": tops}}]}
    answers = SureAnswers(lambda _: Outcome(text="".join(words)), lambda *_: HttpAnswer(200, json.dumps(body).encode()))
    wave = Wave(step=StressStep.SOAK, streams=1, requests=1, prompt_tokens=8, max_tokens=8, questions=1)
    answers.learn(requests_of(wave).questions.values())
    assert answers.by_name == {"plain 0": sure}


@pytest.mark.parametrize(
    ("engine", "line", "sequences"),
    [
        ("vllm", "non-default args: {'model': 'm', 'max_num_seqs': 64}", 64),
        ("vllm", "args: Namespace(max_num_batched_tokens=None, max_num_seqs=256)", 256),
        ("sglang", "max_running_requests=None\nmax_total_num_tokens=9, max_running_requests=2049, context_len=8", 2049),
        ("lmdeploy", "updated backend_config=TurbomindEngineConfig(session_len=8192, max_batch_size=128)", 128),
        ("ollama", "env=map[OLLAMA_NUM_PARALLEL:4]\nrequest={Operation:fit LoraPath:[] Parallel:1 BatchSize:512}", 1),
        ("tensorrt-llm", "max_seq_len=4097, max_num_requests=2048, max_num_tokens=8192", 2048),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_profile_reads_the_sequences_from_the_log(engine, line, sequences):
    assert read_figure(line.encode(), load_profile(engine).sequences.log, lambda flag: None) == sequences
