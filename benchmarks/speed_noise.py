"""Measures how launches of one engine differ, and stores that for the simulations of the `speed` check.

Usage: python -m benchmarks.speed_noise NAME LAUNCHES HOGS [MATRIX]. The default matrix is llama.cpp on the CPU.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec

from benchmarks.hogs import hogs
from hotfire.records.folder import read_record
from tests.project import DATA, HOTFIRE

LLAMA_CPP = """
engine: llama.cpp
conda: llama.cpp ==9222 cpu*
models: [builtin:tiny]
concurrency: 16
args: --threads 1 --ctx-size 8192 --parallel 16
workload: {requests: 48, prompt_tokens: 300, max_tokens: 64}
probes: false
stress: false
"""


def store(name, out):
    records = sorted(map(read_record, Path(out).glob("cells/*/record*.json")), key=lambda record: record.trial)
    path = DATA / "speed-noise" / f"{name}.jsonl"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(msgspec.json.Encoder().encode_lines(record.load.timing for record in records))


def main(name, launches, hog_count, matrix=None):
    with tempfile.TemporaryDirectory() as out, hogs(int(hog_count)):
        Path(out, "noise.yaml").write_text(f"{LLAMA_CPP}versions: [9222]")
        matrix = matrix or Path(out, "noise.yaml")
        subprocess.run([*HOTFIRE, "run", matrix, "--set", f"repeat={launches}", "--out", out], check=True)
        store(name, out)


if __name__ == "__main__":
    main(*sys.argv[1:])
