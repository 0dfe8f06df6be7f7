"""The manual's table says what `packages.json` does."""

from pathlib import Path

from forkpool._known import WORKS, packages


def test_the_table_has_each_package_with_its_version_and_outcomes():
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    table = page.split("| Packages |")[1].split("\n\n")[0].splitlines()[2:]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table]
    written = [
        (package, unprotected, protected, "ForkLocal" in remedy)
        for names, unprotected, protected, remedy in rows
        for package in names.split(", ")
    ]
    known = [
        (
            f"{it.name} {it.version}",
            it.unprotected,
            {it.unprotected: "named", WORKS: WORKS}[it.protected],
            it.fork_local,
        )
        for it in packages()
    ]
    assert sorted(written) == sorted(known)
