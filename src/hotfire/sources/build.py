"""Builds the user's Dockerfile on the base image of the version under test."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from msgspec.structs import replace

from hotfire.common.errors import RunnerError
from hotfire.common.files import fingerprint
from hotfire.common.progress import Activity, Say
from hotfire.common.text import excerpt
from hotfire.deployment.container import Build
from hotfire.deployment.dockerfile import with_base
from hotfire.deployment.tree import Tree
from hotfire.host import daemon
from hotfire.packages.source import Source
from hotfire.sources.overlay import REPOSITORY, overlay_label


def build_image(build: Build, name: str, base: Source, say: Say) -> Source:
    """Docker's cache makes a second build quick. The image gets a tag of hotfire's, and never production's."""
    dockerfile = Path(build.dockerfile)
    say(Activity.BUILD, f"{dockerfile.name} on {name}")
    base_tag, tag = f"base-{fingerprint(base.id)}", f"{REPOSITORY}:{fingerprint(base.id, build)}"
    with daemon.connect() as client, tempfile.TemporaryDirectory() as scratch:
        # The base may have no tag, or one that means another image here.
        with daemon.docker_errors(f"tag {name}"):
            client.api.tag(str(base.image_id), REPOSITORY, base_tag)
        copy = Path(scratch, "Dockerfile")
        copy.write_text(with_base(Tree().text(dockerfile), build, f"{REPOSITORY}:{base_tag}"))
        if (ignored := Path(f"{dockerfile}.dockerignore")).exists():
            shutil.copy(ignored, f"{copy}.dockerignore")
        _docker_build(build, name, ["--file", str(copy), "--tag", tag])
        with daemon.docker_errors("look at the image that it built"):
            image = client.images.get(tag)
    entrypoint = tuple((image.attrs.get("Config") or {}).get("Entrypoint") or ())
    return replace(base, id=str(image.id), image_id=image.id, entrypoint=entrypoint)


def _docker_build(build: Build, name: str, options: list[str]) -> None:
    """Only Docker's own client knows BuildKit. The values of arguments go by the environment, where `ps` shows none."""
    options += [f"--build-arg={argument}" for argument in build.args]
    options += [f"--target={build.target}"] if build.target else []
    command = ["docker", "build", "--force-rm", f"--label={overlay_label()}", *options, "--", build.context]
    try:
        ran = subprocess.run(
            command,
            env=os.environ | build.args,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    except OSError as error:
        raise RunnerError(f"docker build cannot be run ({error.strerror}); install Docker's client") from None
    if ran.returncode:
        log = ran.stdout.decode(errors="replace")
        last = excerpt("".join(log.strip().splitlines()[-1:]), 300)
        problem = f"{Path(build.dockerfile).name} could not be built on {name} ({last})"
        raise RunnerError(f"{problem}; the log has the whole build", log=log)
