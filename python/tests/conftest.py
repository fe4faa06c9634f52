"""These tests run against the installed wheel, with dpnp, pytest-xdist, pytest-cov and pytest-timeout beside it."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

pytest_plugins = ["pytester"]

Python = Callable[..., subprocess.CompletedProcess[str]]


@pytest.fixture(autouse=True)
def _bare_environment(monkeypatch: pytest.MonkeyPatch, tmp_path_factory: pytest.TempPathFactory) -> None:
    """As for a user who has set nothing. All tests share one cache."""
    for name in [name for name in os.environ if name.startswith(("ZE_", "LD_", "ONEAPI_", "PYTEST_XDIST"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def python(tmp_path: Path) -> Python:
    """Runs a script in a new process, under a launcher if one is given."""

    def run(script: str, *launcher: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run([*launcher, sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)

    return run
