"""Two small BERT models from the hub as GGUF files, whole or damaged: a real embedder and a real reranker."""

import json
from pathlib import Path

import gguf
import numpy
from huggingface_hub import snapshot_download

from hotfire.common.files import cache_dir, partial_file

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
# llama.cpp scores with the pooler and the classifier, and has no place for the pooler alone.
HEADS = {"pooler.dense": "cls", "classifier": "cls.output"}


def minilm(repository, quantisation="F16", zeroed=None):
    """The file's path. `zeroed` names a tensor to wipe, as in blk.3.ffn_down.weight."""
    path = cache_dir() / "tests" / f"{repository.partition('/')[2]}-{quantisation}-{zeroed or 'whole'}.gguf"
    if not path.exists():
        source = Path(snapshot_download(repository, allow_patterns=["config.json", "vocab.txt", "model.safetensors"]))
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial_file(path.parent) as partial:
            writer = gguf.GGUFWriter(partial, "bert")
            _describe(writer, source, scores=repository == RERANKER)
            for name, values in _tensors(source, scores=repository == RERANKER):
                _add(writer, name, values * (name != zeroed), gguf.GGMLQuantizationType[quantisation])
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
            writer.close()
            partial.replace(path)
    return path


def _describe(writer, source, scores):
    config = json.loads((source / "config.json").read_text())
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.RANK if scores else gguf.PoolingType.MEAN)
    words = (source / "vocab.txt").read_text().removesuffix("\n").split("\n")
    special = {word for word in words if word.startswith("[") and word.endswith("]")}
    # llama.cpp marks the start of a word, where BERT marks what goes on with one.
    tokens = [word if word in special else word[2:] if word.startswith("##") else f"\u2581{word}" for word in words]
    writer.add_tokenizer_model("bert")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if word in special else gguf.TokenType.NORMAL for word in words])
    writer.add_token_type_count(config["type_vocab_size"])
    writer.add_bos_token_id(words.index("[CLS]"))
    writer.add_eos_token_id(words.index("[SEP]"))
    writer.add_sep_token_id(words.index("[SEP]"))


def _tensors(source, scores):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, 6)
    data = (source / "model.safetensors").read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    for original, entry in json.loads(data[8:start]).items():
        stem, _, kind = original.removeprefix("bert.").rpartition(".")
        if entry.get("dtype") == "F32" and (scores or stem not in HEADS):
            first, end = (start + offset for offset in entry["data_offsets"])
            values = numpy.frombuffer(data[first:end], "<f4").reshape(entry["shape"])
            yield f"{HEADS.get(stem) or names.get_name(stem)}.{kind}", values


def _add(writer, name, values, quantisation):
    if values.ndim == 2 and name.startswith("blk."):
        writer.add_tensor(name, gguf.quants.quantize(values, quantisation), raw_dtype=quantisation)
    else:
        writer.add_tensor(name, values)
