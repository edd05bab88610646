"""Exit 0 needs every check that applies to have been judged: the shipped checks, on pairs of damaged records."""

import random

import msgspec
import pytest
from msgspec.structs import replace

from hotfire.common.redaction import Redactor
from hotfire.common.shipped_checks import CHECKS
from hotfire.common.vocabulary import Cause, Phase, Verdict
from hotfire.decision.decide import decide
from hotfire.decision.verdicts import Policy
from hotfire.records.failure import Failure
from hotfire.records.folder import Plan, ResultsFolder, read_record
from hotfire.records.load import Example, Fault
from hotfire.records.probes import Death, Probing
from hotfire.records.record import Capacity, Exit, Probe
from hotfire.records.results import Results
from hotfire.records.speed import Relaunch
from tests.probes.talking import KEYS
from tests.project import scenarios
from tests.speed_simulation import slowed

PAIRS = 60
DEATH = Death(None, "it exited")
COMPARISONS = {"host_memory", "capacity", "speed", "answers", "api"}


def with_load(record, **fields):
    return replace(record, load=replace(record.load, **fields))


def with_probing(record, **fields):
    return replace(record, probing=replace(record.probing, **fields))


def with_answers(record, change):
    return with_probing(record, answers=tuple(map(change, record.probing.answers)))


def breaking(record, count):
    faults = {"faults": {Fault.HTTP_STATUS: count}, "examples": {Fault.HTTP_STATUS: Example(0, 0, "HTTP 503")}}
    return with_load(record, complete=record.load.sent - count, **faults)


def dead(record, phase):
    return replace(
        record, failure=Failure(cause=Cause.CRASH, phase=phase), exit=Exit(1, phase), after_load=None, probing=None
    )


HARMLESS = {
    "healthy": lambda record: record,
    "a longer template": lambda record: with_load(
        record, mean_prompt_tokens=230, timing=replace(record.load.timing, prompt_tokens=230)
    ),
}
# What a baseline that cannot serve has, and --gate excuses.
CANNOT_SERVE = {
    "never starts": lambda record: replace(
        dead(record, Phase.STARTUP), startup=Probe(False), load=None, capacity=Capacity()
    ),
    "dies in the load": lambda record: dead(breaking(record, 8), Phase.LOAD),
    "dies of the questions": lambda record: replace(
        record, probing=Probing(death=DEATH, second_death=DEATH, untried=("chat",))
    ),
    "says !!!!": lambda record: with_answers(record, lambda answer: replace(answer, text="!!!!", tokens=())),
}
# These are wrong with a candidate, whatever its baseline did.
FATAL = CANNOT_SERVE | {"one 503": lambda record: breaking(record, 1)}
# These show only in a comparison.
WORSE = {
    "slower": lambda record: with_load(record, timing=slowed(record.load.timing, 50)),
    "another model": lambda record: with_answers(
        record, lambda answer: replace(answer, text=f"x{answer.text[::-1]}", tokens=())
    ),
    "a smaller context": lambda record: replace(record, capacity=Capacity(context_tokens=512)),
}
UNTESTED = {
    "two probes kill it": lambda record: with_probing(
        record, death=Death("n", ""), second_death=Death("seed", ""), untried=("json_mode",)
    ),
    "the runner broke": lambda record: replace(record, trouble="no Docker"),
    "out of time": lambda record: with_probing(record, api=(), is_cut_short=True),
    "refuses the questions": lambda record: with_answers(record, lambda answer: replace(answer, problem="HTTP 400")),
}
OF_A_BASELINE, OF_A_CANDIDATE = HARMLESS | FATAL | UNTESTED, HARMLESS | FATAL | WORSE | UNTESTED


@pytest.fixture(scope="module")
def stored(module_project):
    """A folder with many pairs, and what was done to each."""
    versions = scenarios(old="--context 4096", new="--context 4096 --salt b")
    run = module_project.run(versions=versions, **KEYS)
    old, new = (read_record(run.out / cell["record"]) for cell in run.cells)
    # One launch stands for both, so that no noise is a difference.
    old = with_load(old, driver_was_bottleneck=False, timing=replace(old.load.timing, driver_was_bottleneck=False))
    old = replace(old, second_start=Relaunch(old.load.timing))
    rng, folder = random.Random(0), ResultsFolder(module_project.folder / "pairs")
    drawn = [(before, "healthy") for before in OF_A_BASELINE] + [("healthy", now) for now in OF_A_CANDIDATE]
    drawn += [("one 503", now) for now in WORSE] + [("never starts", now) for now in FATAL]
    drawn += [(rng.choice([*OF_A_BASELINE]), rng.choice([*OF_A_CANDIDATE])) for _ in range(PAIRS - len(drawn))]
    rows = []
    for number, (before, now) in enumerate(drawn):
        settings = replace(old.cell.settings, limits=replace(old.cell.limits, speed_starts=20))
        baseline = replace(old.cell, id=f"old-{number}", params={"n": str(number)}, settings=settings)
        cell = replace(new.cell, id=f"new-{number}", params=baseline.params, baseline_id=baseline.id)
        cell = replace(cell, settings=replace(cell.settings, limits=settings.limits))
        for own, change in ((baseline, OF_A_BASELINE[before]), (cell, OF_A_CANDIDATE[now])):
            folder.write(replace(change(old), cell=own), Redactor())
        rows.append(((baseline, cell), before, now))
    cells = tuple(cell for pair, _, _ in rows for cell in pair)
    folder.write_plan(Plan(old.run, cells, shipped_checks=CHECKS), Redactor())
    return folder.path, rows


@pytest.mark.parametrize("gate", [False, True])
def test_exit_0_means_that_all_was_judged(module_project, stored, gate):
    folder, rows = stored
    module_project.hotfire("report", folder, *["--gate"] * gate)
    results = {
        cell.id: cell for cell in msgspec.json.decode((folder / "results.json").read_bytes(), type=Results).cells
    }
    for pair, before, now in rows:
        code, (headline, *_) = decide(pair, {cell.id: results[cell.id] for cell in pair}, Policy(gate=gate))
        checks, case = results[pair[1].id].checks, (before, now, str(headline))
        passed = {name for name in COMPARISONS if checks[name].verdict is Verdict.PASS}
        is_excused = gate and before in CANNOT_SERVE

        assert (code == 125) == headline.lead.startswith("Could not tell"), case
        assert code != 0 or now not in FATAL or (before == now and before.startswith("says")), case
        if code == 0 and not is_excused:
            assert (passed, now in HARMLESS or before == now) == (COMPARISONS, True), case
        if code == 0 and is_excused and passed != COMPARISONS:
            assert "not compared" in headline.reason or "nothing was compared" in headline.lead, case
        if now in HARMLESS and (before in HARMLESS or (gate and before in FATAL)):
            assert code == 0, case
