"""Whether the engine starts and outlives its load."""
