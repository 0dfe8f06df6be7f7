"""Each test runs its program in a new interpreter, outside the checkout and under a watchdog."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

PRELUDE = """
import ctypes, multiprocessing, os, signal, sys, threading, time, warnings

def threads():
    return len(os.listdir("/proc/self/task"))

def in_child(function, seconds=60):
    '''What a forked child's call of `function` returns, as a number below 256, or "hung".'''
    pid = os.fork()
    if pid == 0:
        try:
            signal.alarm(seconds)
            os._exit(function())
        finally:
            os._exit(255)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return "hung" if code == -signal.SIGALRM else code
"""


@pytest.fixture
def run(tmp_path):
    def run(*arguments, exit_code=0, **variables):
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("OMP_", "KMP_", "FORKPOOL_", "PYTHONDONTWRITEBYTECODE"))
        }
        with subprocess.Popen(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env={**inherited, "OPENBLAS_NUM_THREADS": "1", **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                stdout, stderr = process.communicate(timeout=180)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise
        assert process.returncode == exit_code, stdout + stderr
        return subprocess.CompletedProcess(arguments, exit_code, stdout, stderr)

    return run


@pytest.fixture
def python(run):
    def python(*parts, **variables):
        return run("-c", "\n".join([PRELUDE, *map(textwrap.dedent, parts)]), **variables)

    return python


@pytest.fixture
def build(tmp_path):
    """Builds a shared library from pthreadpool_client.c, whose comment lists the macros."""

    def build(name, *flags):
        source = Path(__file__).with_name("pthreadpool_client.c")
        links = ["-L.", "-Wl,-rpath,$ORIGIN", f"-Wl,-soname,{name}"]
        command = ["cc", "-shared", "-fPIC", source, "-o", name, *links, *flags]
        subprocess.run(command, cwd=tmp_path, check=True)
        return tmp_path / name

    return build


@pytest.fixture
def library(tmp_path):
    """Builds a shared library from source text. Its soname is its file's name."""

    def library(path, source, *flags, language="c"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        command = ["cc", "-w", "-shared", "-fPIC", f"-x{language}", "-", "-xnone", "-o", path]
        command += [f"-Wl,-soname,{Path(path).name}", *flags]
        subprocess.run(command, cwd=tmp_path, input=source, text=True, check=True)
        return tmp_path / path

    return library
