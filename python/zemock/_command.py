"""Finds and runs the `zemock` command, which the wheel installs beside this package."""

from __future__ import annotations

import functools
import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path


class Error(RuntimeError):
    """zemock has refused a request, such as for a topology that does not exist."""


@functools.cache
def path() -> Path:
    """The command of this installation, whether or not its folder is on `PATH`."""
    from importlib.metadata import files

    return next(Path(file.locate()).resolve() for file in files("zemock") or () if file.name == "zemock")


def environment(variables: Mapping[str, str]) -> dict[str, str]:
    """Checks `ZEMOCK_*` variables, and returns them with all else that a process needs to be on their node."""
    answer = subprocess.run([path(), "env", "--json"], env={**os.environ, **variables}, capture_output=True)
    if answer.returncode != 0:
        raise Error(answer.stderr.decode(errors="replace").strip().removeprefix("zemock: "))
    return {**variables, **json.loads(answer.stdout)}
