"""Real releases of lmdeploy and a model for them, installed once into hotfire's cache, for a host with no GPU."""

import json
import math
import shutil
import subprocess
from pathlib import Path

import huggingface_hub

from hotfire.common.files import cache_dir, fingerprint
from hotfire.packages.cache import cache_lock, finished
from hotfire.packages.conda import conda_environment

RELEASES = ("0.4.2", "0.5.0")
# PyPI's PyTorch would bring some GB of CUDA libraries.
CONDA = ("python ==3.11.9", "pytorch ==2.1.2 cpu_generic*", "numpy ==1.26.4", "pip ==26.0.1")
# What `lmdeploy serve api_server` imports, as of the day of the report.
PIP_BEFORE = "2024-07-07"
PIP = ("fastapi", "fire", "mmengine-lite", "pillow", "sentencepiece", "shortuuid", "transformers", "uvicorn")
TOKENIZER = ("HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac")


def install():
    """A virtual environment that also holds `model`, and for each release a folder such as `v0.5.0` for PYTHONPATH."""
    base = conda_environment(CONDA, print)
    prefix = cache_dir() / "environments" / f"lmdeploy-{fingerprint(base.id, Path(__file__).read_text())}"
    with cache_lock(prefix.name):
        if not finished(prefix).exists():
            venv = ["-m", "venv", "--clear", "--system-site-packages", "--without-pip", prefix]
            subprocess.run([f"{base.prefix}/bin/python", "-I", *venv], check=True)
            pip_install(prefix, *PIP)
            for release in RELEASES:
                pip_install(prefix, "--no-deps", "--target", prefix / f"v{release}", f"lmdeploy=={release}")
                # The CUDA code is all but 3 MB of a release.
                for native in ("lib", "bin"):
                    shutil.rmtree(prefix / f"v{release}" / "lmdeploy" / native)
            write_model(prefix / "model")
            finished(prefix).touch()
    return prefix


def pip_install(prefix, *arguments):
    options = ["--quiet", "--no-compile", "--no-cache-dir", "--uploaded-prior-to", PIP_BEFORE]
    subprocess.run([prefix / "bin/python", "-I", "-m", "pip", "install", *options, *arguments], check=True)


def write_model(folder):
    """A real tokenizer, and a Llama of one layer in AWQ's format whose weights are all zero."""
    repository, revision = TOKENIZER
    for name in ("tokenizer.json", "tokenizer_config.json"):
        huggingface_hub.hf_hub_download(repository, name, revision=revision, local_dir=folder)
    shutil.rmtree(folder / ".cache")
    width, vocabulary = 128, 49_152
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "hidden_size": width,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "rms_norm_eps": 1e-5,
        "max_position_embeddings": 4096,
        "vocab_size": vocabulary,
    }
    (folder / "config.json").write_text(json.dumps(config))

    layer = "model.layers.0"
    tensors = {f"{name}.weight": ("F16", [vocabulary, width]) for name in ("model.embed_tokens", "lm_head")}
    for norm in ("model.norm", f"{layer}.input_layernorm", f"{layer}.post_attention_layernorm"):
        tensors[f"{norm}.weight"] = ("F16", [width])
    for linear in ("self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"):
        tensors[f"{layer}.{linear}_proj.qweight"] = ("I32", [width, width // 8])
        tensors[f"{layer}.{linear}_proj.qzeros"] = ("I32", [1, width // 8])
        tensors[f"{layer}.{linear}_proj.scales"] = ("F16", [1, width])
    write_zeros(folder / "model.safetensors", tensors)


def write_zeros(path, tensors):
    """A safetensors file. Each tensor is its type and its shape."""
    entries, end = {}, 0
    for name, (kind, shape) in tensors.items():
        start, end = end, end + math.prod(shape) * {"F16": 2, "I32": 4}[kind]
        entries[name] = {"dtype": kind, "shape": shape, "data_offsets": [start, end]}
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(file.tell() + end)
