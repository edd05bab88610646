# A start for Text Generation Inference: copy it, and put in your versions, model and flags. Needs Docker and one NVIDIA GPU.
engine: tgi
image: ghcr.io/huggingface/text-generation-inference:{version}
versions: [3.3.6, 3.3.7]
models: [Qwen/Qwen2.5-1.5B-Instruct]
concurrency: [1, 16]
reuse_engine: true
args: --max-total-tokens 4096
workload: {prompt_tokens: 1500, max_tokens: 256}
limits: {gpu_headroom: 256MiB}
