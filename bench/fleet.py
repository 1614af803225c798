"""The servers of a run and the data on them, both kept for the next run."""

import fcntl
import os
import random
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from harness import Cluster, MySQL, Relay

from .options import BenchError, Options
from .workload import SERVERS, Dataset, Sample

SAMPLES = 64
MEGABYTE = 1 << 20


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def set_priority(pid: int, nice: int) -> None:
    """Renice every thread of a process that we started.

    Where Linux shares the CPU between sessions first, the nice value of a session
    is what counts, and each server, backend and client leads a session of its own.
    """
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(ProcessLookupError):
            os.setpriority(os.PRIO_PROCESS, int(thread.name), nice)
    if os.getsid(pid) == pid:
        with suppress(OSError):
            Path(f"/proc/{pid}/autogroup").write_text(str(nice))


def mysql_settings(options: Options) -> dict[str, str]:
    """Room for all data in memory, and for thousands of tables."""
    return {
        "innodb-buffer-pool-size": f"{512 + options.rows * 100 // MEGABYTE}M",
        "loose-innodb-log-file-size": f"{min(256, 16 + options.rows // 20000)}M",
        "loose-innodb-redo-log-capacity": f"{min(256, 16 + options.rows // 20000)}M",
        "innodb-doublewrite": "OFF",
        "innodb-buffer-pool-dump-pct": "100",
        "table-open-cache": "8000",
        "table-definition-cache": "8000",
        "open-files-limit": "20000",
        "max-connections": "500",
        "tmp-table-size": "256M",
        "max-heap-table-size": "256M",
        "loose-performance-schema": "OFF",
        "loose-mysql-native-password": "ON",  # for Spider
    }


class Fleet:
    """Four shards, a MariaDB for Spider, and PostgreSQL."""

    def __init__(self, cluster: Cluster, options: Options, stack: ExitStack) -> None:
        self.cluster = cluster
        self.options = options
        self.postgres = cluster.postgres
        self.shards = cluster.mysql[:SERVERS]
        self.spider = cluster.mysql[SERVERS]
        self.relays = [
            stack.enter_context(Relay(shard.port, delay=options.delay / 1000))
            for shard in self.shards
            if options.delay
        ]
        # Where contenders find the shards.
        self.ports = [r.port for r in self.relays] or [s.port for s in self.shards]

    def __str__(self) -> str:
        delay = f" with {self.options.delay:g} ms added to each round trip"
        return self.options.shards + (delay if self.relays else "")

    def load(self, dataset: Dataset) -> None:
        """Generate a data set on the servers that lack it."""
        missing = [
            number
            for number, shard in enumerate(self.shards)
            if dataset.database not in shard.databases()
            or not shard.sql("SHOW TABLES LIKE 'loaded'", dataset.database)
        ]
        if missing:
            note(f"Loading {dataset.database} in {self.cluster.directory}")
            started = time.monotonic()
            pool = ThreadPoolExecutor()
            try:
                list(pool.map(lambda server: self._load(dataset, server), missing))
            finally:
                pool.shutdown(wait=False)  # so that Ctrl-C goes on to stop the servers
            note(f"Loaded in {time.monotonic() - started:.0f} s")

    def _load(self, dataset: Dataset, server: int) -> None:
        shard = self.shards[server]
        shard.create_database(dataset.database)
        with shard.connect(dataset.database) as connection:
            cursor = connection.cursor()
            cursor.execute("SET unique_checks = 0, foreign_key_checks = 0")
            for statement in load_statements(dataset, server):
                cursor.execute(statement)

    def samples(self, dataset: Dataset) -> list[Sample]:
        """Keys of rows from all over the data, the same in every run."""
        chance = random.Random(dataset.seed)
        table = dataset.tables[0]
        samples = []
        for server, shard in enumerate(self.shards):
            with shard.connect(dataset.database) as connection:
                cursor = connection.cursor()
                for _ in range(SAMPLES // SERVERS):
                    part = chance.randrange(dataset.parts)
                    row = chance.randrange(dataset.rows_per_table)
                    key = dataset.row_id(server, part, row)
                    cursor.execute(
                        f"SELECT {dataset.sample_columns} FROM {table.name}_{part}"
                        f" WHERE {table.primary_key} = {key}"
                    )
                    names = [column[0] for column in cursor.description]
                    values = dict(zip(names, cursor.fetchone()))
                    samples.append(Sample(server, part, values))
        chance.shuffle(samples)
        return samples


def load_statements(dataset: Dataset, server: int) -> Iterator[str]:
    yield "CREATE TABLE numbers (n bigint PRIMARY KEY) SELECT 0 AS n"
    size = 1
    while size < dataset.rows_per_table:
        yield f"""INSERT INTO numbers SELECT n + {size} FROM numbers
            WHERE n + {size} < {dataset.rows_per_table}"""
        size *= 2
    for part in range(dataset.parts):
        for table in dataset.tables:
            name = f"{table.name}_{part}"
            indexes = [f"INDEX ({columns})" for columns in table.indexes]
            # A large index is built faster by sorting, a small one row by row.
            early, late = (indexes, []) if size < 5000 else ([], indexes)
            keys = ", ".join([f"PRIMARY KEY ({table.primary_key})", *early])
            yield f"CREATE TABLE {name} ({table.mysql_columns()}, {keys})"
            yield f"INSERT INTO {name} {dataset.select_rows(table, server, part)}"
            if late:
                yield f"ALTER TABLE {name} ADD {', ADD '.join(late)}"
            yield f"ANALYZE TABLE {name}"
    yield "DROP TABLE numbers"
    yield "CREATE TABLE loaded (complete int)"


def wait_until_warm(server: MySQL) -> None:
    """A server that has just started refills its buffer pool in the background."""
    status = "SHOW STATUS LIKE 'Innodb_buffer_pool_load_status'"
    while server.sql(status)[0][1].startswith("Load"):
        time.sleep(0.1)


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    with directory.with_suffix(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BenchError(f"another run is using {directory}") from None
        yield


@contextmanager
def open_fleet(options: Options) -> Iterator[Fleet]:
    """Start the servers for these options, or take over those left running."""
    directory = options.data_dir / f"{options.shards}_{options.rows}_{options.tables}"
    options.data_dir.mkdir(parents=True, exist_ok=True)
    with locked(directory), ExitStack() as stack:
        set_priority(os.getpid(), options.nice)
        if directory.exists():
            cluster = Cluster(directory)
        else:
            cluster = Cluster.start(
                [options.shards] * SERVERS + ["mariadb"],
                mysql_settings=mysql_settings(options),
                directory=directory,
            )
        if not options.keep:
            stack.callback(cluster.stop)
        cluster.revive()
        for server in cluster.servers:
            if pid := server.pid:
                set_priority(pid, options.nice)
        for shard in cluster.mysql:
            wait_until_warm(shard)
        yield Fleet(cluster, options, stack)
