"""Lets a forked child exit though its parent has imported onnxruntime.

The import starts a thread for telemetry, for which one of the library's C exit handlers waits. It
would wait for ever in a child. `protect()` turns the telemetry off, but that works only before the
import, and the user may want it on. Such a child leaves out the C exit handlers that it inherits.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from functools import cache

from . import _known, _threads

_has_telemetry_thread = False


@cache
def let_children_exit() -> None:
    os.register_at_fork(before=_look_for_telemetry, after_in_child=_skip_inherited_exit_handlers)


def is_telemetry(thread: _threads.Thread) -> bool:
    """A session's threads come straight from `pthread_create`."""
    package = _known.package_of(thread.library or "") if thread.is_std_thread else None
    return package is not None and package.name == "onnxruntime"


def _look_for_telemetry() -> None:
    global _has_telemetry_thread
    if "onnxruntime" in sys.modules:
        with contextlib.suppress(OSError):
            _has_telemetry_thread = any(map(is_telemetry, _threads.native()))


def _skip_inherited_exit_handlers() -> None:
    libc = ctypes.CDLL(None)
    if _has_telemetry_thread and hasattr(libc, "on_exit"):
        # The last to be registered runs first, after Python's own shutdown. `on_exit` passes the
        # exit status as the first argument.
        libc.on_exit(libc._exit, None)
        libc["__cxa_atexit"](libc.fflush, None, None)
