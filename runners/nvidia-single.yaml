# One NVIDIA GPU, with Docker and the NVIDIA Container Toolkit. Copy this and give your GPU's size.
labels: [self-hosted, linux, gpu]
cards: 1
card_size: 24GiB
gpu_access: device_requests
