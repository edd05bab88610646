# A start for SGLang: copy it, and put in your versions, model and flags. Needs Docker and one NVIDIA GPU.
engine: sglang
image: lmsysorg/sglang:{version}
versions: [v0.5.4, v0.5.5]
models: [Qwen/Qwen2.5-1.5B-Instruct]
concurrency: [1, 16]
reuse_engine: true
args: --context-length 4096
workload: {prompt_tokens: 1500, max_tokens: 256}
limits: {gpu_headroom: 256MiB}
