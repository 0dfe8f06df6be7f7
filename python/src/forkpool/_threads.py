"""Which library started each of this process's threads.

glibc keeps a thread's start routine in its descriptor, some way after the list that
`get_robust_list` points to. Unlike a stack pointer from /proc, that can be had while the thread is
running, and after `setuid`.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
import time
from typing import NamedTuple

from . import _loader
from ._memory import read_words

_SYS_GET_ROBUST_LIST = {"x86_64": 274, "aarch64": 100}.get(os.uname().machine)
# The start routine is about 850 bytes on. Nothing before it in this window points into a library.
_WINDOW_START, _WINDOW_WORDS = 640, 48
_LONGEST_START = 0.2
_PF_EXITING = 4

_syscall = ctypes.PyDLL(None).syscall


class Thread(NamedTuple):
    id: int
    name: str
    library: str | None
    """The one that holds its start routine, if that can be told."""
    is_std_thread: bool = False
    """Whether that library started it through C++'s `std::thread`."""


_seen: dict[int, Thread] = {}


def ids() -> set[int]:
    """The kernel's numbers for the threads, or none if /proc cannot be read."""
    try:
        return set(map(int, os.listdir("/proc/self/task")))
    except OSError:
        return set()


def is_alive(thread_id: int) -> bool:
    """A thread that has been joined stays in /proc for a moment, flagged as exiting."""
    try:
        with open(f"/proc/self/task/{thread_id}/stat", "rb") as stat:
            # The flags are the seventh field after the name, which is in parentheses.
            return not int(stat.read().rpartition(b")")[2].split()[6]) & _PF_EXITING
    except OSError as error:
        return not isinstance(error, (FileNotFoundError, ProcessLookupError))


def native() -> list[Thread]:
    """The threads other than this one, the main one, and those that Python knows of."""
    global _seen
    others = ids() - {os.getpid(), threading.get_native_id()}
    if others:
        others -= {it.native_id for it in threading.enumerate() if not _is_foreign(it)}
    deadline = time.monotonic() + _LONGEST_START
    threads = {}
    for thread_id in others:
        # The thread may end meanwhile.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            threads[thread_id] = _seen.get(thread_id) or _identify(thread_id, deadline)
    _seen = threads
    return list(threads.values())


def _is_foreign(thread: threading.Thread) -> bool:
    """Whether Python only knows of it because it once called back into Python."""
    return isinstance(thread, threading._DummyThread)


def _identify(thread_id: int, deadline: float) -> Thread:
    # A thread has no list until it first runs, nor while it ends.
    while (head := _robust_list(thread_id)) == 0 and time.monotonic() < deadline:
        time.sleep(0.001)
    with open(f"/proc/self/task/{thread_id}/comm", "rb") as comm:
        name = os.fsdecode(comm.read().rstrip(b"\n"))
    libraries = _loader.loaded()
    words = read_words(head + _WINDOW_START, _WINDOW_WORDS) if head else []
    for routine, argument in zip(words, words[1:]):
        if library := libraries.at(routine):
            if not os.path.basename(library).startswith("libstdc++"):
                return Thread(thread_id, name, library)
            # The argument is an object whose table of methods is in the library that we want.
            table = sum(read_words(argument, 1))
            return Thread(thread_id, name, libraries.at(table), is_std_thread=True)
    return Thread(thread_id, name, None)


def _robust_list(thread_id: int) -> int | None:
    """`None` if the system does not tell."""
    head, size = ctypes.c_size_t(), ctypes.c_size_t()
    if _SYS_GET_ROBUST_LIST is None:
        return None
    numbers = map(ctypes.c_long, (_SYS_GET_ROBUST_LIST, thread_id))
    return None if _syscall(*numbers, ctypes.byref(head), ctypes.byref(size)) else head.value
