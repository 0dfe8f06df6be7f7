"""Loading a library so that it and its dependencies prefer their own symbols to global ones.

That keeps it from our pthreadpool, but also from whatever else the program has put in place of the
C library's own symbols.
"""

from __future__ import annotations

import ctypes
import os

from . import _loader

# musl lacks it.
FLAG: int = getattr(os, "RTLD_DEEPBIND", 0)

_environments: list[ctypes.Array[ctypes.c_void_p]] = []


def prepare() -> bool:
    """Makes it safe to load with `FLAG`. That cannot be done if the program has its own malloc."""
    program, libc = ctypes.CDLL(None), _loader.handle("libc.so.6")
    if libc is None:
        return True
    in_use, own = (ctypes.cast(it.malloc, ctypes.c_void_p).value for it in (program, libc))
    if in_use == own:
        _fill_environ(program, libc)
    return in_use == own


def _fill_environ(program: ctypes.CDLL, libc: ctypes.CDLL) -> None:
    """Fills the C library's `environ`, which stays null in a program that has its own."""
    in_use, own = (ctypes.POINTER(ctypes.c_void_p).in_dll(it, "environ") for it in (program, libc))
    if ctypes.addressof(in_use) == ctypes.addressof(own):
        return
    entries: list[int | None] = []
    while in_use and (entry := in_use[len(entries)]):
        entries.append(entry)
    # The C library never frees an entry, but it does move the array.
    _environments.append((ctypes.c_void_p * (len(entries) + 1))(*entries))
    ctypes.c_void_p.in_dll(libc, "environ").value = ctypes.addressof(_environments[-1])
