"""Connections are shared, capped, replaced and closed."""

import time
from contextlib import suppress

import psycopg
import pytest

from harness.server import free_port
from support import (
    PATIENCE,
    can_lock,
    column,
    connection_ids,
    count,
    create_numbers,
    fails,
    in_background,
    kill_connections,
    locked,
    one,
    running,
    set_options,
    threads,
    wait_until,
)

SELF_JOIN = "SELECT count(*) FROM numbers a JOIN numbers b ON a.k = b.id + 0 * random()"


def test_a_warm_query_is_one_round_trip(pg, small, relay):
    line = relay(small)
    for query in ["SELECT * FROM numbers", "SELECT * FROM numbers ORDER BY k LIMIT 3"]:
        pg.execute(query)
        wait_until(lambda: not running(small.server))
        line.reset()
        pg.execute(query)
        assert (line.round_trips, line.connections) == (1, 0)


def test_replies_may_come_in_pieces(pg, small, relay):
    relay(small).fragment = 7
    assert column(pg, "SELECT id FROM numbers ORDER BY id") == list(range(80))


def test_databases_of_one_host_work_at_a_cap_of_one(cluster, pg):
    shards = cluster.create_fleet(pg, "shop", 2 * len(cluster.mysql))
    create_numbers(pg, shards)
    set_options(pg, max_connections=1)
    with pg.transaction():
        pg.execute("DECLARE up CURSOR FOR SELECT id FROM numbers ORDER BY id")
        pg.execute("DECLARE down CURSOR FOR SELECT id FROM numbers ORDER BY id DESC")
        for number in range(0, 80, 20):
            assert column(pg, "FETCH 20 up")[0] == number
            assert column(pg, "FETCH 20 down")[0] == 79 - number
            assert one(pg, SELF_JOIN) == 80
            assert len(connection_ids(pg)) == len(cluster.mysql)


def test_several_connections_per_database_on_request(pg, small):
    pg.execute("SET mysql_shard.connections_per_database = 8")
    assert column(pg, "SELECT id FROM numbers ORDER BY id") == list(range(80))
    assert len(connection_ids(pg)) == 2


def test_a_dead_idle_connection_is_replaced(pg, small):
    assert count(pg) == 80
    kill_connections(small.server)
    assert count(pg) == 80


def test_idle_connections_are_closed_while_the_backend_sleeps(pg, small):
    set_options(pg, idle_timeout="200ms")
    assert count(pg) == 80
    wait_until(lambda: not threads(small.server))
    assert connection_ids(pg) == set()
    assert count(pg) == 80


def test_changes_need_no_new_backend(pg, connect, small, relay):
    other = connect()
    assert count(other) == 80
    line = relay(small)
    assert count(other) == 80 and line.connections == 1
    set_options(pg, connect_timeout=5)
    assert count(other) == 80 and line.connections == 2
    set_options(pg, "USER MAPPING FOR PUBLIC SERVER shop", password="wrong")
    with fails("28P01", "shop_0 (db_index 0): access denied"):
        count(other)
    wait_until(lambda: not threads(small.server))


def test_a_server_that_is_down_is_named(pg, numbers):
    port = free_port()
    pg.execute(f"UPDATE mysql_shard.shard_db SET port = {port} WHERE db_index = 2")
    with fails("08001", "shop_2 (db_index 2): the server is down"):
        count(pg)
    assert one(pg, "SELECT k FROM numbers WHERE id = 9") == 2


def test_host_names(pg, small):
    pg.execute("UPDATE mysql_shard.shard_db SET host = 'no..name'")
    with fails("08001", "its host name could not be looked up"):
        count(pg)
    pg.execute("UPDATE mysql_shard.shard_db SET host = 'localhost'")
    assert count(pg) == 80


def test_a_cut_stream_is_an_error(pg, small, relay):
    line = relay(small)
    pg.execute("SELECT * FROM numbers")
    line.reset()
    line.cut_after = 1500
    with fails("08006", "lost shard shop_0.t"):
        pg.execute("SELECT * FROM numbers")
    assert count(pg) == 80


