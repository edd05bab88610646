"""Docker images built from scratch out of this machine's files, since tests pull nothing."""

import json
import re
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from pathlib import Path

from tests.project import ENGINE

# What every engine's own image has, and hotfire uses in a pod.
TOOLS = [Path("/bin", name) for name in ("sh", "cat", "sleep", "cp", "find", "mkdir", "chmod", "tar")]


def libraries_of(*programs):
    listing = subprocess.run(["ldd", *map(str, programs)], capture_output=True, text=True).stdout
    return {Path(path) for path in re.findall(r"(/\S+) \(0x", listing)}


def import_image(client, name, files, changes):
    """`files` maps paths in the image to files here."""
    with tempfile.NamedTemporaryFile(suffix=".tar") as file:
        with tarfile.open(fileobj=file, mode="w", dereference=True) as archive:
            for target, source in files.items():
                archive.add(source, str(target).lstrip("/"), recursive=False)
            scratch = tarfile.TarInfo("tmp")
            scratch.type, scratch.mode = tarfile.DIRTYPE, 0o1777
            archive.addfile(scratch)
        file.flush()
        repository, _, tag = name.rpartition(":")
        client.api.import_image(file.name, repository, tag, changes=changes)
    return name


def _in_place(paths):
    return {path.parent.resolve() / path.name if ".." in path.parts else path: path for path in paths}


def llama_image(client, name, prefix):
    server = prefix / "bin" / "llama-server"
    # MKL loads its kernels at run time, and which ones depends on the processor.
    mkl = [
        path
        for path in (prefix / "lib").glob("libmkl_*.so.*")
        if re.search(r"_(core|intel_lp64|gnu_thread|(vml_)?(def|avx2|avx512))\.so", path.name)
    ]
    files = _in_place({server, *TOOLS, *mkl, *libraries_of(server, *TOOLS)})
    changes = [f"ENTRYPOINT {json.dumps([str(server)])}", f"ENV PATH={server.parent}:/bin"]
    return import_image(client, name, files, changes)


def ollama_image(client, name, prefix):
    """It starts as the official one does."""
    server, kernels = prefix / "bin/ollama", list((prefix / "lib/ollama").iterdir())
    files = _in_place({server, *TOOLS, *kernels, *libraries_of(server, *TOOLS, *kernels)})
    changes = [f"ENTRYPOINT {json.dumps([str(server)])}", 'CMD ["serve"]']
    return import_image(client, name, files, [*changes, f"ENV PATH={server.parent}:/bin OLLAMA_HOST=0.0.0.0:11434"])


def python_image(client, name, tools=()):
    """Python, pip and the engine double, which is its entrypoint."""
    import pip

    python = Path(sys.executable).resolve()
    library = Path(sysconfig.get_path("stdlib"))
    unwanted = {"site-packages", "dist-packages", "test", "idlelib", "tkinter", "__pycache__", "ensurepip"}
    modules = [
        p
        for p in library.rglob("*")
        if p.is_file() and not unwanted & set(p.relative_to(library).parts) and p.suffix != ".a"
    ]
    files = _in_place(
        {python, *tools, *modules, *libraries_of(python, *tools, *(p for p in modules if p.suffix == ".so"))}
    )
    pip_folder = Path(pip.__file__).parent
    files |= {
        Path("/pip/pip", p.relative_to(pip_folder)): p
        for p in pip_folder.rglob("*")
        if p.is_file() and p.suffix != ".pyc"
    }
    files |= {python.with_name("python3"): python, Path("/engine.py"): ENGINE}
    changes = [
        f"ENV PATH={python.parent}:/bin PYTHONPATH=/pip",
        'ENTRYPOINT ["python3", "/engine.py"]',
        'CMD ["--host", "0.0.0.0"]',
    ]
    return import_image(client, name, files, changes)
