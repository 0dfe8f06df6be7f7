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
from ._elf import open_elf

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
    private: frozenset[str]
    """Those that it defines and calls directly, as far as its symbol tables show."""


@cache
def usage(path: str) -> Usage:
    with open_elf(path) as elf:
        dynamic = [it for it in elf.dynamic_symbols(_PREFIX) if not _INTERNAL.fullmatch(it.name)]
        symbols = dynamic + elf.static_symbols(_PREFIX) if dynamic else []
        return Usage(
            exported=frozenset(it.name for it in dynamic if it.is_defined),
            bound=elf.relocations(dynamic),
            private=frozenset(it.name for it in symbols if it.is_defined and it.is_local),
        )


def _is_only_pthreadpool(path: str) -> bool:
    """Whether the library holds no client, and so may have no calls of its own to bind."""
    return os.path.basename(path).startswith("libpthreadpool")


def has_hidden_copy(path: str) -> bool:
    """Whether a library that exports no pthreadpool shows signs of holding one."""
    if usage(path).exported or usage(path).bound:
        return False
    with open_elf(path) as elf:
        if any(it.name in _CREATE and it.is_defined for it in elf.static_symbols(_PREFIX)):
            return True
        # XNNPACK cannot be built without it.
        return elf.imports("pthread_create") and elf.has_constant(b"XNNPACK")


class Bindings:
    """Judges each library that is about to load, while ours is in the global scope."""

    def __init__(self, ours: str) -> None:
        self._ours = ours
        self._functions = usage(ours).exported
        self._by_soname = {_SONAME: ours}
        self._uses_ours = {ours}
        self._keeps_its_own: set[str] = set()

    def substitute(self, name: str) -> str | None:
        """Our library, if `name` is a file whose clients the loader will give ours instead."""
        path = _loader.locate(name)
        is_original = path and _loader.links(path).soname == _SONAME
        return self._ours if is_original else None

    def replaces(self, name: str, function: str) -> bool:
        """Whether a library's calls of `function` go to ours, though it has one of its own."""
        if function not in self._functions:
            return False
        path = self._by_soname.get(name) or _loader.locate(name)
        group = _loader.with_dependencies(path, self._by_soname) if path else []
        return any(it in self._uses_ours and function in usage(it).exported for it in group)

    def judge(self, name: str) -> tuple[bool, list[str]]:
        """Whether `dlopen(name)` must be kept from binding to ours, and what to tell the user.

        Raises `OSError` if it must be, and cannot.
        """
        path = self._by_soname.get(name) or _loader.locate(name)
        if path is None or path in self._uses_ours:
            return False, []
        group = _loader.with_dependencies(path, self._by_soname)
        users = [it for it in group if usage(it).exported or usage(it).bound]
        new = [it for it in users if it not in self._uses_ours | self._keeps_its_own]
        bound = {function for library in users for function in usage(library).bound}
        obstacles = {it: why for it in new if (why := self._obstacle(it, bound))}
        if not obstacles and self._keeps_its_own.isdisjoint(users):
            self._uses_ours.update(new)
            return False, []

        if new:
            _deep_binding.prepare(path)
        self._keeps_its_own.update(new)
        for library in new:
            if soname := _loader.links(library).soname:
                self._by_soname.setdefault(soname, library)
        return bool(new), [
            f"{library} is left with its own pthreadpool, because {why}. "
            "A forked child may hang in it."
            for library, why in obstacles.items()
        ]

    def _obstacle(self, path: str, bound_in_group: set[str]) -> str | None:
        """Why this library would bind to ours only in part, if it would."""
        exported, bound, private = usage(path)
        if missing := (exported | set(bound)) - self._functions:
            return f"forkpool lacks {min(missing)}"
        if direct := private & self._functions:
            return f"it calls its own {min(direct)} directly"
        if not exported:
            return None
        if _loader.exports(path, "forkpool_global"):
            return "it is another copy of forkpool's"
        if not _is_only_pthreadpool(path) and not set(bound) - _CREATE - {"pthreadpool_destroy"}:
            return "its calls do not go through the loader"
        if not bound_in_group & _CREATE:
            return "its handles are not made through the loader"
        return None


def is_bound_to_forkpool(path: str) -> bool:
    """Whether a loaded library's pthreadpool calls end in a copy of forkpool's."""
    libraries = _loader.loaded()
    ours = [it for it in libraries if _loader.exports(it.path, "forkpool_global")]
    if any(it.path == path for it in ours):
        return True
    callers = [path]
    if not usage(path).bound and _is_only_pthreadpool(path):
        soname = _loader.links(path).soname
        callers = [it.path for it in libraries if soname in _loader.links(it.path).needed]
    addresses = [_loader.read_pointer(it, at) for it in callers for at in usage(it).bound.values()]
    # Under lazy binding only the functions that have been called show where they lead.
    return any(it.start <= address < it.end for it in ours for address in addresses)
