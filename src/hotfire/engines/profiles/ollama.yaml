repository: https://github.com/ollama/ollama
signature: '(?i:ollama)|\[GIN\]|source=\w+\.go'
port: 11434
command: ollama serve
image_command: serve
env:
  OLLAMA_HOST: "{host}:{port}"
  OLLAMA_MODELS: "{cache}/models"
  # Another trial may be adding to the same store.
  OLLAMA_NOPRUNE: "1"
  # Keep the model loaded, and put it on every leased GPU.
  OLLAMA_KEEP_ALIVE: "-1"
  OLLAMA_SCHED_SPREAD: "1"
weights: ollama
# Its default context follows the GPU's total.
card_budget: {basis: other}
health: /api/version
version_route: {paths: /api/version}
context:
  routes: {/api/ps: models.context_length}
  # The route has it from 0.10.0.
  log: [{pattern: 'n_ctx_per_seq += (\d+)'}]
  flags: OLLAMA_CONTEXT_LENGTH
sequences:
  routes: {}
  # The first is what it runs with, since some architectures force 1.
  log: [{pattern: '\bParallel:(\d+)'}, {pattern: '--parallel (\d+)'}, {pattern: 'OLLAMA_NUM_PARALLEL:(\d+)'}]
cpu_only: ['no compatible GPUs were discovered|msg="inference compute" id=cpu|offloaded 0/\d+ layers to GPU']
cpu_fallbacks:
  - 'offloaded (\d+)/(?!\1\b)\d+ layers to GPU'
settings: {lines: 'server config.*', routes: []}
advice:
  gpu_oom: Lower OLLAMA_CONTEXT_LENGTH or OLLAMA_NUM_PARALLEL, or keep more of the GPU free with OLLAMA_GPU_OVERHEAD.
  host_oom: Lower OLLAMA_CONTEXT_LENGTH or OLLAMA_NUM_PARALLEL, or give it more host memory.
  does_not_fit: Lower OLLAMA_CONTEXT_LENGTH or OLLAMA_NUM_PARALLEL, or use a more quantised tag of the model.
