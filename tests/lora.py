"""LoRA adapters of random weights for a GGUF model."""

import gguf
import numpy

RANK = 4


def write_adapter(model, path, strength, seed=0):
    """It changes the output of each layer's attention. With a strength of 0 it changes nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rng, writer = numpy.random.default_rng(seed), gguf.GGUFWriter(path, "llama")
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, RANK)
    for tensor in gguf.GGUFReader(model).tensors:
        if tensor.name.endswith("attn_output.weight"):
            inputs, outputs = map(int, tensor.shape)
            down = rng.normal(scale=inputs**-0.5, size=(RANK, inputs))
            up = rng.normal(size=(outputs, RANK)) * strength
            writer.add_tensor(f"{tensor.name}.lora_a", down.astype(numpy.float32))
            writer.add_tensor(f"{tensor.name}.lora_b", up.astype(numpy.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
