"""The engine double on real GPUs: what it holds are PyTorch tensors, and it runs out when CUDA says so."""

import os
import traceback

import torch
from engine import MIB, Engine, parse_options, serve


class OnRealCards(Engine):
    def __init__(self, options):
        super().__init__(options)
        self.blocks = []

    def hold_gpu_memory(self):
        options = self.options
        wanted = options.gpu_mib + self.requests * options.gpu_leak_mib + self.streams * options.gpu_stream_mib
        with self.lock:
            try:
                # As in a real engine, PyTorch keeps what it has once taken.
                if (missing := int(wanted * MIB) - sum(map(len, self.blocks))) > 0:
                    self.blocks.append(torch.ones(missing, dtype=torch.uint8, device="cuda"))
                    torch.cuda.synchronize()
            except RuntimeError:
                traceback.print_exc()
                os._exit(1)


if __name__ == "__main__":
    serve(OnRealCards(parse_options()))
