"""Runs pg_regress, giving each file a fresh database and the helpers in schema test."""

import os
import shlex
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from .cluster import PASSWORD, USER, Cluster
from .server import CHECKOUT, HarnessError, run

DATABASE = "contrib_regression"
TEMPLATE = "contrib_regression_template"
HELPERS = CHECKOUT / "test/regress"
DIFFS = CHECKOUT / "regression.diffs"


def run_regress(
    cluster: Cluster, names: Sequence[str], target: Mapping[str, str]
) -> tuple[int, int]:
    """Run the named files, or all, on the PostgreSQL that target's variables name.

    Returns how many passed and how many failed.
    """
    known = sorted(path.stem for path in CHECKOUT.glob("sql/*.sql"))
    names = [Path(name).stem for name in names] or known
    if unknown := set(names) - set(known):
        raise HarnessError(f"there is no sql/{min(unknown)}.sql")
    environment = {**os.environ, **target}

    def psql(dbname: str, *arguments: str) -> None:
        options = ["-X", "--set=ON_ERROR_STOP=1", f"--dbname={dbname}"]
        run([cluster.build.bindir / "psql", *options, *arguments], env=environment)

    def drop(name: str) -> str:
        return f"--command=DROP DATABASE IF EXISTS {name} WITH (FORCE)"

    def create(name: str, clauses: str) -> None:
        psql("postgres", drop(name), f"--command=CREATE DATABASE {name} {clauses}")

    diffs = []
    create(TEMPLATE, "TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'")
    try:
        psql(TEMPLATE, *_helper_arguments(cluster))
        for name in names:
            create(DATABASE, f"TEMPLATE {TEMPLATE}")
            started = time.monotonic()
            with cluster.tidy_shards():
                diff = _run_file(cluster, name, environment)
            verdict = "FAILED" if diff else "ok"
            print(f"{name:<32} {verdict:<6} {time.monotonic() - started:5.1f} s")
            if diff:
                diffs.append(diff)
    finally:
        psql("postgres", drop(DATABASE), drop(TEMPLATE))
    DIFFS.unlink(missing_ok=True)
    if diffs:
        DIFFS.write_text("".join(diffs))
        print(f"The differences are in {DIFFS}")
    return len(names) - len(diffs), len(diffs)


def _helper_arguments(cluster: Cluster) -> list[str]:
    variables = {
        "ports": ",".join(str(server.port) for server in cluster.mysql),
        "client": shlex.join(cluster.mysql[0].client()),
        "user": USER,
        "password": PASSWORD,
    }
    first = HELPERS / "fleet.sql"
    files = [first, *sorted(set(HELPERS.glob("*.sql")) - {first})]
    return [f"--set={name}={value}" for name, value in variables.items()] + [
        f"--file={file}" for file in files
    ]


def _run_file(cluster: Cluster, name: str, environment: Mapping[str, str]) -> str:
    """Return what went wrong, which is nothing if the file passed."""
    pg_regress = cluster.build.path("pgxs").parents[1] / "test/regress/pg_regress"
    done = subprocess.run(
        [str(pg_regress), f"--bindir={cluster.build.bindir}", "--use-existing"]
        + [f"--dbname={DATABASE}", "--encoding=UTF8"]
        + ["--launcher=test/regress/mask-ports", name],
        cwd=CHECKOUT,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if done.returncode == 0:
        return ""
    diff = DIFFS.read_text(errors="replace") if DIFFS.exists() else ""
    return diff or done.stdout
