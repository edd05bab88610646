# Each shipped check in plain words: what it looks at, what would turn it on if it skips, and what a version that fails it does.
# `failure` has to fit "it ..., and 1.0 does not". `worse` is said in its place of a comparison, and `kinds` of one way to fail.
# The gravest comes first.
startup: {topic: start-up, failure: fails to start}
no_oom: {topic: running out of memory, failure: runs out of memory}
alive: {topic: surviving the load, failure: stops working}
complete: {topic: complete responses, failure: breaks responses}
isolation: {topic: mixed-up responses, failure: mixes up responses, fix: that takes a model which follows instructions}
answers:
  topic: changed answers
  failure: answers differently
  worse: answers differently from {baseline}
  kinds: {death: dies of ordinary prompts, nonsense: answers nonsense}
  fix: add a baseline, and leave probes on
api:
  topic: API features such as tool calls
  failure: lacks API features
  worse: lacks API features that {baseline} has
  kinds: {death: dies of a request to its API}
  fix: add a baseline, and leave probes on
capacity:
  topic: the size of the context and the KV cache
  failure: has a smaller KV cache
  worse: has a smaller KV cache than {baseline}
  kinds: {context: has a smaller context}
  fix: add a baseline, and set engine to one that states them
leak: {topic: memory leaks, failure: leaks memory, fix: "set limits.leak to the most growth per request, such as 256KiB"}
gpu_memory:
  topic: GPU memory
  failure: uses too much GPU memory
  worse: uses more GPU memory than {baseline}
  kinds: {unused: leaves a GPU unused, fall: uses far less GPU memory}
  fix: "set gpus: 1"
host_memory:
  topic: host memory
  failure: uses too much host memory
  worse: uses more host memory than {baseline}
  fix: add a baseline, or set limits.host_peak
drain: {topic: requests that stay stuck, failure: leaves requests stuck, fix: set engine to one that has gauges}
speed:
  topic: speed
  failure: runs too slowly
  worse: runs slower than {baseline}
  fix: add a baseline with limits.speed_starts above 0, or set limits.ttft
