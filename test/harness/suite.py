"""The whole test suite, for one choice of versions or for each row of the matrix."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO
from xml.etree import ElementTree

from .cluster import Cluster
from .regress import DIFFS, run_regress
from .server import CHECKOUT, uninterrupted

# Each PostgreSQL, each server, a mixed fleet, and both client libraries.
# conda-forge's libmysqlclient needs its PostgreSQL, and cannot log in to MariaDB.
MATRIX = [
    ("15", ["mariadb"] * 4, None),
    ("16", ["mysql80"] * 4, None),
    ("17", ["mysql96"] * 4, "oracle"),
    ("18", ["mysql84"] * 4, None),
    ("17", ["mariadb", "mysql80", "mysql84", "mysql96"], None),
]

# Much of a test's time is spent waiting, so these run on a cluster of their own.
ALONGSIDE = ["test/remote", "test/rollups"]

Counts = tuple[int, int]  # how many tests passed and how many failed


def run_suite(start: Callable[[], Cluster]) -> Counts:
    with start() as first, start() as second:
        log = second.directory / "pytest.log"
        with log.open("w") as file, _pytest(second, ALONGSIDE, file) as alongside:
            counts = [run_regress(first, [], first.postgres.environment())]
            if counts[0][1]:
                print(*DIFFS.read_text().splitlines()[:200], sep="\n")
            with _pytest(first, [f"--ignore={path}" for path in ALONGSIDE]) as others:
                counts += [others(), alongside()]
        print(log.read_text(errors="replace"), end="")
    return _total(counts)


def run_matrix() -> Counts:
    results = {}
    for postgres, kinds, client in MATRIX:
        title = f"PostgreSQL {postgres}, {'+'.join(sorted(set(kinds)))}"
        title += f", {client or 'default'} client"
        print("===", title)
        start = partial(Cluster.start, kinds, postgres=postgres, client=client)
        results[title] = run_suite(start)
    for title, (passed, failed) in results.items():
        print(f"{title}: {passed} passed, {failed} failed")
    return _total(list(results.values()))


def _total(counts: list[Counts]) -> Counts:
    return sum(count[0] for count in counts), sum(count[1] for count in counts)


@contextmanager
def _pytest(
    cluster: Cluster, arguments: list[str], output: IO[str] | None = None
) -> Iterator[Callable[[], Counts]]:
    """Start pytest, and give a function that waits for it."""
    report = cluster.directory / "pytest.xml"
    scratch = cluster.directory / "tmp"
    scratch.mkdir()
    scratch.chmod(0o1777)
    environment = {
        **os.environ,
        "MYSQL_SHARD_CLUSTER": str(cluster.directory),
        # For tests that start a cluster of their own, which ends with this one.
        # Its shards are MariaDB, so it takes the default client library.
        "TMPDIR": str(scratch),
        "PG_CONFIG": str(cluster.build.pg_config),
    }
    pytest = subprocess.Popen(
        [sys.executable, "-m", "pytest", "-q", f"--junit-xml={report}", *arguments],
        cwd=CHECKOUT,
        env=environment,
        stdout=output,
        stderr=output,
        start_new_session=True,
    )

    def wait() -> Counts:
        if pytest.wait() not in (0, 1):
            return 0, 1
        counts = ElementTree.parse(report).getroot()[0].attrib
        failed = int(counts["failures"]) + int(counts["errors"])
        return int(counts["tests"]) - int(counts["skipped"]) - failed, failed

    try:
        yield wait
    finally:
        with uninterrupted(), suppress(ProcessLookupError):
            os.killpg(pytest.pid, signal.SIGKILL)
            pytest.wait()
