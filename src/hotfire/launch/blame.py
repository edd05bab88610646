"""Decides whose fault it was, from the log, the exit, the kernel and the streams together.

The engine gets a `Failure`. A runner error goes into `trouble`, and makes every check `unknown`.
"""

import signal
from typing import NamedTuple

from msgspec.structs import replace

from hotfire.common.text import excerpt
from hotfire.common.units import format_size
from hotfire.common.vocabulary import Cause, Phase
from hotfire.diagnosis.advice import advise, for_message
from hotfire.diagnosis.download import is_downloading
from hotfire.diagnosis.finding import MAY_BE_THE_VERSIONS, LogFinding, last_step
from hotfire.diagnosis.log_file import pieces_of
from hotfire.diagnosis.patterns import patterns, position
from hotfire.diagnosis.scan import Scan
from hotfire.launch.trial_state import TrialState
from hotfire.records.failure import Failure
from hotfire.records.load import Fault
from hotfire.records.record import EXITS_WHEN_TOLD, Record, Suspicion

# Double-bit ECC, failed row remapping, NVLink, fallen off the bus, uncontained ECC, and a dead GSP.
_HARDWARE_XIDS = {48, 62, 64, 74, 79, 95, 119, 120}
# Contained ECC, security, link and GSP errors. A GPU gets over some, so they count only if the trial failed.
_SUSPECT_XIDS = {94, 110, 136, 140, *range(143, 151), 155, 158, 167, 169, 171, 172, 173}


class Blame(NamedTuple):
    failure: Failure | None = None
    trouble: str | None = None
    suspicion: Suspicion | None = None


def assign_blame(state: TrialState, record: Record) -> Record:
    """The last step: adds the engine's failure or the runner error, if there was one."""
    if around := _runner_error_around(state):
        return replace(record, trouble=around)
    inquiry = _Blaming(state, record)
    blame, notice = inquiry.conclude(), inquiry.notice()
    broken = record.load and record.load.broken
    went_wrong = any(blame) or not record.outlived_load or broken
    if went_wrong and (hardware := _hardware_error(state, _SUSPECT_XIDS)):
        blame = Blame(trouble=hardware)
    warnings = (*record.warnings, notice) if notice and not broken else record.warnings
    return replace(record, **blame._asdict(), fatal_error=inquiry.fatal_error(), notice=notice, warnings=warnings)


def _hardware_error(state: TrialState, xids: set[int]) -> str | None:
    for gpu in state.engine.gpus:
        if broken := xids.intersection(gpu.errors.xids):
            return f"GPU {gpu.device.index} reported the hardware error Xid {min(broken)}; have the GPU checked"
    return None


def _runner_error_around(state: TrialState) -> str | None:
    """A runner error under which nothing that the engine did says anything about it."""
    engine = state.engine
    if state.lost:
        return state.lost
    if error := engine.log.write_error:
        return f"the engine's log could not be written ({error.strerror}); free some disk space"
    if engine.memory.error:
        return f"hotfire could not go on watching memory ({engine.memory.error!r}); please report this"
    if hardware := _hardware_error(state, _HARDWARE_XIDS):
        return hardware
    for gpu in engine.gpus:
        if gpu.others.found:
            return f"{gpu.others.found}; keep other programs off the runner's GPUs"
        if gpu.was_unreadable and gpu.before:
            return f"GPU {gpu.device.index} stopped answering during the test; check it with nvidia-smi or amd-smi"
    return None


