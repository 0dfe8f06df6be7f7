"""`status()`: the thread runtimes in this process, and whether each survives a fork."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from . import _loader, _native, _pthreadpool
from ._elf import Elf, open_elf
from ._packages import STANDARD_LIBRARY, Owners

Survival = Literal["yes", "no", "unknown"]
_Finding = tuple[str, Survival, str]

_CALL_PROTECT = "call forkpool.protect() first"
# These start threads only on behalf of other code.
_SYSTEM = re.compile(
    r"(libc|libpthread|librt|libstdc\+\+|libc\+\+|libgfortran|libpython[\d.a-z]*)[.-]"
)
_MOST_UNKNOWN_ROWS = 3
_STD_THREAD_START = "_ZNSt6thread15_M_start_thread"


@dataclass(frozen=True)
class Runtime:
    """One thread runtime, in one library."""

    kind: str
    """Such as "GNU OpenMP" or "pthreadpool". It is "unknown" for other code that starts threads."""
    path: str
    packages: tuple[str, ...]
    """The package that holds the library, then those that link to it. Empty if none is known."""
    survives_fork: Survival
    """Whether a forked child can use it, with all its threads, after its parent has."""
    detail: str
    """The reason, or the remedy."""


class Status(list[Runtime]):
    """A list of runtimes that prints as a table."""

    def __str__(self) -> str:
        if not self:
            return "No thread runtime is loaded."
        rows = [("Runtime", "Library", "Package", "Survives a fork")]
        # A large package may bring dozens of unknown libraries, so alike ones share a row.
        groups: dict[tuple[str, str, str], list[str]] = {}
        for it in self:
            key = (it.kind, ", ".join(it.packages) or "unknown", f"{it.survives_fork}: {it.detail}")
            groups.setdefault(key, []).append(os.path.basename(it.path))
        for (kind, packages, verdict), names in groups.items():
            if kind == "unknown" and len(names) > _MOST_UNKNOWN_ROWS:
                names = [f"{names[0]} and {len(names) - 1} more"]
            rows += [(kind, name, packages, verdict) for name in names]
        widths = [max(map(len, column)) for column in zip(*rows)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def status() -> Status:
    """Lists each thread runtime that is loaded now. It changes nothing."""
    paths = [library.path for library in _loader.loaded()]
    owners = Owners(paths)
    openmp = _OpenMp()
    runtimes = Status()
    for path in paths:
        with open_elf(path) as elf:
            findings = list(_known_runtimes(path, elf, openmp))
            if not findings and _starts_threads(elf) and not _is_part_of_python(path, owners):
                findings = [("unknown", "unknown", "it can start threads of its own")]
        for kind, survival, detail in findings:
            runtimes.append(Runtime(kind, path, owners.packages(path), survival, detail))
    runtimes.sort(key=lambda it: (it.kind == "unknown", it.kind.lower(), it.path))
    return runtimes


class _OpenMp:
    """What the C library, if one is pausing OpenMP, says about the copies of libgomp."""

    def __init__(self) -> None:
        library = _native.pausing_openmp()
        self._unpausable = None if library is None else _native.unpausable(library)

    def examine(self, path: str, elf: Elf) -> tuple[Survival, str]:
        is_old = elf.is_readable and not elf.exports("omp_pause_resource_all")
        if self._unpausable is None:
            upgrade = "too old to be paused; upgrade its package, or set LD_PRELOAD=libgomp.so.1"
            return "no", f"{upgrade}, and {_CALL_PROTECT}" if is_old else _CALL_PROTECT
        if path in self._unpausable:
            return "no", self._unpausable[path].replace(path, "it", 1)
        if is_old:
            return "unknown", "too old to be paused, but unused so far: a newer copy comes first"
        return "yes", "paused before each fork"


def _starts_threads(elf: Elf) -> bool:
    return elf.imports("pthread_create") or elf.imports(_STD_THREAD_START)


def _is_part_of_python(path: str, owners: Owners) -> bool:
    return (
        path == os.path.realpath(sys.executable)
        or bool(_SYSTEM.match(os.path.basename(path)))
        or owners.packages(path) == (STANDARD_LIBRARY,)
    )


def _known_runtimes(path: str, elf: Elf, openmp: _OpenMp) -> Iterator[_Finding]:
    name = os.path.basename(path)
    if elf.exports("__kmpc_fork_call"):
        yield "LLVM or Intel OpenMP", "yes", "it has fork handlers"
    elif name.startswith("libgomp") and not name.startswith("libgomp-plugin"):
        yield ("GNU OpenMP", *openmp.examine(path, elf))
    elif elf.exports("GOMP_parallel"):
        yield "GNU OpenMP", "no", "linked statically or renamed, so it is not paused"
    elif name.startswith("omppool") and elf.imports("GOMP_"):
        yield (
            "numba on OpenMP",
            "no",
            "numba ends the child on purpose; use another threading layer",
        )
    elif name.startswith("libtbb."):
        yield "oneTBB", "unknown", "forkpool does nothing for it"

    if elf.exports("blas_thread_shutdown_") and elf.imports("pthread_create"):
        if _has_fork_handlers(elf):
            yield "OpenBLAS", "yes", "it has fork handlers"
        else:
            yield "OpenBLAS", "unknown", "it has no fork handlers"

    if elf.exports("forkpool_global"):
        yield "forkpool", "yes", "the C library, in place of pthreadpool"
    elif elf.exports("forkpool_extension_thread_count"):
        yield "forkpool", "yes", "an extension that threadpoolctl can limit"
    elif _starts_threads(elf) and elf.has_constant(b"FORKPOOL_NUM_THREADS"):
        yield "forkpool", "yes", "an extension that threadpoolctl cannot see"

    # Only our rayon-core reads the second variable.
    has_rayon = _starts_threads(elf) and elf.has_constant(b"RAYON_NUM_THREADS")
    if has_rayon and not elf.has_constant(b"FORKPOOL_CALLER_WORKS"):
        yield "rayon", "no", "build it with forkpool's rayon-core"
    if not elf.exports("forkpool_global"):
        yield from _other_pthreadpool(path, elf)


def _other_pthreadpool(path: str, elf: Elf) -> Iterator[_Finding]:
    if _pthreadpool.usage(path).exported:
        if _pthreadpool.is_bound_to_forkpool(path):
            yield "pthreadpool", "yes", "its calls go to forkpool's"
        elif _has_fork_handlers(elf):
            yield "pthreadpool", "unknown", "its own copy, in a library that has fork handlers"
        else:
            yield "pthreadpool", "no", f"its own copy; {_CALL_PROTECT}, unless that left it alone"
    elif _pthreadpool.has_hidden_copy(path):
        yield "pthreadpool", "unknown", "a hidden copy, which forkpool cannot replace"


def _has_fork_handlers(elf: Elf) -> bool:
    return elf.imports("__register_atfork") or elf.imports("pthread_atfork")
