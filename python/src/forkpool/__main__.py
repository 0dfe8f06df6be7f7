"""Imports modules, and lists the thread runtimes that they bring."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import importlib
import json
import sys

from . import protect, status
from ._losses import harmful_losses


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m forkpool", description=__doc__)
    parser.add_argument("modules", nargs="*", metavar="MODULE", help="a module, such as sklearn")
    parser.add_argument("--protect", action="store_true", help="call forkpool.protect() first")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument(
        "--check", action="store_true", help="exit with 1 if anything will not survive a fork"
    )
    options = parser.parse_intermixed_args()

    if options.protect:
        protect()
    exit_code = 0
    for module in options.modules:
        try:
            # What a module prints as it loads must not end up in the JSON.
            with contextlib.redirect_stdout(sys.stderr):
                importlib.import_module(module)
        except Exception as error:
            print(f"forkpool: cannot import {module!r}: {error!r}", file=sys.stderr)
            exit_code = 1
    runtimes = status()
    if options.json:
        print(json.dumps([dataclasses.asdict(runtime) for runtime in runtimes], indent=2))
    else:
        print(runtimes)
    if options.check:
        # A library of which nothing is known counts once it has started threads.
        failures = {it.path for it in runtimes if it.survives_fork == "no"}
        failures.update(loss.library for loss in harmful_losses())
        for library in sorted(failures):
            print(f"forkpool: a forked child may lose the threads of {library}", file=sys.stderr)
            exit_code = 1
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
