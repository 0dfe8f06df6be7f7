"""The example extension, `kernels`."""

import pytest


def test_a_loop_lets_other_python_threads_run(python):
    result = python("""
        import kernels
        ticks = []
        def tick():
            time.sleep(0.01)
            ticks.append(1)
        # With this interval only a thread that gives the GIL up lets another run.
        sys.setswitchinterval(1000)
        threading.Thread(target=tick).start()
        while not ticks:
            assert kernels.count_primes(10_000) == 1229
        print(kernels.longest_collatz(10_000))
    """)
    assert result.stdout == "261\n"


@pytest.mark.parametrize(
    "call", ["longest_collatz(10**15)", "count_primes_within(10**15, timedelta(hours=1))"]
)
def test_ctrl_c_ends_a_long_call_with_no_second_thread(python, call):
    result = python(
        f"""
        import kernels
        from datetime import timedelta
        # A shell starts a background job with SIGINT ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        try:
            kernels.{call}
        except KeyboardInterrupt:
            print(kernels.count_primes(100))
        """,
    )
    assert (result.stdout, result.stderr) == ("25\n", "")


def test_a_worker_answers_or_is_killed_at_its_deadline(python):
    result = python("""
        import kernels
        from datetime import timedelta
        print(kernels.count_primes_within(100, timedelta(seconds=60)))
        try:
            kernels.count_primes_within(10**15, timedelta(seconds=0.1))
        except TimeoutError:
            print(in_child(lambda: kernels.count_primes_within(100, timedelta(seconds=60))))
    """)
    assert result.stdout == "25\n25\n"
