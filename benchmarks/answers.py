"""How often `answers` fails real faults and healthy changes, on llama.cpp with SmolLM2.

Usage: python -m benchmarks.answers [RUNS [LLAMA_SERVER]]. Each run has new prompts, none of them shipped, and a
server lasts for all runs. conda-forge's build uses no AVX and takes over an hour; one compiled for the host
is far faster.
"""

import random
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from benchmarks.smol import smol
from hotfire.backends.process import free_port
from hotfire.common.files import cache_dir, fingerprint
from hotfire.features.probes.answers.agreement import judge_answers
from hotfire.features.probes.answers.asking import Asker, SentLoad
from hotfire.features.probes.answers.pairs import compare
from hotfire.features.probes.answers.questions import Prompts
from hotfire.features.probes.session import Session
from hotfire.load import control
from hotfire.load.target import Target
from hotfire.matrix.plan import plan
from hotfire.matrix.settings import Timeouts
from hotfire.records.load import TokenRule
from hotfire.records.probes import Answer
from hotfire.sources.conda import conda_environment

# The flags, and the model's quantisation and wiped tensor.
HEALTHY = {
    "one slot": ("-np 1", {}),
    "small batches, no prompt cache": ("-ub 16 --no-cache-prompt", {}),
    "flash attention off": ("-fa off", {}),
    "q8_0 KV cache": ("-ctk q8_0 -ctv q8_0", {}),
}
FAULTS = {
    "rope base a tenth": ("--rope-freq-base 10000", {}),
    "rope scale 2": ("--rope-scaling linear --rope-scale 2", {}),
    "wrong template": ("--no-jinja --chat-template llama2", {}),
    "q4_0 KV cache": ("-ctk q4_0 -ctv q4_0", {}),
    "q4_0 weights": ("", {"quantisation": "Q4_0"}),
    "a wiped tensor": ("", {"zeroed": "blk.15.attn_output"}),
    "repeat penalty 1.1": ("--repeat-penalty 1.1", {}),
}
THINGS = re.findall(
    r"\w+",
    "bicycles volcanoes libraries honey chess glaciers violins taxes owls bridges coffee comets pottery tides vaccines "
    "camels elections mushrooms radio canals silk lightning maps cheese satellites deserts clocks forests money paper",
)
CHATS = (
    "Tell me two surprising facts about {}.",
    "What would a child ask about {}?",
    "Write a short poem about {}.",
    "How have {} and {} changed over time?",
    "Give me a JavaScript class that models {}.",
    "Translate into Spanish: I like {} more than {}.",
    "Which is more useful, {} or {}? Why?",
    "Cuéntame algo sobre {}.",
    "Расскажи мне про {}.",
    "{}에 대해 알려 주세요.",
)
OPENINGS = (
    "The history of {} begins",
    "Dear Sam, I have been thinking about {} and",
    "// Sorts the {} by their size\nfunction",
    "Q: What do {} have to do with {}?\nA:",
    "Last week a report on {} warned that",
)


def prompts_of(run):
    rng = random.Random(run)

    def some(shapes, count):
        return [shape.format(*rng.sample(THINGS, 2)) for shape in rng.sample(shapes, count)]

    def group():
        system, first, second, *chats = some(CHATS, 9)
        shapes = [
            {"system": f"You know all about {rng.choice(THINGS)}.", "turns": [system]},
            [first, "Gladly.", second],
        ]
        prompts = [*shapes, *([chat] for chat in chats), *some(OPENINGS, 4)]
        return {str(number): prompt for number, prompt in enumerate(rng.sample(prompts, len(prompts)))}

    long = {f"{run}/{n}": [f"This is about {rng.choice(THINGS)}.", ending] for n, ending in enumerate(some(CHATS, 6))}
    return msgspec.convert({"alone": group(), "crowd": group(), "long": long, "embeddings": []}, Prompts)


def answers_of(command, runs):
    """A list of answers for each run. They are kept, since asking takes far longer than judging."""
    sets = [prompts_of(run) for run in range(runs)]
    kept = cache_dir() / "tests" / f"answers-{fingerprint(list(map(str, command)), sets)}.json"
    kept.parent.mkdir(parents=True, exist_ok=True)
    if not kept.exists():
        (cell,) = plan(["llama.cpp"], versions="9222", sets=["concurrency=4", "workload.prompt_tokens=96"])
        target = Target("127.0.0.1", free_port())
        command = [*command, "--port", str(target.port)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                while control.call(target, "/health").status != 200 and server.poll() is None:
                    time.sleep(0.1)
                session = Session(target, {"model": "smol"}, Timeouts(probes=86_400), lambda: None, lambda: None)
                asker = Asker(session, with_logprobs=True)
                loads = [SentLoad(cell, TokenRule())]
                answers = [[answer for _, answer in asker.ask_all(each, loads)] for each in sets]
                kept.write_bytes(msgspec.json.encode(answers))
            finally:
                server.kill()
    return msgspec.json.decode(kept.read_bytes(), type=list[list[Answer]])


def without_logprobs(answers):
    return [msgspec.structs.replace(answer, tokens=()) for answer in answers]


def compare_all(commands, runs, at_once):
    """Prints how each command's answers compare with the first's."""
    with ThreadPoolExecutor(at_once) as pool:
        baseline, *others = pool.map(lambda command: answers_of(command, runs), commands.values())
    for name, candidate in zip(list(commands)[1:], others, strict=True):
        both = list(zip(candidate, baseline, strict=True))
        failed, by_text = (
            sum(judge_answers(keep(new), keep(old), None).difference is not None for new, old in both)
            for keep in (list, without_logprobs)
        )
        drifts = [statistics.fmean(compare(b, a).drift or 0 for a, b in zip(*pair, strict=True)) for pair in both]
        print(
            f"{name}: drift {min(drifts):.2f} to {max(drifts):.2f}; fails {failed} of {runs}; by text alone {by_text}"
        )


def main(runs=20, program=None):
    program = program or Path(conda_environment(["llama.cpp ==9222 cpu*"], print).prefix, "bin/llama-server")
    commands = {
        name: [program, "-m", smol(**model), "-t", "1", "-c", "2048", *flags.split()]
        for name, (flags, model) in {"baseline": ("", {}), **HEALTHY, **FAULTS}.items()
    }
    compare_all(commands, int(runs), 2)


if __name__ == "__main__":
    main(*sys.argv[1:])
