"""What records of a stress amount to."""

import pytest
from msgspec.structs import replace

from hotfire.checks import MIB, judge_stress
from hotfire.common.vocabulary import StressStep
from hotfire.matrix.plan import plan
from hotfire.records.memory import Host, Memory, Timeline
from hotfire.records.record import Record
from hotfire.records.stress import Harm, Ingredient, Replay, Stressing, Wave, WaveResult


@pytest.fixture
def judge(tmp_path):
    (tmp_path / "m.yaml").write_text("command: serve {version} {port}\nversions: [old, new]\n")
    old, new = plan([str(tmp_path / "m.yaml")])

    def record(cell, waves, ready_mib, replays=()):
        host = Host(ready_bytes=ready_mib * MIB, peak_bytes=ready_mib * MIB, peak_after_ready_bytes=ready_mib * MIB)
        stress = Stressing(waves=tuple(waves), ended_steps=tuple(StressStep), replays=tuple(replays))
        return Record(cell=cell, stress=stress, memory=Memory(host=host))

    def judged(own, before, replays=(), ready_mib=100):
        return judge_stress(record(new, own, ready_mib, replays), record(old, before, 100))

    return judged


def streams(count, place=0, **figures):
    sizes = {"streams": count, "requests": count, "prompt_tokens": 32, "max_tokens": 16}
    return WaveResult(wave=Wave(step=StressStep.SEQUENCES, place=place, **sizes), sent=count, **figures)


def replay(own, baseline=None):
    return Replay(harm=Harm.BROKEN, wave=own.wave, own=(own,), baseline=baseline, starts=1, baseline_key="")


def test_a_cleared_wave_does_not_hide_a_later_one(judge):
    whole, worst = [streams(20), streams(320, 1)], streams(320, 1, broken=320)
    own, cleared = [streams(20, broken=1), worst], replay(whole[0])
    assert judge(own, whole, [cleared]).lacks_a_start
    assert judge(own, whole, [cleared, replay(worst, (whole[1],))]).verdict == "fail"


@pytest.mark.parametrize(("broken", "verdict"), [(320, "fail"), (3, "pass")])
def test_a_hiccup_of_the_baseline_excuses_only_a_hiccup(judge, broken, verdict):
    own = streams(320, broken=broken)
    assert judge([own], [streams(320)], [replay(own, (streams(320), streams(320, shed=1)))]).verdict == verdict


def test_different_waves_are_no_comparison(judge):
    assert judge([streams(20)], [streams(160), streams(320, 1)]).verdict == "unknown"


def soak(mib_each, requests=384):
    done = list(range(0, requests + 1, requests // 64))
    memory = Timeline(requests_done=done, host_bytes=[int((100 + mib_each * count) * MIB) for count in done])
    wave = Wave(step=StressStep.SOAK, streams=8, requests=requests, prompt_tokens=32, max_tokens=8)
    return WaveResult(wave=wave, sent=requests, duration_s=10, memory=memory)


def test_a_leak_shows_in_a_version_that_starts_with_more_memory(judge):
    assert "keeps 3 MiB of host memory with each request" in judge([soak(3)], [soak(0)], ready_mib=600).message


def test_a_leak_of_both_is_a_warning(judge):
    finding = judge([soak(3)], [soak(3)])
    assert (finding.verdict, "and old does no better" in finding.warnings[0]) == ("pass", True)


def test_a_soak_that_shows_nothing_is_named(judge):
    unmeasured = replace(soak(0), memory=Timeline())
    assert [gap.partition(",")[0] for gap in judge([unmeasured], [soak(0)]).summary.gaps] == ["memory leaks"]
    assert judge([soak(0)], [soak(0)]).summary.gaps == ()


@pytest.mark.parametrize(("series", "is_suspect"), [(0, True), (-1, False)], ids=["in a wave", "in a try-out"])
def test_a_compiler_that_runs_at_the_first_use_of_a_feature_is_no_rise(judge, series, is_suspect):
    wave = replace(streams(1).wave, series=series, ingredients=(Ingredient.LOGPROBS,))
    own, before = (WaveResult(wave=wave, sent=1, memory=Timeline(host_bytes=[mib * MIB])) for mib in (600, 100))
    assert judge([own], [before]).lacks_a_start is is_suspect
