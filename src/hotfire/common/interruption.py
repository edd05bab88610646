"""SIGINT and SIGTERM as one `KeyboardInterrupt`, held back while something must not be cut short."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

requested = threading.Event()
_holds = 0
_owed = False
_signalled_at: float | None = None


def _on_signal(_number: int, _frame: FrameType | None) -> None:
    global _owed, _signalled_at
    # A second signal would only cut the clean-up short.
    if requested.is_set():
        return
    _signalled_at = time.monotonic()
    requested.set()
    if not _holds:
        raise KeyboardInterrupt
    _owed = True


def seconds_since_signal() -> float:
    """The time since a signal came, or 0 if none has. GitHub Actions allows a cancelled job 7 s."""
    return time.monotonic() - _signalled_at if _signalled_at else 0.0


def install() -> None:
    for number in _SIGNALS:
        # Under nohup, a hang-up stays ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _on_signal)


@contextmanager
def held() -> Iterator[None]:
    """Raise a signal's `KeyboardInterrupt` at the end of the block. Long blocks must poll `requested`."""
    global _holds, _owed
    # A signal stops only the main thread by itself.
    if threading.current_thread() is not threading.main_thread():
        yield
        raise_if_requested()
        return
    _holds += 1
    try:
        yield
    finally:
        _holds -= 1
        if _owed and not _holds:
            _owed = False
            raise KeyboardInterrupt


def raise_if_requested() -> None:
    """For a place that handles any error: clean-up may have turned a signal's exception into another."""
    if requested.is_set():
        raise KeyboardInterrupt
