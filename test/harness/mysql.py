"""A throw-away MariaDB or MySQL server."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pymysql
from pymysql.constants import CLIENT

from . import programs
from .server import HOST, Command, Server, hand_over, run, server_account

USER = "app"
PASSWORD = "app-secret"

ACCOUNTS = f"""\
SET sql_log_bin = 0;
CREATE USER IF NOT EXISTS root@'{HOST}', {USER}@'%' IDENTIFIED BY '{PASSWORD}';
GRANT ALL ON *.* TO root@'{HOST}' WITH GRANT OPTION;
GRANT ALL ON *.* TO {USER}@'%';
"""

# Small, quick, and alike on every kind of server.
COMMON_SETTINGS = {
    "bind-address": HOST,
    "skip-name-resolve": "ON",
    "character-set-server": "utf8mb4",
    "collation-server": "utf8mb4_general_ci",
    "default-time-zone": "+00:00",
    "innodb-buffer-pool-size": "64M",
    "innodb-flush-log-at-trx-commit": "2",
    "innodb-use-native-aio": "OFF",
    "sync-binlog": "0",
}
MARIADB_SETTINGS = {"innodb-log-file-size": "16M", "debug-no-sync": "ON"}
MYSQL_SETTINGS = {
    "innodb-redo-log-capacity": "16M",
    "innodb-doublewrite": "OFF",
    "mysqlx": "OFF",
    "secure-file-priv": "NULL",
}


def make_template(kind: str, directory: Path) -> None:
    """Initialize a data directory that all servers of a kind start as a copy of."""
    directory.mkdir()
    hand_over(directory)
    command: list[str | Path]
    if kind == "mariadb":
        command = [programs.system_program("mariadb-install-db"), "--no-defaults"]
        command += ["--skip-test-db", "--skip-name-resolve"]
        command += [f"--{name}={value}" for name, value in MARIADB_SETTINGS.items()]
    else:
        command = [programs.mysqld(kind), "--no-defaults", "--initialize-insecure"]
        command += [f"--{name}={value}" for name, value in MYSQL_SETTINGS.items()]
    command += [f"--datadir={directory}", f"--tmpdir={directory.parent}"]
    run(command, cwd=directory.parent, **server_account())
    (directory / "auto.cnf").unlink(missing_ok=True)  # each copy needs its own UUID


class MySQL(Server):
    def __init__(self, directory: Path, port: int, kind: str) -> None:
        super().__init__(directory, port)
        self.kind = kind
        self.is_mariadb = kind == "mariadb"

    def initialize(self, template: Path, settings: Mapping[str, str]) -> None:
        shutil.copytree(template, self.data)
        (self.directory / "accounts.sql").write_text(ACCOUNTS)
        settings = {
            "port": str(self.port),
            "server-id": str(self.port),
            "socket": str(self.directory / "socket"),
            "tmpdir": str(self.directory),
            "init-file": str(self.directory / "accounts.sql"),
            **COMMON_SETTINGS,
            **(MARIADB_SETTINGS if self.is_mariadb else MYSQL_SETTINGS),
            **{name.replace("_", "-"): value for name, value in settings.items()},
        }
        lines = [f'{name} = "{value}"' for name, value in settings.items()]
        if not self.is_mariadb and "log-bin" not in settings:
            lines.append("skip-log-bin")
        if not self.is_mariadb and "ssl-cert" not in settings:
            lines.append('tls-version = ""')
        (self.directory / "my.cnf").write_text("\n".join(["[mysqld]", *lines, ""]))
        hand_over(self.directory)

    def command(self) -> Command:
        return [
            programs.mysqld(self.kind),
            f"--defaults-file={self.directory / 'my.cnf'}",
            f"--datadir={self.data}",
        ]

    def launch(self, *arguments: str) -> None:
        # MySQL takes a killed process that is not yet reaped for this file's owner.
        (self.directory / "socket.lock").unlink(missing_ok=True)
        super().launch(*arguments)

    def accepts_connections(self) -> bool:
        try:
            self.connect().close()
        except pymysql.OperationalError:
            return False
        return True

    def client(self) -> list[str]:
        """The command line of an interactive client."""
        return [
            str(programs.system_program("mariadb")),
            "--no-defaults",
            f"--host={HOST}",
            f"--port={self.port}",
            "--user=root",
            "--password=",
            "--default-character-set=utf8mb4",
        ]

    def connect(self, database: str | None = None, **options: Any) -> Any:
        """Connect with PyMySQL in autocommit mode, as root unless told otherwise."""
        defaults = {
            "host": HOST,
            "port": self.port,
            "user": "root",
            "charset": "utf8mb4",
            "autocommit": True,
            "client_flag": CLIENT.MULTI_STATEMENTS,
        }
        return pymysql.connect(database=database, **{**defaults, **options})

    def sql(self, statements: str, database: str | None = None) -> list[Any]:
        """Run statements as root, and return the rows of the last."""
        with self.connect(database) as connection, connection.cursor() as cursor:
            cursor.execute(statements)
            while cursor.nextset():
                pass
            return list(cursor.fetchall())

    def replicate(self, source: "MySQL", delay: int = 0) -> None:
        """Become a replica of what the source logs from now on."""
        word = "MASTER" if source.is_mariadb else "SOURCE"
        status = "MASTER" if source.kind in ["mariadb", "mysql80"] else "BINARY LOG"
        file, position = source.sql(f"SHOW {status} STATUS")[0][:2]
        settings = f"HOST='{HOST}' PORT={source.port} USER='root' DELAY={delay}"
        settings += f" LOG_FILE='{file}' LOG_POS={position} SSL=0"
        self.sql(
            f"CHANGE {'MASTER' if source.is_mariadb else 'REPLICATION SOURCE'} TO "
            + ", ".join(f"{word}_{setting}" for setting in settings.split())
            + "; START REPLICA"
        )

    def databases(self) -> set[str]:
        return {name for name, in self.sql("SHOW DATABASES")}

    def create_database(self, name: str) -> None:
        """Make an empty database, in place of any of that name."""
        self.drop_database(name)
        self.sql(f"CREATE DATABASE `{name}`")

    def drop_database(self, name: str) -> None:
        self.sql(f"SET lock_wait_timeout = 30; DROP DATABASE IF EXISTS `{name}`")
