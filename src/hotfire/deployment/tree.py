"""The files that a matrix names, as they stand or as they were at a git ref."""

import io
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import dotenv.parser
import webencodings

from hotfire.common.errors import UserError
from hotfire.common.files import cache_dir, fingerprint
from hotfire.common.text import excerpt
from hotfire.common.typed_yaml.read import read_bytes
from hotfire.deployment.container import Mount


class Tree:
    """The files as they stand."""

    def current(self, path: Path) -> Path:
        """Where to read this file."""
        return path

    def name_of(self, path: Path) -> str:
        return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)

    def mounts(self, mount: Mount) -> list[Mount]:
        return [mount]

    def whole_folder(self, folder: Path, inputs: Sequence[Path]) -> Path:
        """Where a tool can read the folder, with all that these paths in it hold."""
        return folder

    def has(self, path: Path) -> bool:
        return os.access(self.current(path), os.F_OK)

    def text(self, path: Path) -> str:
        data = read_bytes(self.current(path))
        try:
            text: str = webencodings.decode(data, "utf-8", "strict")[0]
        except UnicodeDecodeError as error:
            line = data[: error.start].count(b"\n") + 1
            raise UserError(f"{self.name_of(path)}:{line}: is not UTF-8; save it as UTF-8") from None
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def is_shell_script(self, path: Path, *, is_named_as_one: bool) -> bool:
        if not (self.has(path) and self.current(path).is_file()):
            return False
        try:
            with self.current(path).open("rb") as file:
                start = file.readline(200)
        except OSError:
            return False
        return bool(re.match(rb"#!.*\b(ba|da|z|a)?sh\b", start) or (start and is_named_as_one))

    def variables(self, path: Path) -> dict[str, str]:
        """The values in an env file, with nothing filled in. A name alone takes this host's value."""
        values = {}
        for line in dotenv.parser.parse_stream(io.StringIO(self.text(path))):
            value = os.environ.get(line.key) if line.key and line.value is None else line.value
            if line.key is None or value is None:
                continue
            # The other lines of such a key would be read as names, and names are shown.
            if "-----BEGIN" in value and "-----END" not in value:
                raise UserError(
                    f"{self.name_of(path)}:{line.original.line}: {line.key} has several lines; put it in quotes"
                )
            values[line.key] = value
        return values


