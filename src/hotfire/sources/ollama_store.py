"""Gives a running Ollama its model: Ollama has no flag for one."""

import hashlib
import re
from pathlib import Path

from hotfire.common.files import fingerprint
from hotfire.load.control import HttpAnswer, call
from hotfire.load.target import Target
from hotfire.sources.weights import ModelUnavailable, Weights


def pull_model(target: Target, name: str, timeout_s: float) -> Weights:
    """Pulls what the name means today, or offline takes what the store has under it."""
    # Ollama asks for a confirmation of what such a name already says.
    order = {"model": name, "stream": False, "insecure": name.startswith("http://")}
    answer = call(target, "/api/pull", order, timeout_s=timeout_s)
    shown = call(target, "/api/show", {"model": name})
    if shown.status != 200:
        raise _unavailable(name, answer)
    pulled = answer.field("status") == "success"
    notes = () if pulled else (f"{name} could not be checked for a newer model, so the stored one was used ({answer})",)
    digest = re.search(r"sha256-\w+", str(shown.field("modelfile")))
    parameters = sorted(str(shown.field("parameters")).splitlines())
    identity = fingerprint(digest and digest[0], shown.field("template"), shown.field("system"), parameters)
    return Weights(id=identity, revision=digest[0] if digest else None, notes=notes)


def _unavailable(name: str, answer: HttpAnswer) -> ModelUnavailable:
    return ModelUnavailable(f"Ollama could not get the model {name} ({answer}); check its name and the network")


def add_model(target: Target, name: str, gguf: Path | None, timeout_s: float) -> str:
    """Makes sure that Ollama has the model, and gives the name to ask for it by."""
    if gguf is None:
        # A name must not move within a run.
        if call(target, "/api/show", {"model": name}).status != 200:
            pull_model(target, name, timeout_s)
        return name
    if not gguf.is_file():
        raise ModelUnavailable(f"Ollama is given one GGUF file, and {gguf} is a folder; name the file")
    with gguf.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        file.seek(0)
        call(target, f"/api/blobs/sha256:{digest}", timeout_s=timeout_s, data=file)
    name = f"hotfire-{digest[:12]}"
    order = {"model": name, "files": {"model.gguf": f"sha256:{digest}"}, "stream": False}
    answer = call(target, "/api/create", order, timeout_s=timeout_s)
    if answer.field("status") != "success":
        raise _unavailable(name, answer)
    return name
