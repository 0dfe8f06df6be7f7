"""`protect()`."""

from __future__ import annotations

import ctypes
import os

from . import _fork_hooks, _load_hooks, _loader, _native, _onnxruntime, _pthreadpool, _runtimes
from ._dependencies import Resolver
from ._elf import read_elf
from ._losses import describe_unpausable
from ._warning import warn

_DEFAULTS = {
    # joblib and scikit-learn turn off LLVM's and Intel's fork handlers if it is unset.
    "KMP_INIT_AT_FORK": "TRUE",
    # A child hangs as it exits, waiting for onnxruntime's telemetry thread.
    "ORT_DISABLE_TELEMETRY": "1",
}
# A larger file's full symbol table is slow to search. Its threads are still named at a fork.
_LARGEST_TO_SEARCH = 16 << 20


def protect(*, strict: bool = False) -> None:
    """Has forked children keep the threads that can be kept, and names those that cannot.

    - Every copy of GNU OpenMP, loaded now or later, is paused before each fork.
    - Libraries that load later and import pthreadpool's symbols get forkpool's.
    - The idle threads of OpenCV and of forkpool are stopped before each fork.
    - `KMP_INIT_AT_FORK=TRUE` and `ORT_DISABLE_TELEMETRY=1` are set, unless they have a value.
    - Each other library whose threads a child will lack is named once, by a `ForkWarning`.

    Call it before importing what it is to cover. Calling it again does nothing, except that it can
    turn `strict` on. Then each `os.fork()` that would lose threads raises the `ForkWarning`, and
    makes no child. That is for tests: it cannot be turned off, and it slows Python's audited calls.
    If an unknown library has fork handlers, a trial fork shows whether they stop its threads.

    Threads are told apart with glibc on x86-64 and aarch64; elsewhere a warning gives their name.
    A fork from C runs none of Python's hooks, so it only pauses OpenMP and forkpool's threads.

    Raises `OSError` if /proc is not mounted.
    """
    if not _runtimes.is_protected:
        _protect()
    if strict:
        _fork_hooks.refuse_losses()


def _protect() -> None:
    # A preloaded copy serves, since a second one would be a second implementation.
    ours = next(iter(_native.loaded_copies()), _native.BUNDLED)
    others = [path for path in _loader.loaded().paths if path != ours]
    rivals = list(filter(_pthreadpool.exports_a_copy, others))
    resolver = Resolver()
    replaces = not rivals and resolver.can_resolve(ours)
    library = ctypes.CDLL(ours, mode=os.RTLD_GLOBAL if replaces else os.RTLD_LOCAL)
    if library.forkpool_openmp_pause_before_fork() != 0:
        raise OSError("forkpool cannot read /proc/self/maps, where it finds the copies of OpenMP")
    library.forkpool_set_lock_elision(1)
    library.forkpool_stop_idle_threads_before_fork()
    if replaces:
        _load_hooks.install(_pthreadpool.Bindings(ours, resolver))
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    _fork_hooks.install(library)
    _onnxruntime.let_children_exit()
    _runtimes.is_protected = True

    for path, message in _native.unpausable(library).items():
        _fork_hooks.named.add(message)
        warn(describe_unpausable(path, message))
    if not rivals and not replaces:
        warn("The dynamic loader cannot be run here, so no library's pthreadpool is replaced.")
    for path in rivals:
        if not _pthreadpool.is_bound_to_forkpool(path):
            warn(
                f"{path} is already loaded with its own pthreadpool, so no library's copy is "
                "replaced. A forked child may hang in them. "
                "Call forkpool.protect() before importing it."
            )
    for path in others:
        if read_elf(path).size <= _LARGEST_TO_SEARCH and _pthreadpool.has_hidden_copy(path):
            warn(
                f"{path} is left with its own pthreadpool, which it hides. A forked child may hang."
            )
