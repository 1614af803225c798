"""Hand-written SQL, and the two wrappers that PostgreSQL can read the shards with."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from harness import HOST, PASSWORD, USER
from harness.build import sanitizer
from harness.postgres import Connection

from .client import Client, Keep, Run
from .fleet import Fleet, set_priority
from .workload import SERVERS, Dataset, Query, Sample, literal


class Contender(ABC):
    """One way to query one data set."""

    name: str
    peer = False
    # What a run that reached the time limit says in its error.
    timeout_message = "statement timeout"

    def __init__(self, fleet: Fleet, dataset: Dataset) -> None:
        self.fleet = fleet
        self.dataset = dataset
        self.options = fleet.options

    @classmethod
    def installed(cls, fleet: Fleet) -> bool:
        return True

    def set_up(self) -> None:
        """Declare the shards afresh, since ports and builds differ between runs."""

    @abstractmethod
    def version(self) -> str:
        pass

    def can_run(self, query: Query) -> bool:
        return True

    @abstractmethod
    def run(
        self, query: Query, samples: Sequence[Sample], interface: str, keep: Keep
    ) -> list[Run]:
        """Run the query once for each sample."""

    def warm_up(self, query: Query, samples: Sequence[Sample]) -> None:
        """For a contender that needs more than the runs that are checked."""

    @abstractmethod
    def disconnect(self) -> None:
        """The next run starts on a new connection."""

    def close(self) -> None:
        self.disconnect()


class ClientContender(Contender):
    """A contender that client.c can talk to."""

    _client: Client | None = None

    @abstractmethod
    def connect(self) -> Client:
        pass

    @property
    def client(self) -> Client:
        self._client = self._client or self.connect()
        return self._client

    def disconnect(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def connect_to_mysql(self, database: str, ports: Sequence[int]) -> Client:
        return Client(["mysql", USER, PASSWORD, database, *ports], self.options.nice)


class Direct(ClientContender):
    name = "direct"

    def version(self) -> str:
        return str(self.fleet.shards[0].sql("SELECT version()")[0][0])

    def connect(self) -> Client:
        return self.connect_to_mysql(self.dataset.database, self.fleet.ports)

    def can_run(self, query: Query) -> bool:
        return query.direct

    def run(
        self, query: Query, samples: Sequence[Sample], interface: str, keep: Keep
    ) -> list[Run]:
        runs = [self.dataset.direct_statements(query, sample) for sample in samples]
        return self.client.request("simple", runs, keep)


class Wrapper(ClientContender):
    """A foreign data wrapper, in a PostgreSQL database of its own."""

    extension: str
    backend_pid = 0

    @property
    def database(self) -> str:
        return f"{self.name}_{self.dataset.name}_{self.dataset.parts * SERVERS}"

    @abstractmethod
    def declare_tables(self, connection: Connection) -> None:
        pass

    @abstractmethod
    def settings(self) -> list[str]:
        """NAME = VALUE for each setting of its sessions."""

    def set_up(self) -> None:
        create_database(self.fleet, self.dataset, self.database)
        with self.fleet.postgres.connect(self.database) as connection:
            connection.execute(f"CREATE EXTENSION {self.extension}")
            self.declare_tables(connection)
            limit = f"statement_timeout = {self.options.time_limit * 1000:.0f}"
            for setting in [limit, *self.settings()]:
                connection.execute(f"ALTER DATABASE {self.database} SET {setting}")

    def connect(self) -> Client:
        dsn = self.fleet.postgres.dsn(self.database)
        client = Client(["postgres", dsn], self.options.nice)
        with tempfile.NamedTemporaryFile() as file:
            client.request("simple", [["SELECT pg_backend_pid()"]], Path(file.name))
            self.backend_pid = int(file.read())
        set_priority(self.backend_pid, self.options.nice)
        return client

    def run(
        self, query: Query, samples: Sequence[Sample], interface: str, keep: Keep
    ) -> list[Run]:
        if query.export and interface != "cursor":
            interface = "copy"
        if interface == "prepared":
            names = query.parameters
            sql = query.sql.format(**{n: f"${i + 1}" for i, n in enumerate(names)})
            runs = [[sql, *(str(s.values[n]) for n in names)] for s in samples]
        else:
            runs = [[query.sql.format(**sample.literals())] for sample in samples]
        return self.client.request(interface, runs, keep)


def create_database(fleet: Fleet, dataset: Dataset, name: str) -> None:
    """Make a PostgreSQL database that holds only the data set's local tables."""
    fleet.postgres.drop_database(name)
    with fleet.postgres.connect() as admin:
        admin.execute(f"CREATE DATABASE {name}")
    with fleet.postgres.connect(name) as connection:
        for table, statements in dataset.local_tables().items():
            connection.execute(f"{statements}; ANALYZE {table}")


