"""Whatever is written to MySQL reaches a rollup, and with no scan if the log tells."""

import psycopg
import pytest

from bank import eventually
from sales import (
    COLUMNS,
    add_rule,
    check,
    create_rollup,
    create_table,
    end_worker,
    rows_of,
    scanning,
    setting,
    status,
    stored,
)

QUERIES = {
    "totals": "SELECT item, count(*), sum(quantity), avg(price), min(price), max(price)"
    " FROM sales GROUP BY 1",
    "overall": "SELECT count(*), count(price) n, sum(id), avg(quantity), min(created),"
    " max(status) FROM sales WHERE status <> 'gone'",
    "daily": "SELECT created::date AS day, upper(status), 'x' AS x,"
    " sum(price * quantity) / count(*) AS mean, count(*) FILTER (WHERE item = 1),"
    " max(price) FILTER (WHERE quantity > 1), min(created - '2024-01-01')"
    " FROM sales s GROUP BY 1, 2, 3",
    "large": "SELECT max(id) + 1 AS next, avg(CASE WHEN item = 1 THEN price / 7 ELSE 1"
    " END), sum(quantity::float8), avg(created - '2024-01-01') AS age FROM sales"
    " GROUP BY status, quantity > 1 HAVING count(*) > 3",
    "items": "SELECT item FROM sales GROUP BY item",
}


def test_inserts_updates_and_deletes(pg, shards):
    for name, query in QUERIES.items():
        create_rollup(pg, name, query)
    for name in QUERIES:
        check(pg, name)
    for statement in [
        "INSERT INTO sales_0 SELECT id + 100, NULLIF(item, 2), NULLIF(status, 'new'),"
        " quantity, NULLIF(price * 2, 6.5), created, note FROM sales_0",
        "UPDATE sales_0 SET price = price - 50, quantity = 3 WHERE id % 3 = 0;"
        "UPDATE sales_0 SET item = 7, status = 'gone' WHERE id % 7 = 0",
        "DELETE FROM sales_0 WHERE item = 1 OR id > 125 OR id < 3",
        "DELETE FROM sales_0",
    ]:
        for shard in shards:
            shard.sql(statement)
        for name in QUERIES:
            check(pg, name)
    assert stored(pg, "overall") == ["(0,0,,,,)"]
    assert {status(pg, "(scans, last_error)::text", name) for name in QUERIES} == {
        "(2,)"
    }


TYPES = [
    ("tinyint", "int", "-128", "127"),
    ("mediumint", "int", "-8388608", "1"),
    ("bigint unsigned", "numeric", "18446744073709551615", "0"),
    ("bigint", "bigint", "-9223372036854775808", "5"),
    ("tinyint(1)", "boolean", "1", "0"),
    ("decimal(40, 11)", "numeric", "-12345678901234567890.00000000001", "0.5"),
    ("double", "float8", "-1e-300", "0.1"),
    ("double(8, 2)", "float8", "-0.07", "1.1"),
    ("float", "real", "3.14159274", "-1e20"),
    ("bit(12)", "int", "b'100000000001'", "0"),
    ("year", "int", "2155", "0"),
    ("date", "date", "'9999-12-31'", "'0000-00-00'"),
    ("datetime(3)", "timestamp", "'1000-01-01 23:59:59.012'", "'2024-02-29'"),
    ("timestamp(6) NULL", "timestamptz", "'2038-01-19 03:14:07.000001'", "0"),
    ("time(1)", "interval", "'-838:59:58.9'", "'00:00:00.1'"),
    ("time(6)", "interval", "'-00:00:00.000001'", "'100:00:00'"),
    ("char(100)", "text", "'é 🙂'", "''"),
    ("varchar(300) CHARSET latin1", "text", "'€uro '", "'a'"),
    ("mediumtext", "text", "repeat('x', 300)", "'\\\\'"),
    ("enum('a', 'it''s')", "text", "'it''s'", "'a'"),
    ("set('a', 'b', 'c')", "text", "'a,c'", "''"),
    ("binary(4)", "bytea", "x'0100'", "x''"),
    ("blob", "bytea", "x'00ff'", "x''"),
    ("char(36)", "uuid", "'00000000-0000-0000-0000-0000000000AB'", "NULL"),
]


@pytest.mark.parametrize("db_index", [0, 1])
def test_values_in_the_log_are_those_of_a_scan(pg, fleet, db_index):
    shard = fleet[db_index]
    names = ", ".join(f"v{n}" for n in range(len(TYPES)))
    mysql, postgres, *values = zip(*TYPES)
    create_table(
        pg,
        shard,
        "j json, g point, " + ", ".join(f"v{n} {x}" for n, x in enumerate(mysql)),
        ", ".join(f"v{n} {x}" for n, x in enumerate(postgres)),
    )
    create_rollup(pg, query=f"SELECT {names}, count(*) FROM t GROUP BY {names}")
    with scanning(pg, 0):
        for row in [*values, ["NULL"] * len(TYPES)]:
            shard.sql(
                "SET sql_mode = '';"
                f"INSERT INTO t VALUES ('[1]', point(1, 2), {', '.join(row)})"
            )
    assert len(stored(pg)) == 3


