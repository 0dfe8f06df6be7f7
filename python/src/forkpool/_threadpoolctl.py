"""Shows threadpoolctl each copy of forkpool: the C library, and every extension that asks."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

import threadpoolctl
from threadpoolctl import LibController

from . import _loader
from ._elf import read_elf

_LIBRARY, _EXTENSION = "forkpool_", "forkpool_extension_"
_MAX_THREADS = 4096
_MOST_NESTED = 100


class _FileNames:
    """The names of the loaded copies. threadpoolctl goes by name, and an extension may have any."""

    def __iter__(self) -> Iterator[str]:
        try:
            return iter(_names_of_copies(_loader.loaded()))
        except OSError:
            # Without /proc we find nothing, but threadpoolctl must still work for the others.
            return iter(())


# threadpoolctl asks once for each library.
@lru_cache(maxsize=1)
def _names_of_copies(libraries: _loader.Libraries) -> list[str]:
    return [os.path.basename(it).lower() for it in libraries.paths if _symbol_prefix(it)]


# The answer has to outlast the file, which an upgrade may replace.
@cache
def _symbol_prefix(path: str) -> str | None:
    prefixes = (_EXTENSION, _LIBRARY)
    return next((it for it in prefixes if read_elf(path).exports(f"{it}thread_count")), None)


class _Settings(NamedTuple):
    pool_size: int
    limit: int

    @property
    def threads(self) -> int:
        return min(self.pool_size, self.limit or self.pool_size)


class ForkpoolController(LibController):  # type: ignore[misc]
    """Sets a copy's global pool to the number, and limits its other pools and handles to it."""

    # The settings that each limit in force replaced. threadpoolctl's `info` lists no slot.
    __slots__ = ("_replaced",)

    user_api = "forkpool"
    internal_api = "forkpool"
    filename_prefixes = _FileNames()
    check_symbols = (f"{_LIBRARY}thread_count", f"{_EXTENSION}thread_count")

    def __init__(self, **arguments: Any) -> None:
        self._replaced: list[_Settings] = []
        super().__init__(**arguments)

    def get_num_threads(self) -> int | None:
        return self._settings().threads or None

    def set_num_threads(self, num_threads: int | None) -> None:
        if num_threads is None:
            return
        # As for BLAS, a number below 1 means the default.
        threads = min(max(int(num_threads), 0), _MAX_THREADS)
        settings = _Settings(threads, threads)
        # threadpoolctl ends a limit by passing back the number that it read, even to libraries that
        # it did not limit. Taken as a new limit, that would leave one where there was none.
        if sys._getframe(1).f_code.co_name != "restore_original_limits":
            self._replaced = [*self._replaced[-_MOST_NESTED:], self._settings()]
        elif self._replaced and self._replaced[-1].threads == threads:
            settings = self._replaced.pop()
        elif self._settings().threads == threads:
            return
        self._call("set_thread_limit", settings.limit)
        # A task cannot resize its pool. The limit holds all the same.
        self._call("set_thread_count", settings.pool_size)

    def _settings(self) -> _Settings:
        return _Settings(self._call("thread_count"), self._call("thread_limit"))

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
