"""How often `answers` fails real faults and healthy changes, on llama.cpp with small real models.

Usage: python -m benchmarks.answers LLAMA_SERVER [TABLE...]. Each run has new prompts, none of them shipped, and a
server lasts for all runs. Compile the server for the host: conda-forge's build is several times slower.
The table `images` needs SMOLVLM, a folder in which llama.cpp's convert_hf_to_gguf.py has made vlm.gguf and
mmproj.gguf from HuggingFaceTB/SmolVLM-256M-Instruct.
"""

import os
import shutil
import sys
from pathlib import Path

import gguf

from benchmarks.asked import Table, compare_all
from benchmarks.smol import smol
from hotfire.common.files import cache_dir
from hotfire.matrix.settings import ADAPTERS, IMAGES, LENGTHY, TASKS
from tests.lora import write_adapter
from tests.minilm import EMBEDDER, RERANKER, minilm

COARSE = "-ctk q4_0 -ctv q4_0"


def on(model, flags=""):
    return ["-m", model, "-t", "1", *(["-c", "2048"] if "-c " not in flags else []), *flags.split()]


def healthy():
    flags = ("", "-np 1", "-ub 16 --no-cache-prompt", "-fa off", "-ctk q8_0 -ctv q8_0")
    return Table({each: on(smol(), each) for each in flags}, 15, (LENGTHY, TASKS), 22)


def faults():
    flags = ("", "--rope-freq-base 10000", "--rope-scaling linear --rope-scale 2", "--no-jinja --chat-template llama2")
    commands = {each: on(smol(), each) for each in (*flags, COARSE, "--repeat-penalty 1.1")}
    damaged = {"q4_0 weights": smol("Q4_0"), "a wiped tensor": smol(zeroed="blk.15.attn_output")}
    return Table(commands | {name: on(model) for name, model in damaged.items()}, 10)


def coarse():
    """A 4-bit KV cache in both versions makes rounding louder, as FP8 does."""
    return Table({each: on(smol(), each) for each in (COARSE, f"{COARSE} -ub 16 --no-cache-prompt")}, 20)


def late():
    """A sampler that leaves the first 20 tokens alone, and then spoils what repeats the prompt."""
    flags = ("", "--dry-multiplier 20 --dry-allowed-length 20 --dry-penalty-last-n 1024")
    return Table({each: on(smol(), each) for each in flags}, 3, (LENGTHY, TASKS), 100)


def adapters():
    def loading(strength, flags=""):
        path = write_adapter(smol(), cache_dir() / "tests" / f"lora-{strength}" / "style.gguf", strength)
        return on(smol(), f"--lora-scaled {path}:0 {flags}")

    changed = {"no effect": loading(0), "half the scale": loading(0.15), "not loaded": on(smol())}
    return Table({"": loading(0.3), "healthy: -fa off": loading(0.3, "-fa off"), **changed}, 4, (ADAPTERS,))


def images():
    folder = Path(os.environ["SMOLVLM"])

    def projector_with(name, **values):
        path = shutil.copyfile(folder / "mmproj.gguf", folder / f"mmproj-{name}.gguf")
        fields = gguf.GGUFReader(path, "r+").fields
        # One tile and not 17, which would take a CPU minutes.
        for key, value in {"preproc_image_size": 512, **values}.items():
            field = fields[f"clip.vision.{key}"]
            for place in field.data:
                field.parts[place][0] = value
        return path

    model, projector, shifted = folder / "vlm.gguf", projector_with("small"), projector_with("uncentred", image_mean=0)
    flags = {
        "": f"--mmproj {projector}",
        "healthy: -fa off": f"--mmproj {projector} -fa off",
        "pixels not centred": f"--mmproj {shifted}",
        "no projector": "",
    }
    return Table({name: on(model, f"-c 8192 {each}") for name, each in flags.items()}, 1, (IMAGES,), 600)


def pooling(repository, endpoint, flag, faulty_flags):
    models = {
        "healthy: f32 weights": minilm(repository, "F32"),
        "healthy: q8_0 weights": minilm(repository, "Q8_0"),
        "q4_0 weights": minilm(repository, "Q4_0"),
        "a wiped tensor": minilm(repository, zeroed="blk.3.attn_output.weight"),
    }
    commands = {each: on(minilm(repository), f"{flag} {each}") for each in ("", "-fa off -np 1", *faulty_flags)}
    return Table(commands | {name: on(model, flag) for name, model in models.items()}, 10, pooled=endpoint)


def embeddings():
    return pooling(EMBEDDER, "embeddings", "--embeddings", ["--pooling cls", "--embd-normalize -1", "-ub 256"])


def rerank():
    return pooling(RERANKER, "rerank", "--reranking", ["--override-kv tokenizer.ggml.add_sep_token=bool:false"])


TABLES = {make.__name__: make for make in (healthy, faults, coarse, late, adapters, images, embeddings, rerank)}


def main(program, *names):
    for name in names or TABLES:
        table = TABLES[name]()
        print(f"== {name}", flush=True)
        compare_all(table._replace(commands={row: [program, *words] for row, words in table.commands.items()}), 2)


if __name__ == "__main__":
    main(*sys.argv[1:])
