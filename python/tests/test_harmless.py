"""Programs that work without `protect()` work with it."""

import struct

import pytest

PROTECT = "import forkpool; forkpool.protect()"
TEAM = """
    int team(void (*each)(void)) {
        int count = 0;
        #pragma omp parallel num_threads(4) reduction(+:count)
        { if (each) each(); count++; }
        return count;
    }
"""
CONSTRUCTS = {
    "taskloop": "#pragma omp taskloop reduction(+:x)\nfor (int i = 0; i < 9; i++) x += i;",
    "taskgroup": "#pragma omp taskgroup task_reduction(+:x)\n{ x++; }",
    "for": "#pragma omp for reduction(task, +:x)\nfor (int i = 0; i < 9; i++) x += i;",
    "target": "#pragma omp target nowait\n{ int y; }\n#pragma omp taskwait",
}
# It makes its own handles, and would pass them to our function if it bound to that.
HALF_BOUND = """
    static unsigned long own = 77;
    __attribute__((visibility("hidden"))) void *pthreadpool_create(unsigned long n) { return &own; }
    unsigned long pthreadpool_get_threads_count(void *pool) { return *(unsigned long *)pool; }
    int count(void) { return pthreadpool_get_threads_count(pthreadpool_create(2)); }
"""
NEEDS_INNER = ("-Lgood", "-Wl,--no-as-needed", "-linner")
COUNT = "print(ctypes.CDLL('./libouter.so').count())"


@pytest.mark.parametrize("construct", CONSTRUCTS)
def test_a_libgomp_that_a_pause_would_break_is_named_instead(library, python, construct):
    source = f"{TEAM} int x; void tasks(void) {{\n{CONSTRUCTS[construct]}\n}}"
    library("libtasks.so", source, "-fopenmp")
    program = """
        tasks = ctypes.CDLL("./libtasks.so")
        tasks.team(None), tasks.tasks(), in_child(threads), in_child(threads)
        print(tasks.team(None))
    """
    result = python(PROTECT, program)
    assert result.stdout == "4\n"
    assert result.stderr.count("cannot be paused") == result.stderr.count("ForkWarning") == 1


def test_a_fork_does_not_reuse_a_team_that_libgomp_has_freed_too_early(library, python):
    source = f"{TEAM} int x; void tasks(void) {{\n{CONSTRUCTS['taskloop']}\n}}"
    library("libtasks.so", source, "-fopenmp")
    # On one core, the workers that a region's end has woken are still waiting at the fork.
    program = """
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        tasks = ctypes.CDLL("./libtasks.so")
        tasks.tasks()
        signal.alarm(60)
        for _ in range(100):
            assert tasks.team(None) == 4
            in_child(threads)
    """
    python(PROTECT, program, OMP_WAIT_POLICY="passive")


def test_a_constructor_may_fork(library, python):
    constructor = """
        #include <unistd.h>
        int status = -1;
        __attribute__((constructor)) static void start(void) {
            team(0);
            if (fork() == 0) _exit(team(0));
            wait(&status);
        }
    """
    library("libforks.so", TEAM + constructor, "-fopenmp")
    program = """
        forks = ctypes.CDLL("./libforks.so")
        print(ctypes.c_int.in_dll(forks, "status").value >> 8, forks.team(None))
    """
    assert python(PROTECT, program).stdout == "4 4\n"


def test_threads_end_before_a_later_library_takes_its_locks(library, python):
    allocator = """
        #include <pthread.h>
        static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
        static pthread_key_t key;
        int ended, ended_before_lock;
        static void take(void) { pthread_mutex_lock(&lock); }
        static void give(void) { pthread_mutex_unlock(&lock); }
        static void prepare(void) { take(); ended_before_lock = ended; }
        static void flush(void *cache) { take(); ended++; give(); }
        void allocate(void) { pthread_setspecific(key, &key); }
        __attribute__((constructor)) static void start(void) {
            pthread_key_create(&key, flush);
            pthread_atfork(prepare, give, give);
        }
    """
    library("libarena.so", TEAM + allocator, "-fopenmp")
    program = """
        arena = ctypes.CDLL("./libarena.so")
        arena.team(arena.allocate)
        print(in_child(lambda: arena.team(None)), ctypes.c_int.in_dll(arena, "ended_before_lock"))
    """
    assert python(PROTECT, program).stdout == "4 c_int(3)\n"


