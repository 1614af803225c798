"""Jobs as other connections see them."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from bank import eventually

ROWS = 1000
TO_THREE = "SELECT mysql_shard.set_db_count(mysql_shard.create_draft('items'), 3)"


@pytest.fixture
def items(pg, create_table):
    rows = [(n * 1001, 0, n) for n in range(ROWS)]
    columns = "id int NOT NULL, n int, due int"
    create_table("items", f"{columns}, PRIMARY KEY (id), KEY (due)", columns, rows)


def one(pg, query):
    return pg.execute(query).fetchone()


def reshard(pg, until="end"):
    pg.execute(f"CALL mysql_shard.reshard('items', 'items_draft', true, '{until}')")


def test_job_is_watched_cancelled_and_shared(items, pg, connect):
    progress = "SELECT state, connections, rows_done > 0 FROM mysql_shard.jobs"
    call = "CALL mysql_shard.batch_update('items', 'n = n + 1', 'true', 10, %s)"
    with ThreadPoolExecutor() as pool:
        first = pool.submit(connect().execute, call, [1])
        eventually(lambda: one(pg, progress) == ("running", 1, True))
        pace = "SELECT rows_per_second > 0, time_left IS NOT NULL FROM mysql_shard.jobs"
        assert one(pg, pace) == (True, True)
        pg.execute("SELECT mysql_shard.cancel_job(1)")
        with pytest.raises(psycopg.errors.QueryCanceled, match="job 1 was cancelled"):
            first.result()
        assert one(pg, progress) == ("cancelled", 0, True)
        assert 0 < one(pg, "SELECT sum(n) FROM items")[0] < ROWS

        runners = [connect(), connect(), connect()]
        calls = [pool.submit(x.execute, "CALL mysql_shard.run_job(1)") for x in runners]
        eventually(lambda: one(pg, progress) == ("running", 3, True))
        runners[0].cancel()
        with pytest.raises(psycopg.errors.QueryCanceled):
            calls.pop(0).result()
        pg.execute("SELECT mysql_shard.throttle_job(1, NULL)")
        assert all(call.result() for call in calls)
    assert one(pg, progress) == ("done", 0, True)
    assert one(pg, "SELECT min(n), max(n) FROM items") == (1, 1)


def test_batch_job_locks_only_its_rows(items, shop, pg, connect):
    pg.execute(
        """CREATE FUNCTION pause(items[]) RETURNS void LANGUAGE sql
        RETURN pg_advisory_xact_lock(1);
        SELECT pg_advisory_lock(1)"""
    )
    call = "CALL mysql_shard.batch_call('items', 'pause', 'due IN (0, 8, 996)')"
    with ThreadPoolExecutor() as pool:
        job = pool.submit(connect().execute, call)
        try:
            eventually(lambda: one(pg, "SELECT 1 FROM pg_locks WHERE NOT granted"))
            with shop[0].connect() as mysql:
                cursor = mysql.cursor()
                cursor.execute("SET innodb_lock_wait_timeout = 1")
                cursor.execute("INSERT INTO items VALUES (4, 0, 4), (9999996, 0, 999)")
                free = cursor.execute("SELECT id FROM items FOR UPDATE SKIP LOCKED")
            assert free == ROWS // 4 + 2 - 3
        finally:
            pg.execute("SELECT pg_advisory_unlock(1)")
        job.result()


def test_periodic_job_reads_only_what_is_due(items, shop, pg):
    def rows_read():
        status = "SHOW GLOBAL STATUS LIKE 'Handler_read_%next'"
        return sum(int(n) for _, n in shop[0].sql(status))

    call = "CALL mysql_shard.batch_update('items', 'due = due + 5000', 'due < %s')"
    pg.execute(call % 4)
    first, second = rows_read(), rows_read()  # asking reads rows too
    pg.execute(call % 20)
    assert (rows_read() - second) - (second - first) < ROWS // 4 // 2
    assert one(pg, "SELECT count(*) FROM items WHERE due >= 5000") == (20,)


def test_snapshot_from_before_a_switch_is_refused(items, create_table, pg, connect):
    create_table("other", "id int", "id int")
    pg.execute(TO_THREE)
    early, idle = connect(), connect()
    early.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE other")
    idle.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    reshard(pg)
    with pytest.raises(psycopg.errors.SerializationFailure, match="have been moved"):
        early.execute("TABLE items")
    assert one(idle, "SELECT count(*) FROM items") == (ROWS,)


def test_switch_waits_for_readers_and_gives_way(items, pg, connect):
    count = "SELECT count(*) FROM items"
    pg.execute(TO_THREE)
    prepared, reader, mover = connect(), connect(), connect()
    prepared.execute(f"PREPARE counting AS {count}")
    assert one(prepared, "EXECUTE counting") == (ROWS,)
    reshard(pg, "copy")
    assert one(prepared, "EXECUTE counting") == (ROWS,)

    reader.execute(f"BEGIN; {count}")
    mover.execute("SET lock_timeout = '50ms'")
    with ThreadPoolExecutor() as pool:
        job = pool.submit(reshard, mover)
        try:
            eventually(lambda: one(pg, "SELECT last_error FROM mysql_shard.jobs")[0])
            assert one(pg, count) == one(reader, count) == (ROWS,)
        finally:
            reader.execute("COMMIT")
        job.result()
    assert one(prepared, "EXECUTE counting") == (ROWS,)


def test_resharding_refuses_to_switch_under_direct_writes(items, shop, pg, relay):
    def write_again(request, answered):
        if b"XA START" in request and answered:
            shop[3].sql("UPDATE items SET n = n + 1 WHERE id = 3003")

    pg.execute(TO_THREE)
    source = relay(shop[3])
    source.watch = write_again
    with pytest.raises(psycopg.OperationalError, match="keep being written directly"):
        reshard(pg)
    source.watch = None
    [(written,)] = shop[3].sql("SELECT n FROM items WHERE id = 3003")
    reshard(pg)
    assert one(pg, "SELECT count(*), sum(n) FROM items") == (ROWS, written)
    assert not shop[3].sql("SELECT * FROM items")


def test_resharding_goes_on_from_a_dump(items, shop, cluster, database, pg, tmp_path):
    pg.execute(TO_THREE)
    reshard(pg, "switch")
    pg.execute("UPDATE items SET n = 1 WHERE due < 10")
    pg.execute("DELETE FROM items WHERE due = 11")

    dump, dsn = tmp_path / "dump", cluster.postgres.dsn(database)
    programs = cluster.postgres.bindir
    subprocess.run([programs / "pg_dump", "-Fc", "-f", dump, dsn], check=True)
    pg.execute("DROP EXTENSION mysql_shard_fdw CASCADE")
    subprocess.run([programs / "pg_restore", "-1", "-d", dsn, dump], check=True)

    with cluster.postgres.connect(database) as restored:
        assert one(restored, "SELECT count(*), sum(n) FROM items") == (ROWS - 1, 10)
        reshard(restored)
        assert one(restored, "SELECT count(*), sum(n) FROM items") == (ROWS - 1, 10)
    assert not shop[3].sql("SELECT * FROM items")
