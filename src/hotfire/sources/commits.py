"""The commits of a git range as versions, each built in a checkout of hotfire's own."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from hotfire.common.errors import RunnerError, UserError
from hotfire.common.files import cache_dir, fingerprint
from hotfire.common.text import excerpt
from hotfire.host.inherited import inherited_environment
from hotfire.host.task import run_task
from hotfire.matrix.placeholders import fill
from hotfire.packages.cache import cache_lock, finished
from hotfire.sources.weights import stamp


class Commits:
    def __init__(self, repository: Path, build: Sequence[str]) -> None:
        self._repository = repository.absolute()
        self._build = build
        # Any folder of a repository may be given.
        self._repository = (self._repository / self._git("rev-parse", "--show-cdup").strip()).resolve()
        # A script outside the checkout is as much a part of the build as its command.
        paths = (Path(part) for word in build for part in (word, *word.split()) if part.startswith("/"))
        scripts = [stamp(path) for path in paths if os.path.isfile(path)]  # noqa: PTH113 (Path's raises on a long word)
        self._checkouts = cache_dir() / "worktrees" / fingerprint(str(self._repository), build, scripts)

    @property
    def worktree(self) -> str:
        """What `{worktree}` means in the matrix."""
        return f"{self._checkouts}/{{version}}"

    def _git(self, *arguments: str, folder: Path | None = None) -> str:
        try:
            done = subprocess.run(["git", "-C", folder or self._repository, *arguments], capture_output=True, text=True)
        except FileNotFoundError:
            raise RunnerError("git is not installed; install it") from None
        if done.returncode:
            raise UserError(
                f"--repo {self._repository}: git {arguments[0]} failed "
                f"({excerpt(done.stderr)}); check the path and both ends"
            )
        return done.stdout

    def between(self, older: str, newer: str) -> list[str]:
        first, last = (
            self._git("rev-parse", "--verify", "--end-of-options", f"{end}^{{commit}}").strip()
            for end in (older, newer)
        )
        if first == last or self._git("merge-base", first, last).strip() != first:
            raise UserError(f"{older} is no ancestor of {newer}; swap --good and --bad, or use --find-fix")
        return [first, *self._git("rev-list", "--first-parent", "--reverse", f"{first}..{last}").split()]

    def make(self, commit: str) -> None:
        """Checks the commit out and builds it, once. The user's own work tree is never touched."""
        folder = self._checkouts / commit
        with cache_lock(str(folder)):
            if finished(folder).exists():
                return
            shutil.rmtree(folder, ignore_errors=True)
            self._git("clone", "--quiet", "--shared", "--no-checkout", ".", str(folder))
            self._git("checkout", "--quiet", "--detach", commit, folder=folder)
            if self._build:
                self._run_build(commit, folder)
            finished(folder).touch()

    def _run_build(self, commit: str, folder: Path) -> None:
        words = [fill(word, {"version": commit, "worktree": str(folder)}) for word in self._build]
        log = folder.with_suffix(".log")
        with log.open("wb") as output:
            try:
                code = run_task(words, folder, inherited_environment(), output)
            except OSError as error:
                raise RunnerError(f"the build could not be started ({error}); check --build") from None
        if code:
            raise RunnerError(f"the build exited with code {code}; see {log}")