def test_an_error_among_the_rows_keeps_the_connection(pg, small):
    small.sql(
        "RENAME TABLE t0 TO b0;"
        "CREATE VIEW t0 AS SELECT id, k, pad FROM b0 WHERE EXP(id * 30) > 0"
    )
    assert one(pg, "SELECT k FROM numbers WHERE id = 9") == 2
    before = connection_ids(pg)
    with fails("22003", "shop_0.t0 (db_index 0): value out of range") as caught:
        pg.execute("SELECT * FROM numbers")
    assert caught.value.diag.message_detail.endswith(")'")
    assert before <= connection_ids(pg)


def test_silent_servers_time_out(pg, connect, small):
    def answers():  # a busy machine may be as slow as a silent server
        with suppress(psycopg.OperationalError):
            return count(pg) == 80

    set_options(pg, connect_timeout="300ms", silence_timeout="200ms")
    wait_until(answers)
    with small.server.paused():
        with fails("08006", "silent for longer than silence_timeout"):
            count(pg)
        with fails("08001", "did not answer within connect_timeout"):
            count(pg)
    wait_until(answers)


def test_a_silent_server_is_waited_for_once(pg, small, relay):
    set_options(pg, connect_timeout="200ms")
    line = relay(small, delay=PATIENCE)
    pg.execute("BEGIN")
    for attempts in [1, 2]:
        with fails("08001", "did not answer within connect_timeout"), pg.transaction():
            pg.execute(SELF_JOIN)
        wait_until(lambda: line.connections >= attempts)
        assert line.connections == attempts


def test_a_long_statement_is_not_taken_for_silence(pg, small):
    set_options(pg, silence_timeout="1s")
    with locked(small), in_background(lambda: count(pg)) as query:
        wait_until(lambda: len(threads(small.server)) == 2)
        time.sleep(0.3)
    assert query.result(PATIENCE) == 80


def test_lock_waits_are_bounded(pg, small):
    set_options(pg, lock_timeout="1s")
    with locked(small), fails("55P03", "lock_timeout"):
        count(pg)


@pytest.mark.parametrize("stop", ["pg_cancel_backend", "pg_terminate_backend"])
def test_cancelling_stops_mysql_too(pg, connect, small, stop):
    victim = connect()
    pid = victim.info.backend_pid
    with locked(small), in_background(lambda: count(victim)) as query:
        wait_until(lambda: running(small.server))
        assert f"mysql_shard_fdw pid={pid} " in running(small.server)[0][1]
        pg.execute(f"SELECT {stop}({pid})")
        assert "due to" in str(query.exception(PATIENCE))
        wait_until(lambda: not running(small.server))


def test_statement_timeout_while_connecting(pg, small):
    set_options(pg, connect_timeout=0)
    pg.execute("SET statement_timeout = 200")
    with small.server.paused(), fails("57014"):
        count(pg)


def test_stopping_early_costs_no_reconnect(pg, large):
    query = "SELECT pad FROM numbers WHERE random() >= 0 LIMIT 2"
    with pg.transaction():
        pg.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        assert count(pg) == 1000
        large.sql("DELETE FROM b0")
        for _ in range(5):
            assert len(column(pg, query)) == 2
        assert count(pg) == 1000
        assert len(connection_ids(pg)) <= 2
    assert can_lock(large)


def test_the_work_per_database_is_counted(pg, numbers):
    pg.execute("SELECT * FROM numbers; SELECT mysql_shard.reset_database_stats()")
    pg.execute("SELECT * FROM numbers")
    numbers[1].sql("DROP TABLE t1")
    with fails("42P01"):
        pg.execute("SELECT * FROM numbers WHERE id = 41")
    assert pg.execute(
        "SELECT db_index, queries, rows, errors, total_ms > 0"
        " FROM mysql_shard.database_stats WHERE db_index < 2 ORDER BY 1"
    ).fetchall() == [(0, 1, 20, 0, True), (1, 2, 20, 1, True)]
    assert one(pg, "SELECT mysql_shard.disconnect()") > 0
    assert connection_ids(pg) == set()
