"""The user's own description of their server, in whatever form they deploy it.

Each reader gives `Container`s. `read` picks the engine's among them, and `server` works out how to start it.
Nothing of the user's is run here.
"""
