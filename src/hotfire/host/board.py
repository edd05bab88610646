"""The answers that all workers of one run share. They are files, and none outlives the run."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar, get_args

import msgspec
from filelock import FileLock

from hotfire.common.errors import RunnerError
from hotfire.common.files import fingerprint, write_atomically

T = TypeVar("T")


class SharedFact(msgspec.Struct, Generic[T], frozen=True, tag=True):
    """Something that has one answer in a run. A subclass names the answer's type, and its fields say of what."""


class _Answer(msgspec.Struct, Generic[T]):
    value: T | None = None
    error: str | None = None
    log: str = ""


class Board:
    def __init__(self, path: Path) -> None:
        self.path = path

    def count_start(self) -> None:
        """Counts one start of an engine. Appending a byte needs no lock, and a count is not worth a failure."""
        with suppress(OSError), (self.path / "starts").open("ab") as tally:
            tally.write(b".")

    @property
    def engine_starts(self) -> int:
        tally = self.path / "starts"
        return tally.stat().st_size if tally.exists() else 0

    def _file(self, question: SharedFact[T]) -> Path:
        return self.path / fingerprint(question)

    def recall(self, question: SharedFact[T]) -> T | None:
        """The answer, or None if there is none yet. Raises the `RunnerError` that `once` met."""
        (kind,) = get_args(question.__orig_bases__[0])  # type: ignore[attr-defined]
        try:
            answer = msgspec.json.decode(self._file(question).read_bytes(), type=_Answer[kind])  # type: ignore[valid-type]
        except FileNotFoundError:
            return None
        if answer.error:
            raise RunnerError(answer.error, log=answer.log)
        return answer.value

    def post(self, question: SharedFact[T], value: T) -> None:
        write_atomically(self._file(question), msgspec.json.encode(_Answer(value)))

    def once(self, question: SharedFact[T], answer: Callable[[], T]) -> T:
        """The run's first answer, which other workers wait for. So a tag that moves in mid-run moves for no trial.

        A `RunnerError` is an answer too, so that a missing image is not tried for each cell.
        """
        with FileLock(self._file(question).with_suffix(".lock")):
            if (known := self.recall(question)) is not None:
                return known
            try:
                value = answer()
            except RunnerError as error:
                write_atomically(self._file(question), msgspec.json.encode(_Answer(error=str(error), log=error.log)))
                raise
            self.post(question, value)
            return value
