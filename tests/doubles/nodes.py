"""Plays the scheduler and the nodes of a cluster, for a real API server. It is no kubelet: pods run in plain Docker."""

import asyncio
import json
import ssl
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import aiohttp
from aiohttp import web

from hotfire.backends.process import free_port
from tests.doubles.node_containers import PodFiles, docker
from tests.doubles.node_streams import Streams
from tests.kubernetes.control_plane import ADMIN_TOKEN

REGISTRY = "registry.invalid/"


@dataclass
class Node:
    name: str
    cpu: str = "Double CPU"
    room: int = 100
    gpu_mib: int = 0
    held_by_others_mib: int = 0


def _fits(term, node):
    rules = term.get("matchFields", ())
    return all((node.name in rule["values"]) == (rule["operator"] == "In") for rule in rules)


class Nodes:
    """They run the pods of one namespace. An image in REGISTRY is this host's of the rest of its name."""

    def __init__(self, plane, namespace, folder, nodes):
        self.plane, self.namespace, self.folder, self.nodes = plane, namespace, folder, nodes
        self.streams, self.claims = Streams(), {}
        # A pod's address is 127.0.0.1, so its own port is open there. Without that, it is as under a NetworkPolicy.
        self.opens_the_pods_port = False
        self.images = {}
        # Every pod as it was created, and by name the node that each got.
        self.created, self.placed = [], {}
        self.most_at_once, self._evicted = 0, set()
        self._running, self._tasks, self._path = {}, {}, f"/api/v1/namespaces/{namespace}"
        self.loop = asyncio.new_event_loop()

    def do(self, call):
        return asyncio.run_coroutine_threadsafe(call, self.loop).result(60)

    async def _call(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        data, headers = body and json.dumps(body), {"Content-Type": kind}
        async with self._session.request(method, self._path + path, data=data, headers=headers) as answer:
            assert answer.ok or answer.status in (404, 409), await answer.text()
            return await answer.json()

    async def _set(self, name, **status):
        await self._call("PATCH", f"/pods/{name}/status", {"status": status})

    async def _data_of(self, kind, name):
        if "data" not in (found := await self._call("GET", f"/{kind}/{name}")):
            raise LookupError(found["message"])
        return found["data"]

    async def begin(self):
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=self.plane.ca))
        headers, never = {"Authorization": f"Bearer {ADMIN_TOKEN}"}, aiohttp.ClientTimeout()
        self._session = aiohttp.ClientSession(self.plane.url, connector=connector, headers=headers, timeout=never)
        self._runner = web.AppRunner(self.streams.application(), handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(
            self._runner, "127.0.0.1", port := free_port(), ssl_context=self.plane.tls_for_a_server()
        ).start()
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        }
        for node in self.nodes:
            self.plane.call("DELETE", f"/api/v1/nodes/{node.name}")
            self.plane.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": node.name}, "status": status})
        self._watching = asyncio.create_task(self._watch())

    async def end(self):
        for task in (self._watching, *self._tasks.values()):
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        await self._runner.cleanup()
        await self._session.close()

    async def _watch(self):
        async with self._session.get(f"{self._path}/pods?watch=true") as events:
            async for line in events.content:
                event = json.loads(line)
                pod, name = event["object"], event["object"]["metadata"]["name"]
                is_hotfires = name.startswith("hotfire-")
                if event["type"] == "ADDED" and is_hotfires and not pod["spec"].get("nodeName"):
                    self.created.append(pod)
                    self._tasks[name] = asyncio.create_task(self._live(pod, name))
                is_going = event["type"] == "DELETED" or "deletionTimestamp" in pod["metadata"]
                if is_going and name in self._tasks and not self._tasks[name].cancelling():
                    self._tasks[name].cancel()

    def _choose(self, spec):
        """The nodes take turns, so that only a pod's own rules keep it on one kind."""
        required = (
            spec.get("affinity", {}).get("nodeAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution")
        )
        terms = required["nodeSelectorTerms"] if required else [{}]
        free = [node for node in self.nodes if list(self._running.values()).count(node.name) < node.room]
        able = [node for node in free if any(_fits(term, node) for term in terms)]
        return able[len(self.placed) % len(able)] if able else None

    async def _live(self, pod, name):
        files = PodFiles(pod, self.folder / name, self.claims, self._data_of)
        try:
            while (node := self._choose(pod["spec"])) is None:
                no_room = {
                    "type": "PodScheduled",
                    "status": "False",
                    "reason": "Unschedulable",
                    "message": "0/1 nodes are available",
                }
                await self._set(name, conditions=[no_room])
                await asyncio.sleep(0.5)
            self.placed[name] = self._running[name] = node.name
            self.most_at_once = max(self.most_at_once, len(self._running))
            await self._call(
                "POST", f"/pods/{name}/binding", {"metadata": {"name": name}, "target": {"name": node.name}}
            )
            await self._run_containers(pod["spec"], name, node, files)
            await asyncio.Event().wait()
        except Exception as error:
            await self._set(name, phase="Failed", reason="TheDoubleFailed", message=repr(error))
            await asyncio.Event().wait()
        finally:
            await asyncio.shield(self._remove(pod, name, files))

    async def _remove(self, pod, name, files):
        containers = (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"])
        await docker("rm", "--force", *(f"{name}-{each['name']}" for each in containers))
        files.remove()
        self._running.pop(name, None)
        await self._call("DELETE", f"/pods/{name}?gracePeriodSeconds=0")

    async def _run_containers(self, spec, name, node, files):
        statuses = {"initContainerStatuses": {}, "containerStatuses": {}}
        for key, containers in zip(statuses, (spec.get("initContainers", ()), spec["containers"]), strict=True):
            for container in containers:
                async for state, image_id in self._states(container, name, node, files):
                    own = {"name": container["name"], "image": container["image"], "imageID": image_id, "state": state}
                    statuses[key][container["name"]] = own | {"ready": False, "restartCount": 0}
                    code, is_init = state.get("terminated", {}).get("exitCode"), key.startswith("init")
                    phase = (
                        "Failed"
                        if code
                        else "Pending"
                        if is_init or "waiting" in state
                        else "Running"
                        if code is None
                        else "Succeeded"
                    )
                    listed = {kind: list(each.values()) for kind, each in statuses.items()}
                    if code and name in self._evicted:
                        await self._set(name, **listed)
                        await asyncio.sleep(2)
                        listed |= {"reason": "Evicted", "message": "The node was low on resource: memory."}
                    await self._set(name, phase=phase, podIP="127.0.0.1", **listed)
                if code != 0:
                    return

    async def _states(self, container, pod, node, files):
        wanted, name = container["image"], f"{pod}-{container['name']}"
        local = self.images.get(wanted) or wanted.partition("@")[2] or wanted.removeprefix(REGISTRY)
        is_missing, digest = await docker("image", "inspect", "--format", "{{.Id}}", local)
        if is_missing:
            yield {"waiting": {"reason": "ErrImagePull", "message": f"{wanted}: not found"}}, ""
            return
        try:
            options, words = await files.options(container, node)
        except LookupError as error:
            yield {"waiting": {"reason": "CreateContainerConfigError", "message": str(error)}}, ""
            return
        for port in (each["containerPort"] for each in container.get("ports", ())):
            self.streams.ports[pod] = port if self.opens_the_pods_port else free_port()
            options.append(f"--publish=127.0.0.1:{self.streams.ports[pod]}:{port}")
        starting = asyncio.ensure_future(docker("run", "--detach", "--name", name, *options, digest, *words))
        try:
            has_failed, said = await asyncio.shield(starting)
        finally:
            await starting
        image_id = f"{wanted.partition('@')[0].rpartition(':')[0] or wanted.partition('@')[0]}@{digest}"
        if has_failed:
            yield {"terminated": {"reason": "StartError", "exitCode": 128, "message": said}}, image_id
            return
        yield {"running": {}}, image_id
        code = int((await docker("wait", name))[1])
        # A kubelet is slower still to tell.
        await asyncio.sleep(1 if "ports" in container else 0)
        was_killed = (await docker("inspect", "--format", "{{.State.OOMKilled}}", name))[1] == "true"
        reason, now = "OOMKilled" if was_killed else "Error" if code else "Completed", datetime.now(UTC)
        yield {"terminated": {"reason": reason, "exitCode": code, "finishedAt": f"{now:%Y-%m-%dT%H:%M:%SZ}"}}, image_id

    async def evict(self, name):
        """As a kubelet does it: the engine stops serving, then dies, and the status says why only after that."""
        self._evicted.add(name)
        await docker("exec", f"{name}-engine", "sh", "-c", "kill -USR1 1")
        await asyncio.sleep(2)
        await docker("kill", f"{name}-engine")

    async def cut_streams(self):
        self.streams.cut_all()


@contextmanager
def playing_nodes(plane, namespace, folder, nodes):
    double = Nodes(plane, namespace, folder, nodes)
    threading.Thread(target=double.loop.run_forever, daemon=True).start()
    double.do(double.begin())
    try:
        yield double
    finally:
        double.streams.is_silent = False
        with suppress(TimeoutError):
            double.do(double.end())
        double.loop.call_soon_threadsafe(double.loop.stop)
