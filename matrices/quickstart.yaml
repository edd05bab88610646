# Two real regressions between two real builds of llama.cpp. Needs no GPU, Docker or conda.

# From 6999 the default is four slots that share one KV cache, so concurrent streams run out of room.
name: streams
engine: llama.cpp
conda: llama.cpp =={version} cpu*
versions: [6441, 6999]
models: [builtin:tiny]
concurrency: [1, 4]
args: --threads 1 --ctx-size 1024
workload: {requests: 8, prompt_tokens: 300, max_tokens: 128}
limits: {speed_starts: 0}   # on some processors 6999 is slower too, and this matrix is about streams
known_failures:
  - when: {version: ">=6999", concurrency: 4}
    checks: [complete]
    cause: none
    reason: four slots now share one KV cache by default, while /health stays 200
  - when: {version: ">=6999", concurrency: 4}
    cause: crash
    reason: now and then, running out of room in that cache also aborts the server
---
# From 6999 each distinct prompt is kept in host memory, up to 8 GiB.
name: memory
engine: llama.cpp
conda: llama.cpp =={version} cpu*
versions: [6441, 6999]
models: [builtin:wide-kv]
# This model is slow at all but the shortest prompts.
probes: false
stress: false
concurrency: [4]
args: --threads 1 --ctx-size 1024 --parallel 4
workload: {requests: 128, prompt_tokens: 16, max_tokens: 4}
limits: {leak: 256KiB, speed_starts: 0}   # this matrix is about memory
known_failures:
  - when: {version: ">=6999"}
    checks: [host_memory, leak]
    cause: none
    reason: a prompt cache in host memory is now on by default; --cache-ram 0 turns it off
