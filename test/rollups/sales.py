"""The table that the tests of rollups and feeds write to, and how they check it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness.cluster import Shard
from harness.postgres import Connection

COLUMNS = """(id bigint PRIMARY KEY, item int, status varchar(10), quantity int,
    price decimal(10, 2), created datetime, note text, KEY (item))"""

TOTALS = """SELECT item, count(*), sum(quantity), avg(price), min(price), max(price)
    FROM sales GROUP BY 1"""


def create_sales(pg: Connection, shards: list[Shard]) -> None:
    """Ids are dealt over the databases; a table has 1,000,000 of them."""
    pg.execute(
        "CREATE FOREIGN TABLE sales (id bigint NOT NULL, item int, status text,"
        " quantity int, price numeric(10, 2), created timestamp, note text) SERVER shop"
        f" OPTIONS (db_key 'id', db_algorithm 'mod', db_count '{len(shards)}',"
        " table_key 'id')"
    )
    for shard in shards:
        rows = ", ".join(
            f"({n}, {n % 5}, '{'new' if n % 3 else 'paid'}', {n % 4}, {n}.25,"
            f" '2024-03-{n % 28 + 1} {n % 24}:30', '')"
            for n in range(shard.db_index, 40, len(shards))
        )
        shard.sql(f"CREATE TABLE sales_0 {COLUMNS}; INSERT INTO sales_0 VALUES {rows}")
        add_rule(pg, shard, 0)


def add_rule(pg: Connection, shard: Shard, number: int) -> None:
    pg.execute(
        "INSERT INTO mysql_shard.routing_rule"
        " (logical_table, db_index, period_start, period_end, table_name)"
        " VALUES ('sales', %s, %s, %s, %s)",
        [shard.db_index, number * 10**6, (number + 1) * 10**6 - 1, f"sales_{number}"],
    )


def create_table(
    pg: Connection, shard: Shard, mysql_columns: str, postgres_columns: str
) -> None:
    """A table t that lies on one shard."""
    shard.sql(f"CREATE TABLE t ({mysql_columns})")
    pg.execute(
        f"CREATE FOREIGN TABLE t ({postgres_columns}) SERVER shop;"
        "INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)"
        f" VALUES ('t', {shard.db_index}, 't')"
    )


def create_rollup(
    pg: Connection, name: str = "totals", query: str = TOTALS, freshness: str = "80 ms"
) -> None:
    """By default, so tight a bound that rounds follow each other quickly."""
    pg.execute("SELECT mysql_shard.create_rollup(%s, %s, %s)", [name, query, freshness])


def rows_of(pg: Connection, relation: str) -> list[str]:
    return sorted(row for row, in pg.execute(f"SELECT r::text FROM {relation} r"))


def stored(pg: Connection, name: str = "totals") -> list[str]:
    """What is stored once the rollup has caught up."""
    pg.execute("SELECT mysql_shard.await_rollup(%s, %s)", [name, "1 min"])
    with pg.transaction():
        pg.execute("SET LOCAL mysql_shard.stale_rollups = on")
        before = statements(pg)
        rows = rows_of(pg, name)
        assert statements(pg) == before
    return rows


def check(pg: Connection, name: str = "totals") -> None:
    kept, live = stored(pg, name), rows_of(pg, f"{name}_live")
    assert kept == live, (name, set(kept) - set(live), set(live) - set(kept))


def status(pg: Connection, column: str, name: str = "totals") -> Any:
    query = f"SELECT {column} FROM mysql_shard.rollup_status WHERE rollup::text = %s"
    return pg.execute(query, [name]).fetchall()[0][0]


def statements(pg: Connection) -> Any:
    """How many this connection has sent to the shards."""
    query = "SELECT coalesce(sum(statements), 0) FROM mysql_shard.database_stats"
    return pg.execute(query).fetchall()[0][0]


@contextmanager
def scanning(pg: Connection, tables: int, name: str = "totals") -> Iterator[None]:
    """Afterwards the rollup is right, and has scanned so many tables to be so."""
    check(pg, name)
    before = status(pg, "scans", name)
    yield
    check(pg, name)
    assert status(pg, "scans", name) - before == tables, status(pg, "last_scan", name)


@contextmanager
def setting(shard: Shard, name: str, value: str) -> Iterator[None]:
    [(before,)] = shard.server.sql(f"SELECT @@global.{name}")
    shard.server.sql(f"SET GLOBAL {name} = {value}")
    try:
        yield
    finally:
        shard.server.sql(f"SET GLOBAL {name} = {before!r}")


def end_worker(pg: Connection) -> None:
    pg.execute(
        "SELECT pg_terminate_backend(pid, 20000) FROM pg_stat_activity"
        " WHERE backend_type = 'mysql_shard_fdw capture'"
        " AND datname = current_database()"
    )
