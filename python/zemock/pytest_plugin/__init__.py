"""The pytest plugin. Without `--zemock` it only declares its options and its marker.

A process has one topology for life, and cannot get a lost device back. So the pytest process that the user has started
only collects and reports, and the tests run in a *worker*: a second pytest under `zemock run`, which is replaced
whenever a test needs another node or has spoilt this one. Under xdist, each of its processes has such a worker.

| Module | Job |
|---|---|
| `settings` | what a test asks for, by options and markers |
| `controller` | the hooks in the user's process, which send each test to a worker |
| `worker_process` | starts a worker, and learns how it has ended |
| `worker` | the hooks in the worker |
| `messages` | what the two sides tell each other |
"""

from __future__ import annotations

import os

import pytest

from zemock import _process
from zemock._command import Error

CONTROLLER_PLUGIN = "zemock-controller"
WORKER_PLUGIN = "zemock-worker"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("zemock", "virtual Intel GPUs")
    group.addoption("--zemock", metavar="TOPOLOGY", help="run the tests on this preset or topology file")
    group.addoption("--zemock-check", action="store_true", help="fail each test in which zemock's checks find an error")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Collecting imports the tests, and a `conftest.py` may be the first to import dpnp."""
    options = early_config.known_args_namespace
    if options.zemock is None:
        if options.zemock_check:
            raise pytest.UsageError("--zemock-check needs --zemock TOPOLOGY")
    elif not early_config.pluginmanager.has_plugin(WORKER_PLUGIN):
        if int(pytest.__version__.split(".")[0]) < 8:
            raise pytest.UsageError("--zemock needs pytest 8 or later")
        from zemock.pytest_plugin.controller import Controller

        try:
            library = _process.enter({"ZEMOCK_TOPOLOGY": options.zemock})
        except Error as error:
            raise pytest.UsageError(f"--zemock: {error}") from None
        if options.zemock_check:
            # The tests are checked, so a conftest that calls `zemock.use` may ask for that.
            _process.record({"ZEMOCK_TOPOLOGY": options.zemock, "ZEMOCK_CHECK": "1"})
        controller = Controller(early_config, library.path, os.environ["ZEMOCK_TOPOLOGY"])
        early_config.pluginmanager.register(controller, CONTROLLER_PLUGIN)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "zemock(topology=None, *, faults=(), suppress=()): under --zemock, "
        "give the test its own topology, fault rules or suppressions",
    )
    is_in_effect = any(config.pluginmanager.has_plugin(name) for name in (CONTROLLER_PLUGIN, WORKER_PLUGIN))
    if config.getoption("zemock") is not None and not is_in_effect:
        raise pytest.UsageError("--zemock needs its plugin to be loaded before any conftest.py: use -p zemock")
