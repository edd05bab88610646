"""Blocking calls that must not hold up the caller for ever."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")
_CLEANING_UP_S = 1.5


def in_background(call: Callable[[], T]) -> "Future[T]":
    """Makes a call in a thread. Unlike an executor's, this thread does not keep the program from exiting."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def side_by_side(calls: Sequence[Callable[[], T]]) -> list[T]:
    """Makes the calls at once, and a single one in this thread. After a signal, they get a moment to clean up."""
    if not calls[1:]:
        return [call() for call in calls]
    running = list(map(in_background, calls))
    try:
        wait(running)
    except KeyboardInterrupt:
        wait(running, _CLEANING_UP_S)
        raise
    return [each.result() for each in running]
