self-hosted-runner:
  labels: [gpu, hotfire]
