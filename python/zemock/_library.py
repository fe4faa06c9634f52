"""Loads `libzemock.so`, and asks it what has happened in this process."""

from __future__ import annotations

import ctypes
import json
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Finding:
    is_error: bool
    text: str


@dataclass(frozen=True)
class Checkpoint:
    has_started: bool
    """Whether the process has initialised Level Zero."""
    is_impaired: bool
    """Whether a card is lost, an engine is hung or slow, a link is down, or work is stuck."""
    findings: list[Finding]
    """Those of all processes of the `zemock run`, since the last checkpoint."""


class Library:
    def __init__(self, path: Path) -> None:
        self.path = path
        # Clients that are loaded later then bind to it, and get it when they open the Level Zero loader by name.
        self._checkpoint = ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL).zemock_checkpoint
        self._checkpoint.restype = ctypes.c_char_p

    def checkpoint(self) -> Checkpoint:
        """Lets submitted work finish first. That does not count as a wait by the application."""
        state = json.loads(self._checkpoint())
        if "error" in state:
            raise OSError(state["error"])
        return Checkpoint(state["has_started"], state["is_impaired"], [Finding(**it) for it in state["findings"]])
