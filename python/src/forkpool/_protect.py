"""`protect()`."""

from __future__ import annotations

import ctypes
import os

from . import _load_hooks, _loader, _native, _pthreadpool
from ._warning import warn

_is_protected = False


def protect() -> None:
    """Makes this process, and all that it forks, safe to fork. Calling it again does nothing.

    - Every copy of GNU OpenMP, loaded now or later, is paused before each fork.
    - Libraries that load later and import pthreadpool's symbols get forkpool's.
    - Idle forkpool threads are stopped before each fork.

    Call it before importing anything that uses pthreadpool. What cannot be covered is left alone,
    with a `ForkWarning` that names it. `status()` shows the outcome.

    Raises `OSError` if /proc is not mounted.
    """
    global _is_protected
    if _is_protected:
        return
    # A preloaded copy serves, since a second one would be a second implementation.
    ours = next(iter(_native.loaded_copies()), _native.BUNDLED)
    others = [library.path for library in _loader.loaded() if library.path != ours]
    rivals = [path for path in others if _pthreadpool.usage(path).exported]
    library = ctypes.CDLL(ours, mode=os.RTLD_LOCAL if rivals else os.RTLD_GLOBAL)
    if library.forkpool_openmp_pause_before_fork() != 0:
        raise OSError("forkpool cannot read /proc/self/maps, where it finds the copies of OpenMP")
    library.forkpool_set_lock_elision(1)
    library.forkpool_stop_idle_threads_before_fork()
    if not rivals:
        _load_hooks.install(_pthreadpool.Bindings(ours))
    _is_protected = True

    # Warnings come last, so that a filter which makes them errors leaves the rest in place.
    for message in _native.unpausable(library).values():
        warn(message)
    for path in rivals:
        if not _pthreadpool.is_bound_to_forkpool(path):
            warn(
                f"{path} is already loaded with its own pthreadpool, so no library's copy is "
                "replaced. A forked child may hang in them. "
                "Call forkpool.protect() before importing it."
            )
    for path in filter(_pthreadpool.has_hidden_copy, others):
        warn(f"{path} is left with its own pthreadpool, which it hides. A forked child may hang.")
