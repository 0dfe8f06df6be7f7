"""`python -m forkpool`, and what it says about libraries that it does not know."""

import json
import subprocess


def test_each_runtime_is_listed_with_its_package(run):
    for flags, verdict in ([], "no"), (["--protect"], "yes"):
        runtimes = json.loads(run("-m", "forkpool", "--json", *flags, "lightgbm").stdout)
        found = {(it["kind"], it["packages"][0], it["survives_fork"]) for it in runtimes}
        assert found >= {
            ("GNU OpenMP", "lightgbm", verdict),
            ("GNU OpenMP", "scikit-learn", verdict),
            ("OpenBLAS", "numpy", "yes"),
        }


def test_a_bare_interpreter_has_none(run):
    assert run("-m", "forkpool").stdout == "No thread runtime is loaded.\n"


def test_a_module_that_fails_is_named_and_the_rest_are_listed(run):
    result = run("-m", "forkpool", "no_such_module", "numpy", exit_code=1)
    assert "cannot import 'no_such_module'" in result.stderr
    assert result.stdout.split()[0] == "Runtime"
    assert "OpenBLAS" in result.stdout


def test_a_stranger_that_starts_threads_is_unknown(python, tmp_path):
    source = "int pthread_create(); int start(void) { return pthread_create(); }"
    command = ["cc", "-w", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "lib pöol.so"]
    subprocess.run(command, input=source, text=True, check=True)
    result = python("""
        import forkpool
        ctypes.CDLL("./lib pöol.so")
        [it] = forkpool.status()
        print(it.kind, it.survives_fork, it.packages, os.path.basename(it.path))
    """)
    assert result.stdout == "unknown unknown () lib pöol.so\n"


def test_an_extension_with_forkpool_is_still_checked_for_rayon(python, tmp_path):
    original = "FORKPOOL_NUM_THREADS RAYON_NUM_THREADS"
    for constants, expected in [
        (original, "forkpool yes rayon no\n"),
        (f"{original} FORKPOOL_CALLER_WORKS", "forkpool yes\n"),
    ]:
        source = (
            f'int pthread_create(); int start(void) {{ return pthread_create("{constants}"); }}'
        )
        command = ["cc", "-w", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libboth.so"]
        subprocess.run(command, input=source, text=True, check=True)
        result = python("""
            import forkpool
            ctypes.CDLL("./libboth.so")
            print(*(f"{it.kind} {it.survives_fork}" for it in forkpool.status()))
        """)
        assert result.stdout == expected
