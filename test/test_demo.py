"""The demo shows its tour, and leaves nothing behind however it ends."""

import os
import pty
import select
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest

from harness.server import CHECKOUT

DEMO = CHECKOUT / "test/demo/run"


@pytest.fixture
def scratch(monkeypatch):
    """Where the demo keeps its servers, which must be gone afterwards."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        monkeypatch.setenv("TMPDIR", directory)
        yield Path(directory)
        for command in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                assert directory.encode() not in command.read_bytes()
        assert os.listdir(directory) == []


def test_tour_without_a_terminal(scratch):
    tour = subprocess.check_output([DEMO], stdin=subprocess.DEVNULL, text=True)
    assert "Shards: 1 of 16" in tour
    assert "Merge: priority queue" in tour
    assert tour.count("Remote SQL: SELECT") >= 5
    assert tour.count(" | 5000.00") == 1  # the rollup, after a write to MySQL


def test_psql_opens_on_a_terminal_and_survives_ctrl_c(scratch):
    pid, terminal = pty.fork()
    if pid == 0:
        os.execve(DEMO, [DEMO], {**os.environ, "PSQLRC": "/dev/null", "PAGER": ""})

    def expect(text):
        seen = b""
        while text not in seen:
            assert select.select([terminal], [], [], 120)[0], seen
            seen += os.read(terminal, 4096)

    try:
        expect(b"demo=# ")
        os.write(terminal, b"\\warn sleeping \\\\ SELECT pg_sleep(100);\n")
        expect(b"\rsleeping")
        time.sleep(0.3)
        os.write(terminal, b"\x03")
        expect(b"demo=# ")
        os.write(terminal, b"SELECT count(*) FROM orders;\n")
        expect(b"200000")
    finally:
        os.close(terminal)  # as when its window is closed
        os.waitpid(pid, 0)


@pytest.mark.parametrize("moment", ["template_mariadb/ibdata1", "postgres/pid"])
def test_ctrl_c_while_starting(scratch, moment):
    command = ["env", "--default-signal=INT", DEMO]  # a background job ignores it
    demo = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    while demo.poll() is None and not list(scratch.glob(f"*/{moment}")):
        time.sleep(0.005)
    os.killpg(demo.pid, signal.SIGINT)
    assert demo.wait(120) == 130
