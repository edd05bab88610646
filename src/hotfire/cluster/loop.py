"""One thread for all of a process's calls to clusters. Each pod has several streams open, and threads would add up."""

import asyncio
import functools
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")
_starting = threading.Lock()


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def begin(call: Coroutine[Any, Any, T]) -> "Future[T]":
    with _starting:
        return asyncio.run_coroutine_threadsafe(call, _loop())


def finish(call: Coroutine[Any, Any, T]) -> T:
    begun = begin(call)
    try:
        return begun.result()
    finally:
        begun.cancel()
