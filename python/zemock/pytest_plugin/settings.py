"""What a test asks of its node, by the command line and by `@pytest.mark.zemock`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from zemock._process import as_tuple


@dataclass(frozen=True)
class Settings:
    topology: str
    check: bool
    faults: tuple[str, ...] = ()
    suppress: tuple[str, ...] = ("leak",)
    """Leaks show only at exit, where Python and dpnp always leave some, and no test can be blamed."""

    def for_test(self, item: pytest.Item) -> Settings:
        """The nearest marker's topology wins, and rules add up. A marker with wrong arguments is a `TypeError`."""
        settings = self
        for marker in reversed(list(item.iter_markers("zemock"))):
            settings = settings._with_marker(item.path.parent, *marker.args, **marker.kwargs)
        return settings

    def _with_marker(
        self,
        folder: Path,
        /,
        topology: str | os.PathLike[str] | None = None,
        *,
        faults: str | Sequence[str] = (),
        suppress: str | Sequence[str] = (),
    ) -> Settings:
        if topology is not None and (folder / topology).is_file():
            topology = folder / topology
        return replace(
            self,
            topology=self.topology if topology is None else os.fspath(topology),
            faults=self.faults + as_tuple(faults),
            suppress=self.suppress + as_tuple(suppress),
        )

    def options(self) -> list[str]:
        """For `zemock run`. Its options override their variables, so the rules in those are passed on too."""
        options = [f"--topology={self.topology}", *["--check"] * self.check]
        for name, rules in (("fault", self.faults), ("suppress", self.suppress)):
            inherited = os.environ.get(f"ZEMOCK_{name.upper()}")
            options += [f"--{name}={rule}" for rule in (inherited, *rules) if rule]
        return options
