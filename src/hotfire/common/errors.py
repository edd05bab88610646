"""The two ways in which hotfire gives up without blaming an engine."""


class UserError(Exception):
    """Bad usage or a bad file. Shown without a traceback, with exit code 2."""


class RunnerError(Exception):
    """The runner could not test something. The message says how to fix it; the verdict is `unknown`."""

    def __init__(self, message: str, *, log: str = "") -> None:
        """`log` is the whole output of the program that failed, which is kept as the cell's log."""
        super().__init__(message)
        self.log = log


class StartRefused(RunnerError):
    """Docker would not start the engine's container. What it said may show that the image is to blame."""

    def __init__(self, message: str, said: str) -> None:
        super().__init__(message)
        self.said = said
