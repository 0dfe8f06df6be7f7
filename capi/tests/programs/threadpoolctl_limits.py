"""Limits the global pool through threadpoolctl. Any further argument is another library to load."""

import ctypes
import sys

import forkpool_threadpoolctl  # noqa: F401
from threadpoolctl import threadpool_info, threadpool_limits

library, *_others = map(ctypes.CDLL, sys.argv[1:])
library.forkpool_global.restype = ctypes.c_void_p


def counts():
    handle = ctypes.c_void_p(library.forkpool_global())
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "forkpool"]
    reported = [pool["num_threads"] for pool in pools if pool["num_threads"]]
    print(reported, library.pthreadpool_get_threads_count(handle))


counts()
with threadpool_limits(2, user_api="forkpool"):
    counts()
with threadpool_limits(1):
    counts()
counts()
