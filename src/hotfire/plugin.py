"""The pytest plugin. Without `--matrix` it adds its options and does nothing else, not even import the library."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("hotfire")
    add = group.addoption
    add(
        "--matrix",
        dest="hotfire_matrix",
        action="append",
        help="run the checks on this matrix file or shipped matrix",
    )
    # The rest are prefixed, since the plugin is loaded into test suites that have options of their own.
    add("--hotfire-shipped-checks", action="store_true", help="add the shipped checks to those named")
    add("--hotfire-out", metavar="DIR", help="folder for the results")
    add("--hotfire-versions", metavar="A,B", help="replace the matrix's versions")
    add("--hotfire-against", metavar="REF", help="compare with the matrix and its deployment at this git ref")
    add("--hotfire-set", metavar="KEY=VALUE", action="append", default=[], help="replace a key of the matrix")
    add("--hotfire-only", metavar="AXIS=VALUE", action="append", default=[], help="run only these cells")
    add("--hotfire-runner", metavar="NAME", help="runner profile")
    add("--hotfire-resume", action="store_true", help="keep the records that still hold")
    add("--hotfire-strict", action="store_true", help="ignore known_failures")
    add("--hotfire-gate", action="store_true", help="let only the candidates decide the exit code")


def pytest_configure(config: pytest.Config) -> None:
    # With or without a matrix, since importing hotfire.checks makes such a mark.
    config.addinivalue_line("markers", "hotfire_only_if(applies, otherwise): see hotfire.checks.only_if")
    sent = getattr(config, "workerinput", {}).get("hotfire")
    if not sent and not config.option.hotfire_matrix:
        return
    from hotfire.common.files import bundled
    from hotfire.pytest_bridge import session

    if config.option.hotfire_shipped_checks and str(bundled("suites")) not in config.args:
        config.args.insert(0, str(bundled("suites")))
    if sent:
        session.start_worker(config, *sent)
    else:
        session.start_controller(config)


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    if not config.option.hotfire_matrix:
        return None
    from hotfire.pytest_bridge import session

    return session.count_workers(config)
