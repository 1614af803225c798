"""Where each version of PostgreSQL and MySQL comes from."""

import os
import shutil
import sys
from pathlib import Path

from .server import HarnessError, run

# What Debian does not package is taken from conda-forge on first use.
CONDA_PACKAGES = {
    "pg15": ["postgresql=15"],
    "pg16": ["postgresql=16"],
    "pg17": ["postgresql=17"],
    "pg18": ["postgresql=18"],
    "mysql80": ["mysql-server=8.0"],
    "mysql84": ["mysql-server=8.4"],
    "mysql96": ["mysql-server=9.6", "mysql-devel=9.6"],
}


def cache_directory() -> Path:
    """Root's servers run as nobody, who cannot read root's home."""
    if os.geteuid() == 0:
        return Path("/var/cache/mysql_shard_fdw")
    return Path.home() / ".cache/mysql_shard_fdw"


def conda_prefix(name: str) -> Path:
    if name not in CONDA_PACKAGES:
        raise HarnessError(f'"{name}" is not one of {", ".join(CONDA_PACKAGES)}')
    prefix = cache_directory() / name
    complete = prefix / ".complete"
    if not complete.exists():
        if not shutil.which("micromamba"):
            raise HarnessError(
                f"{name} comes from conda-forge: put micromamba on the PATH to get it"
            )
        print(f"Installing {name} in {prefix}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(prefix)]
        channel = ["--override-channels", "--channel", "conda-forge"]
        run([*create, *channel, *CONDA_PACKAGES[name]], umask=0o022)
        complete.touch()
    return prefix


def system_program(name: str) -> Path:
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if not found:
        raise HarnessError(f'{name} is not installed; "make packages" installs it')
    return Path(found)


def pg_config(version: str | None = None) -> Path:
    """The pg_config of a major version, by default the one that make would use."""
    if not version:
        return system_program(os.environ.get("PG_CONFIG", "pg_config"))
    if Path(f"/usr/include/postgresql/{version}/server").exists():
        return Path(f"/usr/lib/postgresql/{version}/bin/pg_config")
    return conda_prefix(f"pg{version}") / "bin/pg_config"


def mysql_config(client: str | None = None) -> Path:
    """The mysql_config of a client library: "oracle", or by default the system's."""
    if client == "oracle":
        return conda_prefix("mysql96") / "bin/mysql_config"
    return system_program(os.environ.get("MYSQL_CONFIG", "mysql_config"))


def mysqld(kind: str) -> Path:
    if kind == "mariadb":
        return system_program("mariadbd")
    return conda_prefix(kind) / "bin/mysqld"
