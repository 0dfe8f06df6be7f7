"""Looks at each library before Python loads it, by an import or through ctypes."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType
from typing import Any

from ._pthreadpool import Bindings
from ._warning import warn

# With this flag a library and its dependencies prefer their own symbols to the global scope's.
# musl lacks it.
_PREFER_OWN: int = getattr(os, "RTLD_DEEPBIND", 0)


def install(bindings: Bindings) -> None:
    """Wraps the two ways to load. An audit hook would slow every `id()` and `open()` instead."""
    open_library = ctypes.CDLL.__init__
    create_module = ExtensionFileLoader.create_module

    @functools.wraps(open_library)
    def checked_open_library(
        self: ctypes.CDLL, name: Any, mode: int = ctypes.DEFAULT_MODE, *args: Any, **kwargs: Any
    ) -> None:
        if name and not (mode or 0) & os.RTLD_NOLOAD:
            must_keep_own, messages = bindings.judge(os.fsdecode(name))
            mode = (mode or 0) | (_PREFER_OWN if must_keep_own else 0)
            for message in messages:
                warn(message)
        open_library(self, name, mode, *args, **kwargs)

    @functools.wraps(create_module)
    def checked_create_module(self: ExtensionFileLoader, spec: ModuleSpec) -> ModuleType | None:
        path = os.path.abspath(spec.origin or self.path)
        must_keep_own, messages = bindings.judge(path)
        if must_keep_own:
            # The import then finds it loaded. If it cannot load, the import reports that.
            with contextlib.suppress(OSError):
                flags = sys.getdlopenflags() | _PREFER_OWN
                open_library(ctypes.CDLL.__new__(ctypes.CDLL), path, flags)
        for message in messages:
            warn(message)
        return create_module(self, spec)

    ctypes.CDLL.__init__ = checked_open_library  # type: ignore[method-assign]
    ExtensionFileLoader.create_module = checked_create_module  # type: ignore[method-assign, assignment]