class TreeAt(Tree):
    """Tracked files as they were at a ref. The others, such as weights and secrets, are as they stand."""

    def __init__(self, ref: str, folder: Path) -> None:
        """With three dots at its end, `ref` means the commit at which HEAD left it, as in git."""
        self.ref = ref.removesuffix("...")
        self._root = folder
        self._root = Path(self._git("rev-parse", "--show-toplevel").decode().strip())
        fix = "fetch it first; in GitHub Actions, check out with fetch-depth: 0"
        named = self._git("rev-parse", "--verify", "--end-of-options", f"{self.ref}^{{commit}}", fix=fix)
        self._commit = named.decode().strip()
        if ref != self.ref:
            self._commit = self._git("merge-base", self._commit, "HEAD", fix=fix).decode().strip()

    def _git(
        self,
        *words: str,
        fix: str = "run it in a git repository",
        stdin: bytes = b"",
        env: dict[str, str] | None = None,
    ) -> bytes:
        command = ["git", "--literal-pathspecs", *words]
        try:
            ran = subprocess.run(
                command, cwd=self._root, capture_output=True, input=stdin, env=os.environ | (env or {})
            )
        except OSError as error:
            raise UserError(f"--against {self.ref}: git cannot be run ({error.strerror}); install it") from None
        if ran.returncode:
            raise UserError(f"--against {self.ref}: git says {excerpt(ran.stderr, 200)!r}; {fix}")
        return ran.stdout

    def _inside(self, path: Path) -> str | None:
        real = path.resolve()
        return str(real.relative_to(self._root)) if real.is_relative_to(self._root) else None

    def _changed(self, name: str | None, kinds: str) -> list[str]:
        if name is None:
            return []
        listed = self._git(
            "diff", "--name-only", "--no-renames", f"--diff-filter={kinds}", "-z", self._commit, "--", name
        )
        return [os.fsdecode(each) for each in listed.split(b"\0") if each]

    def tracked_name(self, path: Path) -> str | None:
        """Its path in the repository, if git holds it or something in it now."""
        name = self._inside(path)
        return name if name and self._git("ls-files", "--", name) else None

    def is_unknown_to_git(self, path: Path) -> bool:
        return path.exists() and not self.was_tracked(path) and not self.tracked_name(path)

    def new_files_in(self, folder: Path) -> list[Path]:
        """Those that git neither tracks nor ignores."""
        name = self._inside(folder)
        return self._untracked("--exclude-standard", "--", name) if name else []

    def _untracked(self, *words: str) -> list[Path]:
        listed = self._git("ls-files", "--others", "-z", *words)
        return [self._root / os.fsdecode(each) for each in listed.split(b"\0") if each]

    def is_in_repository(self, path: Path) -> bool:
        return self._inside(path) is not None

    def was_tracked(self, path: Path) -> bool:
        name = self._inside(path)
        return bool(name and self._git("ls-tree", self._commit, "--", name))

    def has(self, path: Path) -> bool:
        is_new = self._changed(self._inside(path), "A") and not self.was_tracked(path)
        return not is_new and super().has(path)

    def current(self, path: Path) -> Path:
        name = self._inside(path)
        if not (name and self._changed(name, "ADMT") and self.was_tracked(path)):
            return path
        folder = cache_dir() / "refs" / fingerprint(self._commit, name)
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                # git archive would leave out what is marked export-ignore. An index of its own leaves the user's alone.
                own_index = {"GIT_INDEX_FILE": f"{scratch}/index"}
                listing = self._git("ls-tree", "-r", "-z", self._commit, "--", name)
                self._git("update-index", "-z", "--index-info", stdin=listing, env=own_index)
                self._git("checkout-index", "--all", f"--prefix={scratch}/files/", env=own_index)
                # Another run may have been quicker.
                with suppress(OSError):
                    Path(scratch, "files").rename(folder)
        return folder / name

    def name_of(self, path: Path) -> str:
        return f"{super().name_of(path)} at {self.ref}"

    def whole_folder(self, folder: Path, inputs: Sequence[Path]) -> Path:
        if all(self.current(each) == each for each in inputs):
            return folder
        old = self.current(folder)
        named = self._untracked("--", *filter(None, map(self._inside, inputs)))
        others = [each for each in named if each.is_file() and each.is_relative_to(folder.resolve())]
        if not others:
            return old
        whole = cache_dir() / "refs" / fingerprint(str(old), [(str(each), each.stat().st_mtime_ns) for each in others])
        if not whole.exists():
            with tempfile.TemporaryDirectory(dir=whole.parent) as scratch:
                shutil.copytree(old, f"{scratch}/files", symlinks=True)
                for other in others:
                    copy = Path(scratch, "files", other.relative_to(folder.resolve()))
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(other, copy)
                # It may hold secrets.
                Path(scratch, "files").chmod(0o700)
                with suppress(OSError):
                    Path(scratch, "files").rename(whole)
        return whole

    def mounts(self, mount: Mount) -> list[Mount]:
        source = Path(mount.source)
        if not source.is_absolute() or (old := self.current(source)) == source:
            return [mount]
        mounts = [mount._replace(source=str(old))]
        # What git does not track is laid over the old folder, each on a place that has to be there.
        for other in self._untracked("--directory", "--", str(self._inside(source))):
            inner = other.relative_to(source.resolve())
            if old.is_dir() and inner.parts:
                (old / inner if other.is_dir() else (old / inner).parent).mkdir(parents=True, exist_ok=True)
                (old / inner).touch()
                mounts.append(Mount(str(other), f"{mount.target}/{inner}", mount.read_only))
        return mounts
