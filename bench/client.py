"""Builds and drives client.c, which does the timing."""

import shlex
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness import programs
from harness.server import CHECKOUT, run

from .fleet import set_priority
from .options import BenchError

SOURCE = CHECKOUT / "bench/client.c"
PROGRAM = CHECKOUT / "build/bench_client"

# What to keep of the rows: "count", "digest", or all of them in a file.
Keep = str | Path


@dataclass(frozen=True)
class Run:
    milliseconds: float
    rows: int
    digest: str


@cache
def program() -> Path:
    """The client needs MariaDB Connector/C, whichever library the extension uses."""
    if not PROGRAM.exists() or PROGRAM.stat().st_mtime < SOURCE.stat().st_mtime:
        pg_config = programs.system_program("pg_config")
        mysql_config = programs.system_program("mariadb_config")
        PROGRAM.parent.mkdir(exist_ok=True)
        flags = ["-std=gnu23", "-O2", "-Wall", "-lpq"]
        flags.append(f"-I{run([pg_config, '--includedir'])}")
        flags += shlex.split(run([mysql_config, "--include", "--libs"]))
        run(["gcc", "-o", PROGRAM, SOURCE, *flags])
    return PROGRAM


class Client:
    def __init__(self, arguments: Sequence[object], nice: int) -> None:
        self.process = subprocess.Popen(
            [program(), *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        set_priority(self.process.pid, nice)

    def request(
        self, interface: str, runs: Sequence[Sequence[str]], keep: Keep = "count"
    ) -> list[Run]:
        """Time each run. After an error the client is gone."""
        assert self.process.stdin and self.process.stdout
        strings = [interface, str(len(runs)), str(keep)]
        for each in runs:
            strings += [str(len(each)), *each]
        with suppress(BrokenPipeError):  # its last words are read below
            self.process.stdin.write("".join(f"{s}\0" for s in strings).encode())
            self.process.stdin.flush()
        results = []
        for _ in runs:
            line = self.process.stdout.readline().decode()
            if not line[:1].isdigit():
                raise BenchError((line + self.process.stdout.read().decode()).strip())
            milliseconds, rows, digest = line.split()
            results.append(Run(float(milliseconds), int(rows), digest))
        return results

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
