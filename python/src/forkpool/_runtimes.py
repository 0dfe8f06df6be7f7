"""Which thread runtimes a loaded library holds, and whether each survives a fork."""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from . import _known, _native, _pthreadpool
from ._elf import Elf, read_elf
from ._known import Survival


class Finding(NamedTuple):
    kind: str
    survival: Survival
    detail: str


GNU_OPENMP, PTHREADPOOL = "GNU OpenMP", "pthreadpool"
UNKNOWN = Finding("unknown", "unknown", "it can start threads of its own")
NUMBA_ON_OPENMP = Finding(
    "numba on OpenMP",
    "no",
    "numba kills a child that uses it; set NUMBA_THREADING_LAYER to workqueue or tbb",
)

_CALL_PROTECT = "call forkpool.protect() first"
# These start threads only on behalf of other code.
_SYSTEM = re.compile(r"(libc|libpthread|librt|libstdc\+\+|libc\+\+|libgfortran)[.-]")
_STD_THREAD_START = "_ZNSt6thread15_M_start_thread"
# A search for constants reads the whole file, which takes a second for torch's.
_LARGEST_TO_SEARCH = 128 << 20
# How LLVM's runtime spells "false". Of the words it takes any beginning.
_FALSE = re.compile(r"\s*(f|of|n|0|\.f|disabled)", re.IGNORECASE)

_getenv = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.c_char_p)(("getenv", ctypes.CDLL(None)))

is_protected = False
"""Whether Python's forks run our hooks."""


def examine(path: str) -> Iterator[Finding]:
    """The surest come first."""
    elf = read_elf(path)
    is_recognised = False
    for finding in _by_symbols(elf):
        is_recognised = True
        yield finding
    if not _starts_threads(elf) or is_python(path) or _SYSTEM.match(os.path.basename(path)):
        return

    has_forkpool = elf.exports("forkpool_global") or elf.exports("forkpool_extension_thread_count")
    package = _known.package_of(path)
    if package and not is_recognised and not _has_our_rayon(elf, package):
        yield _from_table(package)
        return
    may_search = has_forkpool or elf.size <= _LARGEST_TO_SEARCH
    if may_search and not has_forkpool and elf.has_constant(b"FORKPOOL_NUM_THREADS"):
        is_recognised = True
        yield Finding("forkpool", "yes", "an extension that threadpoolctl cannot see")
    if may_search and _has_original_rayon(elf):
        yield Finding(
            "rayon",
            "no",
            "a child that uses it may hang; use it only after the fork, "
            "or build it with forkpool's rayon-core",
        )
    elif not is_recognised:
        yield UNKNOWN


def is_python(path: str) -> bool:
    return os.path.basename(path).startswith("libpython") or path == os.readlink("/proc/self/exe")


def is_libgomp(path: str) -> bool:
    """Whether it is a copy that the C library looks after."""
    name = os.path.basename(path)
    is_named = name.startswith("libgomp") and not name.startswith("libgomp-plugin")
    return is_named and not read_elf(path).exports("__kmpc_fork_call")


def may_stop_its_threads(path: str) -> bool:
    """Whether a library of which we know nothing else has fork handlers."""
    return _has_fork_handlers(read_elf(path)) and all(it.survival != "no" for it in examine(path))


def _has_original_rayon(elf: Elf) -> bool:
    # Only our rayon-core reads the second variable.
    if not elf.has_constant(b"RAYON_NUM_THREADS") or elf.has_constant(b"FORKPOOL_CALLER_WORKS"):
        return False
    # Our invoker sets the first for its workers, but not this older one.
    return not elf.has_constant(b"FORKPOOL_WORKER") or elf.has_constant(b"RAYON_RS_NUM_CPUS")


def _has_our_rayon(elf: Elf, package: _known.Package) -> bool:
    """Whether a package that we know has been built again, with our rayon-core."""
    return package.runtime == "rayon" and elf.has_constant(b"FORKPOOL_CALLER_WORKS")


