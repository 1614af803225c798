"""Creating, granting, dumping and dropping rollups and feeds."""

import subprocess

import pytest
from psycopg import errors

from bank import eventually
from harness.cluster import PASSWORD
from sales import (
    TOTALS,
    check,
    create_rollup,
    create_table,
    rows_of,
    scanning,
    setting,
    status,
)

REFUSALS = {
    "SELECT item FROM sales": "neither an aggregate nor GROUP BY",
    "SELECT count(*) FROM sales; SELECT 1": "must be a single SELECT",
    "DELETE FROM sales RETURNING id": "must be a single SELECT",
    "SELECT count(*) INTO t FROM sales": "must be a single SELECT",
    "": "must be a single SELECT",
    "SELECT count(*) FROM pg_class": "is not a foreign table of mysql_shard_fdw",
    "SELECT count(*) FROM sales a JOIN sales b USING (id)": "exactly one table",
    "SELECT count(*) FROM sales WHERE id IN (SELECT 1)": "it has a subquery",
    "SELECT count(*) FROM sales GROUP BY item ORDER BY 1": "it has ORDER BY",
    "SELECT count(*) FROM sales GROUP BY ROLLUP (item)": "it has grouping sets",
    "SELECT rank() OVER () FROM sales GROUP BY item": "it has a window function",
    "SELECT count(DISTINCT item) FROM sales": "it has count(DISTINCT ...)",
    "SELECT stddev(price) FROM sales": "aggregate stddev is not supported",
    "SELECT count(*) FROM sales WHERE created > now()": "now is not immutable",
    "SELECT count(*) FROM sales WHERE created > current_date": "the current time",
    "SELECT count(*) FROM sales WHERE created > 'now'::text::date": "not immutable",
    "SELECT max(age(created)) FROM sales": "age is not immutable",
    "SELECT count(sales) FROM sales": "a whole row",
}


def relations(pg):
    query = "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace"
    return {name for name, in pg.execute(query)}


def has_worker(pg):
    return pg.execute(
        "SELECT FROM pg_stat_activity WHERE backend_type = 'mysql_shard_fdw capture'"
    ).rowcount


def test_queries_that_cannot_be_kept(pg, shards):
    for query, reason in REFUSALS.items():
        with pytest.raises(errors.DatabaseError) as raised:
            create_rollup(pg, query=query)
        assert reason in str(raised.value), query
    with pytest.raises(errors.InvalidParameterValue, match="freshness must be"):
        create_rollup(pg, freshness="-1 s")
    with pytest.raises(errors.WrongObjectType, match="sales is not a rollup"):
        pg.execute("SELECT mysql_shard.drop_rollup('sales')")
    assert relations(pg) == {"sales"}


@pytest.mark.parametrize(
    "change, reason",
    [
        ("ENGINE = MyISAM", "not an InnoDB table"),
        ("CHANGE v w int", 'it has no column "v"'),
        (
            "ADD FOREIGN KEY (v) REFERENCES sales_0 (id) ON DELETE CASCADE",
            "a foreign key with CASCADE",
        ),
    ],
)
def test_tables_that_cannot_be_followed(pg, shards, change, reason):
    create_table(pg, shards[0], "v bigint", "v bigint")
    shards[0].sql(f"ALTER TABLE t {change}")
    with pytest.raises(errors.FeatureNotSupported, match=reason):
        create_rollup(pg, query="SELECT sum(v) FROM t")


def test_warnings_of_scans_to_come(pg, shards):
    warnings = []
    pg.add_notice_handler(lambda notice: warnings.append(notice.message_detail))
    create_rollup(pg)
    assert warnings == []
    with setting(shards[1], "binlog_row_image", "MINIMAL"):
        create_rollup(pg, "other")
    create_table(pg, shards[0], "v int, w int AS (v + 1) VIRTUAL", "w int")
    create_rollup(pg, "third", "SELECT sum(w) FROM t")
    assert warnings == [
        "Its server's binlog_row_image is MINIMAL.",
        'Its column "w" cannot be read from the binlog.',
    ]


