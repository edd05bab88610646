# A start for Ollama: copy it, and put in your versions, model and flags. Needs Docker and one NVIDIA GPU.
engine: ollama
image: ollama/ollama:{version}
versions: [0.12.10, 0.24.0]
models: [qwen2.5:1.5b]
concurrency: [1, 16]
reuse_engine: true
env: {OLLAMA_CONTEXT_LENGTH: 4096, OLLAMA_NUM_PARALLEL: 4}
workload: {prompt_tokens: 1500, max_tokens: 256}
limits: {gpu_headroom: 256MiB}
