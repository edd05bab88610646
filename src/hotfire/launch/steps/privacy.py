"""Takes the user's own prompts out of what the engine said, once the cause has been read from it."""

from collections.abc import Iterator

from msgspec.structs import replace

from hotfire.launch.trial_state import TrialState
from hotfire.load.prompt_file import traffic_of
from hotfire.records.failure import Failure
from hotfire.records.load import LoadResult
from hotfire.records.probes import Death
from hotfire.records.record import Record
from hotfire.records.stress import Stressing, WaveResult
from hotfire.traffic.censor import censored
from hotfire.traffic.privacy import texts_of, without


def hold_back_log(state: TrialState, record: Record) -> Record:
    """Keeps the log out of the results while the engine may quote the user's prompts, in case the run is killed."""
    if state.cell.settings.workload.is_private:
        state.engine.log.hold_back()
    return record


def censor_log(state: TrialState, record: Record) -> Record:
    workload, engine = state.cell.settings.workload, state.engine
    if workload.is_private and (traffic := traffic_of(workload, state.cell.folder)) and record.load:
        engine.sent_privately.append((traffic, record.load.sent))
    engine.log.show_held(lambda log, size_bytes: censored(log, size_bytes, _private_texts(state)))
    return record


def _private_texts(state: TrialState) -> Iterator[str]:
    """Of every load on this engine, since it may quote an earlier one."""
    for traffic, count in state.engine.sent_privately:
        for entry in traffic.first(count):
            yield from texts_of(entry)


def withhold_own_text(state: TrialState, record: Record) -> Record:
    if not state.engine.sent_privately:
        return record

    def cleaned(said: str | None) -> str | None:
        return said and without(said, _private_texts(state))

    def of_death(death: Death | None) -> Death | None:
        return death and replace(death, evidence=cleaned(death.evidence) or "")

    def of_failure(failure: Failure) -> Failure:
        return replace(failure, evidence=cleaned(failure.evidence))

    def of_load(load: LoadResult) -> LoadResult:
        examples = dict(load.examples)
        for fault, example in load.examples.items():
            if said := cleaned(example.said):
                examples[fault] = replace(example, said=said, detail=example.detail.replace(example.said, said))
        return replace(load, examples=examples)

    def of_wave(result: WaveResult) -> WaveResult:
        failure = result.failure and of_failure(result.failure)
        said = {name: cleaned(getattr(result, name)) for name in ("example", "notice", "wrong_example", "mixed_up")}
        return replace(result, failure=failure, **said)

    def of_stress(stress: Stressing) -> Stressing:
        return replace(stress, waves=tuple(map(of_wave, stress.waves)), trouble=cleaned(stress.trouble))

    notice, suspicion = cleaned(record.notice), record.suspicion
    return replace(
        record,
        load=record.load and of_load(record.load),
        failure=record.failure and of_failure(record.failure),
        suspicion=suspicion and replace(suspicion, failure=of_failure(suspicion.failure)),
        trouble=cleaned(record.trouble),
        probing=record.probing and replace(record.probing, death=of_death(record.probing.death)),
        stress=record.stress and of_stress(record.stress),
        fatal_error=cleaned(record.fatal_error),
        notice=notice,
        warnings=tuple(notice if notice and each == record.notice else each for each in record.warnings),
    )
