"""Reads this process's memory through the kernel, so that a wrong address is no crash."""

from __future__ import annotations

import ctypes
import os

_Span = ctypes.c_size_t * 2
_process_vm_readv = ctypes.PyDLL(None).process_vm_readv
_process_vm_readv.restype = ctypes.c_ssize_t
_process_vm_readv.argtypes = (ctypes.c_int, *(_Span, ctypes.c_ulong) * 2, ctypes.c_ulong)


def read_words(address: int, count: int) -> list[int]:
    """The pointers at `address`, or as many of them as can be read."""
    words = (ctypes.c_size_t * count)()
    size = ctypes.sizeof(words)
    target, source = _Span(ctypes.addressof(words), size), _Span(address, size)
    if _process_vm_readv(os.getpid(), target, 1, source, 1, 0) == size:
        return list(words)
    # A sandbox may forbid that call. This file is not the first choice, since setuid closes it.
    try:
        with open("/proc/self/mem", "rb", buffering=0) as memory:
            memory.seek(address)
            return words[: memory.readinto(words) * count // size]
    except (OSError, OverflowError, ValueError):
        return []
