"""The manifest of a cell's pod. Nothing here needs a cluster."""
