"""The calls that hotfire makes. Each raises `ClusterError`, whatever went wrong."""

import functools
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any, BinaryIO, NamedTuple, cast

import httpx2
import msgspec
from lightkube import ApiError, AsyncClient
from lightkube.config.client_adapter import ConnectionParams
from lightkube.generic_resource import create_global_resource, create_namespaced_resource

from hotfire.cluster.config import find_access
from hotfire.cluster.pod_state import PodState
from hotfire.common.errors import RunnerError
from hotfire.common.text import excerpt

# The client's own models would drop the fields that are newer than they are.
_Pod = create_namespaced_resource("", "v1", "Pod", "pods")
_Review = create_global_resource("authorization.k8s.io", "v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews")
_PATIENCE_S = 15


class ClusterError(RunnerError):
    def __init__(self, doing: str, said: str, code: int | None = None) -> None:
        super().__init__(f"hotfire could not {doing} ({excerpt(said, 400)}); check the cluster with hotfire doctor")
        self.said = said
        self.code = code

    @property
    def may_pass(self) -> bool:
        """Whether it is no answer to the call itself."""
        return self.code is None or self.code == 429 or self.code >= 500


class Ran(NamedTuple):
    exit_code: int
    output: bytes
    errors: bytes


class _Sink:
    def __init__(self, write: Callable[[bytes], object]) -> None:
        self.write = write


@contextmanager
def _trying_to(doing: str) -> Iterator[None]:
    try:
        yield
    # The client's errors share no base class, and those of a stream come in groups.
    except Exception as error:
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, ApiError):
            raise ClusterError(doing, str(cause.status.message), cause.status.code) from None
        code = getattr(getattr(cause, "response", None), "status_code", None)
        said = (
            f"HTTP {code}" if code else f"the connection to the API server failed: {str(cause) or type(cause).__name__}"
        )
        raise ClusterError(doing, said, code) from None


class Cluster:
    def __init__(self, context: str | None, namespace: str | None) -> None:
        self.access = find_access(context)
        self.namespace = namespace or self.access.config.namespace
        # A proxy for the internet is no way to a pod's own API server.
        self._connection = ConnectionParams(httpx2.Timeout(_PATIENCE_S), trust_env=not self.access.is_inside)
        with _trying_to("use its kubeconfig"):
            self._client = AsyncClient(
                self.access.config, self.namespace, self._connection.timeout, trust_env=self._connection.trust_env
            )

    async def close(self) -> None:
        await self._client.close()

    async def allows(self, verb: str, resource: str) -> bool:
        name, _, part = resource.partition("/")
        asked = {"namespace": self.namespace, "verb": verb, "resource": name, "subresource": part}
        with _trying_to("ask the API server for its rights"):
            answer = await self._client.create(_Review(spec={"resourceAttributes": asked}))
        return bool(answer["status"]["allowed"])

    async def create(self, manifest: Mapping[str, Any], *, dry_run: bool = False) -> None:
        with _trying_to("create a pod"):
            await self._client.create(_Pod(**manifest), dry_run=dry_run)

    async def get(self, name: str) -> PodState | None:
        try:
            with _trying_to(f"read the pod {name}"):
                return msgspec.convert(dict(await self._client.get(_Pod, name)), PodState)
        except ClusterError as error:
            if error.code == 404:
                return None
            raise

    async def pods(self, labels: Mapping[str, str | None]) -> list[PodState]:
        """A label with no value has only to be there."""
        with _trying_to("list pods"):
            return [msgspec.convert(dict(pod), PodState) async for pod in self._client.list(_Pod, labels=dict(labels))]

    async def delete(self, name: str) -> None:
        try:
            with _trying_to(f"delete the pod {name}"):
                await self._client.delete(_Pod, name)
        except ClusterError as error:
            if error.code != 404:
                raise

    async def log(self, name: str, container: str, **options: Any) -> AsyncIterator[str]:
        with _trying_to(f"read the log of the pod {name}"):
            async for line in self._client.log(name, container=container, **options):
                yield line

    async def run(self, name: str, container: str, words: Sequence[str], stdin: BinaryIO | None = None) -> Ran:
        with _trying_to(f"run {words[0]} in the pod {name}"):
            ran: Any = await self._client.exec(
                name,
                container=container,
                command=words,
                stdin=stdin,
                stdout=True,
                stderr=True,
                decode=None,
                timeout=4 * _PATIENCE_S,
            )
        return Ran(ran.exit_code, ran.stdout, ran.stderr)

    async def follow(self, name: str, container: str, words: Sequence[str], on_output: Callable[[bytes], None]) -> None:
        with _trying_to(f"run {words[0]} in the pod {name}"):
            await self._client.exec(name, container=container, command=words, stdout=cast("BinaryIO", _Sink(on_output)))

    @functools.cached_property
    def _for_tunnels(self) -> dict[str, Any]:
        return self._connection.httpx_params(self.access.config)

    @asynccontextmanager
    async def tunnel(self, name: str, port: int) -> AsyncIterator[Any]:
        """A WebSocket to a port of the pod. The client has no call for this, and its pool holds too few."""
        path = f"api/v1/namespaces/{self.namespace}/pods/{name}/portforward"
        with _trying_to(f"forward a port of the pod {name}"):
            async with (
                httpx2.AsyncClient(**self._for_tunnels) as client,
                client.websocket(path, params={"ports": port}, subprotocols=["v4.channel.k8s.io"]) as socket,
            ):
                yield socket
