# A start for vLLM: copy it, and put in your versions, model and flags. Needs Docker and one NVIDIA GPU.
engine: vllm
image: vllm/vllm-openai:{version}
versions: [v0.10.2, v0.11.0]
models: [Qwen/Qwen2.5-1.5B-Instruct]
concurrency: [1, 16]
reuse_engine: true
args: --max-model-len 4096
workload: {prompt_tokens: 1500, max_tokens: 256}
limits: {gpu_headroom: 256MiB}
