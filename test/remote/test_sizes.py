"""Large input works, or is refused clearly."""

import pytest

from support import add_rule, column, count, fails, one

PACKET = 1 << 16


@pytest.fixture
def small_packets(small):
    ((before,),) = small.sql("SELECT @@GLOBAL.max_allowed_packet")
    small.sql(f"SET GLOBAL max_allowed_packet = {PACKET}")
    yield small
    small.sql(f"SET GLOBAL max_allowed_packet = {before}")


def test_an_in_list_of_100000(pg, numbers):
    evens = ",".join(str(n) for n in range(0, 200_000, 2))
    assert one(pg, f"SELECT count(*) FROM numbers WHERE id IN ({evens})") == 40
    assert one(pg, f"SELECT count(*) FROM numbers WHERE k IN ({evens})") == 46


def test_1600_columns(pg, shard):
    names = [f"c{n}" for n in range(1600)]
    shard.sql(
        f"CREATE TABLE wide ({' int,'.join(names)} int) ENGINE = MyISAM;"
        f"INSERT INTO wide VALUES ({','.join(str(n) for n in range(1600))})"
    )
    pg.execute(f"CREATE FOREIGN TABLE wide ({' int,'.join(names)} int) SERVER shop")
    add_rule(pg, "wide", 0, "wide")
    assert pg.execute("TABLE wide").fetchall() == [tuple(range(1600))]


def test_more_tables_than_one_packet_takes(pg, small):
    tables = range(1100)
    small.sql(";".join(f"CREATE VIEW v{n} AS SELECT {n} AS id" for n in tables))
    pg.execute(
        "CREATE FOREIGN TABLE many (id int) SERVER shop OPTIONS (table_key 'id');"
        "INSERT INTO mysql_shard.routing_rule"
        " (logical_table, db_index, period_start, period_end, table_name)"
        f" SELECT 'many', 0, n, n, 'v' || n FROM generate_series(0, {tables[-1]}) n"
    )
    assert column(pg, "SELECT id FROM many ORDER BY -id") == list(reversed(tables))
    assert len(column(pg, "SELECT id FROM many WHERE random() >= 0 LIMIT 3")) == 3
    assert column(pg, "SELECT state FROM mysql_shard.connections")[0] == "idle"
    with fails("54000", '1100 shards of "many" would exceed 1024 MB'):
        pg.execute("SELECT id FROM many WHERE -id = ANY (%s)", [list(range(200_000))])


def test_statements_are_split_over_packets(pg, small_packets):
    query = "SELECT count(*) FROM numbers WHERE pad <> %s"
    assert one(pg, query, ["y" * (PACKET * 2 // 5)]) == 80


def test_a_statement_beyond_the_packet_is_refused(pg, small_packets):
    with fails("54000", "does not fit max_allowed_packet"):
        pg.execute("SELECT id FROM numbers WHERE pad = %s", ["y" * PACKET])
    assert column(pg, "SELECT id FROM numbers WHERE pad = repeat('y', 1 << 25)") == []
    assert count(pg) == 80


def test_a_value_that_mysql_drops_is_an_error(pg, small_packets):
    small_packets.sql(
        "RENAME TABLE t0 TO b0;"
        f"CREATE VIEW t0 AS SELECT id, k, repeat(pad, IF(id, 1, {PACKET})) pad FROM b0"
    )
    for query in ["TABLE numbers", "SELECT * FROM numbers ORDER BY id LIMIT 1"] * 2:
        with fails("54000", "shop_0.t0 (db_index 0): a computed value is too long"):
            pg.execute(query)


def test_harmless_warnings_change_nothing(pg, small):
    small.sql(
        "RENAME TABLE t0 TO b0;"
        "CREATE VIEW t0 AS SELECT id, k, pad FROM b0 WHERE pad = 0"
    )
    for _ in range(2):
        assert column(pg, "SELECT id FROM numbers ORDER BY id") == list(range(80))
