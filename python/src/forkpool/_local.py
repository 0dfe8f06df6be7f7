"""`ForkLocal`."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import os
import sys
import threading
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any, Generic, TypeVar

from . import _known, _onnxruntime, _threads
from ._warning import warn

T = TypeVar("T")

remade_threads: set[int] = set()
"""The threads that factories have started, of packages whose objects each have their own."""


class _Slot(Generic[T]):
    """One process's value, and the lock under which it is made."""

    # A destructor may run when the module's globals are gone.
    _getpid = staticmethod(os.getpid)
    _leak = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.lock = threading.RLock()
        self.value: list[T] = []

    def __del__(self) -> None:
        # A child drops what only other threads held before any hook runs.
        if self.pid != self._getpid():
            self._leak(self.value)


class ForkLocal(Generic[T]):
    """One value for each process, which `factory` makes on first use.

        session = forkpool.ForkLocal(lambda: onnxruntime.InferenceSession("model.onnx"))
        session.get().run(...)

    A forked child leaks its parent's value, so that no destructor runs on threads that are gone.
    Keep the `ForkLocal`, and not what `get()` returned: that is still the parent's after a fork.
    It needs no `protect()`. If it is pickled, only the factory is.

    A child that inherits onnxruntime's telemetry thread would hang as it exits, so it leaves out
    the C exit handlers that it inherited. Python's own shutdown is complete.
    """

    def __init__(self, factory: Callable[[], T]) -> None:
        if not callable(factory):
            raise TypeError(f"ForkLocal needs a function that makes the value, not {factory!r}")
        self._factory = factory
        self._slots: dict[int, _Slot[T]] = {}
        self._packages: set[str] = set()
        _register_hooks()
        _instances[id(self)] = self

    def get(self) -> T:
        """This process's value. Threads that come while it is being made wait for it.

        If the factory raises, so does this, and the next call tries again.
        """
        # Going by the process's id also covers a fork from C, which runs none of Python's hooks.
        slot = self._slots.get(os.getpid()) or self._slots.setdefault(os.getpid(), _Slot())
        if not slot.value:
            with slot.lock:
                if not slot.value:
                    before = _threads.ids()
                    slot.value.append(self._factory())
                    with contextlib.suppress(OSError):
                        self._note_threads(_threads.ids() - before)
        return slot.value[0]

    def __reduce__(self) -> tuple[type[ForkLocal[T]], tuple[Callable[[], T]]]:
        return type(self), (self._factory,)

    def _note_threads(self, started: set[int]) -> None:
        """Spares the value's threads a warning at a fork, and sees that a child has its own."""
        names = set()
        for thread in _threads.native() if started else ():
            package = _known.package_of(thread.library or "")
            if package and package.fork_local and thread.id in started:
                remade_threads.add(thread.id)
                names.add(package.name)
        for package in _known.packages() if self._packages else ():
            if package.shared and package.name in self._packages - names:
                warn(f"{package.name} started no threads in this forked child: {package.shared}.")
        self._packages = names


_instances: weakref.WeakValueDictionary[int, ForkLocal[Any]] = weakref.WeakValueDictionary()
_leaked_modules: set[str] = set()
_forker = 0


@cache
def _register_hooks() -> None:
    os.register_at_fork(before=_note_forker, after_in_child=_leak_inherited_values)
    atexit.register(_finalise_own_values)
    _onnxruntime.let_children_exit()


def _note_forker() -> None:
    global _forker
    _forker = os.getpid()


def _leak_inherited_values() -> None:
    """Needed besides `_Slot.__del__`: the collector finalises all of a cycle, whatever one does."""
    remade_threads.intersection_update(_threads.ids())
    for local in _instances.values():
        for pid in list(local._slots):
            # An earlier hook may have made the child's value. In a new namespace, a child can have
            # the same id as its parent.
            if pid != os.getpid() or pid == _forker:
                _leak_slot(local._slots.pop(pid))


def _leak_slot(slot: _Slot[Any]) -> None:
    _Slot._leak(slot)
    # The value keeps the globals of its class's module alive. Python's shutdown then clears them,
    # and so flushes the files among them, only if the module is alive too.
    for value in slot.value:
        _leaked_modules.add(type(value).__module__)
        _Slot._leak(sys.modules.get(type(value).__module__))


def _finalise_own_values() -> None:
    """Runs the `__del__` of a child's values while a leaked module still has its globals."""
    for local in list(_instances.values()):
        slot = local._slots.get(os.getpid())
        kind = type(slot.value[0]) if slot and slot.value else object
        if hasattr(kind, "__del__") and kind.__module__ in _leaked_modules:
            del local._slots[os.getpid()]