def test_names_as_people_write_them(pg, shards):
    pg.execute('CREATE SCHEMA "My App"; CREATE TABLE totals_parts ()')
    query = """select Status AS "it's %s", COUNT(*) AS bucket, sum(id), sum(quantity)
        FROM Sales GROUP BY 1; -- comment"""
    for name in ['"My App"."a ""b"" 100%"', " Totals ", "x" * 63]:
        create_rollup(pg, name, query)
        pg.execute("SELECT mysql_shard.await_rollup(%s)", [name])
    pg.execute("ALTER FOREIGN TABLE sales RENAME item TO n")
    pg.execute("ALTER FOREIGN TABLE sales RENAME TO orders")
    pg.execute("ALTER VIEW totals RENAME TO renamed")
    shards[0].sql("DELETE FROM sales_0")
    pg.execute("SELECT mysql_shard.await_rollup('renamed')")
    assert pg.execute("SELECT sum, sum_2 FROM renamed").rowcount == 2
    assert rows_of(pg, "totals_stored")[0].startswith("(new,13,")


def test_waiting_for_what_is_not_committed(pg, shards):
    with pytest.raises(errors.InvalidTransactionState, match="Commit first"):
        with pg.transaction():
            create_rollup(pg)
            pg.execute("SELECT mysql_shard.await_rollup('totals')")


def test_a_write_to_its_tables_rebuilds_a_rollup(pg, shards):
    create_rollup(pg, freshness="1 min")
    for statement in ["TRUNCATE totals_stored", "UPDATE totals_parts SET c1 = 99"]:
        with scanning(pg, 2):
            pg.execute(statement)
            assert rows_of(pg, "totals") == rows_of(pg, "totals_live")


def test_grants_in_mysql(pg, shards):
    servers = {shard.server for shard in shards}
    mariadb = shards[0].server.is_mariadb
    grants = {"REPLICATION CLIENT": "*.*", "REPLICATION SLAVE": "*.*"}
    if not all(server.is_mariadb for server in servers):
        grants["SELECT"] = "performance_schema.metadata_locks"
    pg.execute("ALTER USER MAPPING FOR PUBLIC SERVER shop OPTIONS (SET user 'reader')")
    try:
        for shard in shards:
            shard.sql(
                f"CREATE USER reader IDENTIFIED BY '{PASSWORD}';"
                f"GRANT SELECT ON {shard.dbname}.* TO reader"
            )
        for privilege, target in grants.items():
            named = privilege if target == "*.*" else "metadata_locks"
            if mariadb and privilege == "REPLICATION CLIENT":
                named = "BINLOG MONITOR"
            with pytest.raises(errors.InsufficientPrivilege, match=named):
                create_rollup(pg)
            for server in servers:
                if target == "*.*" or not server.is_mariadb:
                    server.sql(f"GRANT {privilege} ON {target} TO reader")
            pg.execute("SELECT mysql_shard.disconnect()")
        create_rollup(pg)
        with scanning(pg, 0):
            shards[1].sql("DELETE FROM sales_0 WHERE id > 30")
    finally:
        for server in servers:
            server.sql("DROP USER IF EXISTS reader")


@pytest.fixture
def roles(pg, connect):
    """Connections of alice, who may read sales and create views, and of bob."""
    pg.execute(
        "CREATE ROLE alice LOGIN; CREATE ROLE bob LOGIN;"
        "GRANT CREATE ON SCHEMA public TO alice, bob"
    )
    yield connect(user="alice"), connect(user="bob")
    pg.execute("DROP OWNED BY alice, bob CASCADE; DROP ROLE alice, bob")


