"""What the largest waves cost hotfire: 1,024 streams with 10 million prompt tokens in all, and a prompt of a million.

Usage: python -m benchmarks.stress_driver. The server answers at 50 tokens a second, and does nothing else.
"""

import resource
import time

from benchmarks.driver import server
from hotfire.common.vocabulary import StressStep
from hotfire.engines.catalog import load_profile
from hotfire.features.stress.pace import WavePace
from hotfire.features.stress.requests import WaveRequests
from hotfire.load.driver import Observer, drive
from hotfire.load.tally import Tally
from hotfire.load.target import Target
from hotfire.matrix.settings import Timeouts, Workload
from hotfire.records.load import TokenRule
from hotfire.records.stress import Stressing, Wave

# The server counts words.
RULE = TokenRule(per_sentence=0, measured=True)
WAVES = (
    Wave(step=StressStep.CONTEXT, streams=1, requests=1, prompt_tokens=1_000_000, max_tokens=64),
    Wave(step=StressStep.KV_POOL, streams=1024, requests=1024, prompt_tokens=9766, max_tokens=256),
)


def send(url, wave):
    stressing = Stressing(sized_by=RULE, counted_by=RULE, common_fields={"model": "m"})
    started = time.monotonic()
    requests = WaveRequests(wave, 0, stressing, Workload(endpoint="chat"), load_profile("vllm"))
    tally, pace = Tally(requests.markers), WavePace(wave.streams, wave.requests, 0)
    driven = drive(Target.from_url(url), pace, requests.request, tally, Timeouts(), Observer())
    print(
        f"{driven.peak_streaming:,} streams of {tally.longest_prompt_tokens:,} tokens, {tally.faults.total()} broken: "
        f"{time.monotonic() - started - driven.duration_s:.2f} s to prepare, {driven.duration_s:.1f} s to serve, "
        f"{driven.cpu_share:.0%} of a core, {'' if driven.was_bottleneck else 'not '}the bottleneck, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB at the most"
    )


if __name__ == "__main__":
    with server(0.02) as url:
        for each in WAVES:
            send(url, each)
