# A Jetson. Its GPU shares the host's memory, so the GPU's figures are the fall in what the host has available.
labels: [self-hosted, linux, arm64, jetson]
cards: 1
card_size: 16GiB
shared_memory: true
gpu_access: runtime
