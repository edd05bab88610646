"""Whether every response is complete and its own, and whether the engine lets go of it afterwards."""