def test_grants_in_postgresql(pg, shards, roles):
    alice, bob = roles
    pg.execute("GRANT SELECT ON sales TO alice")
    create_rollup(alice)
    alice.execute("SELECT mysql_shard.create_feed('search', 'sales')")
    shards[0].sql("DELETE FROM sales_0 WHERE id = 0")
    check(alice)
    eventually(lambda: alice.execute("TABLE mysql_shard.feed_change").rowcount)

    def is_refused(*statements):
        for statement in statements:
            with pytest.raises(errors.InsufficientPrivilege):
                bob.execute(statement)

    is_refused("TABLE totals")
    for name in ["rollup_status", "feed_status", "feed_change"]:
        assert bob.execute(f"TABLE mysql_shard.{name}").rowcount == 0
    alice.execute("GRANT SELECT ON totals TO bob")
    assert rows_of(bob, "totals") == rows_of(pg, "totals_live")
    assert status(bob, "positions") == []
    is_refused(
        "TABLE totals_live",
        "TABLE totals_parts",
        f"SELECT mysql_shard.create_rollup('mine', '{TOTALS}')",
        "SELECT mysql_shard.alter_rollup('totals', freshness => '1 day')",
        "SELECT mysql_shard.rebuild_rollup('totals')",
        "SELECT mysql_shard.drop_rollup('totals')",
        "SELECT mysql_shard.create_feed('mine', 'sales')",
        "SELECT mysql_shard.read_feed('search')",
        "SELECT mysql_shard.acknowledge_feed('search', 1)",
        "SELECT mysql_shard.drop_feed('search')",
    )

    # The worker has the owner's privileges, and no more.
    pg.execute("ALTER VIEW totals OWNER TO bob")
    eventually(lambda: status(pg, "state") == "failing")
    assert "permission denied for foreign table sales" in status(bob, "last_error")
    is_refused("TABLE totals")
    pg.execute("GRANT SELECT ON sales TO bob")
    check(bob)


def test_dump_and_restore(cluster, database, pg, shards):
    create_rollup(pg, freshness="1 min")
    pg.execute("SELECT mysql_shard.create_feed('search', 'sales')")
    check(pg)
    postgres = cluster.postgres
    dump = subprocess.check_output(
        [postgres.bindir / "pg_dump", "-Fc", postgres.dsn(database)]
    )
    shards[0].sql("DELETE FROM sales_0 WHERE item = 1 OR id > 30")
    postgres.create_database("restored")
    try:
        restore = [postgres.bindir / "pg_restore", "-e", "-d", postgres.dsn("restored")]
        subprocess.run(restore, input=dump, check=True)
        with postgres.connect("restored") as restored:
            assert rows_of(restored, "totals") == rows_of(pg, "totals_live")
            with scanning(restored, 0):
                shards[1].sql("DELETE FROM sales_0 WHERE id = 1")
            first = "SELECT operation FROM mysql_shard.read_feed('search', 1)"
            eventually(lambda: restored.execute(first).fetchall() == [("resync",)])
            create_rollup(restored, "other")
            check(restored, "other")
            restored.execute("DROP VIEW totals")
            assert not any("totals" in name for name in relations(restored))

        # The worker does not stand in the way.
        pg.execute("DROP DATABASE restored")
    finally:
        postgres.drop_database("restored")


@pytest.mark.parametrize(
    "drop",
    [
        "SELECT mysql_shard.drop_rollup('totals'), mysql_shard.drop_feed('search')",
        "DROP FOREIGN TABLE sales CASCADE",
        "DROP EXTENSION mysql_shard_fdw CASCADE",
    ],
)
def test_dropping_leaves_nothing(pg, shards, drop):
    create_rollup(pg)
    pg.execute("SELECT mysql_shard.create_feed('search', 'sales')")
    check(pg)
    assert has_worker(pg)
    pg.execute(drop)
    assert relations(pg) <= {"sales"}
    if "EXTENSION" not in drop:
        for table in ["capture_state", "rollup_definition", "feed_definition"]:
            assert pg.execute(f"TABLE mysql_shard.{table}").rowcount == 0
    eventually(lambda: not has_worker(pg))
