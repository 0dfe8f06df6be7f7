"""What the dynamic loader has loaded."""

from __future__ import annotations

import bisect
import ctypes
import os
import re
from typing import NamedTuple

from ._memory import read_words

_dlopen = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int)(
    ("dlopen", ctypes.CDLL(None))
)
_dlclose = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(("dlclose", ctypes.CDLL(None)))


class _LinkMap(ctypes.Structure):
    """What a handle from `dlopen` points to."""

    _fields_ = (("base", ctypes.c_size_t), ("name", ctypes.c_char_p), ("dynamic", ctypes.c_size_t))


class _Mapping(NamedTuple):
    start: int
    end: int
    path: str


class Libraries:
    """The files that have code mapped: the libraries, and the program.

    This reads /proc, because a Python callback from `dl_iterate_phdr` would wait for the GIL while
    it holds the loader's lock.
    """

    def __init__(self) -> None:
        mappings = []
        with_code: dict[str, None] = {}
        with open("/proc/self/maps", "rb") as maps:
            for line in maps:
                addresses, access, *_, name = line.rstrip(b"\n").split(maxsplit=5)
                if name.startswith(b"/"):
                    start, end = (int(address, 16) for address in addresses.split(b"-"))
                    path = os.fsdecode(name.removesuffix(b" (deleted)"))
                    mappings.append(_Mapping(start, end, path))
                    if access == b"r-xp":
                        with_code[path] = None
        self.paths = list(with_code)
        self._mappings = [it for it in mappings if it.path in with_code]

    def at(self, address: int) -> str | None:
        """The one whose code or data holds this address."""
        after = bisect.bisect(self._mappings, (address + 1,))
        mapping = self._mappings[after - 1] if after else None
        return mapping.path if mapping and address < mapping.end else None


_last_search: tuple[bytes, Libraries] | None = None


def loaded() -> Libraries:
    """A search takes milliseconds, so it is repeated only when the size of their code changes."""
    global _last_search
    with open("/proc/self/status", "rb") as status:
        size = re.search(rb"\nVmLib:\s*([1-9]\d*)", status.read())
    if size is None:
        return Libraries()
    if _last_search is None or _last_search[0] != size[1]:
        _last_search = size[1], Libraries()
    return _last_search[1]


def handle(path: str) -> ctypes.CDLL | None:
    """The library, if it is loaded already. It then stays loaded."""
    try:
        return ctypes.CDLL(path, mode=os.RTLD_NOLOAD)
    except OSError:
        return None


def _link_map(name: str) -> tuple[int, str, int] | None:
    opened = _dlopen(os.fsencode(name), os.RTLD_NOLOAD | os.RTLD_LAZY)
    if opened is None:
        return None
    entry = _LinkMap.from_address(opened)
    fields = entry.base, os.fsdecode(entry.name), entry.dynamic
    _dlclose(opened)
    return fields


def find_loaded(name: str) -> str | None:
    """The file of the loaded library that the loader would reuse for this name."""
    if (entry := _link_map(name)) is None:
        return None
    _, path, dynamic_section = entry
    # A relative path may date from another working directory.
    return os.path.realpath(path) if os.path.isabs(path) else loaded().at(dynamic_section)


def read_pointer(path: str, offset: int) -> int:
    """The address that the loader wrote at this offset in a library, or 0 if it cannot be read."""
    entry = _link_map(path)
    return sum(read_words(entry[0] + offset, 1)) if entry else 0
