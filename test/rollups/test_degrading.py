"""A rollup is read from the shards when what is stored may be too old."""

import pytest
from psycopg import errors

from bank import eventually
from harness.server import free_port
from sales import (
    TOTALS,
    check,
    create_rollup,
    create_sales,
    end_worker,
    rows_of,
    scanning,
    setting,
    statements,
    status,
    stored,
)


def alter(pg, settings):
    pg.execute(f"SELECT mysql_shard.alter_rollup('totals', {settings})")


def reads_shards(pg):
    before = statements(pg)
    rows_of(pg, "totals")
    return statements(pg) > before


def test_a_fresh_answer_sends_nothing(pg, connect, shards):
    pg.execute(
        "ALTER FOREIGN TABLE sales OPTIONS"
        " (table_pattern 'sales_${n}', period_width '1000000')"
    )
    pg.execute("SELECT mysql_shard.create_rollup('totals', %s)", [TOTALS])
    assert status(pg, "freshness::text") == "00:00:05"
    alter(pg, "freshness => '1 min'")
    check(pg)
    assert status(pg, "(mode, state, fresh)::text") == "(binlog,running,t)"
    reader = connect()
    assert rows_of(reader, "totals") == rows_of(pg, f"({TOTALS})")
    assert reader.execute("TABLE mysql_shard.connections").rowcount == 0
    rows_of(reader, f"({TOTALS})")
    assert statements(reader) > 0


def test_past_the_bound(pg, connect, shards):
    create_rollup(pg)
    old = stored(pg)
    with connect() as holder, holder.transaction():
        holder.execute("SELECT FROM mysql_shard.capture_state FOR UPDATE")  # no rounds
        shards[0].sql("DELETE FROM sales_0 WHERE item = 0")
        eventually(lambda: not status(pg, "fresh"))

        # A new backend knows nothing of the shards, and still has them aggregate.
        reader = connect()
        assert rows_of(reader, "totals") == rows_of(pg, f"({TOTALS})") != old
        query = "SELECT sum(rows) FROM mysql_shard.database_stats"
        assert reader.execute(query).fetchone()[0] <= 20

        notices = []
        reader.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        reader.execute("SET mysql_shard.stale_rollups = on")
        assert rows_of(reader, "totals") == old
        assert notices[0].startswith("the answer of rollup public.totals is 00:00:")
        assert status(pg, "mysql_shard.rollup_age(rollup) > freshness")
    check(pg)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT status, max(note), sum(price * quantity) FROM sales GROUP BY 1",
        "SELECT date_trunc('day', created), avg(price) FROM sales"
        " WHERE status LIKE 'p%' AND quantity / 2 > 0 GROUP BY 1 HAVING count(*) > 0",
    ],
)
def test_before_the_first_load(pg, connect, shards, query):
    """Declared types differ from MySQL's, which the plan could only guess."""
    for shard in shards:
        shard.sql(
            "ALTER TABLE sales_0 MODIFY status enum('paid', 'new'), MODIFY price float,"
            " MODIFY note blob, MODIFY quantity bigint unsigned"
        )
    reader = connect()
    with reader.transaction():
        create_rollup(reader, query=query)
        assert rows_of(reader, "totals") == rows_of(pg, f"({query})")


def test_a_shard_that_is_down(pg, shards):
    create_rollup(pg, freshness="1 min")
    old = stored(pg)
    move = "UPDATE mysql_shard.shard_db SET port = %s WHERE db_index = 1"
    pg.execute(move, [free_port()])
    eventually(lambda: status(pg, "state") == "failing")
    assert "could not connect to shard shop_1" in status(pg, "last_error")
    with pytest.raises(errors.SqlclientUnableToEstablishSqlconnection):
        rows_of(pg, "totals")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="It is failing"):
        pg.execute("SELECT mysql_shard.await_rollup('totals', '20 ms')")
    pg.execute("SET mysql_shard.stale_rollups = on")
    assert rows_of(pg, "totals") == old

    shards[1].sql("UPDATE sales_0 SET quantity = 8")
    pg.execute(move, [shards[1].server.port])
    check(pg)
    assert status(pg, "(state, scans)::text") == "(running,2)"


