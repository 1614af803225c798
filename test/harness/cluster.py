"""One PostgreSQL with the extension, and a fleet of MySQL servers beside it."""

import json
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from psycopg import sql

from . import programs
from .build import Build
from .mysql import PASSWORD, USER, MySQL, make_template
from .postgres import Connection, Postgres
from .server import CHECKOUT, HOST, Server, free_port, hand_over, run, uninterrupted

__all__ = ["PASSWORD", "USER", "Cluster", "Shard"]

DEFAULT_KINDS = ["mariadb"] * 4

# Names the cluster that "test/cluster up" left running for this checkout.
LINK = CHECKOUT / ".cluster"


@dataclass
class Shard:
    """One database of a fleet."""

    db_index: int
    server: MySQL
    dbname: str

    def sql(self, statements: str) -> list[Any]:
        return self.server.sql(statements, self.dbname)

    def connect(self, **options: Any) -> Any:
        return self.server.connect(self.dbname, **options)


class Cluster:
    """Use as "with Cluster.start() as cluster", which removes it however that ends."""

    def __init__(self, directory: Path) -> None:
        """Take charge of the cluster in a directory."""
        state = json.loads((directory / "cluster.json").read_text())
        self.directory = directory
        self.certificate = directory / "tls/ca.pem"
        self.build = Build(Path(state["pg_config"]), Path(state["mysql_config"]))
        self.postgres = Postgres(
            directory / "postgres",
            state["port"],
            self.build.bindir,
            self.build.postgres(directory / "install"),
        )
        self.mysql = [
            MySQL(directory / f"mysql{number}", port, kind)
            for number, (kind, port) in enumerate(state["mysql"])
        ]

    @classmethod
    def start(
        cls,
        kinds: Sequence[str] = DEFAULT_KINDS,
        *,
        postgres: str | None = None,
        client: str | None = None,
        binlog: bool = False,
        tls: bool = False,
        mysql_settings: Mapping[str, str] = {},
        postgres_settings: Mapping[str, str] = {},
        shards_only: bool = False,
        directory: Path | None = None,
    ) -> "Cluster":
        """Start a server of each kind, and PostgreSQL unless shards_only.

        postgres is a major version and client is "oracle"; without them
        PG_CONFIG and MYSQL_CONFIG decide, as they do for make. To keep the
        data, name a new directory, end with stop(), and later call
        Cluster(directory).revive().
        """
        state = {
            "pg_config": str(programs.pg_config(postgres)),
            "mysql_config": str(programs.mysql_config(client)),
            "port": free_port(),
            "mysql": [(kind, free_port()) for kind in kinds],
        }
        for kind in kinds:
            programs.mysqld(kind)
        for number in [signal.SIGTERM, signal.SIGHUP]:
            signal.signal(number, lambda number, frame: sys.exit(128 + number))
        os.umask(0o022)
        if directory:
            directory.mkdir(parents=True)
        else:
            directory = Path(tempfile.mkdtemp(prefix="mysql_shard_fdw."))
        cluster = None
        try:
            hand_over(directory)
            (directory / "cluster.json").write_text(json.dumps(state))
            cluster = cls(directory)
            settings = dict(mysql_settings)
            if binlog:
                settings = {"log-bin": "binlog", "binlog-format": "ROW", **settings}
            if tls:
                settings = {**cluster.tls_settings(), **settings}
            cluster._launch_mysql(settings)
            if not shards_only:
                cluster._start_postgres(postgres_settings)
            for server in cluster.mysql:
                server.wait_until_ready()
        except BaseException:
            if cluster:
                cluster.destroy()
            else:
                shutil.rmtree(directory)
            raise
        return cluster

    @classmethod
    def running(cls) -> "Cluster | None":
        """The cluster of the test run that started us, or else of this checkout."""
        directory = Path(os.environ.get("MYSQL_SHARD_CLUSTER", LINK))
        return cls(directory.resolve()) if directory.exists() else None

    @classmethod
    @contextmanager
    def running_or_new(cls) -> Iterator["Cluster"]:
        if running := cls.running():
            yield running
        else:
            with cls.start() as cluster:
                yield cluster

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *exception: object) -> None:
        self.destroy()

    @property
    def servers(self) -> list[Server]:
        return [self.postgres, *self.mysql]

    def destroy(self) -> None:
        """Stop the servers and remove their files, even if Ctrl-C comes again."""
        with uninterrupted():
            # Tests keep the clusters that they start inside this directory.
            for state in list(self.directory.rglob("cluster.json")):
                nested = state.parent != self.directory
                for server in (Cluster(state.parent) if nested else self).servers:
                    server.kill()
            shutil.rmtree(self.directory)

    def stop(self) -> None:
        for server in self.servers:
            server.stop()

    def revive(self) -> None:
        """Start any server that is down."""
        for server in self.servers:
            server.start()

    def install(self, checkout: Path = CHECKOUT) -> None:
        """Rebuild and reinstall the extension; new connections load the new library."""
        self.build.install(self.directory / "install", checkout)

    def tls_settings(self) -> dict[str, str]:
        """Settings for a certificate of 127.0.0.1 that self.certificate has signed."""
        tls = self.certificate.parent
        if not tls.exists():
            tls.mkdir()
            request = "openssl req -x509 -newkey rsa:2048 -nodes -days 30"
            for arguments in [
                "-subj /CN=authority -keyout ca-key.pem -out ca.pem",
                f"-subj /CN={HOST} -keyout key.pem -out cert.pem -CA ca.pem"
                f" -CAkey ca-key.pem -addext subjectAltName=IP:{HOST}"
                " -addext basicConstraints=CA:FALSE",
            ]:
                run(f"{request} {arguments}".split(), cwd=tls)
            hand_over(tls)
        return {f"ssl-{x}": str(tls / f"{x}.pem") for x in ["ca", "cert", "key"]}

    def create_fleet(
        self, connection: Connection, name: str, databases: int | None = None
    ) -> list[Shard]:
        """Make empty databases name_0, name_1... and a foreign server of them.

        They are dealt over the MySQL servers, one each by default.
        """
        connection.execute(
            sql.SQL(
                "CREATE SERVER {0} FOREIGN DATA WRAPPER mysql_shard_fdw;"
                "CREATE USER MAPPING FOR PUBLIC SERVER {0}"
                " OPTIONS (user {1}, password {2})"
            ).format(sql.Identifier(name), sql.Literal(USER), sql.Literal(PASSWORD))
        )
        shards = [
            Shard(index, self.mysql[index % len(self.mysql)], f"{name}_{index}")
            for index in range(databases or len(self.mysql))
        ]
        for shard in shards:
            shard.server.create_database(shard.dbname)
            connection.execute(
                "INSERT INTO mysql_shard.shard_db"
                " (server, db_index, host, port, dbname) VALUES (%s, %s, %s, %s, %s)",
                [name, shard.db_index, HOST, shard.server.port, shard.dbname],
            )
        return shards

    @contextmanager
    def tidy_shards(self) -> Iterator[None]:
        """Afterwards, revive every MySQL server and drop its new databases."""
        before = [server.databases() for server in self.mysql]
        try:
            yield
        finally:
            for server, old in zip(self.mysql, before):
                server.resume()
                server.start()
                for name in server.databases() - old:
                    server.drop_database(name)

    def _start_postgres(self, settings: Mapping[str, str]) -> None:
        self.build.copy_postgres(self.directory / "install")
        self.install()
        self.postgres.initialize(settings)
        self.postgres.start()

    def _launch_mysql(self, settings: Mapping[str, str]) -> None:
        for server in self.mysql:
            template = self.directory / f"template_{server.kind}"
            if not template.exists():
                make_template(server.kind, template)
            server.initialize(template, settings)
            server.launch()
