"""SmolLM2-135M-Instruct from the hub as a GGUF file, whole or damaged: a real model that runs on a CPU."""

import json
from pathlib import Path

import gguf
import numpy
from huggingface_hub import snapshot_download

from hotfire.common.files import cache_dir, partial_file

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def smol(quantisation="Q8_0", zeroed=None):
    """The file's path. `zeroed` names a tensor to wipe, as in blk.3.ffn_down."""
    path = cache_dir() / "tests" / f"smol-{quantisation}-{zeroed or 'whole'}.gguf"
    if not path.exists():
        source = Path(
            snapshot_download(REPOSITORY, allow_patterns=["*config.json", "tokenizer.json", "model.safetensors"])
        )
        with partial_file(path.parent) as partial:
            _write(source, partial, gguf.GGMLQuantizationType[quantisation], zeroed)
            partial.replace(path)
    return path


def _weights(file):
    """Each tensor of a safetensors file in bfloat16, as float32."""
    data = file.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        if "shape" in entry:
            halves = numpy.frombuffer(data[start + entry["data_offsets"][0] : start + entry["data_offsets"][1]], "<u2")
            yield name, (halves.astype("<u4") << 16).view("<f4").reshape(entry["shape"])


def _describe(writer, config, tokenizer, template):
    for add, key in (
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_rope_freq_base, "rope_theta"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_bos_token_id, "bos_token_id"),
        (writer.add_eos_token_id, "eos_token_id"),
    ):
        add(config[key])
    ids, special = tokenizer["model"]["vocab"], {entry["content"] for entry in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens])
    writer.add_token_merges(
        [each if isinstance(each, str) else " ".join(each) for each in tokenizer["model"]["merges"]]
    )
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)


def _write(source, path, quantisation, zeroed):
    config, tokenizer, settings = (
        json.loads((source / f"{name}.json").read_text()) for name in ("config", "tokenizer", "tokenizer_config")
    )
    writer = gguf.GGUFWriter(path, "llama")
    _describe(writer, config, tokenizer, settings["chat_template"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    for original, values in _weights(source / "model.safetensors"):
        name = names.get_name(original.removesuffix(".weight"))
        if count := heads.get(name.rpartition(".")[2]):
            # llama.cpp rotates neighbouring rows, where transformers rotates the two halves of a head.
            values = values.reshape(count, 2, -1, values.shape[1]).transpose(0, 2, 1, 3).reshape(values.shape)
        values = values * (name != zeroed)
        if values.ndim == 1:
            writer.add_tensor(f"{name}.weight", values)
        else:
            kind = gguf.GGMLQuantizationType.Q8_0 if name == "token_embd" else quantisation
            writer.add_tensor(f"{name}.weight", gguf.quants.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
