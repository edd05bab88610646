repository: https://github.com/huggingface/text-generation-inference
signature: 'text_generation_(launcher|router|server)'
port: 80
command: text-generation-launcher
image_command: []
flags:
  --model-id: "{model}"
  --hostname: "{host}"
  --port -p: "{port}"
  --num-shard: "{gpus}"
env:
  USAGE_STATS: "off"
  # The name in 2.2.0.
  DISABLE_USAGE_STATS: "true"
download: {consolidated: true}
api_key_from: [--api-key, API_KEY]
revision_flag: --revision
packages: [text-generation-server, torch, transformers]
# Its margin is a share of the GPU's total.
card_budget: {basis: other}
health: /info
# Any other name is taken for an adapter.
model_id: tgi
adapters_flag: --lora-adapters
stream:
  finish_reasons: [stop, length, eos_token, stop_sequence, tool_calls]
token_route: {path: /tokenize, text_field: inputs}
version_route: {paths: /info}
metrics:
  running: tgi_batch_current_size
  waiting: tgi_queue_size
context: {routes: {/info: max_total_tokens}}
# These are the requests that it admits. It refuses any more.
sequences: {routes: {/info: max_concurrent_requests}}
figures:
  kv_tokens:
    - pattern: 'Setting max batch total tokens to (\d+)'
fallbacks: ['Could not import Flash Attention enabled models']
settings: {lines: '(?s)Args \{.*?\}', routes: /info}
advice:
  gpu_oom: >-
    Lower --max-batch-prefill-tokens or --cuda-memory-fraction, which leaves more of the GPU for work under load.
  gpu_oom.weights: The weights alone do not fit. Raise --num-shard, or add --quantize.
  gpu_oom.profiling: The warm-up tries the largest prefill at once. Lower --max-batch-prefill-tokens and --max-input-tokens.
  gpu_oom.graph_capture: Add --cuda-graphs 0, or lower --cuda-memory-fraction.
  does_not_fit: Lower --max-total-tokens, or raise --num-shard or --cuda-memory-fraction.

releases:
  - when: "<2.2.0"
    stream: {terminator: false}
  # Streamed completions have no finish reason here, so nothing would tell a whole one from a cut one.
  - when: "<2.3.0"
    stream: {ask_for_usage: false, completions_finish: false}
