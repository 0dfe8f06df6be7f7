"""What the dynamic loader has loaded, and what it would load."""

from __future__ import annotations

import ctypes
import os
import sys
import sysconfig
from functools import cache
from typing import NamedTuple

from ._elf import Links, open_elf


class Library(NamedTuple):
    """A loaded library, or the program."""

    path: str
    start: int
    end: int

    @property
    def name(self) -> str:
        return os.path.basename(self.path)


def loaded() -> list[Library]:
    """Every file that has code mapped.

    This reads /proc, because a Python callback from `dl_iterate_phdr` would wait for the GIL while
    it holds the loader's lock.
    """
    spans: dict[bytes, tuple[int, int]] = {}
    with_code = set()
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            addresses, access, *_, path = line.rstrip(b"\n").split(maxsplit=5)
            if path.startswith(b"/"):
                start, end = (int(address, 16) for address in addresses.split(b"-"))
                # A file may also be mapped as data, by this package among others.
                if access.endswith(b"p"):
                    spans[path] = (spans.get(path, (start, end))[0], end)
                if access == b"r-xp":
                    with_code.add(path)
    return [
        Library(os.fsdecode(path.removesuffix(b" (deleted)")), *span)
        for path, span in spans.items()
        if path in with_code
    ]


def handle(path: str, scope: int = os.RTLD_LOCAL) -> ctypes.CDLL | None:
    """The library, if it is loaded already."""
    try:
        return ctypes.CDLL(path, mode=os.RTLD_NOLOAD | scope)
    except OSError:
        return None


def read_pointer(path: str, offset: int) -> int:
    """The address that the loader wrote at this offset in a library, or 0 if it cannot be read."""
    library = handle(path)
    if library is None:
        return 0
    # A handle is the library's `link_map`, whose first field is its load address. The offset comes
    # from a file that may have been replaced, so the kernel does the reading.
    base = ctypes.c_size_t.from_address(library._handle).value
    try:
        with open("/proc/self/mem", "rb", buffering=0) as memory:
            return int.from_bytes(os.pread(memory.fileno(), 8, base + offset), sys.byteorder)
    except OSError:
        return 0


@cache
def exports(path: str, symbol: str) -> bool:
    """Whether this library defines `symbol`. Unlike `dlsym`, it ignores its dependencies."""
    with open_elf(path) as elf:
        return elf.exports(symbol)


@cache
def links(path: str) -> Links:
    with open_elf(path) as elf:
        return elf.links()


def locate(name: str, search_path: tuple[str, ...] = ()) -> str | None:
    """The file that `dlopen(name)` would most likely open. The loader's cache is not read."""
    triplet = sysconfig.get_config_var("MULTIARCH") or ""
    directories = (
        *search_path,
        *filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")),
        os.path.join(sys.base_prefix, "lib"),
        *("/usr/local/lib", f"/usr/lib/{triplet}", "/usr/lib64", "/usr/lib"),
    )
    candidates = [name] if "/" in name else (os.path.join(it, name) for it in directories)
    return next((os.path.realpath(path) for path in candidates if os.path.isfile(path)), None)


def with_dependencies(path: str, by_soname: dict[str, str]) -> list[str]:
    """`path`, and all that it needs. `by_soname` holds loaded libraries that will be reused."""
    inherited: dict[str, tuple[str, ...]] = {path: ()}
    found = [path]
    for library in found:
        origin = os.path.dirname(library)
        own = (
            directory.replace("${ORIGIN}", origin).replace("$ORIGIN", origin)
            for directory in links(library).search_path
        )
        search_path = (*own, *inherited[library])
        for name in links(library).needed:
            dependency = by_soname.get(name) or _locate_dependency(name, search_path)
            if dependency is not None and dependency not in inherited:
                inherited[dependency] = search_path
                found.append(dependency)
    return found


_locate_dependency = cache(locate)
