# A start for TensorRT-LLM: copy it, and put in your versions, model and flags. Needs Docker and one NVIDIA GPU.
engine: tensorrt-llm
image: nvcr.io/nvidia/tensorrt-llm/release:{version}
versions: [1.0.0, 1.1.0]
models: [Qwen/Qwen2.5-1.5B-Instruct]
concurrency: [1, 16]
reuse_engine: true
args: --max_seq_len 4096
docker:
  ulimits: {memlock: -1, stack: 67108864}
workload: {prompt_tokens: 1500, max_tokens: 256}
limits: {gpu_headroom: 256MiB}
