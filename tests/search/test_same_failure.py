"""The one answer to "does this fail in the way that we are after?", on a stored cell that ran out of GPU memory."""

import pytest
from msgspec.structs import replace

from hotfire.common.vocabulary import Cause, Verdict
from hotfire.decision.same_failure import Sought, Symptom
from hotfire.records.results import CheckResult
from hotfire.run.stored import StoredRun
from tests.project import DATA

CELLS = StoredRun.open(DATA / "results-format-1").results().cells
PASSED = next(cell for cell in CELLS if cell.verdict is Verdict.PASS)
UNTESTED = next(cell for cell in CELLS if cell.trouble)
OUT_OF_MEMORY = next(cell for cell in CELLS if cell.cause is Cause.GPU_OOM)


@pytest.mark.parametrize(
    ("sought", "verdict"),
    [
        (Sought(), "fail"),
        (Sought(("gpu_oom",)), "fail"),
        (Sought(("host_oom", "alive")), "fail"),
        (Sought(("host_oom",)), "unknown"),
        (Sought(symptom=Symptom("no_oom", Cause.GPU_OOM)), "fail"),
        (Sought(symptom=Symptom("no_oom", Cause.HOST_OOM)), "unknown"),
        (Sought(symptom=Symptom("startup", Cause.CRASH)), "pass"),
    ],
    ids=str,
)
def test_only_the_failure_that_is_sought_fails(sought, verdict):
    answer = sought.judge(OUT_OF_MEMORY)
    assert (answer.verdict, "ran out of GPU memory" in answer.message) == (verdict, verdict != "pass")
    assert (sought.judge(PASSED).verdict, sought.judge(UNTESTED).verdict) == ("pass", "unknown")


def test_a_comparison_that_was_skipped_passes_only_for_the_baseline():
    sought = Sought(symptom=Symptom("host_memory", Cause.NONE))
    assert [sought.judge(PASSED, is_baseline=each).verdict for each in (True, False)] == ["pass", "unknown"]


def test_with_repeat_any_trial_may_show_it():
    check = CheckResult(Verdict.FAIL, "in 2 of 2 repeats", causes=(Cause.GPU_OOM, Cause.CRASH))
    repeated = replace(OUT_OF_MEMORY, checks={"alive": check})
    assert [Sought((cause,)).judge(repeated).verdict for cause in ("crash", "hang")] == ["fail", "unknown"]
