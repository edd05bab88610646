"""conda packages in a cached environment, with no conda installed."""

import asyncio
import atexit
import functools
import re
import shutil
import threading
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
import rattler
from rattler.exceptions import GatewayError

from hotfire.common.errors import RunnerError
from hotfire.common.files import cache_dir, fingerprint, write_atomically
from hotfire.common.progress import Activity, Say
from hotfire.common.text import excerpt
from hotfire.packages.cache import cache_lock, finished
from hotfire.packages.source import Source

DEFAULT_CHANNEL = "conda-forge"
_sharing = threading.Lock()


def channels_of(specs: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*(spec.rpartition("::")[0] for spec in specs if "::" in spec), DEFAULT_CHANNEL]))


@functools.cache
def _pause_at_exit() -> None:
    """rattler's threads crash an interpreter that ends just after a call, and the exit code is lost.

    They cannot be joined: https://github.com/PyO3/pyo3-async-runtimes/issues/40.
    """
    atexit.register(time.sleep, 0.2)


def gateway() -> rattler.Gateway:
    _pause_at_exit()
    return rattler.Gateway(cache_dir=cache_dir() / "conda" / "index")


@functools.cache
def _shared_gateway(_cache: Path) -> rattler.Gateway:
    """One for all lookups in a cache, since each gateway parses the channel's whole index."""
    return gateway()


def channel_versions(spec: str) -> list[str]:
    try:
        with _sharing:
            index = _shared_gateway(cache_dir())
        wanted = rattler.MatchSpec(spec.rpartition("::")[2])
        query = index.query(channels_of([spec]), [rattler.Subdir.current(), "noarch"], [wanted], recursive=False)
        return [str(record.version) for records in asyncio.run(query) for record in records if wanted.matches(record)]
    # rattler's errors share no base class.
    except Exception as error:
        raise RunnerError(f"{spec} could not be looked up ({excerpt(str(error))}); check it, and the network") from None


def conda_environment(specs: Sequence[str], say: Say) -> Source:
    """Installs these packages, or finds them in the cache.

    Exact versions are solved once and then need no network. Any other spec is solved on each run.
    """
    note = cache_dir() / "conda" / "solved" / f"{fingerprint(specs)}.json"
    with cache_lock("conda", specs):
        last = _recall(note)
        if last and all(re.search(r"==\s*[\w.+!]+(\s|=|$)", spec) for spec in specs):
            return last
        say(Activity.INSTALL, ", ".join(specs))
        try:
            source = asyncio.run(_solve_and_install(specs))
        except Exception as error:
            if last is None or not isinstance(error, GatewayError):
                raise RunnerError(
                    f"conda could not install {', '.join(specs)} ({excerpt(str(error))}); check the network, "
                    "the disk, and that the channel has this version"
                ) from None
            return msgspec.structs.replace(
                last, notes=("the conda channel could not be reached, so the last install was used",)
            )
        write_atomically(note, msgspec.json.encode(source))
        return source


def _recall(note: Path) -> Source | None:
    try:
        source = msgspec.json.decode(note.read_bytes(), type=Source)
    except (OSError, msgspec.DecodeError):
        return None
    return source if source.prefix and finished(Path(source.prefix)).exists() else None


async def _solve_and_install(specs: Sequence[str]) -> Source:
    virtual = rattler.VirtualPackage.detect()
    records = await rattler.solve(channels_of(specs), specs, gateway=gateway(), virtual_packages=virtual)
    identity = fingerprint(sorted((record.file_name, record.sha256) for record in records))
    prefix = cache_dir() / "environments" / f"conda-{identity}"
    with cache_lock(prefix.name):
        if not finished(prefix).exists():
            shutil.rmtree(prefix, ignore_errors=True)
            await rattler.install(records, prefix, cache_dir=cache_dir() / "conda" / "packages", show_progress=False)
            finished(prefix).touch()
    packages = {record.name.normalized: f"{record.version} {record.build}" for record in records}
    return Source(id=identity, prefix=str(prefix), packages=dict(sorted(packages.items())))
