"""The gunicorn example, with the real model. It needs the example's requirements."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest


def post(port, body):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    connection.request("POST", "/", json.dumps(body))
    response = connection.getresponse()
    return response.status, json.load(response)


def processor_times(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return {it.name: int((it / "schedstat").read_text().split()[0]) for it in tasks}


@pytest.mark.parametrize("threads", ["", "4"])
def test_a_worker_has_all_its_threads_and_stops_when_told(threads, tmp_path):
    pytest.importorskip("gunicorn")
    listener = socket.create_server(("127.0.0.1", 0))
    port, log = listener.getsockname()[1], tmp_path / "log"
    command = [sys.executable, "-B", "-m", "gunicorn", "--preload", "app:application"]
    server = subprocess.Popen(
        [*command, "--timeout=120", f"--bind=fd://{listener.fileno()}", f"--error-logfile={log}"],
        cwd=Path(__file__).parents[1] / "example-gunicorn",
        env={**os.environ, "EMBEDDING_THREADS": threads, "HOME": str(tmp_path), **model_cache()},
        pass_fds=[listener.fileno()],
        stderr=subprocess.PIPE,
        text=True,
    )
    listener.close()
    worker = None
    try:
        _, (cat, kitten, tax) = post(port, ["A cat sleeps.", "A kitten naps.", "Tax is due."])
        alike, unlike = (sum(a * b for a, b in zip(cat, it)) for it in (kitten, tax))
        assert len(cat) == 384 and alike > 0.5 > unlike
        assert {post(port, bad)[0] for bad in ([], "text", [1], ["\ud800"], ["a"] * 257)} == {400}

        worker = int(Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text())
        before = processor_times(worker)
        assert post(port, ["Many words, " * 40] * 32)[0] == 200
        spent = [now - before.get(it, 0) for it, now in processor_times(worker).items()]
        cores = len(os.sched_getaffinity(0))
        assert sum(it > max(spent) / 20 for it in spent) >= int(threads or cores)

        started = time.monotonic()
        server.terminate()
        # A worker that hung would hold gunicorn up for 30 s.
        said = server.communicate(timeout=20)[1] + log.read_text()
        print(f"stopped in {time.monotonic() - started:.2f} s")
        assert server.returncode == 0
        assert "Worker exiting" in said
        assert not any(it in said for it in ("ERROR", "SIGSEGV", "onnxruntime", "tokenizers")), said
    finally:
        if server.poll() is None:
            server.kill()
            if worker:
                os.kill(worker, signal.SIGKILL)


def model_cache():
    """gunicorn makes a socket in the home directory, so it gets another. The models stay."""
    from huggingface_hub.constants import HF_HOME

    return {"HF_HOME": HF_HOME}
