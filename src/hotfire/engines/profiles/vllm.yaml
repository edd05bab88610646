repository: https://github.com/vllm-project/vllm
signature: '(?i:vllm)|EngineCore|gpu_memory_utilization|GPU blocks: '
port: 8000
command: vllm serve {model}
image_command: "{model}"
# The module, perhaps behind a script, would ignore that word and serve its default model.
by_entrypoint: {'^(?!.*vllm serve$).': "--model {model}"}
# From 0.12 it prefers these to the shards, and most earlier versions fetch both.
download: {consolidated: true}
flags:
  --host: "{host}"
  --port: "{port}"
  --tensor-parallel-size -tp: "{gpus}"
env:
  VLLM_NO_USAGE_STATS: "1"
api_key_from: [--api-key, VLLM_API_KEY]
config_flags: --config
revision_flag: --revision
packages: [vllm, torch, triton, transformers, flashinfer-python, xformers]
card_budget: {basis: total, flag: --gpu-memory-utilization, default: 0.9}
force_length: {ignore_eos: true}
token_route: {path: /tokenize, text_field: prompt, answer_field: count}
version_route: {paths: /version}
metrics:
  running: vllm:num_requests_running
  waiting: vllm:num_requests_waiting
  kv_usage: [vllm:kv_cache_usage_perc, vllm:gpu_cache_usage_perc]
  preemptions: vllm:num_preemptions_total
  cached_tokens: vllm:prefix_cache_hits_total
  accepted_tokens: vllm:spec_decode_num_accepted_tokens_total
context:
  routes: {/v1/models: data.max_model_len}
  log: [{pattern: 'with config: .*?\bmax_seq_len=(\d+)'}]
  flags: --max-model-len
sequences:
  routes: {}
  # Later versions log it only if it is set.
  log: [{pattern: '\bmax_num_seqs(?:=|'': )(\d+)'}]
  flags: --max-num-seqs
figures:
  kv_tokens:
    # For a hybrid model, the size that it logs has meant different things.
    - pattern: 'Maximum concurrency for ([\d,]+) tokens per request: ([\d.]+)x'
    - pattern: 'KV cache size: ([\d,]+) tokens'
    - {pattern: '# (?:GPU|cuda|rocm) blocks: (\d+)', scale: 16, scale_flag: --block-size}
  weights_bytes:
    - {pattern: '(?:Model loading|Loading model weights) took ([\d.]+) ?Gi?B', scale: 1073741824}
fallbacks: ['has no vLLM implementation, falling back to Transformers', 'Falling back to V0']
help_flags: [--help=all, --help]
settings:
  lines: ['\bargs: .*', 'with config: .*']
  routes: []
  flags: {max_seq_len: --max-model-len, chunked_prefill_enabled: --enable-chunked-prefill}
advice:
  gpu_oom: >-
    Lower --gpu-memory-utilization, which leaves more of the GPU for work under load.
    A lower --max-num-seqs or --max-num-batched-tokens also helps.
  gpu_oom.weights: The weights alone do not fit. Raise --tensor-parallel-size, or use a quantised model.
  gpu_oom.profiling: >-
    The profiling run tries the largest batch at once. Lower --max-num-seqs (try 16) or --max-model-len,
    and add --enforce-eager.
  gpu_oom.kv_allocation: >-
    The KV cache was sized from the whole GPU, and part of that is taken. Lower --gpu-memory-utilization,
    or stop the other programs on the GPU.
  gpu_oom.graph_capture: Add --enforce-eager, or lower --gpu-memory-utilization or --max-num-seqs.
  does_not_fit: Raise --gpu-memory-utilization or --tensor-parallel-size, or lower --max-model-len.

releases:
  # Until 0.3.0 the gauges are missing, or keep their last value when the server is idle.
  - when: "<0.3.0"
    metrics: {running: [], waiting: [], kv_usage: []}
  - when: "<0.2.6"
    advice:
      gpu_oom.profiling: >-
        The profiling run tries the longest prompt at once. Lower --max-model-len or --max-num-seqs.
      gpu_oom.graph_capture:
  - when: "<0.4.0"
    version_route:
  - when: "<0.4.3"
    metrics: {preemptions: []}
  - when: "<0.5.0"
    stream: {ask_for_usage: false}
  - when: "<0.5.1"
    token_route:
  - when: "<0.5.2"
    command: python -m vllm.entrypoints.openai.api_server --model {model}
  # In these, --help=all lists only the flags with "all" in their names.
  - when: "<0.11.0"
    help_flags: --help
  - when: "<0.11.1"
    image_command: --model {model}
  - when: "<0.18"
    advice:
      host_oom: Lower --swap-space (4 GiB for each GPU by default; 0 turns it off), or give it more host memory.
  - when: ">=0.20"
    card_budget: {default: 0.92}
  - when: ">=0.34"
    card_budget: {default: null}
  # In these, what others hold on the GPU counts against the fraction.
  - when: ">=0.2.5,<0.3.1"
    card_budget: {basis: total_used}
  - when: "==0.6.4"
    card_budget: {basis: total_used}
  - when: ">=0.8.0,<0.9.1"
    card_budget: {basis: total_used}
  - when: ">=0.8.0"
    card_budget: {small_below: 70GiB, small_defaults: {--max-num-batched-tokens: 2048}}
  - when: ">=0.8.5"
    card_budget: {small_defaults: {--max-num-seqs: 256}}
