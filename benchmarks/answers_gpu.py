"""How often `answers` fails real faults and healthy changes on a GPU, with SmolLM2 in bfloat16 on the tests' engine.

Usage: python -m benchmarks.answers_gpu MODEL_FOLDER [RUNS], with a Python that has PyTorch.
"""

import sys

from benchmarks.asked import Table, compare_all
from hotfire.matrix.settings import LENGTHY, TASKS
from tests.project import ENGINE

HEALTHY = {
    "another launch": "--context 512",
    "one slot, prompts in chunks of 16, no prompt cache": "--slots 1 --chunk 16 --no-prompt-cache",
    "other attention and norm kernels": "--attention MATH --fused-norm",
    "float16": "--dtype float16",
    "fp8 KV cache": "--fp8-cache",
}
FAULTS = {
    "rope base halved": "--rope-base 0.5",
    "rope base a tenth": "--rope-base 0.1",
    "rope scale 2": "--rope-scale 2",
    "wrong template": "--wrong-template",
    "4-bit weights": "--four-bits",
    "a wiped tensor": "--wipe model.layers.15.self_attn.o_proj",
    "a repeat penalty": "--repeat-penalty 1",
}


def main(folder, runs=10):
    engine = [sys.executable, ENGINE.with_name("torch_engine.py"), "--model", folder, "--slots", "4"]
    commands = {name: [*engine, *flags.split()] for name, flags in {"baseline": "", **HEALTHY, **FAULTS}.items()}
    compare_all(Table(commands, int(runs), (LENGTHY, TASKS), 10), len(commands))


if __name__ == "__main__":
    main(*sys.argv[1:])
