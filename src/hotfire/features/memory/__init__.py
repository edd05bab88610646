"""Memory on the host and on each GPU, and the size of the KV cache."""
