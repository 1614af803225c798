"""A server process with a directory and a loopback port of its own."""

import os
import pwd
import random
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"
CHECKOUT = Path(__file__).resolve().parents[2]
PATIENCE = 120  # seconds for a server to start or stop on a busy machine

Command = Sequence[str | Path]

_ports_given: set[int] = set()


class HarnessError(Exception):
    """Something that the person at the terminal has to put right."""


def free_port() -> int:
    """Pick a port below the ephemeral range, so that it survives a restart."""
    while True:
        port = random.SystemRandom().randrange(20000, 32000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind((HOST, port))
            if port not in _ports_given:
                _ports_given.add(port)
                return port


def server_account() -> dict[str, Any]:
    """Arguments that make subprocess run a server without root's powers."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def hand_over(directory: Path) -> None:
    """Give a tree to the account that servers run as."""
    if account := server_account():
        for path in [directory, *directory.rglob("*")]:
            os.chown(path, account["user"], account["group"], follow_symlinks=False)


def run(command: Command, **options: Any) -> str:
    """Run a program and return its output, which a failure shows."""
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            **options,
        )
    except OSError as error:
        raise HarnessError(f"cannot run {command[0]}: {error.strerror}") from error
    try:
        output = str(process.communicate()[0])
    except BaseException:
        # Its children too must have ended before their files are removed.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        process.communicate()
        raise
    if process.returncode != 0:
        raise HarnessError(f"{command[0]} failed:\n{output}")
    return output.strip()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and its like until the end of a step."""
    if threading.current_thread() is not threading.main_thread():
        yield  # signals never reach other threads
        return
    caught: list[int] = []
    before = {
        number: signal.signal(number, lambda number, frame: caught.append(number))
        for number in [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])


def _read_proc(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except OSError:
        return ""


class Server:
    """All state is in the directory, so any process can take charge of a server."""

    host = HOST
    stop_signal = signal.SIGTERM
    kill_signal = signal.SIGKILL

    def __init__(self, directory: Path, port: int) -> None:
        self.directory = directory
        self.port = port
        self.data = directory / "data"
        self.log = directory / "log"
        self._pid_file = directory / "pid"
        self._child: subprocess.Popen[bytes] | None = None

    def command(self) -> Command:
        raise NotImplementedError

    def accepts_connections(self) -> bool:
        raise NotImplementedError

    @property
    def pid(self) -> int | None:
        """The running process, and never a stranger that has inherited its number."""
        if self._child and self._child.poll() is None:
            return self._child.pid
        if not self._pid_file.exists():
            return None
        pid = int(self._pid_file.read_text())
        return pid if str(self.data) in _read_proc(pid, "cmdline") else None

    def launch(self, *arguments: str) -> None:
        """Start the process without waiting for it."""
        with uninterrupted(), self.log.open("a") as log:
            self._child = subprocess.Popen(
                [*self.command(), *arguments],
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C in psql is not meant for the server
                **server_account(),
            )
            self._pid_file.write_text(str(self._child.pid))

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + PATIENCE
        while not self.accepts_connections():
            if self.pid is None or time.monotonic() > deadline:
                tail = self.log.read_text(errors="replace")[-2000:]
                raise HarnessError(f"{self.directory.name} did not start:\n{tail}")
            time.sleep(0.02)

    def start(self, *arguments: str) -> None:
        """Start unless running. Extra arguments last until the next start."""
        if self.pid is None:
            self.launch(*arguments)
        self.wait_until_ready()

    def stop(self) -> None:
        """Shut down cleanly."""
        self._end(self.stop_signal)

    def kill(self) -> None:
        """Crash."""
        self._end(self.kill_signal)

    def restart(self, *arguments: str) -> None:
        self.stop()
        self.start(*arguments)

    def pause(self) -> None:
        """Freeze the process: its sockets stay open and nothing answers."""
        self._signal(signal.SIGSTOP)
        # On a busy machine, some threads run on for a moment.
        while (pid := self.pid) and any(
            status and "(stopped)" not in status
            for task in Path(f"/proc/{pid}/task").iterdir()
            for status in [_read_proc(pid, f"task/{task.name}/status")]
        ):
            time.sleep(0.001)

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.pause()
        try:
            yield
        finally:
            self.resume()

    @contextmanager
    def killed(self) -> Iterator[None]:
        self.kill()
        try:
            yield
        finally:
            self.start()

    def _signal(self, number: signal.Signals) -> None:
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def _end(self, number: signal.Signals) -> None:
        self._signal(number)
        self.resume()
        deadline = time.monotonic() + PATIENCE
        while self.pid:
            if time.monotonic() > deadline:
                self._signal(signal.SIGKILL)
            time.sleep(0.01)
        self._child = None
