"""A throw-away PostgreSQL server."""

import signal
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql

from .build import sanitizer_prefix
from .server import HOST, Command, Server, hand_over, run, server_account

SUPERUSER = "postgres"

Connection = psycopg.Connection[tuple[Any, ...]]


class Postgres(Server):
    stop_signal = signal.SIGINT
    kill_signal = signal.SIGQUIT  # unlike SIGKILL, it takes the backends along

    def __init__(self, directory: Path, port: int, bindir: Path, program: Path) -> None:
        super().__init__(directory, port)
        self.bindir = bindir
        self.program = program

    def initialize(self, settings: Mapping[str, str]) -> None:
        self.directory.mkdir()
        hand_over(self.directory)
        options = ["--no-sync", "--auth=trust", "--encoding=UTF8", "--locale=C"]
        run(
            [self.bindir / "initdb", *options, f"--username={SUPERUSER}", self.data],
            cwd=self.directory,
            **server_account(),
        )
        defaults = {
            "listen_addresses": HOST,
            "port": str(self.port),
            "unix_socket_directories": "",
            "fsync": "off",
            "timezone": "UTC",
        }
        with (self.data / "postgresql.conf").open("a") as file:
            for name, value in {**defaults, **settings}.items():
                print(f"{name} = '{value}'", file=file)

    def command(self) -> Command:
        return [*sanitizer_prefix(self.directory), self.program, "-D", self.data]

    def accepts_connections(self) -> bool:
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True

    def environment(self, dbname: str = "postgres") -> dict[str, str]:
        """The variables that point a libpq program at this server."""
        return {
            "PGHOST": HOST,
            "PGHOSTADDR": HOST,
            "PGPORT": str(self.port),
            "PGUSER": SUPERUSER,
            "PGDATABASE": dbname,
            "PGSSLMODE": "disable",
        }

    def dsn(self, dbname: str = "postgres", user: str = SUPERUSER) -> str:
        return f"host={HOST} port={self.port} dbname={dbname} user={user}"

    def connect(self, dbname: str = "postgres", **options: Any) -> Connection:
        """Connect in autocommit mode, as the superuser unless told otherwise."""
        options.setdefault("autocommit", True)
        connection: Connection = psycopg.connect(self.dsn(dbname), **options)
        return connection

    def create_database(self, name: str, clauses: str = "") -> None:
        """Make an empty database with the extension, in place of any of that name."""
        self.drop_database(name)
        with self.connect() as admin:
            create = sql.SQL("CREATE DATABASE {} TEMPLATE template0 {}")
            admin.execute(create.format(sql.Identifier(name), sql.SQL(clauses)))
        with self.connect(name) as connection:
            connection.execute("CREATE EXTENSION mysql_shard_fdw")

    def drop_database(self, name: str) -> None:
        with self.connect() as admin:
            drop = sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)")
            admin.execute(drop.format(sql.Identifier(name)))
