"""Virtual Intel GPUs for this Python process.

>>> import zemock
>>> zemock.use("aurora")
>>> import dpnp
"""

from zemock._command import Error
from zemock._process import TooLateError, use

__all__ = ["Error", "TooLateError", "use"]


def __getattr__(name: str) -> str:
    # pytest imports this package at every start, and reading the metadata is slow.
    if name == "__version__":
        from importlib.metadata import version

        return version("zemock")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
