"""Shrinks the load that shows the failure: on an engine that is kept where that tells, and at last on fresh ones."""

import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from hotfire.commands.explain.budget import TrialBudget
from hotfire.commands.explain.reproduction import Reproduction
from hotfire.common.errors import RunnerError
from hotfire.common.files import cache_dir, fingerprint, write_atomically
from hotfire.common.vocabulary import Verdict
from hotfire.decision.same_failure import Symptom, gist
from hotfire.decision.verdicts import Policy
from hotfire.features.stress.sentences import describe_wave
from hotfire.launch.context import RunContext
from hotfire.launch.launch import Launch, launched, prepare_trial
from hotfire.load.prompt_file import traffic_of, with_its_endpoint
from hotfire.matrix.cell import Cell
from hotfire.matrix.settings import Images, Span, Workload
from hotfire.records.folder import ResultsFolder, Trial
from hotfire.records.record import Record
from hotfire.records.searches import Smallest
from hotfire.report.plan import describe_load
from hotfire.run.features import only_for
from hotfire.run.lifecycle import new_run
from hotfire.search.shrink import Sizes, shrink
from hotfire.search.subsets import fewest
from hotfire.traffic.describe import median
from hotfire.traffic.entry import as_row

_LEAST = {"concurrency": 1, "requests": 1, "max_tokens": 1, "prompt_tokens": 16}
# One record shows these. Other checks need a baseline, or an engine that no other load has used.
_SEEN_IN_A_RECORD = ("complete", "no_oom", "alive", "isolation")
_MOST_FRESH_STEPS, _MOST_KEPT_STEPS, _MOST_RESTARTS = 5, 60, 8
_MOST_OWN_REQUESTS = 10_000
# One each for the ingredients and for two sizes.
_STRESS_STARTS = 3


class Load(NamedTuple):
    concurrency: int
    workload: Workload

    def on(self, cell: Cell) -> Cell:
        return replace(cell, concurrency=self.concurrency, settings=replace(cell.settings, workload=self.workload))


class _Enough(Exception):
    """Shrinking has had its share of the budget."""


class _SharedEngineLoads:
    """Sends load after load to one engine, and starts another only when that has failed."""

    def __init__(
        self, budget: TrialBudget, reproduction: Reproduction, context: RunContext, running: ExitStack, tries: int
    ) -> None:
        self._budget = budget
        self._reproduction = reproduction
        self._context = context
        # Closing it stops the engine.
        self._running = running
        self._tries = tries
        self._launch: Launch | None = None
        self._loads = self._starts = 0

    def fails(self, load: Load) -> bool:
        return any(self._fails_once(load) for _ in range(self._tries))

    def _fails_once(self, load: Load) -> bool:
        self._loads += 1
        if self._loads > _MOST_KEPT_STEPS * self._tries:
            raise _Enough
        # With other prompts each time, or the engine's cache would lighten the load.
        workload = replace(load.workload, seed=load.workload.seed + self._loads)
        trial = Trial(load._replace(workload=workload).on(self._reproduction.bad), self._loads)

        launch = self._launch = self._launch or self._start(trial)
        record = launch.conclude_and_go_on(launch.send_load(trial))
        if record.failure or record.trouble or not record.outlived_load:
            self._running.close()
            self._launch = None

        shows = _shows(record, self._reproduction.followed.symptom)
        self._budget.say(f"  {describe_load(trial.cell)}: {'it fails' if shows else 'it does not fail'}")
        return shows

    def _start(self, trial: Trial) -> Launch:
        budget = self._budget
        self._starts += 1
        # One trial is kept for confirming it.
        if self._starts > _MOST_RESTARTS or budget.spent + 2 > budget.most_trials:
            raise _Enough
        budget.spend()
        budget.starts += 1
        budget.show_trial("smaller loads, on one engine")
        return self._running.enter_context(launched(trial, prepare_trial(trial, self._context), self._context))


