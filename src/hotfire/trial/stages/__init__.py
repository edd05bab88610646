"""The stages of a trial, in order. Each takes the record so far, and returns it with its own part added.

    prepare, lease, launch | start-up | load | liveness, drain | first token | probes | stop | memory, log facts, blame

Cells that share an engine each go from start-up to first token. The probes may harm it, so they come once, at its end.

A new stage is one file here, a place in one of these lists, and a field of `Record` with a default.
"""

from collections.abc import Callable, Mapping, Sequence

from hotfire.records.record import Record
from hotfire.trial.blame import assign_blame
from hotfire.trial.stages import drain, first_token, liveness, load, log_facts, memory, privacy, startup
from hotfire.trial.visit import Visit
from hotfire.vocabulary import Phase

Stage = Callable[[Visit, Record], Record]

# These talk to the engine. A phase begins only if the engine is still there.
ON_THE_ENGINE: Mapping[Phase, Sequence[Stage]] = {
    Phase.STARTUP: [startup.await_ready],
    Phase.LOAD: [privacy.hold_back_log, load.send_load],
    Phase.AFTER_LOAD: [liveness.probe_liveness, drain.await_drain],
}
# These run once the load's figures have been taken, and change none of them.
AFTER_THE_FIGURES: Sequence[Stage] = [first_token.time_first_token]
# These always run, once the engine has stopped or is about to go to the next cell.
AFTERWARDS: Sequence[Stage] = [
    memory.add_memory,
    privacy.censor_log,
    log_facts.add_log_facts,
    assign_blame,
    privacy.withhold_own_text,
]
