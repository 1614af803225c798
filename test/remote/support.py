# mypy: allow-untyped-defs, allow-untyped-calls
"""What the tests of connections have in common."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest
from psycopg import sql

from harness.cluster import USER

DIGITS = " UNION ALL ".join(f"SELECT {digit} AS d" for digit in range(10))

# Far above what anything should take, so that a busy machine fails no test.
PATIENCE = 20


def create_numbers(pg, shards, rows=80, width=10):
    """The table numbers holds ids 0 to rows - 1, in two tables of each database."""
    places = range(len(str(rows - 1)))
    value = " + ".join(f"d{place}.d * {10 ** place}" for place in places)
    digits = ", ".join(f"({DIGITS}) d{place}" for place in places)
    pg.execute(
        "CREATE FOREIGN TABLE numbers (id bigint NOT NULL, k int, pad text) SERVER shop"
        f" OPTIONS (db_key 'id', db_algorithm 'mod', db_count '{len(shards)}',"
        " table_key 'id')"
    )
    for shard in shards:
        for half in range(2):
            start, end = half * rows // 2, (half + 1) * rows // 2 - 1
            shard.sql(
                f"CREATE TABLE t{half} (id bigint PRIMARY KEY, k int, pad longtext);"
                f"INSERT INTO t{half} SELECT id, id % 7, repeat('x', {width})"
                f" FROM (SELECT {value} AS id FROM {digits}) n WHERE id BETWEEN {start}"
                f" AND {end} AND id % {len(shards)} = {shard.db_index}"
            )
            add_rule(pg, "numbers", shard.db_index, f"t{half}", start, end)


def add_rule(pg, table, db_index, name, start=0, end=0):
    pg.execute(
        "INSERT INTO mysql_shard.routing_rule"
        " (logical_table, db_index, period_start, period_end, table_name)"
        " VALUES (%s::regclass, %s, %s, %s, %s)",
        [table, db_index, start, end, name],
    )


def set_options(pg, target="SERVER shop", **options):
    for name, value in options.items():
        for verb in ["ADD", "SET"]:
            command = sql.SQL(f"ALTER {target} OPTIONS ({verb} {name} {{}})")
            try:
                pg.execute(command.format(sql.Literal(str(value))))
                break
            except psycopg.errors.DuplicateObject:
                pass


def one(pg, query, parameters=None):
    return pg.execute(query, parameters).fetchone()[0]


def column(pg, query):
    return [row[0] for row in pg.execute(query)]


def count(pg):
    return one(pg, "SELECT count(*) FROM numbers")


def connection_ids(pg):
    return set(pg.execute("SELECT port, connection_id FROM mysql_shard.connections"))


def threads(server, condition="true"):
    """The extension's connections, as MySQL sees them."""
    return server.sql(
        "SELECT id, info FROM information_schema.processlist"
        f" WHERE user = '{USER}' AND {condition}"
    )


def running(server):
    return threads(server, "command = 'Query'")


def kill_connections(server):
    for number, _ in threads(server):
        server.sql(f"KILL {number}")
    wait_until(lambda: not threads(server))


def can_lock(shard):
    """Could a schema change start within a second?"""
    try:
        shard.sql("SET lock_wait_timeout = 1; LOCK TABLES t0 WRITE, t1 WRITE")
    except Exception as error:
        assert error.args[0] == 1205
        return False
    return True


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def locked(shard):
    """Statements on the shard wait, and send nothing."""
    with shard.connect() as holder:
        holder.query("LOCK TABLES t0 WRITE, t1 WRITE")
        yield


@contextmanager
def in_background(work):
    pool = ThreadPoolExecutor(1)
    yield pool.submit(work)
    pool.shutdown(wait=False)


@contextmanager
def fails(sqlstate, message=""):
    with pytest.raises(psycopg.Error) as caught:
        yield caught
    assert caught.value.sqlstate == sqlstate, caught.value
    assert message in str(caught.value.diag.message_primary)
