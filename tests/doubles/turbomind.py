"""Runs the real `lmdeploy` command, 0.4.2 or 0.5.0, with this module in place of its CUDA extension, `_turbomind`.

All of lmdeploy's Python runs unchanged, down to the conversion of the weights and the threads that call `forward`.
The names here are the extension's. It needs a gpu of the NVML double, and lmdeploy's environment, not hotfire's.

With DOUBLE_OOM_IN set to the running release, it aborts once `OOM_AT_SEQUENCES` are being generated at once.
"""

import configparser
import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import torch

OOM_AT_SEQUENCES = 16
HELD_BYTES = 44_000 << 20
TOKEN_S = 0.005
# " the of and to in" in SmolLM2's vocabulary. As text they are five tokens again, which hotfire's recount relies on.
SPOKEN = torch.tensor([260, 282, 284, 288, 281], dtype=torch.int32)

TensorMap = dict
DataType = SimpleNamespace(TYPE_UINT32="uint32")


def from_dlpack(array):
    """As it came: PyTorch 2.1 has no unsigned types for the NumPy arrays among the inputs."""
    return array


def ignore(*_):
    pass


transpose_qk_s4_k_m8 = fuse_w1_w3_s4_k_m8 = convert_s4_k_m8 = ignore


def log(text):
    os.write(2, f"{text}\n".encode())


class AbstractTransformerModel:
    create_nccl_params = create_instance_comm = create_shared_weights = ignore

    def __init__(self, session_len):
        self.session_len = session_len
        self.running = set()
        self.runs_out = os.environ.get("DOUBLE_OOM_IN") == sys.modules["lmdeploy"].__version__

    @classmethod
    def create_llama_model(cls, config, **_):
        settings = configparser.ConfigParser()
        settings.read_string(config)
        gpu = Path(os.environ["GPU_DOUBLE"], os.environ["CUDA_VISIBLE_DEVICES"])
        (gpu / "partial").write_text(str(HELD_BYTES))
        (gpu / "partial").replace(gpu / str(os.getpid()))
        log("[TM][INFO] [BlockManager] block_size = 5 MB")
        log("[TM][INFO] [BlockManager] max_block_count = 1800")
        return cls(settings.getint("llama", "session_len"))

    def get_params(self, *_):
        """No buffers, so lmdeploy converts each weight and then drops it."""
        return {}

    def create_model_instance(self, *_):
        return ModelInstance(self)

    def admit(self, session):
        self.running.add(session)
        if self.runs_out and len(self.running) >= OOM_AT_SEQUENCES:
            # As in https://github.com/InternLM/lmdeploy/issues/1943, from an exception that nothing catches.
            log("terminate called after throwing an instance of 'std::runtime_error'")
            where = "/opt/lmdeploy/src/turbomind/utils/allocator.h:231"
            log(f"  what():  [TM][ERROR] CUDA runtime error: out of memory {where} ")
            os.abort()


class ModelInstance:
    def __init__(self, model):
        self.model = model
        self.callback = ignore

    def register_callback(self, callback):
        self.callback = callback

    def unregister_callback(self):
        self.callback = ignore

    def forward(self, inputs, _):
        """Serves one request, in a thread that lmdeploy starts for it. A request with STOP cancels another."""
        session, prompt, running = inputs["CORRID"].item(), inputs["input_ids"][0], self.model.running
        # The length criterion of the real kernels fires one token late.
        wanted = inputs["request_output_len"].item()
        end = min(len(prompt) + wanted + 1, self.model.session_len)
        ids = torch.cat([prompt, SPOKEN.repeat(wanted + 1)]).reshape(1, 1, -1)
        length = len(prompt)

        def outputs():
            return {"output_ids": ids, "sequence_length": torch.tensor([[length]], dtype=torch.int32)}

        if inputs["STOP"].item():
            running.discard(session)
            return outputs()
        self.model.admit(session)
        while length < end and session in running:
            time.sleep(TOKEN_S)
            length += 1
            self.callback(outputs(), None)
        running.discard(session)
        return outputs()


if __name__ == "__main__":
    sys.modules["_turbomind"] = sys.modules[__name__]
    # Loading the weights makes these two calls to CUDA from Python.
    torch.cuda.synchronize = ignore
    torch.Tensor.cuda = lambda tensor: tensor

    from lmdeploy.cli import run

    run()
