"""Where an engine runs: in a process, in Docker, or already at a URL. Nothing above this package knows which."""
