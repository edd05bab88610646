"""Weights from the Hugging Face hub, into hotfire's own cache."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError
from huggingface_hub.utils.tqdm import disable_progress_bars

from hotfire.common.errors import RunnerError
from hotfire.common.text import excerpt
from hotfire.engines.profile import Download
from hotfire.host.inherited import inherited_environment
from hotfire.matrix.model import gguf_parts
from hotfire.sources.hub_cache import cache_variables, own_cache, shared_cache

_OTHER_FORMATS = [
    "*.gguf",
    "*.onnx*",
    "onnx/*",
    "*.h5",
    "*.msgpack",
    "*.ot",
    "*.tflite",
    "coreml/*",
    "openvino/*",
    "original/*",
    "runs/*",
]
_PICKLED = ["*.bin", "*.pt", "*.pth"]
_USUAL_QUANTISATION = "Q4_K_M"
_USUAL_NEEDS = Download()


def hub_token() -> str | None:
    return huggingface_hub.get_token()


def container_environment() -> dict[str, str]:
    """The hub's settings, less the host's paths."""
    settings = {
        name: value
        for name, value in inherited_environment().items()
        if name.startswith("HF_") and not re.search(r"_(HOME|CACHE|PATH)$", name)
    }
    token = dict.fromkeys(("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"), token) if (token := hub_token()) else {}
    return settings | token


def _unwanted(files: Sequence[str], needs: Download) -> list[str]:
    if needs.skip is not None:
        return list(needs.skip)
    has_shards = any(re.fullmatch(r"model.*\.safetensors", file) for file in files)
    twice = ["consolidated*.safetensors*"] if has_shards and not needs.consolidated else []
    return _OTHER_FORMATS + twice + (_PICKLED if any(file.endswith(".safetensors") for file in files) else [])


def download(
    name: str, revision: str | None, *, gguf: bool, needs: Download = _USUAL_NEEDS
) -> tuple[Path, str, tuple[str, ...]]:
    """Downloads a model.

    Gives the snapshot's folder or its GGUF file, its commit, and a note if the hub could not be asked.
    """
    repository, _, quantisation = name.partition(":")
    cache = own_cache()
    os.environ.setdefault("HF_XET_CACHE", cache_variables(cache)["HF_XET_CACHE"])
    disable_progress_bars()
    notes: tuple[str, ...] = ()
    try:
        try:
            files = [
                file.rfilename
                for file in huggingface_hub.model_info(repository, revision=revision, timeout=20).siblings or ()
            ]
        except (GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError):
            raise
        # The client raises its HTTP library's errors too, and has changed that library before.
        except Exception as error:
            if (snapshot := _snapshot(repository, revision)) is None:
                raise error
            folder, files = snapshot, _files_in(snapshot)
            notes = (f"the hub could not be reached, so the cached {repository} was used",)
        else:
            wanted = _gguf_parts(files, name, quantisation) if gguf else None
            unwanted = None if gguf else _unwanted(files, needs)
            folder = Path(
                str(
                    huggingface_hub.snapshot_download(
                        repository, revision=revision, cache_dir=cache, allow_patterns=wanted, ignore_patterns=unwanted
                    )
                )
            )
    except RunnerError:
        raise
    except PermissionError as error:
        fix = f"run: sudo chown -R {os.getuid()} {shlex.quote(str(cache))}, or set HOTFIRE_CACHE"
        raise RunnerError(f"the model {repository} could not be stored ({excerpt(str(error), 300)}); {fix}") from None
    except Exception as error:
        raise RunnerError(
            f"the model {repository} could not be downloaded ({excerpt(str(error), 300)}); check its name, the "
            f"network and the disk under {cache}, and for a gated model accept its licence and set HF_TOKEN"
        ) from None
    return folder / _gguf_parts(files, name, quantisation)[0] if gguf else folder, folder.name, notes


def cached(name: str, revision: str | None, *, gguf: bool) -> tuple[Path, str]:
    """As `download`, for an engine that runs offline: it has only the weights that are here."""
    repository, _, quantisation = name.partition(":")
    if (folder := _snapshot(repository, revision)) is None:
        raise RunnerError(
            f"the engine is set to run offline, and {shared_cache()} does not hold {repository}; "
            "download it there, or point HF_HUB_CACHE at production's cache"
        )
    return folder / _gguf_parts(_files_in(folder), name, quantisation)[0] if gguf else folder, folder.name


def _snapshot(repository: str, revision: str | None) -> Path | None:
    folder = own_cache() / f"models--{repository.replace('/', '--')}"
    ref = folder / "refs" / (revision or "main")
    snapshot = folder / "snapshots" / (ref.read_text().strip() if ref.is_file() else revision or "main")
    return snapshot if snapshot.is_dir() else None


def _files_in(snapshot: Path) -> list[str]:
    return [str(path.relative_to(snapshot)) for path in snapshot.rglob("*") if path.is_file()]


def _gguf_parts(files: Sequence[str], name: str, quantisation: str) -> list[str]:
    models = sorted(file for file in files if file.endswith(".gguf") and "mmproj" not in file)
    wanted = re.compile(rf"(?<![a-z0-9]){re.escape(quantisation or _USUAL_QUANTISATION)}(?![a-z0-9_])", re.I)
    matching = [file for file in models if wanted.search(file)] or ([] if quantisation else models)
    if not matching:
        raise RunnerError(f"{name} has no such GGUF file; it has {', '.join(models) or 'none'}")
    return gguf_parts(matching[0])