class Ours(Wrapper):
    """Under default settings, and with no ANALYZE of the foreign tables."""

    name = "ours"
    extension = "mysql_shard_fdw"

    def version(self) -> str:
        with self.fleet.postgres.connect() as connection:
            return f"PostgreSQL {connection.info.parameter_status('server_version')}"

    def settings(self) -> list[str]:
        return [s for s in self.options.settings.split(";") if s.strip()]

    def declare_tables(self, connection: Connection) -> None:
        dataset = self.dataset
        connection.execute(
            f"""CREATE SERVER shop FOREIGN DATA WRAPPER mysql_shard_fdw;
            CREATE USER MAPPING FOR PUBLIC SERVER shop
                OPTIONS (user '{USER}', password '{PASSWORD}')"""
        )
        for server, port in enumerate(self.fleet.ports):
            connection.execute(
                "INSERT INTO mysql_shard.shard_db"
                " (server, db_index, host, port, dbname)"
                f" VALUES ('shop', {server}, '{HOST}', {port}, '{dataset.database}')"
            )
        options = {
            "db_key": dataset.db_key,
            "db_count": SERVERS,
            "table_key": dataset.table_key,
            **dataset.algorithms,
        }
        for table in dataset.tables:
            rules = ", ".join(
                str(
                    (table.name, server, *dataset.periods(part), f"{table.name}_{part}")
                )
                for server, part in dataset.places()
            )
            connection.execute(
                f"""CREATE FOREIGN TABLE {table.name} ({table.postgres_columns()})
                SERVER shop
                OPTIONS ({", ".join(f"{k} '{v}'" for k, v in options.items())});
                INSERT INTO mysql_shard.routing_rule
                    (logical_table, db_index, period_start, period_end, table_name)
                VALUES {rules}"""
            )


class MysqlFdw(Wrapper):
    """Under native partitioning.

    The keys of each server are listed, since PostgreSQL neither prunes nor joins
    partition-wise on an expression that the query does not repeat.
    """

    name = "mysql_fdw"
    extension = "mysql_fdw"
    peer = True

    @classmethod
    def installed(cls, fleet: Fleet) -> bool:
        """It loads its client library in a way that AddressSanitizer forbids."""
        library = fleet.cluster.build.path("pkglibdir") / "mysql_fdw.so"
        return library.exists() and not sanitizer()

    def version(self) -> str:
        with self.fleet.postgres.connect(self.database) as connection:
            [(number,)] = connection.execute("SELECT mysql_fdw_version()")
        return f"{number // 10000}.{number // 100 % 100}.{number % 100}"

    def settings(self) -> list[str]:
        return [
            "enable_partitionwise_aggregate = on",
            "enable_partitionwise_join = on",
            "work_mem = '256MB'",
            "jit = off",
        ]

    def declare_tables(self, connection: Connection) -> None:
        dataset = self.dataset
        for server, port in enumerate(self.fleet.ports):
            connection.execute(
                f"""CREATE SERVER shard_{server} FOREIGN DATA WRAPPER mysql_fdw
                    OPTIONS (host '{HOST}', port '{port}', fetch_size '10000',
                        character_set 'utf8mb4');
                CREATE USER MAPPING FOR PUBLIC SERVER shard_{server}
                    OPTIONS (username '{USER}', password '{PASSWORD}')"""
            )
        for table in dataset.tables:
            connection.execute(
                f"""CREATE TABLE {table.name} ({table.postgres_columns()})
                PARTITION BY LIST ({dataset.db_key})"""
            )
            for server in range(SERVERS):
                connection.execute(
                    f"""CREATE TABLE {table.name}_{server} PARTITION OF {table.name}
                    FOR VALUES IN ({", ".join(map(literal, dataset.keys(server)))})
                    PARTITION BY RANGE ({dataset.table_key})"""
                )
            for server, part in dataset.places():
                connection.execute(
                    f"""CREATE FOREIGN TABLE {table.name}_{server}_{part}
                    PARTITION OF {table.name}_{server}
                    FOR VALUES FROM ({dataset.lower_bound(part)})
                        TO ({dataset.lower_bound(part + 1)})
                    SERVER shard_{server}
                    OPTIONS (dbname '{dataset.database}',
                        table_name '{table.name}_{part}')"""
                )
