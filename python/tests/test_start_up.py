"""`FORKPOOL_PROTECT`."""

import pytest

OURS = "print(any('forkpool' in it for it in sys.modules))"


@pytest.mark.parametrize("variables", [{}, {"FORKPOOL_PROTECT": ""}, {"FORKPOOL_PROTECT": "0"}])
def test_start_up_imports_nothing_of_ours_unless_asked(python, variables):
    result = python(OURS, **variables)
    assert (result.stdout, result.stderr) == ("False\n", "")


@pytest.mark.parametrize(
    ("value", "is_on"), [("1", True), (" True\r\n", True), ("\ufeff1", True), ("maybe", False)]
)
def test_other_spellings_are_read_or_named(python, value, is_on):
    result = python("print('KMP_INIT_AT_FORK' in os.environ)", FORKPOOL_PROTECT=value)
    assert result.stdout == f"{is_on}\n"
    assert ("FORKPOOL_PROTECT is ignored" in result.stderr) != is_on


def test_a_forkserver_is_protected(library, python, tmp_path):
    source = "int team(void) { int n = 0;\n#pragma omp parallel reduction(+:n)\nn++; return n; }"
    library("libteam.so", source, "-fopenmp")
    (tmp_path / "preloaded.py").write_text(
        "import ctypes\ndef width(): return ctypes.CDLL('./libteam.so').team()\nwidth()"
    )
    program = """
        import preloaded
        multiprocessing.set_forkserver_preload(["preloaded"])
        with multiprocessing.get_context("forkserver").Pool(1) as pool:
            print(pool.apply_async(preloaded.width).get(60))
    """
    result = python(program, FORKPOOL_PROTECT="1", OMP_NUM_THREADS="4")
    assert (result.stdout, result.stderr) == ("4\n", "")
