"""Asks servers what `answers` does, run after run, and counts how often each fails against the first."""

import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from benchmarks.new_prompts import prompts_of
from hotfire.backends.process import free_port
from hotfire.checks import agreement_of, answer_differences, compare_further, describe_loss
from hotfire.common.files import cache_dir, fingerprint
from hotfire.features.probes.answers.asking import Asker, SentLoad
from hotfire.features.probes.answers.further.interview import Interview, Pace, Script
from hotfire.features.probes.answers.further.part import Subject
from hotfire.features.probes.answers.noise import mean_drift, noise_of
from hotfire.features.probes.answers.pairs import compare
from hotfire.features.probes.answers.pooled_asking import embed_in_every_mode, rank_in_every_mode
from hotfire.features.probes.session import Session
from hotfire.host.board import Board
from hotfire.load import control
from hotfire.load.adapters import adapters_of
from hotfire.load.target import Target
from hotfire.matrix.plan import plan
from hotfire.matrix.settings import FURTHER_PARTS, Timeouts
from hotfire.records.load import TokenRule
from hotfire.records.probes import Answer, Further, Probing
from hotfire.records.record import Record
from hotfire.records.speed import Relaunch

STREAMS = 4
# Room for long answers, and a recall that a CPU reads in a second.
CONTEXT_TOKENS = 640
(CELL,) = plan(["llama.cpp"], versions="9222", sets=[f"concurrency={STREAMS}", "workload.prompt_tokens=96"])


class Table(NamedTuple):
    # By name, the command of each server. The first is the baseline.
    commands: dict
    runs: int
    # The further questions that are asked, and their budget.
    parts: tuple = ()
    budget_s: float = 60
    pooled: str | None = None


@contextmanager
def serving(command):
    target = Target("127.0.0.1", free_port())
    command = [*map(str, command), "--port", str(target.port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while control.call(target, "/health").status != 200:
                assert server.poll() is None, command
                time.sleep(0.1)
            yield target, Session(target, {"model": "smol"}, Timeouts(probes=86_400), lambda: None, lambda: None)
        finally:
            server.kill()


def each_run(command, runs, kind, ask, *key):
    """What `ask` gives in each run, on one server. It is kept, since asking takes far longer than judging."""
    folder, command = cache_dir() / "tests" / "answers", list(map(str, command))
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{fingerprint(command, prompts_of(run), run, *key)}.json" for run in range(runs)]
    if missing := [run for run in range(runs) if not paths[run].exists()]:
        with serving(command) as (target, session):
            for run in missing:
                paths[run].write_bytes(msgspec.json.encode(ask(target, session, run)))
    return [msgspec.json.decode(path.read_bytes(), type=kind) for path in paths]


def probings(command, table, baselines=None):
    def ask(target, session, run):
        prompts = prompts_of(run)
        if table.pooled:
            rule = TokenRule(fixed=16, longest_input=470)
            embeddings = embed_in_every_mode(session, prompts, rule) if table.pooled == "embeddings" else ()
            return Probing(embeddings=tuple(embeddings), rankings=tuple(rank_in_every_mode(session, prompts, rule)))
        asker = Asker(session, with_logprobs=True)
        answers = tuple(answer for _, answer in asker.ask_all(prompts, [SentLoad(CELL, TokenRule())]))
        with tempfile.TemporaryDirectory() as folder:
            script = Script(Board(Path(folder)), "", baselines[run].further.script if baselines else {})
            adapters = adapters_of(CELL, "smol", None, control.call(target, "/lora-adapters").json())
            agreeing = (script.agree, script.agreed_so_far)
            subject = Subject(
                prompts, answers, adapters, CONTEXT_TOKENS, TokenRule(), *agreeing, not baselines, seed=run
            )
            pace = Pace(STREAMS, asker.token_s, 2 / asker.token_s, table.budget_s, table.budget_s)
            interview = Interview(asker, subject, pace, lambda part: None)
            interview.run([part for part in FURTHER_PARTS if part not in table.parts])
        names = tuple(adapter.name for adapter in adapters)
        return Probing(
            answers=answers, further=Further(answers=tuple(interview.answers), adapters=names, script=script.lines)
        )

    return each_run(command, table.runs, Probing, ask, table.parts, table.budget_s, bool(baselines))


def second_launches(table):
    def ask(target, session, run):
        return tuple(Asker(session, with_logprobs=True).ask_the_other_way(prompts_of(run), STREAMS))

    command = next(iter(table.commands.values()))
    return [()] * table.runs if table.pooled else each_run(command, table.runs, tuple[Answer, ...], ask)


def records_of(table, at_once):
    """By name, a record for each run."""
    first, *others = table.commands.values()
    with ThreadPoolExecutor(at_once) as pool:
        again = pool.submit(second_launches, table)
        baselines = probings(first, table)
        rows = [baselines, *pool.map(lambda command: probings(command, table, baselines), others)]
    return {
        name: [
            Record(cell=CELL, pooled=table.pooled, probing=probing, second_start=Relaunch(answers=answers))
            for probing, answers in zip(row, again.result(), strict=True)
        ]
        for name, row in zip(table.commands, rows, strict=True)
    }


def loss_of(record, baseline):
    differences = answer_differences(agreement_of(record, baseline), record, baseline)
    return describe_loss(differences, compare_further(record, baseline), record, baseline)


def without_logprobs(record):
    def bare(answers):
        return tuple(replace(answer, tokens=()) for answer in answers)

    probing, further = record.probing, record.probing.further
    further = further and replace(further, answers=bare(further.answers))
    probing = replace(probing, answers=bare(probing.answers), further=further)
    return replace(record, probing=probing, second_start=Relaunch(answers=bare(record.second_start.answers)))


def span(values):
    return f"{min(values):.2f} to {max(values):.2f}"


def compare_all(table, at_once):
    (_, baselines), *others = records_of(table, at_once).items()
    if not table.pooled:
        noises = [noise_of(baseline, None) for baseline in baselines]
        asked = statistics.fmean(len(baseline.probing.further.answers) for baseline in baselines)
        print(f"the baseline: own drift {span([noise.rounding for noise in noises])}; {asked:.0f} further questions")
    for name, records in others:
        both = list(zip(records, baselines, strict=True))
        losses = [loss for pair in both if (loss := loss_of(*pair))]
        line = f"{name}: fails {len(losses)} of {table.runs}"
        if not table.pooled:
            by_text = sum(loss_of(*map(without_logprobs, pair)) is not None for pair in both)
            drifts = [mean_drift(map(compare, old.probing.answers, new.probing.answers)) for new, old in both]
            line += f"; by text alone {by_text}; drift {span(drifts)}"
        print(line + "".join(f"\n    {message[:400]}" for _, message in losses[:1]), flush=True)
