"""Engines that behave and log as five public reports say. They are started under the real engines' names."""

import argparse
import os
import sys
from itertools import takewhile

from engine import Engine, log, parse_options, serve

VERSION = os.environ.get("DOUBLE_VERSION", "")
parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--log-level", default="ERROR")
parser.add_argument("--cache-max-entry-count", type=float, default=0.8)
parser.add_argument("--max-model-len", type=int)
parser.add_argument("--max-num-seqs", type=int, default=256)
parser.add_argument("--gpu-memory-utilization", type=float, default=0.9)
parser.add_argument("--dtype", default="auto")
flags = parser.parse_known_args()[0]


def die_in_python(frames, error):
    log("Traceback (most recent call last):")
    for frame in frames:
        log(f'  File "/usr/lib/python3/site-packages/vllm/worker/worker.py", line 1, in {frame}')
    log(error)
    os._exit(1)


def torch_oom(size, *frames):
    die_in_python(
        frames, f"torch.cuda.OutOfMemoryError: CUDA out of memory. Tried to allocate {size} (GPU 0; 1.2 GiB free;)"
    )


def turbomind_aborts(error, where):
    log("terminate called after throwing an instance of 'std::runtime_error'")
    log(f"  what():  [TM][ERROR] CUDA runtime error: {error} /opt/lmdeploy/src/turbomind/{where}")
    os.abort()


class LmdeployUnderLoad(Engine):
    def __init__(self, options):
        super().__init__(options)
        options.gpu_mib, options.token_delay, options.no_usage, options.no_metrics = 44_000, 0, True, True
        options.first_token_delay = 0.05
        self.earlier_prompts = []
        self.prefilled = 0
        if flags.log_level == "INFO":
            log("[TM][INFO] [BlockManager] block_size = 5 MB\n[TM][INFO] [BlockManager] max_block_count = 1400")
            log("lmdeploy - INFO - updated backend_config=TurbomindEngineConfig(session_len=8192, max_batch_size=32)")

    def begin(self, prompt):
        words = prompt.split()
        with self.lock:
            log(f"lmdeploy - INFO - prompt={prompt!r}")
            new = len(words) - max(
                (len(list(takewhile(bool, map(str.__eq__, words, other)))) for other in self.earlier_prompts), default=0
            )
            self.earlier_prompts.append(words)
            self.prefilled += new > 2048
            if VERSION == "v0.5.0" and self.prefilled > 10:
                log("[TM][DEBUG] ReMalloc the buffer 0x5b3a17e00 since it is too small.\n" * 20_000)
                turbomind_aborts("out of memory", "utils/allocator.h:231")
        return super().begin(prompt)

    def words(self, prompt, count):
        refuses = os.environ.get("DOUBLE_EMPTY") == VERSION and len(prompt.split()) > 2048
        return [] if refuses else super().words(prompt, count)


class LmdeployOnJetson(Engine):
    def start(self):
        super().start()
        log("[TM][INFO] [BlockManager] max_block_count = 9000\n[TM][INFO] [Gemm2] Tuning sequence: 8, 16, 32, 2048")
        if flags.cache_max_entry_count > 0.25:
            turbomind_aborts("out of memory", "utils/allocator.h:246")
        turbomind_aborts(
            "no kernel image is available for execution on the device", "models/llama/unified_decoder.cc:210"
        )


class OldVllm(Engine):
    """It fills its share of the GPU, whatever the size of the model."""

    def start(self):
        self.options.no_usage, self.options.token_delay = True, 0
        super().start()
        self.profile()
        self.options.gpu_mib = self.total_mib(self.gpus[0]) * flags.gpu_memory_utilization
        self.hold_gpu_memory()


class VllmLongContext(OldVllm):
    LONGEST_CONTEXT = 23_552

    def profile(self):
        if flags.max_model_len > self.LONGEST_CONTEXT:
            torch_oom("7.00 GiB", "_init_cache", "profile_num_available_blocks", "forward")
        log("INFO llm_engine.py:223] # GPU blocks: 4211, # CPU blocks: 2114")
        self.options.gpu_stream_mib, self.options.first_token_delay = 60, 0.2
        # So that a batch is still running when a busy machine has sent the last of it.
        self.options.batch_delay = 0.01


class VllmVision(OldVllm):
    def profile(self):
        log("INFO model_runner.py:1025] Loading model weights took 19.9073 GB")
        if flags.max_num_seqs > 16:
            torch_oom("15.70 GiB", "determine_num_available_blocks", "profile_run", "execute_model", "forward")
        log("INFO distributed_gpu_executor.py:57] # GPU blocks: 10025, # CPU blocks: 3276")


class VllmSmallCard(OldVllm):
    def profile(self):
        if flags.dtype != "half":
            die_in_python(
                ["init_model", "get_model"], "ValueError: torch.bfloat16 is not supported for quantization method awq."
            )
        if flags.max_model_len is None:
            torch_oom("5.38 GiB", "_init_cache", "profile_num_available_blocks", "forward")
        log("INFO llm_engine.py:207] # GPU blocks: 793, # CPU blocks: 512")

    def run_out_of_gpu_memory(self):
        torch_oom("100.00 MiB", "init_cache_engine", "allocate_gpu_cache")


CASES = {"1": LmdeployUnderLoad, "2": LmdeployOnJetson, "3": VllmLongContext, "4": VllmVision, "5": VllmSmallCard}

if __name__ == "__main__":
    serve(CASES[os.environ["DOUBLE_CASE"]](parse_options([*sys.argv[1:], "--journal", os.environ["DOUBLE_JOURNAL"]])))
