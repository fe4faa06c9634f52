"""What the controller and its worker tell each other, and the socket that carries it."""

from __future__ import annotations

import io
import pickle
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import pytest


@dataclass(frozen=True)
class Start:
    """The first message to a worker."""

    arguments: list[str]
    files: list[str]
    """What to collect, in place of the paths among the arguments."""
    library: Path
    topology: str
    """As the user has spelt it."""
    basetemp: Path | None
    coverage_file: str | None
    """Where the controller's coverage.py keeps its data, if it is measuring."""
    xdist_input: dict[str, Any] | None
    reports_imports: bool
    """Whether findings during collection are news. Each worker repeats them."""


@dataclass(frozen=True)
class TestId:
    """pytest's own id would not do: it can depend on the arguments, and xdist may add to it."""

    path: Path
    name: str

    @classmethod
    def of(cls, item: pytest.Item) -> TestId:
        return cls(item.path, "::".join(node.name for node in item.listchain() if node.path == item.path))


@dataclass(frozen=True)
class RunTest:
    """The worker ends after a test that has no next one."""

    test: TestId
    next_test: TestId | None


@dataclass(frozen=True)
class CaptureFiles:
    """Followed by the descriptors of pytest's capture files, which hold a crashed test's last output."""


@dataclass(frozen=True)
class Report:
    serialised: dict[str, Any]


@dataclass(frozen=True)
class Warned:
    text: str
    module: str
    category: str
    filename: str
    lineno: int


@dataclass(frozen=True)
class TestEnded:
    is_last: bool
    has_seen_errors: bool
    """If so, `zemock run` will exit with 66 for what has been reported already."""
    had_import_errors: bool


@dataclass(frozen=True)
class Exit:
    """The test has called `pytest.exit`, or has been interrupted."""

    reason: str
    returncode: int | None


class _Pickler(pickle.Pickler):
    """Tests and plugins put any object in a report. One that is not plain data goes as its text."""

    def reducer_override(self, value: object) -> Any:  # noqa: ANN401
        module = getattr(value, "__module__", None) if callable(value) else type(value).__module__
        is_known = str(module).partition(".")[0] in ("builtins", "copyreg", "pathlib", "zemock")
        return NotImplemented if is_known else (str, (str(value),))


def send(connection: Connection, message: object) -> None:
    buffer = io.BytesIO()
    _Pickler(buffer).dump(message)
    connection.send_bytes(buffer.getvalue())