def test_uuids_of_mariadb(pg, fleet):
    if not fleet[0].server.is_mariadb:
        pytest.skip("MySQL has no such type")
    create_table(pg, fleet[0], "v uuid PRIMARY KEY", "v uuid")
    create_rollup(pg, query="SELECT v, count(*) FROM t GROUP BY 1")
    with scanning(pg, 0):
        for version in "147":
            uuid = f"01234567-89ab-{version}def-8123-456789ab0000"
            fleet[0].sql(f"INSERT INTO t VALUES ('{uuid}')")


def test_a_value_that_only_mysql_can_read_is_scanned(pg, fleet):
    create_table(pg, fleet[0], "v varchar(9) CHARSET utf16", "v text")
    create_rollup(pg, query="SELECT v, count(*) FROM t GROUP BY 1")
    with scanning(pg, 1):
        fleet[0].sql("INSERT INTO t VALUES ('é')")


def test_floats_leave_no_trace(pg, fleet):
    create_table(pg, fleet[0], "v double", "v float8")
    create_rollup(pg, query="SELECT sum(v), avg(v) FROM t")
    fleet[0].sql("INSERT INTO t VALUES (0.5), (1e300), (0.25)")
    check(pg)
    fleet[0].sql("DELETE FROM t WHERE v > 1")
    assert stored(pg) == ["(0.75,0.375)"]


def test_transactions(pg, shards):
    create_rollup(pg)
    with scanning(pg, 0):
        for shard in shards:
            shard.sql(
                "BEGIN; DELETE FROM sales_0; ROLLBACK;"
                "BEGIN; UPDATE sales_0 SET quantity = 9; SAVEPOINT s;"
                " DELETE FROM sales_0; ROLLBACK TO s; COMMIT;"
                "FLUSH BINARY LOGS; FLUSH BINARY LOGS;"
                "XA START 'a'; DELETE FROM sales_0 WHERE id < 4; XA END 'a';"
                " XA COMMIT 'a' ONE PHASE;"
                "XA START 'b'; DELETE FROM sales_0; XA END 'b'; XA PREPARE 'b';"
                " XA ROLLBACK 'b';"
                "CREATE TABLE other (id int); INSERT INTO other VALUES (1)"
            )

    # A branch counts once it commits, even for a worker that did not see it prepared.
    with scanning(pg, 0):
        for shard in shards:
            shard.sql(
                "XA START 'c', 'd', 7; UPDATE sales_0 SET price = 1 WHERE item = 3;"
                " XA END 'c', 'd', 7; XA PREPARE 'c', 'd', 7"
            )
        try:
            for shard in shards:
                shard.sql("INSERT INTO sales_0 (id, item) VALUES (50, 9)")
            check(pg)
            end_worker(pg)
            check(pg)
        finally:
            for shard in shards:
                eventually(lambda: commits(shard, "'c', 'd', 7"))


def commits(shard, xid):
    """MySQL lets a branch go only some time after its connection."""
    with shard.connect() as connection:
        try:
            connection.cursor().execute(f"XA COMMIT {xid}")
        except connection.Error:
            return False
    return True


def test_a_branch_prepared_before_the_rollup(pg, shards):
    shard = shards[1]
    with shard.connect() as connection:
        run = connection.cursor().execute
        run("XA START 'e'; DELETE FROM sales_0 WHERE id = 1; XA END 'e'")
        run("XA PREPARE 'e'")
        try:
            create_rollup(pg)
            check(pg)
        finally:
            run("XA COMMIT 'e'")
    check(pg)


def test_large_and_compressed_transactions(pg, shards):
    create_rollup(pg)
    grow = "".join(
        f"INSERT INTO sales_0 SELECT id + {40 << n}, item, status, quantity, price + 1,"
        " created, repeat('x', 100) FROM sales_0;"
        for n in range(9)
    )
    with scanning(pg, 0):
        for shard in shards:
            compress = (
                "log_bin_compress"
                if shard.server.is_mariadb
                else "binlog_transaction_compression"
            )
            with setting(shard, compress, "ON"):
                shard.sql(
                    f"BEGIN; {grow} UPDATE sales_0 SET quantity = id % 9;"
                    " DELETE FROM sales_0 WHERE id % 5 = 0; COMMIT"
                )


def test_minimal_row_images(pg, shards):
    create_rollup(pg)
    minimal = "SET binlog_row_image = MINIMAL;"
    with scanning(pg, 0):
        for shard in shards:
            shard.sql(
                f"{minimal} UPDATE sales_0 SET note = 'x';"
                " INSERT INTO sales_0 VALUES (50, 1, 'new', 1, 1, now(), '')"
            )
    changes = ["DELETE FROM sales_0", "UPDATE sales_0 SET item = 8"]
    for shard, change in zip(shards, changes):
        with scanning(pg, 1):
            shard.sql(f"{minimal} {change} WHERE id < 9")


