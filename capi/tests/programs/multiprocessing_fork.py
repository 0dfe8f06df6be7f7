"""Uses a pool through ctypes, and then uses the same handles in multiprocessing's forked workers."""

import ctypes
import multiprocessing
import sys
import threading

THREADS = 3
Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)

library = ctypes.CDLL(sys.argv[1])
library.pthreadpool_create.argtypes = [ctypes.c_size_t]
library.pthreadpool_create.restype = ctypes.c_void_p
library.forkpool_global.restype = ctypes.c_void_p
library.forkpool_set_thread_count.argtypes = [ctypes.c_size_t]
library.pthreadpool_parallelize_1d.argtypes = [
    ctypes.c_void_p, Task, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_uint32,
]


def sum_and_threads(handle):
    items, threads, everyone = [], set(), threading.Event()

    def task(_context, item):
        threads.add(threading.get_native_id())
        if len(threads) == THREADS or not everyone.wait(30):
            everyone.set()
        items.append(item)

    library.pthreadpool_parallelize_1d(handle, Task(task), None, 100, 0)
    return sum(items), len(threads)


assert library.forkpool_set_thread_count(THREADS) == 0
handles = [library.pthreadpool_create(THREADS), library.forkpool_global()]
results = [sum_and_threads(handle) for handle in handles]
with multiprocessing.get_context("fork").Pool(2) as workers:
    results += workers.map_async(sum_and_threads, handles * 3).get(100)
print(len(results), set(results))
