import pytest

from hotfire.deployment.tools import COMPOSE, HELM, KUBECTL, command_of


@pytest.fixture(scope="session", autouse=True)
def tools():
    """Finds them once, before any test has a cache of its own."""
    for tool in (COMPOSE, HELM, KUBECTL):
        command_of(tool)
