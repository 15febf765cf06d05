import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from experiments.forking import ForkServer

ROOT = Path(__file__).parents[2]

COUNTING = """
import atexit, json, sys
json.calls = getattr(json, "calls", 0) + 1
atexit.register(print, "ended")
print(__name__, "decimal" in sys.modules, json.calls)
sys.exit(int(sys.argv[1]))
"""
SLEEPING = """
import time
try:
    print("begun")
    time.sleep(60)
except KeyboardInterrupt:
    time.sleep(0.5)
    print("saved")
"""
CLIENT = """
import pathlib, sys
from experiments.forking import ForkServer
try:
    with ForkServer([]) as server:
        server.start(["job"], pathlib.Path(sys.argv[1]))
        server.wait()
except KeyboardInterrupt:
    print("stopped")
"""


def test_each_command_has_the_imports_and_nothing_of_the_one_before(tmp_path):
    (tmp_path / "job.py").write_text(COUNTING)
    with ForkServer(["json", "decimal"]) as server:
        for status in 3, 0:
            server.start(["job", str(status)], tmp_path, tmp_path / "log")
            assert server.wait() == status
            assert (tmp_path / "log").read_text() == "__main__ True 1\nended\n"


def test_ctrl_c_reaches_the_command_and_waits_for_it(tmp_path):
    (tmp_path / "job.py").write_text(SLEEPING)
    command = [sys.executable, "-c", CLIENT, tmp_path]
    with subprocess.Popen(
        command,
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job would ignore it
    ) as client:
        assert client.stdout.readline() == "begun\n"
        os.killpg(client.pid, signal.SIGINT)
        assert client.stdout.read() == "saved\nstopped\n"


def test_a_server_that_cannot_start_is_an_error():
    with ForkServer(["no_such_module"]) as server, pytest.raises(ChildProcessError, match="has ended"):
        server.start(["this"])