def test_waiting_for_a_lock_is_no_failure(pg, connect, shards):
    create_rollup(pg, freshness="1 min")
    check(pg)
    with connect() as holder, holder.transaction():
        holder.execute("LOCK totals_parts")
        eventually(lambda: "lock timeout" in status(pg, "coalesce(last_error, '')"))
        assert not reads_shards(pg)


def test_an_unsuitable_binlog(pg, shards):
    create_rollup(pg)
    check(pg)
    with setting(shards[1], "binlog_format", "STATEMENT"):
        with pytest.raises(errors.ConfigFileError, match="binlog_format is STATEMENT"):
            create_rollup(pg, "other")
        shards[1].sql("UPDATE sales_0 SET quantity = 8")
        check(pg)
        end_worker(pg)
        eventually(lambda: reads_shards(pg) and status(pg, "state") == "failing")
        assert "Set binlog_format to ROW" in status(pg, "last_error")
        shards[1].sql("SET sql_log_bin = 0; DELETE FROM sales_0 WHERE item = 1")
    check(pg)


def test_writes_that_were_kept_out_of_the_log(pg, shards):
    create_rollup(pg)
    with scanning(pg, 2):
        shards[0].sql("SET sql_log_bin = 0; DELETE FROM sales_0 WHERE item = 1")
        pg.execute("SELECT mysql_shard.rebuild_rollup('totals')")
        assert rows_of(pg, "totals") == rows_of(pg, "totals_live")


def test_days_in_another_time_zone(pg, shards):
    pg.execute("ALTER FOREIGN TABLE sales ALTER created TYPE timestamptz")
    pg.execute("SET timezone = 'Asia/Tokyo'")
    query = "SELECT created::date, count(*) FROM sales GROUP BY 1"
    create_rollup(pg, query=query, freshness="1 min")
    check(pg)
    shards[0].sql("UPDATE sales_0 SET created = created + INTERVAL 7 HOUR")
    check(pg)
    assert not reads_shards(pg)
    pg.execute("SET timezone = 'America/Lima'")
    assert rows_of(pg, "totals") == rows_of(pg, f"({query})")
    assert reads_shards(pg)


def test_buckets_that_are_the_same_in_every_zone(pg, shards):
    pg.execute("ALTER FOREIGN TABLE sales ALTER created TYPE timestamptz")
    create_rollup(
        pg,
        query="SELECT date_trunc('day', created, 'Asia/Tokyo'),"
        " max(extract(EPOCH FROM created)) FROM sales GROUP BY 1",
    )
    create_rollup(pg, "hours", "SELECT max(extract(hour FROM created)) FROM sales")
    pg.execute("SET TIME ZONE 'America/Lima'")
    check(pg)
    assert status(pg, "time_zone", "hours") is not None


def test_polling(pg, shards):
    create_rollup(pg)
    with pytest.raises(errors.InvalidParameterValue, match="needs a poll_column"):
        alter(pg, "'polling'")
    with pytest.raises(errors.DatatypeMismatch):
        alter(pg, "poll_column => 'item'")
    alter(pg, "poll_column => ' Created', poll_window => '2 days'")
    eventually(lambda: status(pg, "last_scan") == "all shards: it polls")
    unlogged = "SET sql_log_bin = 0;"
    with scanning(pg, 0):
        for shard, day in zip(shards * 2, [28, 29, 30, 31]):
            shard.sql(
                f"{unlogged} UPDATE sales_0 SET price = price + 100"
                f" WHERE created >= '2024-03-{day}' - INTERVAL 1 DAY;"
                " INSERT INTO sales_0 (id, item, price, created)"
                f" VALUES ({day * 3}, 1, 900, '2024-03-{day} 12:00')"
            )
            check(pg)

    # Older rows are seen again only by a rescan.
    before = stored(pg)
    shards[0].sql(f"{unlogged} DELETE FROM sales_0 WHERE id = 2")
    assert stored(pg) == before
    alter(pg, "rescan_every => '10 ms'")
    eventually(lambda: stored(pg) != before)
    check(pg)

    alter(pg, "mode => 'Binlog'")
    eventually(lambda: "polls" not in status(pg, "last_scan"))
    with scanning(pg, 0):
        shards[0].sql("DELETE FROM sales_0 WHERE id = 4")


