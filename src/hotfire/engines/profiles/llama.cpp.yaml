repository: https://github.com/ggml-org/llama.cpp
release_tag: b{version}
signature: 'llama[_-](server|context|model_load|kv_cache)|ggml_|\bslot +\w+: id '
gpus: 0
gpu_signs:
  layers_from: [-ngl, --gpu-layers, --n-gpu-layers, LLAMA_ARG_N_GPU_LAYERS, -dev, LLAMA_ARG_DEVICE, --device]
  source: '(?i)cuda|vulkan|server-(rocm|intel|musa)'
port: 8080
command: llama-server
image_command: []
flags:
  -m --model -hf -hfr --hf-repo -mu --model-url: "{model}"
  --host: "{host}"
  --port: "{port}"
env:
  # A variable and not a flag, so that it also reaches a command of the user's.
  LLAMA_ARG_ENDPOINT_METRICS: "1"
api_key_from: [--api-key, LLAMA_API_KEY]
weights: gguf
health: /health
# In 6441, a request that arrives just as /health turns 200 can make a later one abort the server.
pause_when_ready: 0.2s
force_length: {ignore_eos: true}
grammar_flags: [--grammar, --grammar-file, -j, --json-schema, -jf, --json-schema-file]
token_route: {path: /tokenize, text_field: content, answer_field: tokens}
version_route: {paths: /props, field: build_info}
metrics:
  running: llamacpp:requests_processing
  waiting: llamacpp:requests_deferred
  computed_tokens: llamacpp:prompt_tokens_total
  accepted_tokens: llamacpp:spec_decode_num_accepted_tokens_total
context: {routes: {/props: default_generation_settings.n_ctx}}
sequences: {routes: {/props: total_slots}}
figures:
  kv_tokens:
    - pattern: 'llama_(?:context|new_context_with_model|init_from_model): n_ctx += (\d+)'
  kv_bytes:
    - {pattern: 'KV buffer size = +([\d.]+) MiB', scale: 1048576, total: true}
  weights_bytes:
    - {pattern: 'model buffer size = +([\d.]+) MiB', scale: 1048576, total: true}
cpu_only: ['no usable GPU found|failed to initialize CUDA|offloaded 0/\d+ layers to GPU']
cpu_fallbacks:
  - 'offloaded (\d+)/(?!\1\b)\d+ layers to GPU'
settings:
  lines:
    - '(?m)llama_(?:context|new_context_with_model|init_from_model): \w+ += \S+$'
    - 'initializing slots, n_slots = (?P<slots>\d+)'
    - 'prompt cache is enabled, size limit: (?P<cache_ram>\d+)'
    - 'K \((?P<cache_type_k>\w+)\).*V \((?P<cache_type_v>\w+)\)'
    - 'offloaded (?P<n_gpu_layers>\d+)/'
  routes: /props
  flags: {slots: --parallel, n_ctx: --ctx-size, n_batch: --batch-size, n_ubatch: --ubatch-size}
advice:
  gpu_oom: Lower the context (-c) or the batch (-ub), quantise the KV cache (-ctk q8_0), or offload fewer layers (-ngl).
  host_oom.startup: Lower the context (-c), quantise the KV cache (-ctk q8_0), or use a smaller model file.
  host_oom: Lower the context (-c) or the slots (-np), or give it more host memory.

releases:
  - when: ">6441"
    advice:
      host_oom: The prompt cache keeps up to 8 GiB of host memory. Bound it with --cache-ram, or turn it off with --cache-ram 0.
  # By 9222 these lines need log level 4, which in the builds before it logs every token.
  - when: ">8646,<9222"
    figures: {kv_tokens: [], kv_bytes: [], weights_bytes: []}
  - when: ">=9222"
    env: {LLAMA_LOG_VERBOSITY: "4"}
