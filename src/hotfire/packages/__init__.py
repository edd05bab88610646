"""conda packages in hotfire's cache: engines, and the tools that read a deployment."""
