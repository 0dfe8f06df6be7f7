"""A fork names the libraries whose threads the child will lack, and no others."""

import pytest

PROTECT = "import forkpool; forkpool.protect()"
STRICT = "import forkpool; forkpool.protect(strict=True)"
START = "stranger = ctypes.CDLL('./stranger/libpool.so'); stranger.start()"
FORK = "print(in_child(threads))"
TRY_FORK = """
    try:
        print(in_child(threads))
    except forkpool.ForkWarning as warning:
        print("refused", "libpool.so" in str(warning))
"""
POOL = """
    #include <pthread.h>
    #include <threads.h>
    #include <unistd.h>
    static pthread_t thread;
    static volatile int is_stopping;
    static void *idle(void *_) { while (!is_stopping) usleep(1000); return 0; }
    static void *spin(void *_) { for (;;); }
    static void stop(void) { is_stopping = 1; pthread_join(thread, 0); }
    static void nothing(void) {}
"""
CREATE = "pthread_create(&thread, 0, idle, 0);"
STARTS = {
    "idle": CREATE,
    "running": "pthread_create(&thread, 0, spin, 0);",
    "c11": "thrd_create((thrd_t *)&thread, (thrd_start_t)idle, 0);",
    "with handlers that do not help": f"{CREATE} pthread_atfork(nothing, 0, 0);",
}


@pytest.fixture
def stranger(library, tmp_path):
    def stranger(start=CREATE):
        library("stranger/libpool.so", f"{POOL} void start(void) {{ {start} }}")
        (tmp_path / "stranger/__init__.py").write_text(f"import ctypes; {START}")

    return stranger


@pytest.mark.parametrize("kind", STARTS)
def test_a_stranger_is_named_once_with_its_package(stranger, python, tmp_path, kind):
    stranger(STARTS[kind])
    again = "warnings.simplefilter('always'); in_child(lambda: in_child(threads))"
    result = python(PROTECT, START, FORK, again, PYTHONPATH=str(tmp_path))
    assert result.stderr.count("ForkWarning") == 1
    assert all(it in result.stderr for it in ("of stranger (", "libpool.so", " may ", "spawn"))


def test_a_cpp_thread_belongs_to_the_library_that_asked_for_it(library, python):
    source = """
        #include <thread>
        #include <unistd.h>
        extern "C" void start() { std::thread([] { for (;;) pause(); }).detach(); }
    """
    library("stranger/libpool.so", source, "-lstdc++", language="c++")
    said = python(PROTECT, START, FORK).stderr
    assert "libpool.so" in said and "libstdc++" not in said


def test_a_stranger_is_named_after_setuid(stranger, python):
    stranger()
    # The kernel closes the same files of /proc for this as for a change of user.
    undumpable = "ctypes.CDLL(None).prctl(4, 0)"
    assert "libpool.so" in python(PROTECT, START, undumpable, FORK).stderr


@pytest.mark.parametrize("protect", [PROTECT, STRICT])
def test_threads_that_survive_or_are_pythons_draw_nothing(stranger, python, protect):
    stranger(f"{CREATE} pthread_atfork(stop, 0, 0);")
    others = """
        import _thread, kernels, numpy
        numpy.ones((500, 500)) @ numpy.ones((500, 500)), kernels.threads_at_work()
        threading.Thread(target=time.sleep, args=(100,), daemon=True).start()
        _thread.start_new_thread(time.sleep, (100,))
        warnings.simplefilter("ignore", DeprecationWarning)
    """
    result = python(protect, START, others, FORK, OPENBLAS_NUM_THREADS="2")
    assert (result.stdout, result.stderr) == ("1\n", "")


@pytest.mark.parametrize("protect", [PROTECT, STRICT])
def test_running_another_program_draws_nothing(stranger, python, protect):
    stranger()
    programs = """
        import asyncio, subprocess
        subprocess.run("true"), subprocess.run("true", preexec_fn=os.getpid), os.system("true")
        async def main():
            await (await asyncio.create_subprocess_exec("true", preexec_fn=os.getpid)).wait()
        asyncio.run(main())
        worker = multiprocessing.get_context("spawn").Process(target=os.getpid)
        worker.start(), worker.join()
    """
    assert python(protect, START, programs).stderr == ""


@pytest.mark.parametrize("kind", ["idle", "with handlers that do not help"])
def test_strict_refuses_each_such_fork(stranger, python, kind):
    stranger(STARTS[kind])
    no_child = "print(open(f'/proc/self/task/{os.getpid()}/children').read() == '')"
    result = python(PROTECT, STRICT, PROTECT, TRY_FORK, START, TRY_FORK, TRY_FORK, no_child)
    assert result.stdout == "1\nrefused True\nrefused True\nTrue\n"


def test_a_filter_for_errors_refuses_nothing(stranger, python):
    stranger()
    result = python(PROTECT, START, TRY_FORK, PYTHONWARNINGS="error::RuntimeWarning")
    assert result.stdout == "1\n"
    assert "ForkWarning" in result.stderr and "Exception ignored" not in result.stderr


def test_a_package_that_we_know_gets_its_own_verdict(library, python, tmp_path):
    for path in "tensorflow/libpool.so", "pyarrow/libarrow.so.1", "onnxruntime/libpool.so.1":
        library(path, f'{POOL} char *name = "XNNPACK"; void start(void) {{ {CREATE} }}')
    program = """
        import glob
        [ctypes.CDLL(it).start() for it in glob.glob("*/*.so*")]
        print(sorted((*it.packages, it.survives_fork) for it in forkpool.status() if it.packages
                     and it.kind not in ("forkpool", "pthreadpool")))
    """
    result = python(PROTECT, program, FORK, PYTHONPATH=str(tmp_path))
    assert result.stdout == "[('onnxruntime', 'no'), ('pyarrow', 'yes'), ('tensorflow', 'no')]\n1\n"
    named = sorted(it.split("threads of ")[1] for it in result.stderr.splitlines() if "lacks" in it)
    assert len(named) == 2
    assert named[0].startswith("onnxruntime") and "ForkLocal" in named[0]
    assert named[1].startswith("tensorflow") and "it hangs" in named[1]


def test_the_check_fails_if_anything_will_not_survive(stranger, run):
    stranger()
    check = ("-m", "forkpool", "--check")
    run(*check, "numpy")
    run(*check, "--protect", "lightgbm")
    assert "libgomp" in run(*check, "lightgbm", exit_code=1).stderr
    assert "libpool.so" in run(*check, "--protect", "stranger", exit_code=1).stderr


@pytest.mark.parametrize(("value", "verdict"), [(None, "yes"), ("TRUE", "yes"), ("FALSE", "no")])
def test_llvms_handlers_stay_on_unless_the_user_says_otherwise(library, python, value, verdict):
    library("libteam.so", "void team(void) {\n#pragma omp parallel\ngetpid(); }", "-fopenmp")
    program = """
        import joblib
        ctypes.CDLL("libomp.so.5", os.RTLD_GLOBAL), ctypes.CDLL("./libteam.so").team()
        print(*(it.survives_fork for it in forkpool.status() if "LLVM" in it.kind))
    """
    variables = {"KMP_INIT_AT_FORK": value} if value else {}
    result = python(PROTECT, program, FORK, OMP_NUM_THREADS="2", **variables)
    assert result.stdout == f"{verdict}\n1\n"
    assert ("KMP_INIT_AT_FORK" in result.stderr) == (verdict == "no")
