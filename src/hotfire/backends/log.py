"""An engine's output, twice: as it was said, for diagnosis, and as it may be shown, in the results folder.

The first is in a file with no name, so that not even a killed run leaves it behind. Both have the same lines.
"""

import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

from hotfire.common.redaction import Redactor
from hotfire.common.text import excerpt
from hotfire.common.units import KIB, MIB

_LONGEST_HELD_LINE_BYTES = 256 * KIB
_LONGEST_SECRET_BYTES = 4 * KIB
_HEAD_BYTES = 32 * MIB
_TAIL_BYTES = 8 * KIB

# Takes a log, read from some place on, and a length. Gives that much of it, less the user's prompts.
Censor = Callable[[IO[bytes], int], Iterable[bytes]]


class EngineLog:
    def __init__(self, path: Path, redactor: Redactor) -> None:
        self.path = path
        # Of what was said. Every offset is one in that.
        self.size_bytes = 0
        self.write_error: OSError | None = None
        self._redactor = redactor
        self._last_output_at = 0.0
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()
        self._unshown = b""
        # From where output is held back, once the engine may quote the user's prompts.
        self._held_from: int | None = None
        path.parent.mkdir(parents=True, exist_ok=True)
        # An earlier log there may be linked into another results folder.
        path.unlink(missing_ok=True)
        path.touch()
        self._said = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115 (it is read after the engine has gone)
        weakref.finalize(self, _close, self._said)

    def open(self) -> IO[bytes]:
        """The output as it was said. Nothing from it may be shown unmasked."""
        return Path(f"/proc/self/fd/{self._said.fileno()}").open("rb")

    def head(self, size_bytes: int) -> bytes:
        """That much of its beginning, as it was said, up to a bound."""
        with self.open() as said:
            return said.read(min(size_bytes, _HEAD_BYTES))

    def last_line(self) -> str:
        """The latest line, or state of a progress bar, as it may be shown."""
        with suppress(OSError), self.path.open("rb") as shown:
            shown.seek(max(0, self.path.stat().st_size - _TAIL_BYTES))
            lines = shown.read().strip().splitlines()
            return excerpt(lines[-1], 120) if lines else ""
        return ""

    def follow(self, pieces: Iterable[bytes]) -> None:
        self._thread = threading.Thread(target=self._copy, args=(pieces,), daemon=True)
        self._thread.start()

    def hold_back(self) -> None:
        """Shows nothing more until `show_held`."""
        with self._lock:
            if self._held_from is None:
                self._held_from = self.size_bytes

    def show_held(self, censor: Censor) -> None:
        with self._lock, self.open() as said:
            if self._held_from is None:
                return
            said.seek(self._held_from)
            for piece in censor(said, self.size_bytes - self._held_from):
                self._show(piece)
            self._held_from = self.size_bytes

    def _copy(self, pieces: Iterable[bytes]) -> None:
        # A secret may be split over two reads, so a line is held until it ends.
        held = b""
        for piece in pieces:
            self._last_output_at = time.monotonic()
            held += piece
            end = max(held.rfind(b"\n"), held.rfind(b"\r")) + 1
            is_endless = len(held) - end > _LONGEST_HELD_LINE_BYTES
            if is_endless:
                end = len(held)
            if end:
                self._write(held[:end], goes_on=is_endless)
            held = held[end:]
        self._write(held)

    def _write(self, data: bytes, *, goes_on: bool = False) -> None:
        """Appends to both files, unless that has failed before.

        After an error the output is still read, or the engine would block on it and look hung.
        """
        if self.write_error or not (data or self._unshown):
            return
        with self._lock:
            try:
                self._said.write(data)
                self._said.flush()
            except OSError as error:
                self.write_error = error
                return
            if self._held_from is None:
                self._show(data, goes_on=goes_on)
            self.size_bytes += len(data)

    def _show(self, data: bytes, *, goes_on: bool = False) -> None:
        """Of a line that `goes_on`, the end is kept for the next time, since a secret may begin in it."""
        masked = self._redactor.data(self._unshown + data)
        end = max(0, len(masked) - _LONGEST_SECRET_BYTES) if goes_on else len(masked)
        self._unshown = masked[end:]
        try:
            with self.path.open("ab") as file:
                file.write(masked[:end])
        except OSError as error:
            self.write_error = error

    def settled_size(self) -> int:
        """The size once what the engine has said so far has arrived."""
        started = time.monotonic()
        while (now := time.monotonic()) - max(self._last_output_at, started) < 0.03 and now - started < 0.3:
            time.sleep(0.01)
        return self.size_bytes

    def wait_for_end(self, timeout_s: float) -> None:
        if self._thread:
            self._thread.join(timeout_s)


def _close(file: IO[bytes]) -> None:
    # On a full disk, closing tries again to write what did not fit.
    with suppress(OSError):
        file.close()
