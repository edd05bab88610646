"""This machine: Docker, processes, GPUs and locks."""