def test_ddl_and_statements(pg, shards):
    create_rollup(pg)
    for shard in shards:
        for statement in [
            "SET binlog_format = STATEMENT; UPDATE sales_0 SET quantity = 7",
            "ALTER TABLE sales_0 ADD a int FIRST, MODIFY item bigint AFTER price",
            "CREATE TABLE ghost AS SELECT * FROM sales_0 WHERE id > 9;"
            " RENAME TABLE sales_0 TO old, ghost TO sales_0",
            "DROP TABLE sales_0; SET binlog_format = STATEMENT;"
            " CREATE TABLE sales_0 AS SELECT * FROM old",
            "TRUNCATE sales_0",
        ]:
            shard.sql(statement)
            check(pg)
            with scanning(pg, 0):
                shard.sql("UPDATE sales_0 SET price = price + 1, item = item + 1")
    assert status(pg, "last_scan").endswith("sales_0 (db_index 1): it was truncated")


def test_ddl_that_changes_no_row_takes_no_scan(pg, shards):
    create_rollup(pg)
    with scanning(pg, 0):
        for shard in shards:
            shard.sql(
                "CREATE TABLE sales_1 LIKE sales_0;"
                f"CREATE TABLE IF NOT EXISTS sales_0 {COLUMNS};"
                "CREATE OR REPLACE VIEW v AS SELECT id FROM sales_0; DROP VIEW v;"
                "DROP USER IF EXISTS absent; DROP PROCEDURE IF EXISTS absent"
            )


def test_a_purged_binlog(pg, shards):
    create_rollup(pg)
    shard = shards[0]
    with scanning(pg, 1):
        end_worker(pg)
        shard.sql("DELETE FROM sales_0 WHERE item = 2; FLUSH BINARY LOGS")

        def is_purged():
            newest = shard.sql("SHOW BINARY LOGS")[-1][0]
            shard.sql(f"FLUSH BINARY LOGS; PURGE BINARY LOGS TO '{newest}'")
            return shard.sql("SHOW BINARY LOGS")[0][0] == newest

        # A log that a departed reader was sent from is kept until that is noticed.
        for number, _, _, _, command, *_ in shard.sql("SHOW PROCESSLIST"):
            if command == "Binlog Dump":
                with shard.connect() as connection:
                    try:
                        connection.kill(number)
                    except connection.Error:
                        pass
        eventually(is_purged)
    assert "does not reach back" in status(pg, "last_scan")


def test_rules_that_change(pg, shards):
    create_rollup(pg)
    shard = shards[0]
    with scanning(pg, 1):
        shard.sql(f"CREATE TABLE sales_1 {COLUMNS}")
        shard.sql("INSERT INTO sales_1 (id, item, price) VALUES (1000000, 1, 500)")
        check(pg)
        add_rule(pg, shard, 1)
    with scanning(pg, 0):
        shard.sql("INSERT INTO sales_1 (id, item, price) VALUES (1000002, 1, 600)")
        pg.execute("ANALYZE sales")
    with scanning(pg, 0):
        pg.execute("DELETE FROM mysql_shard.routing_rule WHERE period_start > 0")


def test_new_period_tables(pg, shards):
    pg.execute(
        "ALTER FOREIGN TABLE sales OPTIONS"
        " (table_pattern 'sales_${n}', period_width '1000000')"
    )
    create_rollup(pg)
    check(pg)
    shards[1].sql(
        f"CREATE TABLE sales_1 {COLUMNS};"
        "INSERT INTO sales_1 (id, item, price) VALUES (1000001, 77, 5)"
    )
    check(pg)
    with scanning(pg, 0):
        shards[1].sql("UPDATE sales_1 SET price = 6")
    assert "(77,1,,6.0000000000000000,6.00,6.00)" in stored(pg)


def test_a_row_that_the_query_fails_on(pg, shards):
    create_rollup(pg, query="SELECT sum(100 / (quantity + 1)) FROM sales")
    check(pg)
    shards[0].sql("UPDATE sales_0 SET quantity = -1 WHERE id = 2")
    eventually(lambda: status(pg, "state") == "failing")
    with pytest.raises(psycopg.errors.DivisionByZero):
        rows_of(pg, "totals")
    shards[0].sql("DELETE FROM sales_0 WHERE id = 2")
    check(pg)


def test_ties_spare_the_shards(pg, shards):
    """Once it is known that many rows have the maximum, losing one needs no query."""
    create_rollup(pg, query="SELECT max(quantity) FROM sales")
    check(pg)
    shards[1].sql("DELETE FROM sales_0 WHERE id = 3")
    check(pg)
    ties = "SELECT t1 FROM totals_parts WHERE a1 = 3"
    assert pg.execute(ties).fetchall() == [(9,)]
    shards[1].sql("DELETE FROM sales_0 WHERE quantity = 3 AND id < 39")
    check(pg)
    assert pg.execute(ties).fetchall() == [(1,)]
