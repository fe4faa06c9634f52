"""Puts the running process on a virtual node."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from zemock import _command
from zemock._command import Error
from zemock._library import Library

# Once one of these is loaded, the process has its devices, or has bound to the real loader.
_RUNTIMES = re.compile(rb"/(libsycl|libomptarget|libze_loader)[^/\n]*$", re.MULTILINE)
_REMEDY = "Call zemock.use() before importing dpnp, dpctl or another GPU library. In a notebook, restart the kernel."

_chosen: dict[str, str] = {}


class TooLateError(Error):
    """The process already has its devices."""


def use(topology: str | os.PathLike[str], *, check: bool = False, faults: str | Sequence[str] = ()) -> None:
    """Puts this process, and those that it starts, on virtual GPUs. Call it before `import dpnp`.

    A process has one topology for life. To repeat the same call does nothing, so a notebook's cell can run again.

    Args:
        topology: A preset, such as "aurora", or the path of a topology file.
        check: Whether to find bugs, as `zemock run --check` does. They are printed to standard error.
        faults: Fault rules, such as "call=zeMemAllocDevice,nth=3,result=OUT_OF_DEVICE_MEMORY".

    Raises:
        TooLateError: A GPU runtime is loaded already, or an earlier call has asked for something else.
        Error: The topology or a fault rule is not valid.
    """
    wanted = {"ZEMOCK_TOPOLOGY": os.fspath(topology)}
    if check:
        wanted["ZEMOCK_CHECK"] = "1"
    if faults:
        wanted["ZEMOCK_FAULT"] = ";".join(as_tuple(faults))
    if not _chosen:
        enter(wanted)
        if check:
            # Python and dpnp always leave some memory at exit.
            os.environ.setdefault("ZEMOCK_SUPPRESS", "leak")
    elif not wanted.items() <= _chosen.items():
        raise TooLateError(
            f"this process is on {_chosen['ZEMOCK_TOPOLOGY']} already, and its topology, checks and faults "
            "cannot change. In a notebook, restart the kernel."
        )


def enter(variables: dict[str, str]) -> Library:
    """Loads the library and sets the environment. A failure leaves the environment as it was."""
    if runtime := _RUNTIMES.search(Path("/proc/self/maps").read_bytes()):
        raise TooLateError(f"{runtime[1].decode()} is loaded already. {_REMEDY}")
    environment = _command.environment(variables)
    library = Library(Path(environment["LD_PRELOAD"].rpartition(":")[2]))
    if library.checkpoint().has_started:
        raise TooLateError(f"Level Zero is initialised already. {_REMEDY}")
    os.environ.update(environment)
    record(variables)
    return library


def record(variables: dict[str, str]) -> None:
    """Notes what the process is on, so that `use` refuses anything else."""
    _chosen.clear()
    _chosen.update(variables)


def as_tuple(texts: str | Sequence[str]) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else tuple(texts)
