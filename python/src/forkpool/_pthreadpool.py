"""Decides which libraries get forkpool's pthreadpool, so that no handle crosses to another.

Once our library is in the global scope, the loader binds each later use of a `pthreadpool_` symbol
to it. That is safe only if every use in a library is bound that way, and we have every function.
"""

from __future__ import annotations

import os
import re
from functools import cache
from typing import NamedTuple

from . import _deep_binding, _loader
from ._dependencies import Resolver
from ._elf import Elf, read_elf

_PREFIX = "pthreadpool_"
_SONAME = "libpthreadpool.so.0"
_CREATE = {"pthreadpool_create", "pthreadpool_create_v2"}
# Only the original's public functions call these, though some builds export them.
_INTERNAL = re.compile(r"pthreadpool_((de)?allocate|parallelize|thread_\w+|\w+_fastpath)")


class Usage(NamedTuple):
    """The pthreadpool functions in one library."""

    exported: frozenset[str]
    bound: dict[str, int]
    """Those that it calls through the loader, each with the offset of its address."""


def usage(path: str) -> Usage:
    return _usage(read_elf(path))


@cache
def _usage(elf: Elf) -> Usage:
    dynamic = [it for it in elf.dynamic_symbols(_PREFIX) if not _INTERNAL.fullmatch(it.name)]
    return Usage(
        exported=frozenset(it.name for it in dynamic if it.is_defined),
        bound=elf.relocations(dynamic),
    )


def _private(path: str) -> set[str]:
    """The functions that a library defines and calls directly, as far as its symbol tables show."""
    elf = read_elf(path)
    symbols = elf.dynamic_symbols(_PREFIX) + elf.static_symbols(_PREFIX)
    return {it.name for it in symbols if it.is_defined and it.is_local}


def exports_a_copy(path: str) -> bool:
    """Whether a loaded library does. If its file is gone, the loader still knows."""
    if read_elf(path).is_readable:
        return bool(usage(path).exported)
    library = _loader.handle(path)
    return any(hasattr(library, it) for it in _CREATE)


def _is_only_pthreadpool(path: str) -> bool:
    """Whether the library holds no client, and so may have no calls of its own to bind."""
    return os.path.basename(path).startswith("libpthreadpool")


def has_hidden_copy(path: str) -> bool:
    """Whether a library that exports no pthreadpool has one in its full symbol table."""
    return not any(usage(path)) and not _CREATE.isdisjoint(_private(path))


class Verdict(NamedTuple):
    """How a library is to be loaded."""

    substitute: str | None = None
    """Our library, if this is a file whose clients the loader will give ours instead."""
    must_keep_own: bool = False
    """Whether it has to be kept from binding to ours."""
    warnings: tuple[str, ...] = ()


class Bindings:
    """Judges each library that is about to load, while ours is in the global scope."""

    def __init__(self, ours: str, resolver: Resolver) -> None:
        self._ours = ours
        self._resolver = resolver
        self._functions = usage(ours).exported
        self._uses_ours = {ours}
        self._keeps_its_own: set[str] = set()

    def replaces(self, name: str, function: str) -> bool:
        """Whether a library's calls of `function` go to ours, though it has one of its own."""
        if function not in self._functions:
            return False
        group = self._resolver.resolve(name).paths
        return any(it in self._uses_ours and function in usage(it).exported for it in group)

    def judge(self, name: str) -> Verdict:
        """Raises `OSError` if `dlopen(name)` must be kept from binding to ours, and cannot be."""
        group, missing = self._resolver.resolve(name)
        if group and read_elf(group[0]).soname == _SONAME:
            return Verdict(substitute=self._ours)
        users = [it for it in group if usage(it).exported or usage(it).bound]
        new = [it for it in users if it not in self._uses_ours | self._keeps_its_own]
        bound = {function for library in users for function in usage(library).bound}
        obstacles = {it: why for it in new if (why := self._obstacle(it, bound))}
        if not obstacles and not missing and self._keeps_its_own.isdisjoint(users):
            self._uses_ours.update(new)
            return Verdict()

        if (new or missing) and not _deep_binding.prepare():
            raise OSError(
                f"{missing[0]}: cannot open shared object file: the loader finds none to read"
                if missing
                else f"{group[0]} has to keep its own pthreadpool, and would then miss this "
                "program's malloc. Import it before forkpool.protect()."
            )
        # A load with something missing most likely fails, and is judged afresh if it is repeated.
        if not missing:
            self._keeps_its_own.update(new)
        warnings = tuple(
            f"{library} is left with its own pthreadpool, because {why}. "
            "A forked child may hang in it."
            for library, why in obstacles.items()
            if not missing
        )
        return Verdict(must_keep_own=bool(new or missing), warnings=warnings)

    def _obstacle(self, path: str, bound_in_group: set[str]) -> str | None:
        """Why this library would bind to ours only in part, if it would."""
        exported, bound = usage(path)
        if missing := (exported | set(bound)) - self._functions:
            return f"forkpool lacks {min(missing)}"
        if direct := _private(path) & self._functions:
            return f"it calls its own {min(direct)} directly"
        if not exported:
            return None
        if read_elf(path).exports("forkpool_global"):
            return "it is another copy of forkpool's"
        if not _is_only_pthreadpool(path) and not set(bound) - _CREATE - {"pthreadpool_destroy"}:
            return "its calls do not go through the loader"
        if not bound_in_group & _CREATE:
            return "its handles are not made through the loader"
        return None


def is_bound_to_forkpool(path: str) -> bool:
    """Whether a loaded library's pthreadpool calls end in a copy of forkpool's."""
    libraries = _loader.loaded()
    ours = {it for it in libraries.paths if read_elf(it).exports("forkpool_global")}
    if path in ours or not ours:
        return path in ours
    callers = [path]
    if not usage(path).bound and _is_only_pthreadpool(path):
        callers = [it for it in libraries.paths if read_elf(path).soname in read_elf(it).needed]
    addresses = [_loader.read_pointer(it, at) for it in callers for at in usage(it).bound.values()]
    # Under lazy binding only the functions that have been called show where they lead.
    return any(libraries.at(address) in ours for address in addresses)
