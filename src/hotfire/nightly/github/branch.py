"""The branch that keeps each night's results.json. It outlasts any runner, cache or artifact."""

import base64
import os
import subprocess
from pathlib import Path

from hotfire.common.errors import RunnerError, UserError
from hotfire.common.files import write_atomically
from hotfire.common.text import excerpt
from hotfire.nightly.github.api import from_actions

BRANCH = "hotfire-history"
_PUSHES = 3


class HistoryBranch:
    """A checkout of it in `folder`, which keeps no token."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._url = f"{from_actions('GITHUB_SERVER_URL')}/{from_actions('GITHUB_REPOSITORY')}"
        login = base64.b64encode(f"x-access-token:{from_actions('GITHUB_TOKEN')}".encode()).decode()
        settings = {
            "http.extraHeader": f"Authorization: Basic {login}",
            "user.name": "hotfire",
            "user.email": "hotfire@localhost",
        }
        self._env = os.environ | {"GIT_CONFIG_COUNT": str(len(settings)), "GIT_TERMINAL_PROMPT": "0"}
        for number, (key, value) in enumerate(settings.items()):
            self._env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}

    def _git(self, *words: str) -> bytes:
        ran = subprocess.run(["git", *words], cwd=self._folder, env=self._env, capture_output=True)
        if ran.returncode:
            raise RunnerError(
                f"git {words[0]} of {BRANCH} failed ({excerpt(ran.stderr, 300)}); check the job's permissions"
            )
        return ran.stdout

    def fetch(self) -> None:
        """Before the first night there is no branch, and the folder stays empty."""
        self._folder.mkdir(parents=True, exist_ok=True)
        mark = self._folder / ".git" / "hotfire"
        if any(self._folder.iterdir()) and not mark.exists():
            raise UserError(f"--history {self._folder}: is not empty, and hotfire did not fill it; name a new folder")
        self._git("init", "--quiet")
        mark.touch()
        if self._git("ls-remote", "--heads", self._url, f"refs/heads/{BRANCH}"):
            self._git("fetch", "--quiet", "--depth=1", self._url, f"refs/heads/{BRANCH}")
            self._git("reset", "--quiet", "--hard", "FETCH_HEAD")

    def add(self, name: str, data: bytes) -> None:
        for left in reversed(range(_PUSHES)):
            self.fetch()
            write_atomically(self._folder / name / "results.json", data)
            self._git("add", "--", name)
            self._git("commit", "--quiet", "--allow-empty", "--message", f"Add {name}")
            try:
                self._git("push", "--quiet", self._url, f"HEAD:refs/heads/{BRANCH}")
            except RunnerError:
                # Another workflow may have pushed meanwhile.
                if not left:
                    raise
            else:
                return
