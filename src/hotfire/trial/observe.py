"""Takes one cell through its stages on a running engine, and notes what happens without judging it."""

from msgspec.structs import replace

from hotfire.errors import RunnerError
from hotfire.records.record import Exit, Record
from hotfire.trial.stages import AFTER_THE_FIGURES, AFTERWARDS, ON_THE_ENGINE
from hotfire.trial.visit import Visit
from hotfire.vocabulary import Phase


def observe(visit: Visit, record: Record) -> Record:
    """Runs the stages that talk to the engine, for as long as it lasts."""
    for phase, stages in ON_THE_ENGINE.items():
        for stage in stages:
            record = stage(visit, record)
        record = _end_phase(visit, record, phase)
        if record.exit or visit.lost or not visit.answers:
            break
    if visit.engine.ballast.was_dropped:
        raise RunnerError("the memory held for simulate_card_size was lost during the trial; run the cell again")
    return record


def start_only(visit: Visit, record: Record) -> Record:
    """Runs the stages of the start-up, and sends no load."""
    for stage in ON_THE_ENGINE[Phase.STARTUP]:
        record = stage(visit, record)
    return _end_phase(visit, record, Phase.STARTUP)


def finish_with(visit: Visit, record: Record) -> Record:
    """Runs a cell's last stages on the engine."""
    for stage in AFTER_THE_FIGURES:
        record = stage(visit, record)
    return record


def complete(visit: Visit, record: Record) -> Record:
    """Runs the stages that come after the engine's part."""
    for stage in AFTERWARDS:
        record = stage(visit, record)
    return record


def _end_phase(visit: Visit, record: Record, phase: Phase) -> Record:
    """Notes how long the log is, and whether the engine exited or lost a process in this phase."""
    engine = visit.engine
    # Where the load already broke and the engine never recovered, that is when it failed.
    never_recovered = record.load and record.load.broken and record.after_load and not record.after_load.generated
    blamed = Phase.LOAD if never_recovered else phase
    visit.log_sizes[phase] = engine.log.settled_size()
    if engine.handle.exited.is_set():
        engine.memory.mark("died")
        engine.log.wait_for_end(0.5)
        visit.log_sizes[phase] = engine.log.size_bytes
        visit.lost = engine.handle.lost
        if engine.handle.exit_code is not None:
            record = replace(record, exit=Exit(engine.handle.exit_code, blamed))
    visit.oom_kills = engine.handle.oom_kills()
    if visit.oom_kills and not visit.oom_phase:
        visit.oom_phase = blamed
    return record