class Shrinking:
    def __init__(self, budget: TrialBudget, reproduction: Reproduction) -> None:
        self._budget = budget
        self._reproduction = reproduction
        self._record = reproduction.record
        # The smallest that has failed on a fresh engine while the good version passed it, and that trial.
        self.load, self.folder = (
            Load(reproduction.bad.concurrency, reproduction.bad.settings.workload),
            reproduction.tried.name,
        )
        stress = reproduction.result.stress if reproduction.followed.symptom.part else None
        self._wave = stress.smallest if stress else None

    @property
    def smallest(self) -> Smallest:
        concurrency, workload = self.load
        if self._reproduction.check == "startup":
            return Smallest(concurrency=1, prompt_tokens=1, max_tokens=1, requests=1, folder=self.folder)
        if wave := self._wave:
            return Smallest(
                concurrency=wave.streams,
                prompt_tokens=wave.prompt_tokens,
                max_tokens=wave.max_tokens,
                requests=wave.requests,
                wave=wave,
                folder=self.folder,
            )
        traffic, load = traffic_of(workload, self._reproduction.bad.folder), self._record.load
        lengths = self._lengths(workload) if traffic else (workload.prompt_tokens.high, workload.max_tokens.high)
        return Smallest(
            concurrency=concurrency,
            prompt_tokens=lengths[0],
            max_tokens=lengths[1],
            requests=workload.request_count(concurrency) or (load.sent if load else 1),
            prompts=workload.prompts,
            folder=self.folder,
        )

    def go_on_with_the_stress(self) -> None:
        """Its replay has shrunk the wave for as long as one engine lasted. This gives it more."""
        reproduction, stress = self._reproduction, self._record.stress
        if stress is None or all(replay.is_shrunk for replay in stress.replays):
            return
        self._budget.say("Looking for the smallest load that shows it.")
        starts = max(_STRESS_STARTS, reproduction.bad.settings.stress.replay_starts)
        cells = [reproduction.good, reproduction.bad.with_stress(replay_starts=starts)]
        tried = self._budget.run("smallest wave", cells, reproduction.tried, whole=True)
        if (summary := tried.of(reproduction.bad).stress) and summary.smallest:
            self._wave, self.folder = summary.smallest, tried.name
            self._budget.note(describe_wave(summary.smallest), Verdict.FAIL, "it fails", tried)

    def run(self, tries: int) -> None:
        """`tries` is how often a load is sent before it counts as one that does not fail."""
        if self._record.load is None:
            return
        if self._reproduction.check in _SEEN_IN_A_RECORD:
            best = self._on_a_kept_engine(tries)
            if best == self.load or any(self._fails_afresh(best) for _ in range(tries)):
                return
        steps = itertools.count(1)

        def fails(load: Load) -> bool:
            if next(steps) > _MOST_FRESH_STEPS:
                raise _Enough
            return any(self._fails_afresh(load) for _ in range(tries))

        with suppress(_Enough):
            list(self._smaller_loads(fails, passes_are_cheap=False))

    def _fails_afresh(self, load: Load) -> bool:
        reproduction = self._reproduction
        good, bad = (only_for(reproduction.check, load.on(cell)) for cell in (reproduction.good, reproduction.bad))
        tried = self._budget.run(f"load {fingerprint(load)}", [good, bad])
        verdict = reproduction.sought.judge(tried.of(bad)).verdict
        is_shared = (
            tried.of(good).checks[reproduction.check].verdict is Verdict.FAIL and not reproduction.followed.is_shared
        )
        said = "both versions fail" if is_shared else "it fails" if verdict is Verdict.FAIL else "it does not fail"
        self._budget.note(describe_load(bad), verdict, said, tried)
        if shows := verdict is Verdict.FAIL and not is_shared:
            self.load, self.folder = load, tried.name
        return shows

    def _on_a_kept_engine(self, tries: int) -> Load:
        """No trial's folder holds these loads, so the outcome is kept for a search that goes on later."""
        budget, bad, best = self._budget, self._reproduction.bad, self.load
        kept = (
            budget.search.out
            / "trials"
            / f"shrunk-{fingerprint(self._record.key, self._reproduction.followed.symptom)}.json"
        )
        if kept.exists():
            return Load(*msgspec.json.decode(kept.read_bytes(), type=tuple[int, Workload]))
        folder = ResultsFolder(budget.search.out / "trials" / "shrinking")
        with (
            new_run([bad], folder, budget.search.runner, Policy()) as run,
            ExitStack() as running,
            suppress(_Enough, RunnerError),
        ):
            sender = _SharedEngineLoads(budget, self._reproduction, run.context, running, tries)
            for smaller in self._smaller_loads(sender.fails, passes_are_cheap=True):
                best = smaller
        if budget.spent + 2 <= budget.most_trials:
            write_atomically(kept, msgspec.json.encode(tuple(best)))
        return best

    def _smaller_loads(self, fails: Callable[[Load], bool], *, passes_are_cheap: bool) -> Iterator[Load]:
        fails_here = _remembering(fails)
        assert self._record.load
        concurrency, workload = self.load
        workload = replace(
            workload, requests=workload.request_count(concurrency) or self._record.load.sent, duration=None
        )
        load = Load(concurrency, workload)
        for simplify in (self._closed, self._generated, self._plain):
            if (simpler := simplify(load)) != load and fails_here(simpler):
                yield (load := simpler)
        if traffic := traffic_of(load.workload, self._reproduction.bad.folder):
            rows = range(min(len(traffic), load.workload.requests or 1, _MOST_OWN_REQUESTS))
            best = [load]

            def holds(chosen: Sequence[int]) -> bool:
                if shows := fails_here(fewer := self._with_rows(load, chosen)):
                    best.append(fewer)
                return shows

            with suppress(_Enough):
                holds(fewest(rows, holds))
            yield (load := best[-1])
        sizes = {"concurrency": load.concurrency, "requests": load.workload.requests or 1}
        if not load.workload.prompts:
            sizes |= {name: getattr(load.workload, name).high for name in ("max_tokens", "prompt_tokens")}
        smaller = shrink(
            sizes, _LEAST, lambda sizes: fails_here(_sized(load, sizes)), passes_are_cheap=passes_are_cheap
        )
        yield from (_sized(load, each) for each in smaller)

    def _closed(self, load: Load) -> Load:
        if not load.workload.is_open_loop:
            return load
        return Load(
            self._reproduction.result.requests.peak_open or 1,
            replace(load.workload, rate=None, replay=0.0, burstiness=1.0),
        )

    def _lengths(self, workload: Workload) -> tuple[int, int]:
        """Of a typical request of the user's."""
        traffic, load = traffic_of(workload, self._reproduction.bad.folder), self._record.load
        assert traffic
        # About four characters make a token.
        guessed = median(traffic.input_tokens) if traffic.input_tokens else median(traffic.characters) // 4 + 1
        is_whole_file = workload.prompts == self._reproduction.bad.settings.workload.prompts
        counted = load.mean_prompt_tokens if load and is_whole_file else None
        return round(counted or guessed), median(
            traffic.output_tokens
        ) if traffic.output_tokens else workload.max_tokens.high

    def _generated(self, load: Load) -> Load:
        if not load.workload.prompts or load.workload.replay:
            return load
        prompt, answer = (Span(size, size) for size in self._lengths(load.workload))
        workload = with_its_endpoint(load.workload, self._reproduction.bad.folder)
        return load._replace(workload=replace(workload, prompts=None, prompt_tokens=prompt, max_tokens=answer))

    def _plain(self, load: Load) -> Load:
        endpoint = "chat" if load.workload.is_chat else load.workload.endpoint
        plain = replace(load.workload, turns=1, images=Images(), disconnect=0.0)
        return load if plain == load.workload else load._replace(workload=replace(plain, endpoint=endpoint))

    def _with_rows(self, load: Load, chosen: Sequence[int]) -> Load:
        """The load with only these of the user's requests, by turns."""
        traffic = traffic_of(load.workload, self._reproduction.bad.folder)
        assert traffic
        rows = (as_row(traffic[row], traffic.arrivals[row] if load.workload.replay else None) for row in chosen)
        # Not among the results, which a workflow uploads.
        folder = cache_dir() / "prompts"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = folder / f"requests-{fingerprint(traffic.id, list(chosen))}.jsonl"
        write_atomically(path, "".join(json.dumps(row) + "\n" for row in rows).encode())
        return load._replace(
            workload=replace(with_its_endpoint(load.workload, self._reproduction.bad.folder), prompts=str(path))
        )


