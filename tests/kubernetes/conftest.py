import uuid
from contextlib import ExitStack

import pytest

from hotfire.backends.process import free_port
from tests import images
from tests.deployment.conftest import changed, planned, tools  # noqa: F401
from tests.doubles.nodes import REGISTRY, Node, playing_nodes
from tests.kubernetes.control_plane import control_plane


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("control-plane")) as running:
        yield running


@pytest.fixture(scope="session")
def pod_image(daemon, image_name):
    """The engine double's, as a cluster names it."""
    return REGISTRY + images.python_image(daemon, image_name("pod"), images.TOOLS)


@pytest.fixture
def new_cluster(plane, project, daemon, tmp_path_factory):
    """Gives the project a namespace in which it has the shipped Role and no more, and gives that namespace's nodes."""
    with ExitStack() as stack:

        def new_cluster(*nodes, inside=True, without=None):
            namespace = f"test-{uuid.uuid4().hex[:8]}"
            token = plane.new_namespace(namespace, forwards=not inside, without=without)
            project.env["KUBECONFIG"] = plane.write_kubeconfig(project.folder / "kubeconfig", namespace, token)
            project.env["HOTFIRE_CACHE"] = str(project.folder / "cache")
            project.env["KUBERNETES_SERVICE_HOST"] = "127.0.0.1" if inside else ""
            double = stack.enter_context(
                playing_nodes(plane, namespace, tmp_path_factory.mktemp("pods"), nodes or [Node("a")])
            )
            double.opens_the_pods_port, double.token = inside, token
            return double

        yield new_cluster


@pytest.fixture
def as_pods(pod_image):
    """The keys that run the engine double as pods. All pods have one address, so only one runs at a time."""
    return {"kubernetes": True, "image": pod_image, "command": ["--host", "{host}", "--port", str(free_port())]}
