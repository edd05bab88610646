# A start for lmdeploy: copy it, and put in your versions, model and flags. Needs Docker and one NVIDIA GPU.
engine: lmdeploy
image: openmmlab/lmdeploy:{version}-cu12.8
versions: [v0.15.0, v0.16.0]
models: [Qwen/Qwen2.5-1.5B-Instruct]
concurrency: [1, 16]
reuse_engine: true
args: --session-len 4096
workload: {prompt_tokens: 1500, max_tokens: 256}
limits: {gpu_headroom: 256MiB}