def test_a_libgomp_that_binds_its_threads_and_never_ran_has_lost_none(library, python):
    library("libteam.so", TEAM, "-fopenmp")
    program = """
        team = ctypes.CDLL("./libteam.so").team
        def child():
            import forkpool
            forkpool.protect(strict=True)
            return team(None) and in_child(lambda: team(None))
        print(in_child(child))
    """
    result = python(program, OMP_PROC_BIND="true")
    assert (result.stdout, result.stderr) == ("4\n", "")


@pytest.fixture
def inner(library):
    """Two files of one name. Only the one in `bad` has to keep its own pthreadpool."""
    library("good/libinner.so", "int count(void) { return 1; }")
    return library("bad/libinner.so", HALF_BOUND)


@pytest.mark.parametrize(
    ("tags", "own_path", "variable", "later"),
    [
        ("enable", "good", "bad", "bad"),
        ("disable", "bad", "good", "good"),
        ("enable", "good", "bad", "good"),
        ("enable", "bad", "", "good"),
    ],
)
def test_the_file_that_the_loader_picks_is_the_one_judged(
    inner, library, python, tags, own_path, variable, later
):
    library("libouter.so", "", *NEEDS_INNER, f"-Wl,--{tags}-new-dtags,-rpath,$ORIGIN/{own_path}")
    change = f"os.environ['LD_LIBRARY_PATH'] = {later!r}"
    result = python(change, PROTECT, COUNT, LD_LIBRARY_PATH=variable)
    assert result.stdout == "77\n"
    assert "bad/libinner.so is left with its own" in result.stderr


def test_a_file_needs_no_section_headers(inner, library, python):
    library("libouter.so", "", *NEEDS_INNER, "-Wl,-rpath,$ORIGIN/bad")
    for file in inner, inner.parents[1] / "libouter.so":
        image = bytearray(file.read_bytes())
        struct.pack_into("<Q", image, 40, 0)
        struct.pack_into("<HH", image, 60, 0, 0)
        file.write_bytes(image)
    assert python(PROTECT, COUNT).stdout == "77\n"


def test_a_file_that_was_not_found_does_not_count_as_safe(inner, library, python):
    library("libouter.so", "", *NEEDS_INNER, "-Wl,-rpath,$ORIGIN/bad")
    blind = "forkpool._dependencies.Resolver._list = lambda *_: {}"
    assert python(PROTECT, blind, COUNT).stdout == "77\n"


def test_a_library_that_cannot_load_fails_as_it_would_without_us(inner, library, python):
    library("libouter.so", "", *NEEDS_INNER)
    program = """
        for name in "./libouter.so", "libnowhere.so", "./bad":
            try:
                ctypes.CDLL(name)
            except OSError as error:
                print(error)
    """
    assert python(PROTECT, program).stdout == python(program).stdout != ""


def test_a_fork_needs_no_free_descriptor(library, python):
    library("libteam.so", TEAM, "-fopenmp")
    program = """
        import resource
        team = ctypes.CDLL("./libteam.so").team
        local = forkpool.ForkLocal(lambda: team(None))
        in_child(local.get)
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        print(local.get(), in_child(local.get))
    """
    result = python(PROTECT, program)
    assert (result.stdout, result.stderr) == ("4 4\n", "")


def test_threadpoolctl_2_is_left_alone(python, tmp_path):
    (tmp_path / "threadpoolctl.py").write_text("__version__ = '2.2.0'")
    program = "print(sys.modules['threadpoolctl'].__version__)"
    assert python(PROTECT, program).stdout == "2.2.0\n"


def test_our_entry_in_threadpool_info_is_plain_data(python):
    program = """
        import json, threadpoolctl
        with threadpoolctl.threadpool_limits(1):
            info = threadpoolctl.threadpool_info()
        print(json.loads(json.dumps(info)) == info, *(it["user_api"] for it in info))
    """
    assert python(PROTECT, program).stdout == "True forkpool\n"


def test_a_large_library_is_not_read(library, python):
    source = "const char table[100 << 20] = {1}; int start(void) { return pthread_create(); }"
    library("liblarge.so", source)
    program = """
        def megabytes_read():
            return int(open("/proc/self/io").read().split()[1]) >> 20
        import forkpool
        ctypes.CDLL("./liblarge.so")
        before = megabytes_read()
        forkpool.protect(), in_child(threads)
        peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10
        print(megabytes_read() - before < 50, peak < 80)
    """
    assert python(program).stdout == "True True\n"
