# One AMD GPU with the amdgpu driver, and Docker. Copy this and give your GPUs' number and size.
labels: [self-hosted, linux, gpu, amd]
gpu_vendor: amd
cards: 1
card_size: 24GiB
