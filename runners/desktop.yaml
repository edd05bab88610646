# A workstation whose GPU also drives a screen. What the desktop holds is recorded and left out of the figures.
labels: [self-hosted, linux, gpu, desktop]
cards: 1
card_size: 12GiB
busy_threshold: 20%
