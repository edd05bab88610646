# Several NVIDIA GPUs of one model. Copy this and give their number and size.
labels: [self-hosted, linux, gpu, multi-gpu]
cards: 4
card_size: 80GiB
# Or cdi, after: sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml
gpu_access: device_requests
# Images and weights outgrow a system disk. To keep them elsewhere:
# cache: /data/hotfire
# hub_cache: /data/huggingface/hub