def test_polling_needs_no_binlog(cluster, pg, shop):
    if shop[0].sql("SELECT @@log_bin") == [(1,)]:
        pytest.skip("these servers have a binlog")
    create_sales(pg, shop)
    with pytest.raises(errors.ConfigFileError, match="log_bin is off"):
        create_rollup(pg)
    pg.execute(
        "SELECT mysql_shard.create_rollup('totals', %s, '80 ms', 'created')", [TOTALS]
    )
    with scanning(pg, 0):
        shop[0].sql("INSERT INTO sales_0 (id, item, created) VALUES (44, 1, now())")


def test_a_replica_is_followed(pg, logging_servers, request):
    if logging_servers.mysql[0].kind != logging_servers.mysql[1].kind:
        logging_servers = request.getfixturevalue("spare_servers")
    primary, replica = logging_servers.mysql[:2]
    with logging_servers.tidy_shards():
        shards = logging_servers.create_fleet(pg, "shop", 1)
        replica.create_database("shop_0")
        address = f"{replica.host}:{replica.port}"
        if replica.is_mariadb:
            replica.restart("--log-slave-updates")
        replica.replicate(primary)
        try:
            create_sales(pg, shards)
            eventually(lambda: has_caught_up(replica))
            pg.execute("UPDATE mysql_shard.shard_db SET replicas = %s", [[address]])
            create_rollup(pg)
            with scanning(pg, 0):
                shards[0].sql("DELETE FROM sales_0 WHERE id < 9")
                eventually(lambda: has_caught_up(replica, 31))
            assert status(pg, "positions")[0].startswith(address)
        finally:
            replica.sql("STOP REPLICA; RESET REPLICA ALL")

        shards[0].sql("DELETE FROM sales_0 WHERE id < 19")
        pg.execute("ALTER SERVER shop OPTIONS (max_replica_lag '10s')")
        eventually(lambda: f":{primary.port} " in status(pg, "positions")[0])
        assert "(0,4,6,27.7500000000000000,20.25,35.25)" in stored(pg)


def has_caught_up(replica, rows=40):
    return replica.sql("SHOW TABLES FROM shop_0") and replica.sql(
        "SELECT count(*) FROM shop_0.sales_0"
    ) == [(rows,)]


def test_resharding(pg, shards):
    create_rollup(pg)
    pg.execute("SELECT mysql_shard.create_feed('search', 'sales')")
    check(pg)
    pg.execute(
        "SELECT mysql_shard.create_draft('sales');"
        "ALTER FOREIGN TABLE sales_draft OPTIONS (SET db_algorithm 'crc32')"
    )
    reshard = "CALL mysql_shard.reshard('sales', 'sales_draft', true, '{}')"
    for step, phase in enumerate(["copy", "switch"]):
        pg.execute(reshard.format(phase))
        pg.execute(f"DELETE FROM sales WHERE item = {step}")
        eventually(lambda: not status(pg, "fresh"))
        assert status(pg, "state") == "paused"
        assert rows_of(pg, "totals") == rows_of(pg, f"({TOTALS})")
        assert rows_of(pg, "(SELECT sum(count) FROM totals)") == [f"({32 - 8 * step})"]
    pg.execute(reshard.format("end"))
    with scanning(pg, 0):
        shards[0].sql("UPDATE sales_0 SET quantity = 8")
    assert status(pg, "scans") == 4
    first = "SELECT operation, shard FROM mysql_shard.read_feed('search', 1)"
    eventually(lambda: pg.execute(first).fetchall() == [("resync", None)])
