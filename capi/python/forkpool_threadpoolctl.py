"""Importing this lets threadpoolctl see and limit forkpool's global pool.

    import forkpool_threadpoolctl, threadpoolctl

    with threadpoolctl.threadpool_limits(1, user_api="forkpool"):
        ...
"""

import ctypes

import threadpoolctl


class ForkpoolController(threadpoolctl.LibController):
    user_api = "forkpool"
    internal_api = "forkpool"
    filename_prefixes = ("libpthreadpool",)
    # The original libpthreadpool has the same name, and lacks this.
    check_symbols = ("forkpool_thread_count",)

    def get_num_threads(self):
        get = getattr(self.dynlib, "forkpool_thread_count", None)
        if get is None:
            return None
        get.restype = ctypes.c_size_t
        return get()

    def set_num_threads(self, num_threads):
        set_count = getattr(self.dynlib, "forkpool_set_thread_count", None)
        if set_count is not None and set_count(ctypes.c_size_t(num_threads)) != 0:
            raise ValueError(f"forkpool cannot take {num_threads} threads here")

    def get_version(self):
        return None


if hasattr(threadpoolctl, "register"):
    threadpoolctl.register(ForkpoolController)
else:
    # Version 3.1, which Debian 12 has, finds its controllers in these tables.
    ForkpoolController.dynlib = property(lambda self: self._dynlib)
    threadpoolctl.ForkpoolController = ForkpoolController
    threadpoolctl._ALL_USER_APIS.append("forkpool")
    threadpoolctl._SUPPORTED_LIBRARIES["ForkpoolController"] = {
        key: getattr(ForkpoolController, key)
        for key in ("user_api", "internal_api", "filename_prefixes")
    }
