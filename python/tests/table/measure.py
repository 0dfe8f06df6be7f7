"""Measures the rows of `packages.json` on real wheels, and exits with 1 if one is wrong."""

import argparse
import importlib.metadata
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from workloads import NEEDS, THREADS, VARIABLES

from forkpool._known import WORKS, packages

COUNTS = ("OMP_NUM_THREADS", "RAYON_NUM_THREADS", "NUMBA_NUM_THREADS")


def install(package, wheels):
    """The directory of what the environment lacks. Each row has its own, since some conflict."""
    directory = wheels / f"{package.name}-{package.version}"
    installed = {it.name.replace("_", "-"): it.version for it in importlib.metadata.distributions()}
    wanted = [it for it in NEEDS[package.name] if it not in installed]
    # Debian's packages are not wheels.
    is_wheel = not package.distribution.startswith("libomp")
    if is_wheel and installed.get(package.distribution) != package.version:
        wanted = [*NEEDS[package.name], f"{package.distribution}=={package.version}"]
    if wanted and not directory.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile"]
        subprocess.run([*pip, "--no-warn-conflicts", "--target", directory, *wanted], check=True)
    return directory


def trial(package, mode, directory):
    variables = {
        **{name: it for name, it in os.environ.items() if name != "FORKPOOL_PROTECT"},
        **dict.fromkeys(COUNTS, str(THREADS)),
        "OPENBLAS_NUM_THREADS": "1",
        "PYTHONPATH": str(directory),
        # oneTBB's wheel puts its library there.
        "LD_LIBRARY_PATH": f"{directory}/lib:{sys.prefix}/lib",
        **VARIABLES[package.name],
    }
    command = [sys.executable, Path(__file__).resolve().with_name("trial.py"), package.name, mode]
    with tempfile.TemporaryDirectory() as scratch:
        done = subprocess.run(
            command, cwd=scratch, env=variables, capture_output=True, text=True, timeout=300
        )
    if done.returncode != 0:
        return {"outcome": f"the parent ended with {done.returncode}: {done.stderr[-2000:]}"}
    return json.loads(done.stdout.splitlines()[-1])


def faults(package, mode, expected, report):
    if report["outcome"] not in expected.split(" or "):
        yield f"the table says that it {expected}"
        return
    if min(report["parent"], report["parent_after"]) < 2:
        yield f"the parent had {report['parent']} threads, and then {report['parent_after']}"
    said = report["warnings"]
    if mode == "unprotected" or expected == WORKS:
        yield from (f"it drew a warning: {it}" for it in said)
    elif len(said) != 1 or package.name.split()[0] not in said[0]:
        yield f"it was not named exactly once: {said}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="ROW", help="the default is all of them")
    parser.add_argument("--wheels", type=Path, required=True, help="where to install packages")
    options = parser.parse_args()
    rows = {it.name: it for it in packages()}
    if unknown := set(options.names) - set(rows):
        parser.error(f"{min(unknown)!r} is none of {', '.join(rows)}")

    is_right = True
    for package in map(rows.get, options.names or rows):
        directory = install(package, options.wheels.resolve())
        modes = {"unprotected": package.unprotected, "protected": package.protected}
        if package.fork_local:
            modes["local"] = WORKS
        for mode, expected in modes.items():
            report = trial(package, mode, directory)
            threads = f"{report.get('child')} of {report.get('parent')} threads"
            print(f"{package.name:20}{mode:13}{threads:21}{report['outcome']}", flush=True)
            for fault in faults(package, mode, expected, report):
                print(f"    WRONG: {fault}", flush=True)
                is_right = False
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
