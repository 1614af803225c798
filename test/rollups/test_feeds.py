"""A feed names every changed row once, or says that it cannot."""

import pytest
from psycopg import errors

from bank import eventually
from sales import COLUMNS, add_rule, create_table, end_worker, setting


@pytest.fixture
def feed(pg, shards):
    pg.execute("SELECT mysql_shard.create_feed(' Search ', 'sales')")


def state(pg, column):
    return pg.execute(f"SELECT {column} FROM mysql_shard.feed_status").fetchone()[0]


def read(pg, count, columns="operation, key"):
    """Waits for so many changes, and checks that there are no more."""
    query = f"SELECT {columns} FROM mysql_shard.read_feed('search')"
    eventually(lambda: pg.execute(query).rowcount >= count, 20)
    rows = pg.execute(query).fetchall()
    assert len(rows) == count, rows
    return rows


def acknowledge(pg, through):
    pg.execute("SELECT mysql_shard.acknowledge_feed('SEARCH', %s)", [through])


def test_changes_stay_until_they_are_acknowledged(pg, shards, feed):
    shards[1].sql(
        "INSERT INTO sales_0 (id) VALUES (51);"
        "BEGIN; DELETE FROM sales_0; ROLLBACK;"
        "SET binlog_row_image = MINIMAL;"
        "UPDATE sales_0 SET note = 'x' WHERE id = 3;"
        "UPDATE sales_0 SET id = 53 WHERE id = 51;"
        "DELETE FROM sales_0 WHERE id = 5"
    )
    assert read(pg, 5, "operation, key -> 'id'") == [
        ("insert", 51),
        ("update", 3),
        ("delete", 51),
        ("insert", 53),
        ("delete", 5),
    ]
    rows = read(pg, 5, "id, logical_table::text, shard, position")
    assert {row[1:3] for row in rows} == {("sales", "shop_1.sales_0")}
    offsets = [int(row[3].split(":")[1]) for row in rows]
    assert offsets[0] < offsets[1] < offsets[2] == offsets[3] < offsets[4]

    with pg.transaction(force_rollback=True):
        acknowledge(pg, rows[4][0])
    with pytest.raises(errors.InvalidParameterValue, match="has no change"):
        acknowledge(pg, rows[4][0] + 100)
    acknowledge(pg, rows[3][0])
    acknowledge(pg, rows[3][0])  # a retry

    end_worker(pg)
    shards[0].sql("DELETE FROM sales_0 WHERE id = 2")
    assert read(pg, 2) == [("delete", {"id": 5}), ("delete", {"id": 2})]
    assert state(pg, "(state, pending)::text") == "(running,2)"


def test_what_the_binlog_does_not_tell(pg, shards, feed):
    shards[0].sql(
        f"CREATE TABLE sales_1 {COLUMNS}; INSERT INTO sales_1 (id) VALUES (1000000)"
    )
    add_rule(pg, shards[0], 1)
    assert read(pg, 1) == [("insert", {"id": 1000000})]
    shards[1].sql("TRUNCATE sales_0")
    columns = "operation, shard, reason"
    assert read(pg, 2, columns)[1] == ("resync", "shop_1.sales_0", "it was truncated")
    pg.execute("DELETE FROM mysql_shard.routing_rule WHERE period_start > 0")
    assert read(pg, 3, columns)[2] == ("resync", None, "a shard has left the rules")


def test_a_consumer_past_the_retention_is_told(pg, shards):
    pg.execute("SELECT mysql_shard.create_feed('search', 'sales', '1 hour')")
    shards[0].sql("DELETE FROM sales_0 WHERE id < 6")
    first, second, _ = read(pg, 3, "id")
    pg.execute(
        "UPDATE mysql_shard.feed_change SET captured_at = now() - interval '61 min'"
        " WHERE id <= %s",
        second,
    )
    eventually(lambda: state(pg, "expired"))
    acknowledge(pg, first[0])
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="has lost changes"):
        read(pg, 0)
    pg.execute("SELECT mysql_shard.reset_feed('search')")
    shards[0].sql("DELETE FROM sales_0 WHERE id = 6")
    assert read(pg, 1) == [("delete", {"id": 6})]


def test_keys_of_several_columns(pg, fleet):
    create_table(
        pg,
        fleet[0],
        "a varchar(9), b date, c binary(16), v int, PRIMARY KEY (c, a, b)",
        '"A""" text OPTIONS (column_name \'a\'), b date, c uuid',
    )
    pg.execute("SELECT mysql_shard.create_feed('search', 't')")
    fleet[0].sql("INSERT INTO t VALUES ('it''s é', '2024-02-29', x'ab', 1)")
    uuid = "ab000000-0000-0000-0000-000000000000"
    assert read(pg, 1) == [("insert", {'A"': "it's é", "b": "2024-02-29", "c": uuid})]


def test_a_feed_created_in_a_transaction_that_writes(pg, shards):
    with pg.transaction():
        pg.execute("INSERT INTO sales (id) VALUES (500)")
        pg.execute("SELECT mysql_shard.create_feed('search', 'sales')")
    assert read(pg, 1) == [("insert", {"id": 500})]


def test_a_feed_whose_owner_is_dropped(pg, shards):
    pg.execute(
        "CREATE ROLE leaver SUPERUSER; SET ROLE leaver;"
        "SELECT mysql_shard.create_feed('search', 'sales');"
        "RESET ROLE; DROP ROLE leaver"
    )
    eventually(lambda: state(pg, "state") == "failing")
    assert "owner of this feed has been dropped" in state(pg, "last_error")
    pg.execute("SELECT mysql_shard.drop_feed('search')")


def test_refusals(pg, shards, feed):
    create = "SELECT mysql_shard.create_feed(%s, %s)"
    with pytest.raises(errors.NullValueNotAllowed, match="needs a name"):
        pg.execute(create, [" ", "sales"])
    with pytest.raises(errors.DuplicateObject):
        pg.execute(create, ["search", "sales"])
    with pytest.raises(errors.WrongObjectType):
        pg.execute(create, ["other", "pg_class"])
    with setting(shards[0], "binlog_format", "MIXED"):
        with pytest.raises(errors.ConfigFileError, match="binlog_format is MIXED"):
            pg.execute(create, ["other", "sales"])
    create_table(pg, shards[0], "v int", "v int")
    with pytest.raises(errors.FeatureNotSupported, match="no primary key"):
        pg.execute(create, ["other", "t"])

    shards[0].sql("DELETE FROM sales_0 WHERE id = 0")
    read(pg, 1)
    pg.execute("SELECT mysql_shard.drop_feed('search')")
    with pytest.raises(errors.UndefinedObject, match='feed "search" does not exist'):
        read(pg, 0)
    assert pg.execute("TABLE mysql_shard.feed_change").rowcount == 0
