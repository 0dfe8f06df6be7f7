"""Times ProcessPoolExecutor. Reads a row's name and a count, and answers in seconds."""

import concurrent.futures as futures
import sys
import time


def nothing():
    pass


def produce(size):
    return b"\1" * size


def warm(pool, _):
    pool.submit(nothing).result()


def cold(*_):
    with futures.ProcessPoolExecutor(1) as pool:
        pool.submit(nothing).result()


def reply(pool, size):
    assert len(pool.submit(produce, size).result()) == size


def main():
    ballast = None
    with futures.ProcessPoolExecutor(1) as pool:
        warm(pool, 0)
        for line in sys.stdin:
            name, count, size = line.split()
            started = time.perf_counter()
            if name == "ballast":
                ballast = produce(int(size))  # noqa: F841
            else:
                action = {"warm": warm, "cold": cold, "reply": reply}[name]
                for _ in range(int(count)):
                    action(pool, int(size))
            print((time.perf_counter() - started) / int(count), flush=True)


if __name__ == "__main__":
    main()
