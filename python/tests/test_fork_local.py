"""`ForkLocal`: one value for each process, which only that process destroys."""

import pytest

VALUE = """
    import forkpool, gc
    class Value:
        def __init__(self):
            self.pid = os.getpid()
        def __del__(self):
            os.write(1, b"own\\n" if self.pid == os.getpid() else b"inherited\\n")
"""
HOLDERS = {
    "a global": "local = forkpool.ForkLocal(Value); local.get()",
    "a cycle": "cycle = [forkpool.ForkLocal(Value)]; cycle += [cycle]; cycle[0].get()",
    "another thread": """
        own, is_ready = threading.local(), threading.Event()
        def hold():
            own.local = forkpool.ForkLocal(Value)
            own.local.get(), is_ready.set(), time.sleep(100)
        threading.Thread(target=hold, daemon=True).start(), is_ready.wait()
    """,
}


def test_each_process_makes_its_value_once_on_first_use(python):
    result = python("""
        import forkpool
        made = []
        local: forkpool.ForkLocal[int] = forkpool.ForkLocal(lambda: made.append(1) or len(made))
        print(made, local.get(), in_child(lambda: local.get() and in_child(local.get)), local.get())
        print(in_child(lambda: local.get() and local.get()), forkpool.ForkLocal[None](print).get())
    """)
    assert result.stdout == "[1] 1 3 1\n\n2 None\n"


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_child_never_destroys_its_parents_value(python, holder):
    fork = """
        if os.fork():
            os._exit(os.wait()[1])
        local = cycle = None
        gc.collect()
        mine = forkpool.ForkLocal(Value)
        mine.get()
        unclosed = open(os.dup(1), "w")
        unclosed.write("flushed")
    """
    # Python itself leaks the frames of the threads that a child lacks, and so these globals.
    expected = "" if holder == "another thread" else "own\nflushed"
    assert python(VALUE, HOLDERS[holder], fork).stdout == expected


def test_threads_share_one_value_and_a_fork_does_not_wait_for_it(python):
    result = python("""
        import forkpool
        from concurrent.futures import ThreadPoolExecutor
        parent, has_begun, may_end = os.getpid(), threading.Event(), threading.Event()
        def make():
            has_begun.set()
            return may_end.wait() and object() if os.getpid() == parent else 7
        local = forkpool.ForkLocal(make)
        with ThreadPoolExecutor(8) as pool:
            values = [pool.submit(local.get) for _ in range(8)]
            has_begun.wait()
            print(in_child(local.get))
            may_end.set()
        print(len({it.result() for it in values}))
    """)
    assert result.stdout == "7\n1\n"


def test_a_factory_that_raises_is_tried_again(python):
    result = python("""
        import forkpool
        divisors = iter([0, 2])
        local = forkpool.ForkLocal(lambda: 8 // next(divisors))
        for attempt in local.get, local.get, local.get, lambda: forkpool.ForkLocal(4):
            try:
                print(attempt())
            except Exception as error:
                print(type(error).__name__)
    """)
    assert result.stdout.split() == ["ZeroDivisionError", "4", "4", "TypeError"]


def test_a_value_that_an_earlier_hook_makes_is_kept(python):
    result = python("""
        import forkpool, itertools
        os.register_at_fork(after_in_child=lambda: local.get())
        local = forkpool.ForkLocal(itertools.count().__next__)
        print(local.get(), in_child(local.get))
    """)
    assert result.stdout == "0 1\n"


def test_only_the_factory_is_pickled(python):
    result = python("""
        import forkpool, pickle
        local = forkpool.ForkLocal(threading.Event)
        local.get().set()
        print(pickle.loads(pickle.dumps(local)).get().is_set())
    """)
    assert result.stdout == "False\n"
