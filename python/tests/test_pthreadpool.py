"""Libraries get forkpool's pthreadpool wholly, or keep their own wholly."""

import sysconfig

import pytest

PROTECT = "import forkpool; forkpool.protect()"
BOTH = ("-DPOOL", "-DCLIENT=run")
RUN = "print(ctypes.CDLL('./libclient.so').run())"
VERDICT = """
    print(*(it.survives_fork for it in forkpool.status() if it.kind == "pthreadpool"))
"""
PARTIAL = {
    "forkpool lacks pthreadpool_extra": ["-DEXTRA"],
    "calls its own pthreadpool_create directly": ['-DCREATE="hidden"'],
    "handles are not made through the loader": ['-DCREATE="hidden"', "-s"],
    "calls its own pthreadpool_parallelize_1d directly": ['-DLOOP="protected"', "-s"],
    "calls do not go through the loader": ["-Wl,-Bsymbolic-functions"],
}


def test_importing_the_package_replaces_nothing(build, python):
    build("libclient.so", *BOTH)
    assert python("import forkpool", RUN, VERDICT).stdout == "77\nno\n"


def test_an_exported_static_copy_is_replaced(build, python):
    build("libclient.so", *BOTH)
    result = python(PROTECT, PROTECT, RUN, VERDICT)
    assert (result.stdout, result.stderr) == ("3\nyes\n", "")


@pytest.mark.parametrize("name", ["libpthreadpool.so.0", "libpthreadpool-1a2b.so"])
def test_a_shared_copy_is_replaced(build, python, name):
    build(name, "-DPOOL")
    build("libclient.so", "-DCLIENT=run", f"-l:{name}")
    result = python(PROTECT, RUN, "print({it.survives_fork for it in forkpool.status()})")
    assert (result.stdout, result.stderr) == ("3\n{'yes'}\n", "")


def test_a_copy_that_is_already_loaded_keeps_its_later_clients(build, python):
    build("libpthreadpool.so.0", "-DPOOL")
    build("libclient.so", "-DCLIENT=run", "-l:libpthreadpool.so.0")
    result = python("ctypes.CDLL('./libpthreadpool.so.0')", PROTECT, PROTECT, RUN, VERDICT)
    assert result.stdout == "77\nno\n"
    assert result.stderr.count("libpthreadpool.so.0 is already loaded") == 1


@pytest.mark.parametrize("reason", PARTIAL)
def test_a_library_that_would_bind_in_part_is_left_alone_and_named(build, python, reason):
    build("libclient.so", *BOTH, *PARTIAL[reason])
    build("libwhole.so", *BOTH)
    result = python(PROTECT, RUN, "print(ctypes.CDLL('./libwhole.so').run())", VERDICT)
    assert result.stdout == "77\n3\nno yes\n"
    assert "libclient.so is left with its own" in result.stderr
    assert reason in result.stderr


def test_all_that_link_to_such_a_library_stay_with_it(build, python):
    build("libinner.so", *BOTH, "-DEXTRA")
    module = ["-DMODULE", f"-I{sysconfig.get_path('include')}"]
    build("client.so", "-DCLIENT=outer", *module, "-linner")
    build("libclient.so", "-DCLIENT=run", "-linner")
    result = python(PROTECT, "import client; print(client.answer)", RUN)
    assert result.stdout == "77\n77\n"
    assert result.stderr.count("libinner.so is left with its own") == 1


def test_a_library_that_is_left_alone_can_read_the_environment(build, python):
    build("libclient.so", *BOTH, "-DEXTRA")
    count = "print(ctypes.CDLL('./libclient.so').count_variables() == len(os.environ))"
    # The interpreter itself may have such a copy of the variable, as Debian's does.
    for preload in "", str(build("libenviron.so", "-DENVIRON")):
        result = python(PROTECT, "os.environ['LATE'] = '1'", count, LD_PRELOAD=preload)
        assert result.stdout == "True\n"


def test_a_library_that_would_miss_a_preloaded_malloc_is_refused_each_time(build, python):
    module = ["-DMODULE", f"-I{sysconfig.get_path('include')}"]
    build("client.so", *BOTH, *module, "-DEXTRA")
    result = python(
        PROTECT,
        """
        for load in [lambda: __import__("client"), lambda: ctypes.CDLL("./client.so")] * 2:
            try:
                load()
            except (ImportError, OSError) as error:
                print(type(error).__name__, "before forkpool.protect()" in str(error))
        """,
        LD_PRELOAD=str(build("liballocator.so", "-DMALLOC")),
    )
    assert result.stdout == "ImportError True\nOSError True\n" * 2


@pytest.mark.parametrize(
    ("name", "maker"),
    [("libpthreadpool.so.0", "./libpthreadpool.so.0"), ("libpthreadpool-1a.so", "./libclient.so")],
)
def test_a_handle_that_is_made_through_ctypes_suits_the_library(build, python, name, maker):
    build(name, "-DPOOL")
    build("libclient.so", "-DCLIENT=run", f"-l:{name}")
    result = python(
        PROTECT,
        f"""
        maker, client = ctypes.CDLL("{maker}"), ctypes.CDLL("./libclient.so")
        for create in maker.pthreadpool_create, maker["pthreadpool_create"]:
            create.restype = ctypes.c_void_p
            print(client.threads_of(ctypes.c_void_p(create(ctypes.c_size_t(5)))))
        """,
    )
    assert (result.stdout, result.stderr) == ("5\n5\n", "")


def test_a_hidden_copy_is_named_and_its_fate_is_unknown(build, python, tmp_path):
    (tmp_path / "exports").write_text("{ global: run; local: *; };")
    build("libclient.so", *BOTH, "-Wl,--version-script=exports")
    result = python(RUN, PROTECT, RUN, VERDICT)
    assert result.stdout == "77\n77\nunknown\n"
    assert "libclient.so is left with its own pthreadpool, which it hides" in result.stderr


def test_a_preloaded_forkpool_is_the_only_copy(build, python, tmp_path):
    build("libclient.so", *BOTH)
    python("""
        import forkpool, shutil
        shutil.copy(os.path.dirname(forkpool.__file__) + "/libpthreadpool.so", ".")
    """)
    copies = "print(sum(it.kind == 'forkpool' for it in forkpool.status()))"
    result = python(RUN, PROTECT, copies, VERDICT, LD_PRELOAD=str(tmp_path / "libpthreadpool.so"))
    assert (result.stdout, result.stderr) == ("3\n1\nyes\n", "")


def test_calls_on_a_handle_of_one_thread_overlap(python):
    result = python(
        PROTECT,
        """
        library = ctypes.CDLL("libpthreadpool.so.0")
        library.pthreadpool_create.restype = ctypes.c_void_p
        handle = ctypes.c_void_p(library.pthreadpool_create(1))
        everyone = threading.Barrier(4)
        task = ctypes.CFUNCTYPE(None)(lambda: everyone.wait(30) and None)
        arguments = (handle, task, None, ctypes.c_size_t(2), 0)
        call = library.pthreadpool_parallelize_1d
        callers = [threading.Thread(target=call, args=arguments) for _ in range(4)]
        [caller.start() for caller in callers], [caller.join() for caller in callers]
        print(everyone.broken)
        """,
    )
    assert result.stdout == "False\n"
