"""Builds the C library with Cargo, and puts it inside the package."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.command.sdist import sdist
from setuptools.errors import CompileError, PlatformError

HERE = Path(__file__).resolve().parent
# A source archive carries the workspace in `rust`. In a checkout it is the directory above.
WORKSPACE = HERE / "rust" if (HERE / "rust").is_dir() else HERE.parent


class BuildWithCargo(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        # ctypes loads the library, so its name carries no interpreter's tag.
        return os.path.join(*fullname.split(".")) + ".so"

    def build_extension(self, ext: Extension) -> None:
        if sys.platform != "linux":
            raise PlatformError("the forkpool package needs Linux")
        cargo = shutil.which(os.environ.get("CARGO", "cargo"))
        if cargo is None:
            raise CompileError("forkpool needs cargo on PATH to build: install Rust 1.80 or later")
        command = [cargo, "build", "--release", "--locked", "--package", "forkpool-capi"]
        command += ["--message-format", "json-render-diagnostics"]
        build = subprocess.run(command, cwd=WORKSPACE, stdout=subprocess.PIPE, check=False)
        if build.returncode != 0:
            raise CompileError("cargo could not build forkpool's C library: its errors are above")
        # Cargo says where the library is, since its configuration can move it.
        messages = map(json.loads, build.stdout.splitlines())
        files = (file for message in messages for file in message.get("filenames", ()))
        built = next(file for file in files if file.endswith("/libpthreadpool.so"))
        destination = Path(self.get_ext_fullpath(ext.name))
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(built, destination)


class BuildWithStartUpFile(build_py):
    def run(self) -> None:
        super().run()
        # Python reads it only from the top of site-packages, where no package's data can go.
        self.mkpath(self.build_lib)
        self.copy_file("src/forkpool.pth", os.path.join(self.build_lib, "forkpool.pth"))


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


class ArchiveWithRust(sdist):
    def make_release_tree(self, base_dir: str | os.PathLike[str], files: list[str]) -> None:
        super().make_release_tree(base_dir, files)
        tracked = subprocess.check_output(["git", "ls-files", "-z", ":!python"], cwd=WORKSPACE)
        for name in map(os.fsdecode, tracked.split(b"\0")[:-1]):
            destination = Path(base_dir, "rust", name)
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(WORKSPACE / name, destination)


setup(
    ext_modules=[Extension("forkpool.libpthreadpool", sources=[])],
    cmdclass={
        "bdist_wheel": WheelForAnyPython,
        "build_ext": BuildWithCargo,
        "build_py": BuildWithStartUpFile,
        "sdist": ArchiveWithRust,
    },
)
