import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

import docker
import hypothesis
import pytest

from hotfire.host.owner import folder_id
from hotfire.packages.conda import conda_environment
from tests import images
from tests.doubles.gpus import GpuDoubles, build_libraries
from tests.project import InMemoryProject, Project

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def unavailable(reason):
    """A skip on a developer's machine, and a failure in CI."""
    (pytest.fail if os.environ.get("HOTFIRE_TESTS_NEED_ALL") else pytest.skip)(reason)


# The fixtures through which a test starts hotfire, an engine, a container or another program.
SLOW_FIXTURES = {"project", "new_project", "daemon", "needs_program", "llama_prefix", "plane"}
# These take minutes each. They start first, so that no worker is left with one at the end.
LONGEST_FILES = {
    "test_timing.py",
    "test_explain.py",
    "test_speed.py",
    "test_memory.py",
    "test_faults.py",
    "test_cluster_faults.py",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "daemon" in item.fixturenames:
            item.add_marker(pytest.mark.docker)
        if SLOW_FIXTURES.isdisjoint(item.fixturenames) and not any(map(item.get_closest_marker, ("engine", "gpu"))):
            item.add_marker(pytest.mark.quick)
    slow_files = {item.path for item in items if not item.get_closest_marker("quick")}
    items.sort(key=lambda item: (item.path.name not in LONGEST_FILES, item.path not in slow_files))


def kind_of_project(node):
    closest = next((each.name for each in node.iter_markers() if each.name in ("in_memory", "with_processes")), None)
    return InMemoryProject if closest == "in_memory" else Project


@pytest.fixture
def project(request, tmp_path):
    return kind_of_project(request.node)(tmp_path)


@pytest.fixture(scope="module")
def new_project(request, tmp_path_factory):
    return lambda name: kind_of_project(request.node)(tmp_path_factory.mktemp(name))


@pytest.fixture(scope="module")
def module_project(new_project):
    """For one run that several tests read."""
    return new_project("project")


@pytest.fixture(scope="session")
def needs_program():
    return lambda name: shutil.which(name) or unavailable(f"{name} is not installed")


@pytest.fixture(scope="session")
def add_gpus(tmp_path_factory, needs_program):
    needs_program("cc")
    libraries = build_libraries(tmp_path_factory.mktemp("nvml"))

    def add(project, *gpus):
        made = GpuDoubles(libraries, project.folder / "gpus", gpus)
        project.env |= made.env
        return made

    return add


@pytest.fixture(scope="session")
def daemon():
    try:
        client = docker.from_env(timeout=600)
        client.ping()
    except Exception as error:
        unavailable(f"no Docker daemon is reachable: {error}")
    yield client
    client.close()


@pytest.fixture(scope="session")
def image_name(daemon):
    """Names images that no other test run has, and removes them at the end."""
    repository, names = f"hotfire-test-{uuid.uuid4().hex[:8]}", []

    def name(tag, registry=""):
        names.append(f"{registry}{repository}:{tag}")
        return names[-1]

    yield name
    for made in reversed(names):
        with suppress(docker.errors.APIError):
            daemon.images.remove(made, force=True)


@pytest.fixture(scope="session")
def double_image(daemon, image_name):
    return images.python_image(daemon, image_name("double"))


@pytest.fixture(scope="session")
def llama_prefix():
    return lambda build: Path(conda_environment([f"llama.cpp =={build} cpu*"], print).prefix)


@pytest.fixture(scope="session")
def llama_images(daemon, image_name, llama_prefix):
    """The name of the images of 6441 and 6999, with {version} for the tag."""
    names = [images.llama_image(daemon, image_name(build), llama_prefix(build)) for build in ("6441", "6999")]
    return names[0].replace(":6441", ":{version}")


@pytest.fixture(scope="session")
def ollama_images(daemon, image_name):
    """The name of the images of 0.12.10 and 0.24.0, with {version} for the tag."""
    for release in ("0.12.10", "0.24.0"):
        prefix = Path(conda_environment([f"ollama =={release} cpu*"], print).prefix)
        name = images.ollama_image(daemon, image_name(release, "ollama-"), prefix)
    return name.replace(":0.24.0", ":{version}")


@pytest.fixture
def new_containers(daemon, project):
    """The containers of this test's runs. An owner's id names the lock folder, and each test has its own."""
    locks = Path(project.env["HOTFIRE_LOCKS"])
    locks.mkdir(exist_ok=True)
    ours = f"-{folder_id(locks)}-"

    def ids():
        containers = daemon.api.containers(all=True, filters={"label": "hotfire"})
        return {container["Id"] for container in containers if ours in container["Labels"]["hotfire.owner"]}

    return ids
