"""Real scikit-learn and LightGBM, forked after they have run."""

import subprocess
from pathlib import Path

import pytest

PROTECT = "import forkpool; forkpool.protect()"
DATA = """
    import numpy
    points = numpy.random.default_rng(0).random((4000, 8))
"""
FIT = {
    "scikit-learn": """
        from sklearn.cluster import KMeans
        def fit(_=None):
            KMeans(4, n_init=1, max_iter=3).fit(points)
            return threads()
    """,
    "lightgbm": """
        import lightgbm
        def fit(_=None):
            data = lightgbm.Dataset(points, points[:, 0])
            lightgbm.train({"verbose": -1}, data, num_boost_round=2)
            return threads()
    """,
}


@pytest.mark.parametrize("package", FIT)
def test_the_child_hangs_without_us(python, package):
    fork = "fit(); print(in_child(fit, seconds=2))"
    assert python(DATA, FIT[package], fork, OMP_NUM_THREADS="4").stdout in ("hung\n", "-11\n")


@pytest.mark.parametrize("package", FIT)
def test_children_have_all_their_threads(python, package):
    forks = f"""
        print(fit(), in_child(fit), in_child(lambda: fit() and in_child(fit)))
        thread = threading.Thread(target=lambda: print(fit() and in_child(fit)))
        thread.start(), thread.join()
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map_async(fit, range(2)).get(60))
        gomps = [it for it in forkpool.status() if it.kind == "GNU OpenMP"]
        print(*(it.survives_fork for it in gomps if {package!r} in it.packages))
    """
    result = python(PROTECT, DATA, FIT[package], forks, OMP_NUM_THREADS="4")
    assert (result.stdout, result.stderr) == ("4 4 4\n4\n[4, 4]\nyes\n", "")


def test_a_late_call_works_and_keeps_the_users_limit(python):
    fork = """
        import threadpoolctl
        with threadpoolctl.threadpool_limits(3, "openmp"):
            print(in_child(fit))
    """
    result = python(DATA, FIT["scikit-learn"], "fit()", PROTECT, fork, OMP_NUM_THREADS="4")
    assert result.stdout == "3\n"


def test_an_old_copy_is_named_with_the_remedy(python, tmp_path):
    system = subprocess.check_output(["cc", "-print-file-name=libgomp.so.1"], text=True).strip()
    old = Path(system).read_bytes().replace(b"omp_pause_resource_all", b"omp_pause_resource_ALL")
    (tmp_path / "libgomp-old.so").write_bytes(old)
    load = "ctypes.CDLL('./libgomp-old.so')"
    verdict = "print(*(it.survives_fork for it in forkpool.status() if 'OpenMP' in it.kind))"
    for program in ([load, PROTECT], [PROTECT, load, "in_child(threads)"]):
        result = python(*program, verdict)
        assert result.stdout == "no\n"
        assert "libgomp-old.so cannot be paused" in result.stderr
        assert "LD_PRELOAD=libgomp.so.1" in result.stderr
