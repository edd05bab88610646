# common/shipped_checks.py says what each key means.
capacity:
  rank: 80
  topic: the size of the context and the KV cache
  failure: has a smaller KV cache
  worse: has a smaller KV cache than {baseline}
  kinds: {context: has a smaller context}
  fix: add a baseline, and set engine to one that states them
  depends_on_load: false
  advice_of: does_not_fit
leak:
  rank: 90
  topic: memory leaks
  failure: leaks memory
  fix: set limits.leak to the most growth per request, such as 256KiB
  cured: its memory does not climb
  needs_fresh_engine: true
  advice_of: host_oom
gpu_memory:
  rank: 100
  topic: GPU memory
  failure: uses too much GPU memory
  worse: uses more GPU memory than {baseline}
  kinds: {unused: leaves a GPU unused, fall: uses far less GPU memory}
  fix: "set gpus: 1"
  cured: its GPU memory is within the limits
  needs_fresh_engine: true
  advice_of: gpu_oom
host_memory:
  rank: 110
  topic: host memory
  failure: uses too much host memory
  worse: uses more host memory than {baseline}
  fix: add a baseline, or set limits.host_peak
  cured: its host memory is within the limits
  needs_fresh_engine: true
  advice_of: host_oom
