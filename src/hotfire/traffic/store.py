"""A file's requests, read once and kept on disk, so that a file of any size takes little memory."""

import functools
import hashlib
import json
import tempfile
import threading
import weakref
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from hotfire.common.errors import RunnerError, UserError
from hotfire.common.files import cache_dir
from hotfire.common.units import MIB
from hotfire.traffic.entry import Endpoint, Entry, plain_text
from hotfire.traffic.layouts import Skipped, read_row
from hotfire.traffic.rows import rows_of
from hotfire.traffic.times import Clock

MOST_REQUESTS = 1_000_000
_MOST_UNSENT_KEYS = 10
_IN_MEMORY_BYTES = 8 * MIB
_decode = msgspec.json.Decoder(Entry).decode


def read_traffic(path: Path) -> "Traffic":
    """Raises `UserError`, with the place and the fix, for a file that is wrong."""
    stamp = None
    with suppress(OSError):
        status = path.stat()
        stamp = status.st_size, status.st_mtime_ns, status.st_ino
    return _read(path, stamp)


@functools.lru_cache(4)
def _read(path: Path, stamp: object) -> "Traffic":
    return Traffic(path)


class Traffic:
    """The entries in the order in which they arrived, or without times, in that of the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.kinds: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        # Of rows that may be a data set's, the keys that were taken for labels.
        self.unsent_keys: dict[str, None] = {}
        self.endpoints: set[Endpoint | None] = set()
        # Of the entries with text; of those without; and of those that say how long their answer may be.
        self.characters, self.input_tokens, self.output_tokens = array("I"), array("I"), array("I")
        # The place of an entry that only the chat endpoint can take.
        self.needs_chat: str | None = None
        self.has_own_limits = self.is_cut = False
        self._ends = array("Q", [0])
        self._lock = threading.Lock()
        with suppress(OSError):
            cache_dir().mkdir(parents=True, exist_ok=True)
        # Not in /tmp, which is often memory.
        self._spool = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(cache_dir()))  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self._hash = hashlib.sha256(b"[[")
        clock = Clock()
        self._fill(clock)
        self._order: Sequence[int] = range(len(self))
        # In seconds from the first. `untimed` says why there are none.
        self.arrivals: Sequence[float] = ()
        if times := clock.arrivals(str(path)):
            self._sort_by(times)
        self.untimed = clock.problem
        self._hash.update(b"]]")
        # Equal for the same requests, however the file is named or saved.
        self.id = self._hash.hexdigest()[:16]

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, number: int) -> Entry:
        row = self._order[number]
        with self._lock:
            self._spool.seek(self._ends[row])
            return _decode(self._spool.read(self._ends[row + 1] - self._ends[row]))

    def first(self, count: int) -> Iterator[Entry]:
        return map(self.__getitem__, range(min(count, len(self))))

    def _fill(self, clock: Clock) -> None:
        for where, row in rows_of(self.path):
            if len(self) == MOST_REQUESTS:
                self.is_cut = True
                break
            place = f"{self.path}:{where}"
            try:
                arrival = read_row(row)
                self._keep(arrival.entry, place)
            except Skipped as reason:
                self.skipped[str(reason)] += 1
                continue
            except (ValueError, RecursionError) as error:
                raise UserError(f"{place}: {error}") from None
            self.kinds[arrival.kind] += 1
            self.unsent_keys.update(dict.fromkeys(arrival.unsent_keys[: _MOST_UNSENT_KEYS - len(self.unsent_keys)]))
            if arrival.time is None and arrival.delay_s is not None:
                clock.add_after(arrival.delay_s)
            else:
                clock.add(arrival.time, arrival.time_unit_s, place)
        if not len(self):
            why = f" that can be sent ({', '.join(self.skipped)})" if self.skipped else ""
            raise UserError(f"{self.path}: holds no prompt{why}; write one on each line, or name another file")

    def _keep(self, entry: Entry, place: str) -> None:
        try:
            data = msgspec.json.encode(entry)
        # JSON can hold half of a surrogate pair, and UTF-8 cannot.
        except UnicodeEncodeError:
            entry = _decode(json.dumps(msgspec.to_builtins(entry), ensure_ascii=False).encode(errors="replace"))
            data = msgspec.json.encode(entry)
        try:
            self._spool.write(data)
        except OSError as error:
            problem = f"the requests of {self.path} cannot be kept in {cache_dir()} ({error.strerror})"
            raise RunnerError(f"{problem}; free some disk space, or set HOTFIRE_CACHE") from None
        # Stored results know plain prompts by the fingerprint of their messages alone.
        known_by = entry.messages if entry == Entry(entry.messages, as_messages=entry.as_messages) else entry
        self._hash.update(b"," * bool(len(self)) + msgspec.json.encode(known_by, order="deterministic"))
        self._ends.append(self._ends[-1] + len(data))
        self.endpoints.add(entry.endpoint)
        self.needs_chat = self.needs_chat or (place if entry.needs_chat else None)
        self.has_own_limits |= entry.own_limit is not None
        if entry.input_tokens:
            self.input_tokens.append(entry.input_tokens)
        else:
            self.characters.append(len(plain_text(entry.messages)))
        if limit := entry.own_limit or entry.output_tokens:
            self.output_tokens.append(limit)

    def _sort_by(self, times: Sequence[float]) -> None:
        import numpy  # Slow to import, and most files have no times.

        moments = numpy.asarray(times)
        order = moments.argsort(kind="stable")
        self._order = array("q", order.astype("q").tobytes())
        offsets = (moments[order] - moments.min()).round(6).tobytes()
        self.arrivals = array("d", offsets)
        self._hash.update(offsets)
