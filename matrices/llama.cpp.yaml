# A start for llama.cpp: copy it, and put in your versions, model and flags. Needs Docker and one NVIDIA GPU.
engine: llama.cpp
image: ghcr.io/ggml-org/llama.cpp:{version}
# Only some build numbers have an image; hotfire doctor says whether these do.
versions: [server-cuda-b6441, server-cuda]
models: [Qwen/Qwen2.5-1.5B-Instruct-GGUF:Q4_K_M]
concurrency: [1, 16]
reuse_engine: true
gpus: 1
args: --ctx-size 32768 --parallel 16 --n-gpu-layers 99
workload: {prompt_tokens: 1500, max_tokens: 256}
limits: {gpu_headroom: 256MiB}
