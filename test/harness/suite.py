"""The whole test suite, on one cluster or on each of the version matrix."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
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


def run_suite(cluster: Cluster) -> tuple[int, int]:
    """Return how many tests passed and how many failed."""
    passed, failed = run_regress(cluster, [], cluster.postgres.environment())
    if failed:
        print(*DIFFS.read_text().splitlines()[:200], sep="\n")
    pytest_passed, pytest_failed = _run_pytest(cluster)
    return passed + pytest_passed, failed + pytest_failed


def run_matrix() -> tuple[int, int]:
    results = []
    for postgres, kinds, client in MATRIX:
        title = f"PostgreSQL {postgres}, {'+'.join(sorted(set(kinds)))}"
        title += f", {client or 'default'} client"
        print("===", title)
        with Cluster.start(kinds, postgres=postgres, client=client) as cluster:
            results.append((title, *run_suite(cluster)))
    for title, passed, failed in results:
        print(f"{title}: {passed} passed, {failed} failed")
    return sum(result[1] for result in results), sum(result[2] for result in results)


def _run_pytest(cluster: Cluster) -> tuple[int, int]:
    report = cluster.directory / "pytest.xml"
    scratch = cluster.directory / "tmp"
    scratch.mkdir()
    scratch.chmod(0o1777)
    environment = {
        **os.environ,
        "MYSQL_SHARD_CLUSTER": str(cluster.directory),
        # For tests that start a cluster of their own, which ends with this one.
        "TMPDIR": str(scratch),
        "PG_CONFIG": str(cluster.build.pg_config),
        "MYSQL_CONFIG": str(cluster.build.mysql_config),
    }
    command = [sys.executable, "-m", "pytest", "-q", f"--junit-xml={report}"]
    pytest = subprocess.Popen(
        command, cwd=CHECKOUT, env=environment, start_new_session=True
    )
    try:
        pytest.wait()
    finally:
        with uninterrupted(), suppress(ProcessLookupError):
            os.killpg(pytest.pid, signal.SIGKILL)
            pytest.wait()
    if pytest.returncode not in (0, 1):
        return 0, 1
    counts = ElementTree.parse(report).getroot()[0].attrib
    failed = int(counts["failures"]) + int(counts["errors"])
    return int(counts["tests"]) - int(counts["skipped"]) - failed, failed
