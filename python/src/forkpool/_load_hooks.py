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

from . import _deep_binding
from ._pthreadpool import Bindings
from ._warning import warn


def install(bindings: Bindings) -> None:
    """Wraps the two ways to load. An audit hook would slow every `id()` and `open()` instead."""
    open_library = ctypes.CDLL.__init__
    find_function = ctypes.CDLL.__getitem__
    create_module = ExtensionFileLoader.create_module
    global_scope = ctypes.CDLL(None)

    @functools.wraps(open_library)
    def checked_open_library(
        self: ctypes.CDLL, name: Any, mode: int = ctypes.DEFAULT_MODE, *args: Any, **kwargs: Any
    ) -> None:
        has_handle = (args[0] if args else kwargs.get("handle")) is not None
        if name and not has_handle and not (mode or 0) & os.RTLD_NOLOAD:
            verdict = bindings.judge(os.fsdecode(name))
            name = verdict.substitute or name
            mode = (mode or 0) | (_deep_binding.FLAG if verdict.must_keep_own else 0)
            for message in verdict.warnings:
                warn(message)
        open_library(self, name, mode, *args, **kwargs)

    @functools.wraps(find_function)
    def checked_find_function(self: ctypes.CDLL, name: Any) -> Any:
        # A look-up through the library's handle would find the copy that it no longer calls.
        if (
            self._name
            and isinstance(name, str)
            and bindings.replaces(os.fsdecode(self._name), name)
        ):
            return self._FuncPtr((name, global_scope))
        return find_function(self, name)

    @functools.wraps(create_module)
    def checked_create_module(self: ExtensionFileLoader, spec: ModuleSpec) -> ModuleType | None:
        path = os.path.abspath(spec.origin or self.path)
        try:
            verdict = bindings.judge(path)
        except OSError as error:
            raise ImportError(str(error), name=spec.name, path=path) from None
        if verdict.must_keep_own:
            # The import then finds it loaded. If it cannot load, the import reports that.
            with contextlib.suppress(OSError):
                flags = sys.getdlopenflags() | _deep_binding.FLAG
                open_library(ctypes.CDLL.__new__(ctypes.CDLL), path, flags)
        for message in verdict.warnings:
            warn(message)
        return create_module(self, spec)

    ctypes.CDLL.__init__ = checked_open_library  # type: ignore[method-assign]
    ctypes.CDLL.__getitem__ = checked_find_function  # type: ignore[method-assign]
    ExtensionFileLoader.create_module = checked_create_module  # type: ignore[method-assign, assignment]
