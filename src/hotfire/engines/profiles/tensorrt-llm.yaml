repository: https://github.com/NVIDIA/TensorRT-LLM
signature: 'TensorRT-LLM|tensorrt_llm|\[TRT(-LLM)?\]|trtllm'
port: 8000
command: trtllm-serve {model}
flags:
  --host: "{host}"
  --port: "{port}"
  --tp_size --tensor_parallel_size: "{gpus}"
env:
  TRTLLM_NO_USAGE_STATS: "1"
download: {skip: ['original/**/*']}
config_flags: [--config, --extra_llm_api_options]
revision_flag: --revision --hf_revision
packages: [tensorrt-llm, tensorrt, torch, transformers]
health: /health
force_length: {ignore_eos: true}
# Each event had an id of its own until mid-2026.
stream: {stable_id: false}
version_route: {paths: /version}
context:
  routes: {}
  log: [{pattern: '\bmax_seq_len=(\d+), max_num_requests='}]
  flags: --max_seq_len
sequences:
  routes: {}
  log: [{pattern: '\bmax_seq_len=\d+, max_num_requests=(\d+)'}]
  flags: --max_batch_size
figures:
  kv_tokens:
    - pattern: 'for max tokens in paged KV cache \((\d+)\)'
  kv_bytes:
    - {pattern: 'KV cache manager v2 device quota set to ([\d.]+) ?GiB', scale: 1073741824}
  weights_bytes:
    - {pattern: 'Memory used after loading model weights \(inside torch\)[^\n:]*: ([\d.]+) GiB', scale: 1073741824}
settings: {routes: []}
advice:
  gpu_oom: >-
    Lower --kv_cache_free_gpu_memory_fraction (default 0.9), which leaves more of the GPU for work under load.
    A lower --max_num_tokens or --max_batch_size also helps.
  gpu_oom.weights: The weights alone do not fit. Raise --tp_size, or use a quantised checkpoint.
  does_not_fit: Raise --kv_cache_free_gpu_memory_fraction or --tp_size, or lower --max_seq_len.

releases:
  - when: "<1.3"
    revision_flag:
