"""hotfire's own CPU and memory while it keeps 32 pods in flight, over 200 cells of 30 s, or as the arguments say.

A real API server takes the pods, the nodes' double runs them in Docker, and the engine is the double.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import docker
import psutil

from tests import images
from tests.doubles.nodes import REGISTRY, Node, playing_nodes
from tests.kubernetes.control_plane import control_plane
from tests.project import Project

ROWS, IN_FLIGHT = int(sys.argv[1]) // 2 if sys.argv[1:] else 100, 32
IMAGE = "hotfire-benchmark:pods"


def matrix(project: Project) -> str:
    """Every pod has the address 127.0.0.1, so each cell has its own port."""
    return project.write(
        kubernetes=True,
        image=REGISTRY + IMAGE,
        command=["--host", "{host}", "--token-delay", "0.05"],
        versions=[{"name": "old", "args": "--port 21{row}"}, {"name": "new", "args": "--port 22{row}"}],
        params={"row": [f"{row:03}" for row in range(ROWS)]},
        concurrency=4,
        workload={"prompt_tokens": 256, "max_tokens": 128, "duration": sys.argv[2] if sys.argv[2:] else "30s"},
    )


def watch(process: subprocess.Popen[str], nodes) -> None:
    cpu_s: dict[int, float] = {}
    history, most_bytes, started = [], 0, time.monotonic()
    psutil.cpu_percent()
    while process.poll() is None:
        resident = 0
        with suppress(psutil.Error):
            for each in (own := psutil.Process(process.pid), *own.children(recursive=True)):
                cpu_s[each.pid], resident = sum(each.cpu_times()[:2]), resident + each.memory_info().rss
        most_bytes = max(most_bytes, resident)
        history.append((time.monotonic(), sum(cpu_s.values())))
        time.sleep(1)
    wall_s = time.monotonic() - started
    busiest = max((b[1] - a[1]) / (b[0] - a[0]) for a, b in zip(history, history[10:], strict=False))
    host = f"the host was {psutil.cpu_percent():.0f}% busy"
    print(f"{len(nodes.created)} pods, {nodes.most_at_once} at once, in {wall_s:.0f} s; {host}")
    cpu = f"{sum(cpu_s.values()) / wall_s:.0%} of a core, {busiest:.0%} in its busiest 10 s"
    print(f"hotfire: {cpu}, and {most_bytes / 1e6:.0f} MB")


def main() -> None:
    client = docker.from_env()
    images.python_image(client, IMAGE, images.TOOLS)
    with tempfile.TemporaryDirectory() as name, control_plane(folder := Path(name)) as plane:
        project = Project(folder)
        project.env["KUBECONFIG"] = plane.write_kubeconfig(folder / "kubeconfig", "b", plane.new_namespace("b"))
        project.env["KUBERNETES_SERVICE_HOST"] = "127.0.0.1"
        with playing_nodes(plane, "b", folder / "pods", [Node("a")]) as nodes, (folder / "said").open("w") as said:
            nodes.opens_the_pods_port = True
            command = [*project.program, "run", matrix(project), "-n", str(IN_FLIGHT)]
            watch(subprocess.Popen(command, cwd=folder, env=project.env, stdout=said, stderr=said, text=True), nodes)
        print(*(folder / "said").read_text().splitlines()[-1:])
        for cell in json.loads((project.out / "results.json").read_text())["cells"]:
            reasons = {check["message"] for check in cell["checks"].values() if check["verdict"] in ("fail", "unknown")}
            for reason in reasons:
                print(f"{cell['id']}: {reason}")
    client.images.remove(IMAGE, force=True)


if __name__ == "__main__":
    main()
