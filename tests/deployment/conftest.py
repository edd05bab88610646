import pytest

from hotfire.deployment.tools import COMPOSE, HELM, KUBECTL, command_of
from hotfire.matrix.plan import plan
from tests.deployment.test_against import commit
from tests.matrix.planning import cells_of


@pytest.fixture(scope="session", autouse=True)
def tools():
    """Finds them once, before any test has a cache of its own."""
    for tool in (COMPOSE, HELM, KUBECTL):
        command_of(tool)


@pytest.fixture
def planned(tmp_path):
    def planned(server, keys="", **files):
        for name, text in (files | {"server": server}).items():
            (tmp_path / name).write_text(text)
        return cells_of(tmp_path, f"deployment: server\n{keys}")[0]

    return planned


@pytest.fixture
def changed(tmp_path, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("HOTFIRE_CACHE", str(tmp_path_factory.mktemp("cache")))

    def changed(then, now, **options):
        commit(tmp_path, **{"matrix": "deployment: server"} | then)
        for name, text in now.items():
            (tmp_path / name).write_text(text)
        return plan([str(tmp_path / "matrix")], against="HEAD", to_run=True, **options)

    return changed
