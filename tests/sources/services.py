"""Wheels, and servers of the tests' own on 127.0.0.1: a registry, a package index and a hub."""

import functools
import hashlib
import http.server
import json
import subprocess
import threading
import zipfile
from contextlib import contextmanager

import requests

from hotfire.backends.process import free_port
from tests.project import ENGINE, wait_until


def make_wheel(folder, version, says, file_name=None, name="double_engine", code="", requires=()):
    """Installs the engine double as the module and the command `double_engine`, which runs `code` and logs `says`."""
    folder.mkdir(exist_ok=True)
    path, info = folder / (file_name or f"{name}-{version}-py3-none-any.whl"), f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": f"{code}\n"
        + ENGINE.read_text().replace('if __name__ == "__main__":', f"def main():\n    log({says!r})")
        + '\nif __name__ == "__main__":\n    main()\n',
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + "".join(f"Requires-Dist: {each}\n" for each in requires),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
    }
    with zipfile.ZipFile(path, "w") as wheel:
        for member, text in files.items():
            wheel.writestr(member, text)
        wheel.writestr(f"{info}/RECORD", "".join(f"{member},,\n" for member in (*files, f"{info}/RECORD")))
    return path


class QuietFiles(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serving_http(handler):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def serving_files(folder):
    return serving_http(functools.partial(QuietFiles, directory=folder))


@contextmanager
def registry(folder, auth="", address=None):
    """Debian's docker-registry. Yields its address."""
    address = address or f"127.0.0.1:{free_port()}"
    config = folder / "registry.yml"
    config.write_text(
        f"version: 0.1\nstorage: {{filesystem: {{rootdirectory: {folder}/registry}}}}\n"
        f"http: {{addr: '{address}'}}\n{auth}"
    )

    def is_up():
        try:
            return requests.get(f"http://{address}/", timeout=1).ok
        except requests.ConnectionError:
            return False

    with subprocess.Popen(
        ["docker-registry", "serve", config], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            wait_until(is_up)
            yield address
        finally:
            server.kill()


def hub(files, commits, requests):
    """A double of the hub's API, whose `main` is the last of `commits`. In a list, each file holds its name."""
    contents = files if isinstance(files, dict) else {name: name.encode() for name in files}

    class Hub(http.server.BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            requests.append((self.path, self.headers["Authorization"]))
            path = self.path.partition("?")[0]
            if "/tree/" in path:
                answer = [
                    {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                    for name, data in contents.items()
                ]
            else:
                answer = {"id": "org/name", "sha": commits[-1], "siblings": [{"rfilename": name} for name in files]}
            name = path.partition("/resolve/")[2].partition("/")[2]
            body = contents.get(name, name.encode()) if name else json.dumps(answer).encode()
            self.send_response(200 if "org/name" in path else 404)
            headers = {
                "Content-Length": len(body),
                "X-Repo-Commit": commits[-1],
                "ETag": hashlib.sha1(body).hexdigest(),
            }
            for name, value in (headers | ({} if "org/name" in path else {"X-Error-Code": "RepoNotFound"})).items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

    return serving_http(Hub)


def as_ollamas_library(address):
    """A registry as Ollama expects it: each answer says where its bytes can be had."""

    class Library(QuietFiles):
        def do_GET(self):
            url = f"http://{address}{self.path}"
            answer = requests.get(url, headers={"Accept": self.headers.get("Accept", "*/*")}, timeout=10)
            self.send_response(answer.status_code)
            self.send_header("Location", url)
            self.send_header("Content-Length", len(answer.content))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(answer.content)

        do_HEAD = do_GET

    return serving_http(Library)