class _Blaming:
    def __init__(self, state: TrialState, record: Record) -> None:
        self._state = state
        self._cell = state.cell
        self._engine = state.engine
        self._record = record
        # Otherwise the cap is what the runner could spare.
        self._cap_is_the_users = state.cell.settings.memory == state.engine.cap_bytes
        self._scan = Scan()
        with state.engine.log.open() as log:
            self._scan.read(pieces_of(log, state.log_sizes[Phase.STARTUP]))
            if record.started and Phase.LOAD in state.log_sizes:
                self._scan.became_ready()
            self._scan.read(pieces_of(log, max(state.log_sizes.values())))

    def conclude(self) -> Blame:
        record = self._record
        broken = bool(record.load and record.load.broken)
        logged = self._scan.first_cause(failed=not record.outlived_load)
        if record.outlived_load and not (broken and logged and self._explains_broken_streams(logged)):
            logged = self._scan.despite_answers()
        # A kill leaves nothing in the log but its consequences; a failure of the GPU before it still comes first.
        if self._state.oom_kills and not (logged and logged.cause is Cause.GPU_OOM):
            return self._killed_for_memory()
        streamed = self._from_streams()
        if streamed and (logged is None or (logged.cause is Cause.CRASH and streamed.cause is not Cause.CRASH)):
            return self._from_finding(streamed, Phase.LOAD if record.started else Phase.STARTUP, in_log=False)
        if logged:
            return self._from_finding(logged, self._phase_at(logged.line.offset), in_log=True)
        if not record.outlived_load:
            return self._from_behaviour()
        examples = record.load.examples if record.load and record.load.stalled else {}
        if stall := examples.get(Fault.STALLED) or examples.get(Fault.TIMEOUT):
            return Blame(self._failure(Cause.HANG, Phase.LOAD, f"{stall.detail}, though a short request is answered"))
        return Blame()

    def fatal_error(self) -> str | None:
        return found.evidence if (found := self._scan.fatal()) else None

    def notice(self) -> str | None:
        if (found := self._scan.notice) is None:
            return None
        said = found.line.text[found.column :]
        return f'{found.failure(self._cell.profile).advice} It logged "{excerpt(said, 100)}"'

    def _explains_broken_streams(self, found: LogFinding) -> bool:
        """Whether a finding is why a live engine's streams broke.

        In an engine that still works, an exception is most likely a request being refused.
        """
        kinds = {"disk", *MAY_BE_THE_VERSIONS} - {"terminated"}
        return found.cause in (Cause.SHARED_MEMORY, Cause.UNSUPPORTED_GPU) or found.runner in kinds

    def _from_streams(self) -> LogFinding | None:
        """The cause in the errors that clients got. Some engines give the cause to the client and not to the log."""
        record, scan = self._record, Scan()
        examples = record.load.examples if record.load else {}
        said = [examples[fault].detail for fault in (Fault.ERROR_EVENT, Fault.HTTP_STATUS) if fault in examples]
        said += [probe.problem for probe in (record.startup, record.after_load) if probe and probe.problem]
        scan.read(f"{words}\n".encode() for words in said)
        first = scan.first_cause()
        if not record.outlived_load:
            return first
        return scan.despite_answers() or (first if first and first.runner in MAY_BE_THE_VERSIONS else None)

    def _phase_at(self, offset: int) -> Phase:
        record = self._record
        if not record.started:
            return Phase.STARTUP
        phase = next(
            (phase for phase, size in self._state.log_sizes.items() if offset < size), self._phase_of_failure()
        )
        return self._phase_of_failure() if phase is Phase.AFTER_LOAD and not record.outlived_load else phase

    def _phase_of_failure(self) -> Phase:
        record = self._record
        if record.exit:
            return record.exit.phase
        if not record.started:
            return Phase.STARTUP
        return Phase.LOAD if record.load and record.load.broken else Phase.AFTER_LOAD

    def _from_finding(self, found: LogFinding, phase: Phase, *, in_log: bool) -> Blame:
        failure = found.failure(self._cell.profile, phase, in_log=in_log)
        settings = self._cell.settings
        # A module that is first missed under load is the engine's bug, not a broken install.
        if found.runner == "install" and self._record.started:
            return Blame(self._failure(Cause.CRASH, phase, failure.evidence, failure.line))
        if found.cause is Cause.MODEL_UNAVAILABLE:
            return Blame(failure, f"the model could not be had: {failure.evidence} {failure.advice}")
        if found.runner == "busy_gpu_or_fraction" and settings.simulate_card_size:
            fix = (
                "Raise simulate_card_size, or lower the engine's memory fraction: its CUDA context takes some of that."
            )
            failure = replace(failure, advice=fix)
        if found.runner and not self._clears_the_runner(found.runner):
            trouble = f"the engine logged a problem of the host: {failure.evidence} {failure.advice}"
            suspicion = Suspicion(found.runner, failure) if self._may_be_the_versions(found) else None
            return Blame(trouble=trouble, suspicion=suspicion)
        if found.cause is Cause.SHARED_MEMORY and not settings.docker.shm_size and not settings.docker.ipc:
            fix = "set docker.shm_size or docker.ipc as in production" if settings.image else "enlarge /dev/shm"
            return Blame(failure, f"the shared memory that the runner gave was too small ({failure.evidence}); {fix}")
        return Blame(failure)

    def _may_be_the_versions(self, found: LogFinding) -> bool:
        """Whether what looks like a runner error is the version's own, if its baseline runs here."""
        if found.runner != "install":
            return found.runner in MAY_BE_THE_VERSIONS
        # An image holds all that a release needs, unless hotfire has installed into it.
        settings = self._cell.settings
        is_as_released = bool(settings.image) and not (settings.pip or settings.pip_force)
        return is_as_released or position(patterns().missing_libraries, found.line.text) is not None

    def _clears_the_runner(self, kind: str) -> bool:
        """Whether the trial shows that this kind of error is not the runner's.

        Some lines may be the runner's fault or the engine's, and only the trial can tell.
        """
        if kind == "host_limit":
            return self._cap_is_the_users
        gpus = self._engine.gpus
        return kind == "busy_gpu_or_fraction" and bool(gpus) and all(gpu.was_empty for gpu in gpus)

    def _killed_for_memory(self) -> Blame:
        cap = format_size(self._engine.cap_bytes)
        if not self._cap_is_the_users:
            return Blame(
                trouble=f"the engine was killed for using more host memory than this runner can spare (about {cap}); "
                "use a larger runner, or set memory below that to make it a failure"
            )
        if self._engine.memory.host_ran_short_of(self._engine.cap_bytes):
            return Blame(
                trouble=f"the engine was killed below its cap of {cap}, when other programs had filled the host's "
                "memory; run fewer at once, or use a larger runner"
            )
        who = "the engine" if self._record.exit else "a process of the engine"
        evidence = f"{who} was killed at its memory cap of {cap}"
        return Blame(self._failure(Cause.HOST_OOM, self._state.oom_phase or self._phase_of_failure(), evidence))

    def _from_behaviour(self) -> Blame:
        record, phase = self._record, self._phase_of_failure()
        if record.exit:
            return self._from_exit(phase)
        probe = record.after_load if record.started else record.startup
        assert probe
        if not record.started and probe.timed_out and is_downloading(self._scan.recent[-2000:]):
            return Blame(
                trouble=(
                    "the model was still downloading when timeouts.startup ran out; download it first, or raise that"
                )
            )
        if probe.timed_out:
            return Blame(self._failure(Cause.HANG, phase, probe.problem))
        if record.started and ((record.load and not record.load.broken) or probe.unreachable):
            return Blame(self._failure(Cause.CRASH, phase, f"it no longer generates: {probe.problem}"))
        # It is up, and its answers are broken: the checks say so, and there is no cause to name.
        return Blame()

    def _from_exit(self, phase: Phase) -> Blame:
        ended = self._record.exit
        assert ended
        last_words = next((line for line in reversed(self._scan.recent[-2000:].splitlines()) if line.strip()), b"")
        evidence = f"it {ended}" + (
            f"; its last line: {excerpt(last_words, 300)}" if last_words else ", and logged nothing"
        )
        shut_down = ended.code == 0 and position(patterns().shutdowns, self._scan.recent[-2000:]) is not None
        if shut_down or ended.code in EXITS_WHEN_TOLD:
            advice = for_message("", Cause.CRASH, "terminated")
            failure = replace(self._failure(Cause.CRASH, phase, evidence), advice=advice)
            return Blame(trouble=f"{evidence}. {advice}", suspicion=Suspicion("terminated", failure))
        if ended.code == 128 + signal.SIGBUS and self._cell.settings.image and not self._cell.settings.docker.shm_size:
            return Blame(
                trouble=f"{evidence}, which means that shared memory ran out; set docker.shm_size as in production"
            )
        cause = Cause.SHARED_MEMORY if ended.code == 128 + signal.SIGBUS and self._cell.settings.image else Cause.CRASH
        return Blame(self._failure(cause, phase, evidence))

    def _failure(self, cause: Cause, phase: Phase, evidence: str | None, line: int | None = None) -> Failure:
        step = last_step(self._scan.recent) if phase is Phase.STARTUP else None
        advice = advise(self._cell.profile, cause, phase, step)
        return Failure(cause=cause, phase=phase, step=step, evidence=evidence, line=line, advice=advice)
