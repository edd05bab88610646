"""An engine in a Docker container."""
