"""Reads prefer replicas that are up and current."""

import shutil

import pytest

from harness import Relay
from harness.cluster import PASSWORD, USER
from harness.postgres import Postgres
from harness.server import free_port, run, server_account
from support import count, fails, kill_connections, set_options, wait_until

ON_PRIMARY, ON_REPLICA = 80, 40


@pytest.fixture
def replica(pg, spare):
    """A server that holds half of the rows, so that answers show their source."""
    server = spare.mysql[1]
    server.create_database("shop_0")
    server.sql(
        "CREATE TABLE t0 (id bigint PRIMARY KEY, k int, pad longtext);"
        "CREATE TABLE t1 LIKE t0;"
        "INSERT INTO t0 (id) VALUES " + ",".join(f"({n})" for n in range(ON_REPLICA)),
        "shop_0",
    )
    list_replicas(pg, server.port)
    yield server
    server.sql("STOP REPLICA; RESET REPLICA ALL")


def list_replicas(pg, *ports):
    replicas = [f" 127.0.0.1 : {port} " for port in ports]
    pg.execute("UPDATE mysql_shard.shard_db SET replicas = %s", [replicas])


def test_read_from(pg, replica):
    assert count(pg) == ON_REPLICA
    set_options(pg, read_from=" Primary ")
    assert count(pg) == ON_PRIMARY
    set_options(pg, read_from="Prefer Replica")
    assert count(pg) == ON_REPLICA


def test_a_writer_reads_from_the_primary(pg, replica):
    with pg.transaction(force_rollback=True):
        assert count(pg) == ON_REPLICA
        pg.execute("DELETE FROM numbers WHERE id = 0")
        assert count(pg) == ON_PRIMARY - 1
    assert count(pg) == ON_REPLICA


def test_a_replica_that_is_down_is_skipped(pg, replica):
    with Relay(replica.port) as line:
        list_replicas(pg, free_port(), line.port, free_port())
        assert count(pg) == ON_REPLICA
    assert count(pg) == ON_PRIMARY
    set_options(pg, read_from="replica")
    with fails("08001", "shop_0 (db_index 0)"):
        count(pg)


def test_a_snapshot_stays_on_its_host(pg, replica):
    pg.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert count(pg) == ON_REPLICA
    kill_connections(replica)
    with fails("08006"):
        count(pg)


def test_a_replica_that_lags_or_has_stopped_is_skipped(pg, connect, spare, replica):
    replica.replicate(spare.mysql[0], delay=3600)
    wait_until(lambda: count(connect()) == ON_REPLICA)
    spare.shards[0].sql("SET timestamp = unix_timestamp() - 600; UPDATE t0 SET k = 9")
    set_options(pg, max_replica_lag="500ms")
    wait_until(lambda: count(pg) == ON_PRIMARY)
    set_options(pg, read_from="replica")
    with fails("08001", "lags by more than max_replica_lag"):
        count(pg)
    replica.sql("STOP REPLICA")
    with fails("08001", "is not replicating"):
        count(pg)


def test_select_is_enough_unless_a_lag_limit_is_set(pg, spare, replica):
    try:
        for server in spare.mysql:
            server.sql(
                f"CREATE USER reader IDENTIFIED BY '{PASSWORD}';"
                "GRANT SELECT ON shop_0.* TO reader"
            )
        set_options(pg, "USER MAPPING FOR PUBLIC SERVER shop", user="reader")
        assert count(pg) == ON_REPLICA
        set_options(pg, max_replica_lag=10)
        assert count(pg) == ON_PRIMARY
        set_options(pg, "USER MAPPING FOR PUBLIC SERVER shop", user=USER)
        assert count(pg) == ON_REPLICA
    finally:
        for server in spare.mysql:
            server.sql("DROP USER IF EXISTS reader")


def test_reads_work_on_a_hot_standby(cluster, database, pg, large):
    primary = cluster.postgres
    directory = cluster.directory / "standby"
    standby = Postgres(directory, free_port(), primary.bindir, primary.program)
    try:
        run(
            [primary.bindir / "pg_basebackup", "--checkpoint=fast", "--no-sync", "-R"]
            + ["-d", primary.dsn(), "-D", standby.data],
            cwd=cluster.directory,
            **server_account(),
        )
        standby.start("-p", str(standby.port))
        with standby.connect(database) as reader:
            assert reader.execute("SELECT pg_is_in_recovery()").fetchone() == (True,)
            assert reader.execute("SELECT * FROM numbers ORDER BY k").rowcount == 1000
    finally:
        standby.kill()
        shutil.rmtree(directory, ignore_errors=True)
