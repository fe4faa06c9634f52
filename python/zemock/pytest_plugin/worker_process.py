"""Starts a worker under `zemock run`, and learns how it has ended."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.reduction import recv_handle
from pathlib import Path

from zemock import _command
from zemock.pytest_plugin import messages
from zemock.pytest_plugin.settings import Settings

# `-m` would put the working folder on the path, whether or not the user's pytest has it there.
_MAIN = """\
import sys
sys.path[:] = sys.argv[3:]
from zemock.pytest_plugin.worker import main
main(int(sys.argv[1]), int(sys.argv[2]))"""
_POLL_SECONDS = 0.2
ERRORS_FOUND = 66


@dataclass(frozen=True)
class Ending:
    status: int
    """Negative for a signal."""
    log: str
    """What was printed to standard error before and after pytest ran, and by `zemock run` itself."""
    captured: list[tuple[str, str]]
    """Sections for a report, with what the last test printed and pytest never collected."""

    def __str__(self) -> str:
        if self.status < 0:
            return f"was killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}"


class WorkerProcess:
    def __init__(self, settings: Settings, start: messages.Start, folder: Path, python_path: Sequence[str]) -> None:
        self._files = contextlib.ExitStack()
        self._log = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._captures: dict[str, int] = {}
        self._connection, theirs = Pipe()
        self._files.enter_context(self._connection)
        with theirs, open(os.dup(2), "wb") as stderr:
            descriptors = [theirs.fileno(), stderr.fileno()]
            flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
            python = [sys.executable, *flags, "-c", _MAIN, *map(str, descriptors), *python_path]
            command = [_command.path(), "run", *settings.options(), "--", *python]
            self._process = subprocess.Popen(command, cwd=folder, stderr=self._log, pass_fds=descriptors)
        self.send(start)

    def send(self, message: object) -> None:
        """That the worker has ended shows at the next `receive`."""
        with contextlib.suppress(ConnectionError):
            messages.send(self._connection, message)

    def receive(self) -> object | None:
        """None if the worker has ended. A child that it has forked may still hold the socket open."""
        while not self._connection.poll(_POLL_SECONDS):
            if self._process.poll() is not None and not self._connection.poll():
                return None
        try:
            message: object = self._connection.recv()
            if not isinstance(message, messages.CaptureFiles):
                return message
            for name in ("stdout", "stderr"):
                self._captures[name] = recv_handle(self._connection)
                self._files.callback(os.close, self._captures[name])
        except (EOFError, OSError):
            return None
        return self.receive()

    def finish(self) -> Ending:
        """Waits for the worker, which tears its fixtures down when the socket closes."""
        with self._files:
            self._connection.close()
            try:
                status = self._process.wait()
            finally:
                self._process.kill()
            captured = [(f"Captured {name}", _text(file)) for name, file in self._captures.items()]
            return Ending(status, _text(self._log.fileno()), [section for section in captured if section[1]])


def _text(descriptor: int) -> str:
    return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace").strip()
