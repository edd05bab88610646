repository: https://github.com/sgl-project/sglang
signature: '(?i:sglang)|mem-fraction-static|#running-req| TP\d+\] '
port: 30000
command: python3 -m sglang.launch_server
flags:
  --model-path --model: "{model}"
  --host: "{host}"
  --port: "{port}"
  --tp-size --tp --tensor-parallel-size: "{gpus}"
  --enable-metrics: []
config_flags: --config
revision_flag: --revision
# Under `model`, the name of an adapter would give the base model.
adapter_field: lora_path
packages: [sglang, sgl-kernel, torch, triton, transformers, flashinfer-python]
# Its default prefill chunk and graph sizes follow the GPU's total.
card_budget: {basis: other}
# /health generates a token, and probes that time out can pile up, so the default /v1/models is used.
force_length: {ignore_eos: true, skip_special_tokens: false}
token_route: {path: /tokenize, text_field: prompt, answer_field: count}
version_route: {paths: [/get_server_info, /server_info]}
metrics:
  running: sglang:num_running_reqs
  waiting: sglang:num_queue_reqs
  kv_usage: sglang:token_usage
  preemptions: sglang:num_retracted_requests_total
  cached_tokens: sglang:cached_tokens_total
context:
  routes: {/v1/models: data.max_model_len}
  log: [{pattern: 'max_total_num_tokens=.*?\bcontext_len=(\d+)'}]
  flags: --context-length
sequences:
  routes: {}
  log: [{pattern: '\bmax_running_requests=(\d+)'}]
  flags: --max-running-requests
figures:
  kv_tokens:
    - pattern: 'max_total_num_tokens=(\d+)'
  weights_bytes:
    - {pattern: 'Load weight end\.[^\n]*mem usage=([\d.]+) GB', scale: 1073741824}
fallbacks: ['has no SGLang implementation, falling back to Transformers']
settings: {lines: 'server_args=.*', routes: []}
advice:
  gpu_oom: >-
    Lower --mem-fraction-static, which leaves more of the GPU for work under load.
    A lower --chunked-prefill-size or --max-running-requests also helps.
  gpu_oom.weights: The weights alone do not fit. Raise --tp-size, or use a quantised model.
  gpu_oom.graph_capture: Lower --mem-fraction-static or --cuda-graph-max-bs-decode.
  does_not_fit: Raise --mem-fraction-static or --tp-size, or use a quantised model.

releases:
  # Before 0.4.4 the gauges may keep their last value when the server is idle. Later ones refresh them every 30 s.
  - when: "<0.4.4"
    metrics: {running: []}
  - when: "<0.5.4"
    download: {consolidated: true}
    token_route:
  - when: "<0.5.7"
    metrics: {preemptions: []}
  - when: "<1.0"
    advice:
      gpu_oom.graph_capture: Lower --mem-fraction-static or --cuda-graph-max-bs, or add --disable-cuda-graph.