def _from_table(package: _known.Package) -> Finding:
    outcome = package.protected if is_protected else package.unprotected
    source = f"run with {package.name} {package.version}"
    if outcome == _known.WORKS:
        return Finding(package.runtime, "yes", source)
    remedy = _CALL_PROTECT if package.protected == _known.WORKS else package.remedy
    return Finding(package.runtime, "no", f"a child that uses it {outcome} ({source}); {remedy}")


def _by_symbols(elf: Elf) -> Iterator[Finding]:
    name = os.path.basename(elf.path)
    if elf.exports("__kmpc_fork_call"):
        yield Finding("LLVM or Intel OpenMP", *_llvm_openmp())
    elif is_libgomp(elf.path):
        yield Finding(GNU_OPENMP, *_gnu_openmp(elf))
    elif elf.exports("GOMP_parallel"):
        yield Finding(
            GNU_OPENMP,
            "no",
            "a child that uses it may hang, since a static or renamed copy is not paused; "
            "use it only after the fork",
        )
    elif name.startswith("omppool") and elf.imports("GOMP_"):
        yield NUMBA_ON_OPENMP
    elif name.startswith(("libtbb.", "libtbb-")):
        yield Finding("oneTBB", "unknown", "forkpool does nothing for it")

    if elf.exports("blas_thread_shutdown_") and elf.imports("pthread_create"):
        if _has_fork_handlers(elf):
            yield Finding("OpenBLAS", "yes", "it has fork handlers")
        else:
            yield Finding("OpenBLAS", "unknown", "it has no fork handlers")

    if elf.exports("forkpool_global"):
        yield Finding("forkpool", "yes", "the C library, in place of pthreadpool")
        return
    if elf.exports("forkpool_extension_thread_count"):
        yield Finding("forkpool", "yes", "an extension that threadpoolctl can limit")
    if _pthreadpool.usage(elf.path).exported:
        yield Finding(PTHREADPOOL, *_exported_pthreadpool(elf))
    elif not _known.package_of(elf.path) and _pthreadpool.has_hidden_copy(elf.path):
        yield Finding(PTHREADPOOL, "unknown", "a hidden copy, which forkpool cannot replace")


def _llvm_openmp() -> tuple[Survival, str]:
    if not _FALSE.match(os.fsdecode(_getenv(b"KMP_INIT_AT_FORK") or b"")):
        return "yes", "it has fork handlers"
    return "no", (
        "a child that uses it hangs or crashes, since KMP_INIT_AT_FORK turns its fork handlers "
        f"off, as importing joblib or scikit-learn does; set that to TRUE, or {_CALL_PROTECT}"
    )


def _gnu_openmp(elf: Elf) -> tuple[Survival, str]:
    is_old = elf.is_readable and not elf.exports("omp_pause_resource_all")
    library = _native.pausing_openmp()
    if library is None:
        upgrade = "too old to be paused; upgrade its package, or set LD_PRELOAD=libgomp.so.1"
        return "no", f"{upgrade}, and {_CALL_PROTECT}" if is_old else _CALL_PROTECT
    if message := _native.unpausable(library).get(elf.path):
        return "no", message.replace(elf.path, "it", 1)
    if is_old:
        return "unknown", "too old to be paused, but unused so far: a newer copy comes first"
    return "yes", "paused before each fork"


def _exported_pthreadpool(elf: Elf) -> tuple[Survival, str]:
    if _pthreadpool.is_bound_to_forkpool(elf.path):
        return "yes", "its calls go to forkpool's"
    if _has_fork_handlers(elf):
        return "unknown", "its own copy, in a library that has fork handlers"
    return "no", (
        f"its own copy, in which a child hangs; {_CALL_PROTECT}, unless that left it alone"
    )


def _starts_threads(elf: Elf) -> bool:
    return any(map(elf.imports, ("pthread_create", "thrd_create", _STD_THREAD_START)))


def _has_fork_handlers(elf: Elf) -> bool:
    return elf.imports("__register_atfork") or elf.imports("pthread_atfork")
