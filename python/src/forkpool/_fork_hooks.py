"""What `protect()` does around each of Python's forks.

Python runs these before any C library's fork handler has taken its locks, and a call through
ctypes releases the GIL. So threads that need either to end can be joined here.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import threading
from functools import cache
from types import FrameType

from . import _opencv, _threads
from ._losses import Loss, harmful_losses, predict_losses
from ._warning import ForkWarning, warn

# The functions, of subprocess, gevent, os and asyncio, whose child only runs another program.
_SPAWNERS = {"_execute_child", "_spawnvef", "create_subprocess_exec", "create_subprocess_shell"}
# Enough for our own frame, and for a wrapper around `os.fork`.
_SPAWNER_DEPTH = 5

named: set[str] = set()
"""The keys of the losses that this process, or an ancestor, has warned of."""


class _Fork(threading.local):
    """What this thread's fork has left to do."""

    opencv_threads: int | None = None
    losses: tuple[Loss, ...] = ()


_fork = _Fork()


def install(library: ctypes.CDLL) -> None:
    # A preloaded library may be from a release without it. That one pauses in its own handler.
    pause_openmp = getattr(library, "forkpool_openmp_pause_now", lambda: 0)

    def before() -> None:
        _fork.opencv_threads, _fork.losses = None, ()
        pause_openmp()
        # A fork must work with no free descriptor.
        with contextlib.suppress(OSError):
            if not _only_runs_a_program():
                _fork.opencv_threads = _opencv.pause()
                _fork.losses = tuple(predict_losses(skip=named))
                named.update(loss.key for loss in _fork.losses)

    os.register_at_fork(before=before, after_in_parent=_in_parent, after_in_child=_in_child)


def _in_parent() -> None:
    _opencv.resume(_fork.opencv_threads, is_child=False)
    for loss in _fork.losses:
        # Only now does it show whether a library's own fork handler stops its threads.
        if loss.threads and not any(map(_threads.is_alive, loss.threads)):
            named.discard(loss.key)
        else:
            warn(loss.message)


def _in_child() -> None:
    _opencv.resume(_fork.opencv_threads, is_child=True)


@cache
def refuse_losses() -> None:
    """Python ignores what a fork hook raises, but not what an audit hook does."""

    def audit(event: str, _arguments: tuple[object, ...]) -> None:
        if event in ("os.fork", "os.forkpty") and not _only_runs_a_program():
            messages = [loss.message for loss in harmful_losses()]
            if messages:
                raise ForkWarning("\n".join(messages))

    sys.addaudithook(audit)


def _only_runs_a_program() -> bool:
    frame: FrameType | None = sys._getframe(1)
    for _ in range(_SPAWNER_DEPTH):
        if frame and frame.f_code.co_name in _SPAWNERS:
            return True
        frame = frame and frame.f_back
    return False
