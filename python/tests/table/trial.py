"""trial.py ROW MODE: uses a package, forks, uses it in the child, and prints what happened as JSON.

MODE is "unprotected", "protected", or "local", which also puts the package in a `ForkLocal`.
"""

import contextlib
import json
import mmap
import os
import signal
import sys
import time
import warnings

from workloads import THREADS, WORKLOADS

import forkpool


def processor_times():
    times = {}
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(OSError), open(f"/proc/self/task/{thread}/schedstat") as file:
            times[thread] = int(file.read().split()[0]) / 1e9
    return times


def working_threads(work, expected):
    """Repeats the work until that many threads have had a fair part of it, or for two seconds."""
    before, deadline = processor_times(), time.monotonic() + 2
    while True:
        work()
        spent = [now - before.get(thread, 0) for thread, now in processor_times().items()]
        count = sum(it > max(spent) / 10 for it in spent)
        if (count >= expected and sum(spent) > 0.2) or time.monotonic() > deadline:
            return min(count, THREADS)


def describe(parent, child, code):
    if child == 0:
        return {-signal.SIGALRM: "hangs", -signal.SIGTERM: "is killed"}.get(code, "crashes")
    width = "works" if child >= parent else f"runs on {'one thread' if child == 1 else 'fewer'}"
    ending = "hangs" if code == -signal.SIGALRM else "crashes"
    return width if code == 0 else f"{width}, and {ending} at exit"


def main(name, mode):
    if mode != "unprotected":
        forkpool.protect()
    make = WORKLOADS[name]
    get = forkpool.ForkLocal(make).get if mode == "local" else lambda work=make(): work  # noqa: B008
    started = time.monotonic()
    get()()
    patience = 3 + round(5 * min(time.monotonic() - started, 3))
    parent = working_threads(get(), THREADS)

    child = mmap.mmap(-1, 1)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        pid = os.fork()
    if pid == 0:
        signal.alarm(patience + 2)
        get()()
        child[0] = working_threads(get(), parent)
        # No row is expected to hang here, and torch takes over a second to shut down.
        signal.alarm(60)
        return get
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    report = {
        "outcome": describe(parent, child[0], code),
        "parent": parent,
        "child": child[0],
        "parent_after": working_threads(get(), parent),
        "warnings": [str(it.message) for it in said if it.category is forkpool.ForkWarning],
    }
    print(json.dumps(report), flush=True)
    return get


if __name__ == "__main__":
    # As in most programs, the package's objects last until Python shuts down.
    kept = main(*sys.argv[1:])
