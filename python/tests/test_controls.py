"""threadpoolctl, OMP_NUM_THREADS and forks, with two extensions and the C library."""

from pathlib import Path

import pytest

# A copy of the file is a second extension, with a pool of its own.
TWO = """
    import importlib.util, shutil, kernels
    shutil.copy(kernels.kernels.__file__, "Second.so")
    spec = importlib.util.spec_from_file_location("second.kernels", "./Second.so")
    second = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(second)
    def widths(_=None):
        return kernels.threads_at_work(), second.threads_at_work()
"""
HANDLE = """
    library = ctypes.CDLL("libpthreadpool.so.0")
    library.pthreadpool_create.restype = ctypes.c_void_p
    handle = ctypes.c_void_p(library.pthreadpool_create(3))
    def handle_width(expected):
        seen, deadline = set(), time.time() + 30
        @ctypes.CFUNCTYPE(None)
        def task():
            seen.add(threading.get_native_id())
            time.sleep(0.002)
            while len(seen) < expected and time.time() < deadline:
                time.sleep(0.001)
        library.pthreadpool_parallelize_1d(handle, task, None, ctypes.c_size_t(12), 0)
        return len(seen)
"""
PROTECT = "import forkpool; forkpool.protect()"


@pytest.mark.parametrize("first", ["", PROTECT])
def test_two_extensions_keep_their_width_in_forked_workers(python, first):
    workers = """
        print(widths())
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(set(pool.map_async(widths, range(4)).get(100)))
    """
    assert python(first, TWO, workers, OMP_NUM_THREADS="3,2").stdout == "(3, 3)\n{(3, 3)}\n"


def test_joblibs_workers_take_their_share(python):
    result = python("""
        import joblib
        def width():
            import kernels
            return kernels.threads_at_work()
        with joblib.parallel_config("loky", inner_max_num_threads=1):
            print(joblib.Parallel(2)(joblib.delayed(width)() for _ in range(2)))
    """)
    assert result.stdout == "[1, 1]\n"


def test_one_limit_covers_them_all_and_then_ends(python):
    limits = """
        from threadpoolctl import threadpool_info, threadpool_limits
        def show(expected):
            pools = [it for it in threadpool_info() if it["user_api"] == "forkpool"]
            print([it["num_threads"] for it in pools], widths(), handle_width(expected))
        show(3)
        with threadpool_limits(1):
            show(1)
            with threadpool_limits(4, user_api="forkpool"):
                show(3)
            print(in_child(lambda: sum(widths())))
        show(3)
        print([it.survives_fork for it in forkpool.status() if it.kind == "forkpool"])
    """
    result = python(PROTECT, TWO, HANDLE, limits, FORKPOOL_NUM_THREADS="2")
    assert result.stdout.splitlines() == [
        "[2, 2, 2] (2, 2) 3",
        "[1, 1, 1] (1, 1) 1",
        "[4, 4, 4] (4, 4) 3",
        "2",
        "[2, 2, 2] (2, 2) 3",
        "['yes', 'yes', 'yes']",
    ]


@pytest.mark.parametrize(
    "imports", ["forkpool, forkpool_threadpoolctl", "forkpool_threadpoolctl, forkpool"]
)
def test_the_standalone_controller_works_beside_the_package(python, imports):
    limits = f"""
        import {imports}, threadpoolctl
        forkpool.protect()
        count = ctypes.CDLL("libpthreadpool.so.0").forkpool_thread_count
        with threadpoolctl.threadpool_limits(1, user_api="forkpool"):
            print(count(), len(threadpoolctl.threadpool_info()))
        print(count())
    """
    directory = Path(__file__).parents[2] / "capi" / "python"
    result = python(limits, FORKPOOL_NUM_THREADS="5", PYTHONPATH=str(directory))
    assert result.stdout == "1 1\n5\n"


def test_a_fork_finds_no_thread_of_ours(python):
    forks = """
        warnings.simplefilter("always")
        for _ in range(3):
            widths(), handle_width(3)
            print(threads(), in_child(threads), end=" ")
            deadline = time.time() + 30
            while threads() > 1 and time.time() < deadline:
                time.sleep(0.001)
            print(threads())
    """
    result = python(PROTECT, TWO, HANDLE, forks, FORKPOOL_NUM_THREADS="3")
    assert (result.stdout, result.stderr) == ("7 1 1\n" * 3, "")
