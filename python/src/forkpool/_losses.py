"""What a child would lack if this thread forked now."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from collections.abc import Container
from typing import NamedTuple

from . import _known, _loader, _local, _native, _opencv, _runtimes, _threads
from ._packages import Owners
from ._threads import Thread

_REMEDY = (
    "use it only after the fork, make its objects in a forkpool.ForkLocal, "
    "or start workers with spawn or forkserver"
)


class Loss(NamedTuple):
    key: str
    """The same at each fork, so that it is named once."""
    library: str
    message: str
    threads: frozenset[int] = frozenset()
    is_harmful: bool = True
    """False for a libgomp that cannot be paused, but has no threads yet."""


def predict_losses(skip: Container[str] = ()) -> list[Loss]:
    """One for each library, or each package that we know, but for those whose key is in `skip`."""
    by_library: dict[str, list[Thread]] = {}
    for thread in _threads.native():
        # jemalloc's handlers let a child do without these.
        if thread.name != "jemalloc_bg_thd":
            by_library.setdefault(thread.library or "", []).append(thread)

    losses: dict[str, Loss] = {}
    if pausing := _native.pausing_openmp():
        for path, message in _native.unpausable(pausing).items():
            if message not in skip:
                is_harmful = path in by_library
                text = describe_unpausable(path, message)
                losses[message] = Loss(message, path, text, is_harmful=is_harmful)
        # The idle threads of threads other than this one are of no use to a child.
        by_library = {it: by_library[it] for it in by_library if not _runtimes.is_libgomp(it)}

    layer = _numba_layer()
    if layer == "omp" and "numba" not in skip:
        path = os.path.realpath(sys.modules["numba.np.ufunc.omppool"].__file__ or "")
        if _runtimes.NUMBA_ON_OPENMP in _runtimes.examine(path):
            message = f"numba is running on GNU OpenMP: {_runtimes.NUMBA_ON_OPENMP.detail}."
            losses["numba"] = Loss("numba", path, message)

    for path, threads in by_library.items():
        package = _known.package_of(path)
        key = package.name if package else path
        if package and package.fork_local:
            threads = [it for it in threads if it.id not in _local.remade_threads]
        # numba's fork handlers stop oneTBB.
        is_stopped = layer == "tbb" and os.path.basename(path).startswith("libtbb")
        if not threads or is_stopped or key in skip or key in losses:
            continue
        if fate := _fate(path):
            owner = _describe(path) if path else f"{threads[0].name!r}, whose library is not known"
            message = f"A forked child lacks the threads of {owner}: {fate}."
            losses[key] = Loss(key, path or owner, message, frozenset(it.id for it in threads))
    return list(losses.values())


def harmful_losses() -> list[Loss]:
    """Those for which a fork is refused, or a check fails."""
    losses = [it for it in predict_losses() if it.is_harmful]
    if losses and all(it.threads and _runtimes.may_stop_its_threads(it.library) for it in losses):
        _run_fork_handlers()
        losses = [it for it in losses if any(map(_threads.is_alive, it.threads))]
    return losses


def _run_fork_handlers() -> None:
    """Forks from C, which runs none of Python's hooks. The child ends at once."""
    libc = ctypes.PyDLL(None)
    fork, leave = libc.fork, libc._exit
    if (child := fork()) == 0:
        leave(0)
    elif child > 0:
        # The program's own handler of SIGCHLD may reap it first.
        with contextlib.suppress(ChildProcessError):
            os.waitpid(child, 0)


def describe_unpausable(path: str, message: str) -> str:
    packages = Owners(_loader.loaded().paths).packages(path)
    return f"{', '.join(packages)}: {message}" if packages else message


def _describe(path: str) -> str:
    packages = Owners(_loader.loaded().paths).packages(path)
    if package := _known.package_of(path):
        # The distribution may go by another name, as OpenCV's do.
        packages = tuple(dict.fromkeys((package.name, *packages[:1])))
    return f"{packages[0]} ({', '.join((*packages[1:], path))})" if packages else path


def _fate(path: str) -> str | None:
    """What a child meets in this library, and the remedy, unless its threads come back."""
    if path and _runtimes.is_python(path):
        return None
    if _opencv.holds(path) and _runtimes.is_protected and (obstacle := _opencv.obstacle()):
        return obstacle
    # Threads that a library starts while it uses our pthreadpool are for something else.
    findings = [
        it
        for it in (_runtimes.examine(path) if path else ())
        if (it.kind, it.survival) != (_runtimes.PTHREADPOOL, "yes")
    ]
    if lost := [it.detail for it in findings if it.survival == "no"]:
        return lost[0]
    if findings and all(it.survival == "yes" for it in findings):
        return None
    return f"a child that uses it may hang, crash or run on one thread; {_REMEDY}"


def _numba_layer() -> str | None:
    try:
        return str(sys.modules["numba"].threading_layer())
    # It is not imported, or has run nothing in parallel.
    except (KeyError, AttributeError, ValueError):
        return None
