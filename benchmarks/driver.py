"""The load driver's CPU for each event beside other clients, and its memory.

Usage: python -m benchmarks.driver [--vllm PYTHON], where PYTHON has vLLM installed.
A short run's CPU is taken from a long run's, which leaves out what a client spends on starting.
"""

import argparse
import json
import statistics
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from benchmarks.measure import HOTFIRE, measure
from hotfire.backends.process import free_port

HERE = Path(__file__).parent
STREAMS, SHORT = 256, 16
# Unthrottled, it can drop a few streams whose events are split over reads. That only flatters its figure.
VLLM_BENCH = (
    "import sys; from vllm.benchmarks import serve; from vllm.utils.argparse_utils import FlexibleArgumentParser; "
    "parser = FlexibleArgumentParser(); serve.add_cli_args(parser); "
    "assert serve.main(parser.parse_args(sys.argv[1:]))['completed'] >= 200"
)


@contextmanager
def server(pace_s):
    port = free_port()
    with subprocess.Popen(
        [sys.executable, HERE / "stream_server.py", str(port), str(pace_s)], stdout=subprocess.PIPE
    ) as process:
        try:
            process.stdout.readline()
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def hotfire(url, tokens, streams=STREAMS, requests=None):
    load = (
        f"--endpoint chat --prompt-tokens 32 --max-tokens {tokens} "
        f"--concurrency {streams} --requests {requests or streams}"
    )
    return measure(*HOTFIRE, "load", url, *load.split(), "--json")


def plain(url, tokens):
    return measure(sys.executable, HERE / "plain_client.py", url, STREAMS, tokens)


def vllm(python):
    def run(url, tokens):
        flags = (
            f"--backend openai-chat --base-url {url} --endpoint /v1/chat/completions --model openai-community/gpt2 "
            f"--dataset-name random --random-input-len 32 --random-output-len {tokens} --num-prompts {STREAMS} "
            f"--max-concurrency {STREAMS} --ignore-eos --disable-tqdm"
        )
        return measure(python, "-c", VLLM_BENCH, *flags.split())

    return run


def compare(clients, pace_s, tokens, rounds):
    costs = {name: [] for name in clients}
    with server(pace_s) as url:
        for _ in range(rounds):
            for name, client in clients.items():
                cpu_s = client(url, tokens).cpu_s - client(url, SHORT).cpu_s
                costs[name].append(cpu_s / (STREAMS * (tokens - SHORT)) * 1e6)
    for name, each in costs.items():
        ratio = statistics.median(each) / statistics.median(costs["aiohttp"])
        print(f"pace {pace_s} s, {name}: {statistics.median(each):.1f} CPU s per million events "
              f"({min(each):.1f} to {max(each):.1f}), {ratio:.2f} of aiohttp", flush=True)  # fmt: skip


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--vllm", metavar="PYTHON")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    clients = {"hotfire": hotfire, "aiohttp": plain} | ({"vLLM": vllm(options.vllm)} if options.vllm else {})
    compare(clients, 0.02, 528, options.rounds)
    compare(clients, 0, 4096, options.rounds)
    with server(0.2) as url:
        cost = hotfire(url, 50, streams=4096)
        print(f"{json.loads(cost.output)['peak_streaming']} streams at once: {cost.peak_mb:.0f} MB")
    with server(0) as url:
        for requests in (10_000, 100_000):
            print(f"{requests} requests: {hotfire(url, 16, requests=requests).peak_mb:.1f} MB")


if __name__ == "__main__":
    main()
