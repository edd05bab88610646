repository: https://github.com/InternLM/lmdeploy
signature: 'lmdeploy|\[TM\]|turbomind'
port: 23333
command: lmdeploy serve api_server {model}
flags:
  --server-name: "{host}"
  --server-port: "{port}"
  --tp: "{gpus}"
  # Below INFO, neither the KV cache's size nor a fall back to PyTorch is logged.
  --log-level: INFO
api_key_from: --api-keys
revision_flag: --revision
lists_adapters: true
packages: [lmdeploy, torch, triton, transformers]
# Past the end of the text come special tokens, and a chunk that holds only those is not sent unless they are shown.
force_length: {ignore_eos: true, skip_special_tokens: false}
download: {skip: ['*.pth']}
token_route: {path: /v1/encode, text_field: input, answer_field: length}
metrics:
  running: lmdeploy:num_requests_running
  waiting: lmdeploy:num_requests_waiting
  kv_usage: lmdeploy:gpu_cache_usage_perc
  kv_drains: false
  refresh: 10s
context:
  routes: {}
  log:
    - pattern: '`session_len` truncated to (\d+)'
    - pattern: 'updated backend_config=.*?\bsession_len=(\d+)'
  flags: --session-len
sequences:
  routes: {}
  log: [{pattern: 'backend_config=.*?\bmax_batch_size=(\d+)'}]
  flags: --max-batch-size
figures:
  kv_tokens:
    - {pattern: 'max_block_count = (\d+)', scale: 64, scale_flag: --cache-block-seq-len}
    - pattern: 'CacheConfig\([^\n]*?\bblock_size=(\d+)[^\n]*?num_gpu_blocks=(\d+)'
  kv_bytes:
    - {pattern: 'Object cache budget: ([\d.]+) MB', scale: 1048576}
    - {pattern: 'block_size = ([\d.]+) MB[^\n]*\n[^\n]*max_block_count = (\d+)', scale: 1048576}
fallbacks: ['(Fallback to|Try to run with) pytorch engine because']
settings: {lines: 'backend_config=.*', routes: []}
advice:
  gpu_oom: >-
    Lower --cache-max-entry-count (default 0.8): what the KV cache leaves free is all that a forward pass has.
    A lower --max-prefill-token-num or --max-batch-size also helps.
  gpu_oom.startup: >-
    If the weights alone do not fit, raise --tp or use a quantised model. Otherwise lower --cache-max-entry-count (default 0.8).
  gpu_oom.weights: The weights alone do not fit. Raise --tp, or use a quantised model with --model-format awq.
  gpu_oom.tuning: >-
    Lower --cache-max-entry-count (default 0.8; try 0.25): tuning runs in what the KV cache leaves free.
    A lower --max-prefill-token-num may not be enough alone.
  does_not_fit: Raise --cache-max-entry-count or --tp, or lower --session-len.

releases:
  - when: "<0.5.0"
    revision_flag:
  - when: "<0.6.0"
    stream: {ask_for_usage: false}
    download: {skip: []}
    advice:
      gpu_oom: >-
        Lower --cache-max-entry-count (default 0.8): what the KV cache leaves free is all that a forward pass has.
        A lower --max-batch-size also helps.
      gpu_oom.tuning:
  # The size of a block is rounded down to whole MB.
  - when: "<0.8.0"
    figures: {kv_bytes_is_a_floor: true}
  # In 0.9.2 only the PyTorch back end has gauges.
  - when: "<0.10.0"
    metrics: {running: [], waiting: [], kv_usage: []}
  - when: ">=0.9.2,<0.11.0"
    flags: {--enable-metrics: []}
