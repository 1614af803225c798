"""Snapshots last as long as they are needed, and no longer."""

import time

from support import (
    add_rule,
    can_lock,
    column,
    count,
    fails,
    kill_connections,
    one,
    running,
    set_options,
    threads,
    wait_until,
)

STREAM = "SELECT id, pad FROM numbers"
LOOKUPS = """
    SELECT (SELECT count(*) FROM numbers WHERE k = n OR k <> n)
    FROM generate_series(1, 3) n
"""


def test_read_committed_sees_newer_data_beside_an_open_cursor(pg, small):
    with pg.transaction():
        pg.execute(f"DECLARE c NO SCROLL CURSOR FOR {LOOKUPS}")
        assert one(pg, "FETCH c") == 80
        small.sql("DELETE FROM t1")
        assert count(pg) == 40
        assert column(pg, "FETCH ALL c") == [80, 80]
        pg.execute("CLOSE c")
        assert can_lock(small)


def test_repeatable_read_keeps_its_snapshot_through_errors(pg, small):
    with pg.transaction():
        pg.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        assert count(pg) == 80
        small.sql("DELETE FROM t1")
        with fails("22012"), pg.transaction():
            pg.execute("SELECT 1 / (id - 5) FROM numbers")
        assert count(pg) == 80
    assert can_lock(small)
    assert count(pg) == 40


def test_a_snapshot_survives_a_kill_between_two_statements(pg, small):
    def prompts():
        return int(small.sql("SHOW GLOBAL STATUS LIKE 'Com_signal'")[0][1])

    # Among so many short statements, some KILL arrives just as one has ended.
    small.sql("".join(f"CREATE VIEW v{n} AS SELECT * FROM t0;" for n in range(100)))
    for n in range(100):
        add_rule(pg, "numbers", 0, f"v{n}", 100 + n, 100 + n)
    pg.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert count(pg) == 80 + 100 * 40
    small.sql("DELETE FROM t0")
    before = prompts()
    for _ in range(20):
        pg.execute(f"DECLARE c CURSOR FOR {STREAM}; MOVE c; CLOSE c;" * 10)
        if prompts() > before:
            break
    assert count(pg) == 80 + 100 * 40


def test_a_lost_snapshot_is_an_error(pg, small):
    pg.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert count(pg) == 80
    kill_connections(small.server)
    with fails("08006", "lost shard shop_0"):
        count(pg)
    pg.execute("ROLLBACK")
    assert count(pg) == 80


def test_a_failed_statement_leaves_no_locks(pg, small):
    pg.execute("BEGIN")
    with fails("22012"):
        pg.execute(f"SELECT 1 / (count - 80) FROM ({LOOKUPS}) s")
    assert can_lock(small)


def test_a_cursor_survives_the_savepoint_that_started_it(pg, large):
    set_options(pg, max_connections=1)
    pg.execute("SET work_mem = '64kB'; BEGIN")
    pg.execute(f"DECLARE c NO SCROLL CURSOR FOR {STREAM}")
    pg.execute("SAVEPOINT s")
    first = column(pg, "FETCH 10 c")
    assert count(pg) == 1000  # sets the cursor's rows aside
    pg.execute("ROLLBACK TO s")
    rest = pg.execute("FETCH ALL c").fetchall()
    assert sorted(first + [number for number, _ in rest]) == list(range(1000))
    assert {pad for _, pad in rest} == {"x" * 35000}


def test_a_paused_cursor_outlasts_the_servers_timeouts(pg, large):
    large.server.sql("SET GLOBAL net_write_timeout = 1, GLOBAL wait_timeout = 1")
    try:
        pg.execute(f"BEGIN; DECLARE c NO SCROLL CURSOR FOR {STREAM}; MOVE c")
        time.sleep(2.2)
        assert pg.execute("MOVE ALL c").rowcount == 999
    finally:
        large.server.sql(
            "SET GLOBAL net_write_timeout = DEFAULT, GLOBAL wait_timeout = DEFAULT"
        )


def test_a_slow_reader_lets_go_of_mysql(pg, large):
    set_options(pg, hold_timeout="3s")
    pg.execute(f"BEGIN; DECLARE c NO SCROLL CURSOR FOR {STREAM}; MOVE c")
    assert running(large.server)
    time.sleep(1.1)
    pg.execute("MOVE c")
    assert can_lock(large)
    assert pg.execute("MOVE ALL c").rowcount == 998


def test_an_abandoned_cursor_holds_no_locks_for_ever(pg, large):
    set_options(pg, hold_timeout="1s")
    pg.execute(f"BEGIN; DECLARE c NO SCROLL CURSOR FOR {STREAM}; MOVE c")
    wait_until(lambda: not threads(large.server))
    with fails("08006", "lost shard shop_0"):
        pg.execute("MOVE ALL c")
