"""A repository with hotfire's workflows, run by `act` on this host against doubles of GitHub."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from hotfire.packages.conda import conda_environment
from tests.doubles.github import REPOSITORY, TOKEN

STAND_INS = {
    "upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f": (
        '[ ! -d "$FOLDER" ] || { rm -rf "$ARTIFACTS/$NAME"; cp -r "$FOLDER" "$ARTIFACTS/$NAME"; }'
    ),
    "download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c": (
        'shopt -s nullglob; mkdir -p "$FOLDER"; [ -z "$NAME" ] || cp -r "$ARTIFACTS/$NAME/." "$FOLDER"\n'
        '[ -z "$PATTERN" ] || for each in "$ARTIFACTS"/$PATTERN; do\n'
        '[ ! -d "$each" ] || cp -r "$each${MERGE:+/.}" "$FOLDER"; done'
    ),
}
INPUTS = {"NAME": "name", "FOLDER": "path", "PATTERN": "pattern", "MERGE": "merge-multiple"}


class Repository:
    def __init__(self, project, github):
        self.project, self.github = project, github
        self.outside = project.folder.with_name(f"{project.folder.name}-github")
        self.artifacts, self.remote = self.outside / "artifacts", self.outside / REPOSITORY
        subprocess.run(["git", "init", "--quiet", "--bare", self.remote], check=True)
        project.journal, project.env["HOTFIRE_LOCKS"] = self.outside / "journal", str(self.outside / "locks")
        for action, script in STAND_INS.items():
            step = {
                "shell": "bash",
                "run": script,
                "env": {name: f"${{{{ inputs.{key} }}}}" for name, key in INPUTS.items()},
            }
            inputs = {key: {"default": ""} for key in (*INPUTS.values(), "overwrite", "if-no-files-found")}
            (self.outside / action).mkdir()
            (self.outside / action / "action.yml").write_text(
                json.dumps({"inputs": inputs, "runs": {"using": "composite", "steps": [step]}})
            )
        self.git("init", "--initial-branch=main")

    def git(self, *words):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.invalid", *words]
        return subprocess.run(
            command, cwd=self.project.folder, check=True, capture_output=True, text=True
        ).stdout.strip()

    def commit(self):
        self.git("add", ".")
        self.git("commit", "--allow-empty", "--message=a change")
        return self.git("rev-parse", "HEAD")

    def act(self, workflow, event="workflow_dispatch", **payload):
        """Runs a workflow, and gives its exit code with its output."""
        shutil.rmtree(self.artifacts, ignore_errors=True)
        self.artifacts.mkdir()
        (self.outside / "event.json").write_text(json.dumps({"repository": {"default_branch": "main"}, **payload}))
        env = {
            "ARTIFACTS": self.artifacts,
            "GITHUB_API_URL": self.github.url,
            "GITHUB_SERVER_URL": self.outside.as_uri(),
            "GITHUB_REPOSITORY": REPOSITORY,
        }
        command = [
            Path(conda_environment(["act ==0.2.87"], print).prefix, "bin/act"),
            *(event, "-W", f".github/workflows/{workflow}.yml", "-e", self.outside / "event.json"),
            *("-P", "self-hosted=-self-hosted", "-P", "ubuntu-latest=-self-hosted", "--container-daemon-socket", "-"),
            *("--no-cache-server", "--action-offline-mode", "--action-cache-path", self.outside / "act"),
            *("--artifact-server-addr", "127.0.0.1", "--cache-server-addr", "127.0.0.1", "-s", f"GITHUB_TOKEN={TOKEN}"),
            *(
                f"--local-repository={self.outside.as_uri()}/actions/{action}={self.outside / action}"
                for action in STAND_INS
            ),
            *(f"--env={name}={value}" for name, value in env.items()),
        ]
        path = f"{Path(sys.executable).parent}:{self.project.env['PATH']}"
        outer = self.project.env | {"ACT_DISABLE_VERSION_CHECK": "1", "PATH": path}
        ran = subprocess.run(
            command,
            cwd=self.project.folder,
            env=outer,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        return Acted(ran.returncode, ran.stdout)

    def result(self, artifact="hotfire-results", name="results.json"):
        return json.loads((self.artifacts / artifact / name).read_text())


class Acted:
    def __init__(self, code, output):
        self.code, self.output = code, output

    def __repr__(self):
        return f"<exit {self.code}\n{self.output[-6000:]}>"
