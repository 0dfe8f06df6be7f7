"""Shows threadpoolctl each copy of forkpool: the C library, and every extension that asks."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from typing import Any

import threadpoolctl

from . import _loader

_LIBRARY, _EXTENSION = "forkpool_", "forkpool_extension_"
_MAX_THREADS = 4096


class _FileNames:
    """The names of the loaded copies. threadpoolctl goes by name, and an extension may have any.

    threadpoolctl iterates over this once for each library, so the search is repeated only when
    the size of the process's mappings has changed.
    """

    def __init__(self) -> None:
        self._last_search: tuple[list[bytes], list[str]] = ([], [])

    def __iter__(self) -> Iterator[str]:
        try:
            with open("/proc/self/statm", "rb") as statm:
                total_and_data_pages = statm.read().split()[0:6:5]
        except OSError:
            # Without /proc we find nothing, but threadpoolctl must still work for the others.
            return iter(())
        if total_and_data_pages != self._last_search[0]:
            names = [it.name.lower() for it in _loader.loaded() if _symbol_prefix(it.path)]
            self._last_search = (total_and_data_pages, names)
        return iter(self._last_search[1])


def _symbol_prefix(path: str) -> str | None:
    prefixes = (_EXTENSION, _LIBRARY)
    return next((it for it in prefixes if _loader.exports(path, f"{it}thread_count")), None)


class _Threads(int):
    """A thread count that remembers the two settings behind it.

    threadpoolctl ends a limit by passing back the number that it read. A plain number would leave
    a limit behind where there was none.
    """

    count: int
    limit: int


class ForkpoolController(threadpoolctl.LibController):  # type: ignore[misc]
    """Sets a copy's global pool to the number, and limits its other pools and handles to it."""

    user_api = "forkpool"
    internal_api = "forkpool"
    filename_prefixes = _FileNames()
    check_symbols = (f"{_LIBRARY}thread_count", f"{_EXTENSION}thread_count")

    def get_num_threads(self) -> int | None:
        count, limit = self._call("thread_count"), self._call("thread_limit")
        if not count:
            return None
        threads = _Threads(min(count, limit or count))
        threads.count, threads.limit = count, limit
        return threads

    def set_num_threads(self, num_threads: int | None) -> None:
        if isinstance(num_threads, _Threads):
            count, limit = num_threads.count, num_threads.limit
        elif num_threads is None:
            return
        else:
            # As for BLAS, a number below 1 means the default.
            count = limit = min(max(int(num_threads), 0), _MAX_THREADS)
        self._call("set_thread_limit", limit)
        # A task cannot resize its pool. The limit holds all the same.
        self._call("set_thread_count", count)

    def get_version(self) -> None:
        return None

    def _call(self, name: str, *arguments: int) -> int:
        """0 if the copy lacks the function, as an older C library may."""
        prefix = _symbol_prefix(self.filepath)
        function = getattr(self.dynlib, f"{prefix}{name}", None) if prefix else None
        if function is None:
            return 0
        function.restype = ctypes.c_size_t
        return int(function(*map(ctypes.c_size_t, arguments)))


def register() -> None:
    if hasattr(threadpoolctl, "register"):
        threadpoolctl.register(ForkpoolController)
        return
    # Version 3.1, which Debian 12 has, finds its controllers in these tables.
    module: Any = threadpoolctl
    ForkpoolController.dynlib = property(lambda self: self._dynlib)
    module.ForkpoolController = ForkpoolController
    module._ALL_USER_APIS.append("forkpool")
    keys = ("user_api", "internal_api", "filename_prefixes")
    entry = {key: getattr(ForkpoolController, key) for key in keys}
    module._SUPPORTED_LIBRARIES["ForkpoolController"] = entry