def _remembering(fails: Callable[[Load], bool]) -> Callable[[Load], bool]:
    known: dict[str, bool] = {}

    def remembered(load: Load) -> bool:
        if (key := fingerprint(load)) not in known:
            known[key] = fails(load)
        return known[key]

    return remembered


def _sized(load: Load, sizes: Sizes) -> Load:
    """A length that is not shrunk keeps its range. No more streams can be open than there are requests."""
    spans = {name: Span(size, size) for name, size in sizes.items() if name.endswith("_tokens")}
    spans = {name: span for name, span in spans.items() if span.high < getattr(load.workload, name).high}
    return Load(
        min(sizes["concurrency"], sizes["requests"]), replace(load.workload, requests=sizes["requests"], **spans)
    )


def _shows(record: Record, symptom: Symptom) -> bool:
    """Whether a record looks like the failure. The checks themselves have the last word, on a fresh engine."""
    load = record.load
    if load is None or record.trouble or record.cause is not symptom.cause:
        return False
    if symptom.check == "complete":
        words = gist(load.first_fault.said) if load.first_fault else ""
        return any(symptom.is_like(symptom._replace(fault=fault, gist=words)) for fault in load.faults)
    return bool(load.crossed_markers if symptom.check == "isolation" else record.failure or not record.outlived_load)
