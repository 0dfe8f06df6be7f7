"""forkpool's C library: the package's own, or a copy that the process has loaded already."""

from __future__ import annotations

import ctypes
import os

from . import _loader
from ._elf import read_elf

BUNDLED = os.path.realpath(os.path.join(os.path.dirname(__file__), "libpthreadpool.so"))

_Report = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p)


def loaded_copies() -> list[str]:
    """The loaded copies that can pause OpenMP, and say where they cannot."""
    paths = (it for it in _loader.loaded().paths if "/libpthreadpool" in it)
    return [path for path in paths if read_elf(path).exports("forkpool_openmp_unpausable")]


def pausing_openmp() -> ctypes.CDLL | None:
    """The copy that pauses OpenMP before each fork, if one does."""
    handles = map(_loader.handle, loaded_copies())
    return next((it for it in handles if it and it.forkpool_openmp_is_enabled()), None)


def unpausable(library: ctypes.CDLL) -> dict[str, str]:
    """The path of each libgomp that cannot be paused, with a message that gives the remedy."""
    messages: dict[str, str] = {}

    def report(_context: int | None, path: bytes, message: bytes) -> None:
        messages[os.fsdecode(path)] = os.fsdecode(message)

    library.forkpool_openmp_unpausable(_Report(report), None)
    return messages
