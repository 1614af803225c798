"""Reads that wrappers and sharding proxies are known to get wrong."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta, timezone

import psycopg
import pytest

from harness import USER


@pytest.fixture
def values(create_table):
    """Makes t(id, v), with neighbouring values on different shards."""

    def values(mysql_type, postgres_type, *values):
        create_table(
            "t",
            f"id bigint PRIMARY KEY, v {mysql_type}, KEY (v)",
            f"id bigint NOT NULL, v {postgres_type}",
            list(enumerate(values)),
        )

    return values


@pytest.fixture
def numbers(values, shop):
    """t holds 100,000 rows in which v is id."""
    values("int", "int")
    for shard in shop:
        shard.sql(
            "INSERT INTO t WITH RECURSIVE n (i) AS"
            " (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 249)"
            f" SELECT x, x FROM (SELECT (a.i * 100 + b.i) * 4 + {shard.db_index} AS x"
            " FROM n a, n b WHERE b.i < 100) s; ANALYZE TABLE t"
        )


def rows(pg, query):
    return pg.execute(query).fetchall()


def column(pg, query):
    return [value for value, in rows(pg, query)]


def traffic(pg, relays, query):
    """The rows of a query, and the bytes that each shard sent for its second run."""
    rows(pg, query)
    for relay in relays:
        relay.reset()
    return rows(pg, query), [relay.bytes_down for relay in relays]


@pytest.fixture
def relays(shop, relay):
    return [relay(shard) for shard in shop]


def connections(shop, condition="TRUE"):
    count = (
        "SELECT count(*) FROM information_schema.processlist"
        f" WHERE user = '{USER}' AND {condition}"
    )
    return sum(server.sql(count)[0][0] for server in {shard.server for shard in shop})


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


# Values


def test_zero_byte_does_not_cut_text(pg, values):
    values("varchar(9)", "text", "a\0b")
    with pytest.raises(psycopg.DataError):
        rows(pg, "SELECT v FROM t")
    pg.execute("ALTER FOREIGN TABLE t ALTER v TYPE bytea")
    assert column(pg, "SELECT v FROM t") == [b"a\0b"]


def test_zero_and_partial_dates_are_null_everywhere(pg, values):
    day = date(2025, 5, 5)
    values("date NOT NULL", "date", "0000-00-00", "2025-00-15", day)
    assert column(pg, "SELECT v FROM t ORDER BY v") == [day, None, None]
    assert column(pg, "SELECT id FROM t WHERE v IS NULL ORDER BY id") == [0, 1]
    assert column(pg, "SELECT id FROM t WHERE v < '2026-01-01'") == [2]
    assert rows(pg, "SELECT min(v), count(v) FROM t") == [(day, 1)]
    assert column(pg, "SELECT id FROM t WHERE v::timestamp::time = '00:00'") == [2]


@pytest.mark.parametrize("charset, text", [("utf8mb4", "🚚文"), ("latin1", "ñ€")])
def test_characters_arrive_intact(pg, values, charset, text):
    values(f"varchar(9) CHARACTER SET {charset}", "text", text, "??")
    assert column(pg, f"SELECT v FROM t WHERE v = '{text}'") == [text]


@pytest.mark.parametrize("declared, shown", [("boolean", "true"), ("bit(1)", "1")])
def test_single_bit(pg, values, declared, shown):
    values("bit(1)", declared, 0, 1)
    assert column(pg, "SELECT v::text FROM t WHERE id = 1") == [shown]


def test_every_nonzero_flag_is_true(pg, values):
    values("tinyint(1)", "boolean", 0, 1, 2)
    for test in ["v", "v = true"]:
        assert column(pg, f"SELECT id FROM t WHERE {test} ORDER BY id") == [1, 2]
    grouped = rows(pg, "SELECT v, count(*) FROM t GROUP BY v ORDER BY v")
    assert grouped == [(False, 1), (True, 2)]


def test_instants_ignore_both_servers_zones(pg, shop, values):
    values("timestamp NULL", "timestamptz", "2025-06-01 03:59:59", "2025-06-01 04:00")
    shop[1].sql("SET GLOBAL time_zone = '+08:00'")
    try:
        pg.execute("SET TimeZone = 'America/New_York'")
        for midnight in ["date '2025-06-01'", "timestamp '2025-06-01 00:00'"]:
            assert column(pg, f"SELECT v FROM t WHERE v >= {midnight}") == [
                datetime(2025, 6, 1, 4, tzinfo=timezone.utc)
            ]
    finally:
        shop[1].sql("SET GLOBAL time_zone = '+00:00'")


# Collations


def test_merge_join_gets_rows_in_postgresql_order(pg, values):
    values("varchar(9)", "text", *"aaaaBBBBcccc")
    pg.execute("CREATE TABLE l AS SELECT unnest('{a,B,c}'::text[]) AS v")
    pg.execute("SET enable_hashjoin = off; SET enable_nestloop = off")
    query = "SELECT v FROM t JOIN l USING (v) ORDER BY v"
    assert "Merge Join" in str(rows(pg, f"EXPLAIN {query}"))
    assert column(pg, query) == list("BBBBaaaacccc")


@pytest.mark.parametrize("collation, twin", [("general_ci", "X"), ("bin", "x ")])
def test_values_that_mysql_confuses_stay_apart(pg, values, collation, twin):
    values(f"varchar(9) COLLATE utf8mb4_{collation}", "text", *["x"] * 4, twin)
    assert column(pg, "SELECT v FROM t WHERE v <> 'x'") == [twin]
    assert column(pg, "SELECT v FROM t WHERE v = 'x'") == ["x"] * 4
    assert sorted(column(pg, "SELECT DISTINCT v FROM t")) == sorted(["x", twin])
    pg.execute("SET enable_hashagg = off")
    grouped = rows(pg, "SELECT v, count(*) FROM t GROUP BY v ORDER BY v")
    assert grouped == sorted([("x", 4), (twin, 1)])


# Merging


def test_prefix_finds_what_lies_beyond_the_index_range(pg, create_table, shop):
    mariadb = all("MariaDB" in shard.sql("SELECT version()")[0][0] for shard in shop)
    collation = "utf8mb4_nopad_bin" if mariadb else "utf8mb4_bin"
    create_table(
        "t",
        f"id int PRIMARY KEY, v varchar(20) COLLATE {collation}, KEY (v)",
        "id int, v text",
        [(0, "a😀"), *[(4 * n, f"z{n}") for n in range(1, 50)]],
    )
    assert column(pg, "SELECT id FROM t WHERE v LIKE 'a%'") == [0]


def test_null_times_are_one_group(pg, values):
    values("time(6)", "time", *[None] * 8)
    query = "SELECT v, count(*) FROM t GROUP BY v ORDER BY v NULLS FIRST LIMIT 1"
    assert rows(pg, query) == [(None, 8)]


@pytest.mark.parametrize("second", ["YYMM", "YYYY"])
def test_similar_buckets_in_a_temporary_table_on_disk(pg, values, shop, second):
    days = ["0900-06-10", "1969-12-30", "2024-03-09", "2024-03-10", "9000-01-10"]
    values("datetime(6)", "timestamptz", *[day for day in days for _ in range(4)])
    pg.execute("SET TimeZone = 'Australia/Lord_Howe'")
    keys = f"to_char(v, 'Mon YYYY'), to_char(v, '{second}')"
    query = f"SELECT count(*) FROM t GROUP BY {keys}"
    try:
        for shard in shop:
            shard.server.sql("SET GLOBAL tmp_table_size = 1024")
        assert sorted(column(pg, query)) == [4, 4, 4, 8]
    finally:
        for shard in shop:
            shard.server.sql("SET GLOBAL tmp_table_size = DEFAULT")


@pytest.mark.parametrize(
    "moment", ["to_timestamp(v)", "(timestamp 'epoch' + v * interval '1 second')"]
)
def test_milliseconds_taken_for_unix_seconds(pg, values, moment):
    values("bigint", "bigint", 1 - 2**37, 0, 1718000000123, 2**43 - 2**37 - 1)
    pg.execute("SET TimeZone = 'Europe/Berlin'; CREATE TABLE copy AS TABLE t")
    for value in [
        moment,
        f"date_trunc('month', {moment} + interval '1 year')",
        f"to_char({moment}, 'YYYY-MM-DD')",
        f"extract(epoch FROM {moment})",
        f"{moment} - '2000-01-01'",
    ]:
        query = f"SELECT max({value})::text FROM {{}} GROUP BY id ORDER BY id"
        assert " GROUP BY " in str(rows(pg, "EXPLAIN VERBOSE " + query.format("t")))
        assert rows(pg, query.format("t")) == rows(pg, query.format("copy"))
    with pytest.raises(psycopg.DataError):
        rows(pg, f"SELECT max(extract(year FROM {moment})::int2) FROM t")


def test_aggregates_over_groups_that_span_shards(pg, create_table):
    columns = "id bigint, g varchar(1), x int"
    data = [(0, "p", 10), (4, "q", 9), (1, "r", 10), (5, "q", 9), (9, "q", 2)]
    create_table("t", columns, columns, data)
    assert rows(pg, "SELECT count(*), count(DISTINCT x) FROM t") == [(5, 3)]
    assert column(pg, "SELECT count(DISTINCT x) FROM t GROUP BY g ORDER BY g") == [
        1,
        2,
        1,
    ]
    assert column(pg, "SELECT coalesce(sum(x), 0) / 20 FROM t") == [2]
    top = "SELECT g, sum(x) FROM t WHERE x > 2 GROUP BY g ORDER BY 2 DESC LIMIT 1"
    assert rows(pg, top) == [("q", 18)]


@pytest.mark.parametrize("negated", ["-v", "id - v"])
def test_most_negative_bigint_has_no_negative(pg, values, negated):
    values("bigint", "bigint", -(2**63))
    with pytest.raises(psycopg.errors.NumericValueOutOfRange):
        rows(pg, f"SELECT id FROM t WHERE {negated} < 0")


@pytest.mark.parametrize("tiny", ["v * 1e-300", "1e-300 * v", "v * v", "v / 1e300"])
def test_double_that_underflows_is_no_zero(pg, values, tiny):
    values("double", "float8", 0, None, 1e-300)
    query = f"SELECT count(*) FROM t WHERE {tiny} = 0 AND id"
    assert "Kept Local" not in str(rows(pg, f"EXPLAIN {query} = 2"))
    assert column(pg, f"{query} IN (0, 1)") == [1]
    with pytest.raises(psycopg.errors.NumericValueOutOfRange):
        rows(pg, f"{query} = 2")


@pytest.mark.parametrize("test", ["IS NULL", "IS NOT NULL"])
def test_null_test_computes_what_cannot_be_null(pg, values, test):
    values("int", "int", 0)
    with pytest.raises(psycopg.errors.DivisionByZero):
        rows(pg, f"SELECT bool_or(greatest(id, id % v) {test}) FROM t")


@pytest.mark.parametrize("name, bits", [("int", 32), ("bigint", 64)])
def test_most_negative_integer_is_no_overflow(pg, values, name, bits):
    values(name, name, *[-(2 ** (bits - 1))] * 4)
    assert column(pg, "SELECT count(*) FROM t WHERE v / 2 * 2 + 0 = v") == [4]
    for step in ["v - 1", "-1 - v + 1"]:
        with pytest.raises(psycopg.errors.NumericValueOutOfRange):
            rows(pg, f"SELECT id FROM t WHERE {step} = 0")


def test_tables_of_one_database_differ_in_collation(pg, shop):
    for shard in shop:
        # MariaDB's headers give all uca1400 collations one number.
        mariadb = "MariaDB" in shard.sql("SELECT version()")[0][0]
        for n, strength in enumerate(["ai_ci", "as_cs"]):
            collation = f"utf8mb4_uca1400_{strength}" if mariadb else "utf8mb4_bin"
            shard.sql(
                f"CREATE TABLE t_{n}"
                f" (id int PRIMARY KEY, v varchar(9) COLLATE {collation});"
                f"INSERT INTO t_{n} VALUES ({shard.db_index}, '{'aA'[n]}')"
            )
    pg.execute(
        "CREATE FOREIGN TABLE t (id int, v text) SERVER shop"
        " OPTIONS (db_key 'id', db_algorithm 'mod', db_count '4',"
        " table_key 'v', table_algorithm 'crc32', table_count '2');"
        "INSERT INTO mysql_shard.routing_rule"
        " (logical_table, db_index, period_start, period_end, table_name)"
        " SELECT 't', n / 2, n % 2, n % 2, 't_' || n % 2 FROM generate_series(0, 7) n"
    )
    query = "SELECT count(*) FROM t a LEFT JOIN t b ON a.id = b.id AND a.v <> b.v"
    assert "UNION ALL" in "".join(column(pg, f"EXPLAIN VERBOSE {query}"))
    assert column(pg, query) == [8]


def test_outer_join_with_a_filter_on_its_key(pg, create_table):
    create_table("parent", "id bigint", "id bigint", [(4,), (5,)])
    create_table("child", "id bigint, n int", "id bigint, n int", [(4, 1), (4, 2)])
    query = "SELECT n FROM parent p LEFT JOIN child c ON c.id = p.id WHERE p.id = {}"
    assert sorted(column(pg, query.format(4))) == [1, 2]
    assert column(pg, query.format(5)) == [None]


# What crosses the network


def test_subquery_result_prunes(pg, values, relays):
    values("int", "int", *range(9))
    found, sent = traffic(pg, relays, "SELECT v FROM t WHERE id = (SELECT 7)")
    assert found == [(7,)]
    assert sent[:3] == [0, 0, 0]


def test_generic_plan_prunes(pg, values, relays):
    values("int", "int", *range(9))
    pg.execute("SET plan_cache_mode = force_generic_plan")
    pg.execute("PREPARE q AS SELECT v FROM t WHERE id = $1")
    for n in range(9):
        found, sent = traffic(pg, relays, f"EXECUTE q({n})")
        assert found == [(n,)]
        assert [size > 0 for size in sent] == [i == n % 4 for i in range(4)]


@pytest.mark.parametrize(
    "bound",
    [
        "now() - interval '100 years'",
        "timestamptz '2000-01-02' - interval '1 day'",
        "date '2000-01-01'",
    ],
)
def test_computed_time_bound_is_pushed(pg, values, relays, bound):
    old = [datetime(1900, 1, 1) + timedelta(hours=n) for n in range(4000)]
    values("datetime", "timestamptz", datetime(2000, 1, 1), *old)
    found, sent = traffic(pg, relays, f"SELECT id FROM t WHERE v >= {bound} LIMIT 100")
    assert found == [(0,)]
    assert sum(sent) < 5000


@pytest.mark.parametrize(
    "query",
    [
        "SELECT v FROM few JOIN t USING (id)",
        "SELECT v FROM t WHERE id IN (SELECT id FROM few)",
        "SELECT v FROM few, LATERAL (SELECT v FROM t WHERE id = few.id) s",
    ],
)
def test_few_local_keys_fetch_few_rows(pg, numbers, relays, query):
    pg.execute("CREATE TABLE few AS SELECT generate_series(4::int8, 200, 4) AS id")
    pg.execute("ANALYZE few")
    found, sent = traffic(pg, relays, query)
    assert sorted(found) == [(n,) for n in range(4, 201, 4)]
    assert sent[0] < 50000 and sent[1:] == [0, 0, 0]


def test_deep_page_leaves_the_rows_before_it(pg, numbers, relays):
    query = "SELECT id, v FROM t ORDER BY id LIMIT 10 OFFSET 90000"
    found, sent = traffic(pg, relays, query)
    assert found == [(n, n) for n in range(90000, 90010)]
    assert sum(sent) < 200000  # those rows take 1.4 MB


def test_one_sided_ranges_past_the_last_month(pg, values):
    last = datetime(2025, 4, 30, 12)
    values("datetime", "timestamp", *(datetime(2025, n, 1) for n in (1, 2, 3)), last)
    pg.execute(
        "DELETE FROM mysql_shard.routing_rule;"
        "ALTER FOREIGN TABLE t OPTIONS (DROP db_key, DROP db_algorithm, DROP db_count,"
        " ADD table_key 'v', ADD table_algorithm 'month');"
        "INSERT INTO mysql_shard.routing_rule"
        " (logical_table, db_index, period_start, period_end, table_name)"
        " SELECT 't', n, 202501 + n, 202501 + n, 't' FROM generate_series(0, 3) n"
    )
    assert column(pg, "SELECT v FROM t WHERE v < '2024-12-01'") == []
    assert column(pg, "SELECT v FROM t WHERE v > '2025-04-30'") == [last]


def test_negative_key_of_any_integer_type(pg, create_table):
    create_table("t", "id bigint", "id bigint", [(-1,)])
    for literal in ["(-1)::int2", "-1", "(-1)::int8", "-1.0"]:
        assert column(pg, f"SELECT id FROM t WHERE id = {literal}") == [-1]


# Connections


def test_cut_stream_fails_the_copy(pg, numbers, relays):
    relays[2].cut_after = 100000
    with pytest.raises(psycopg.OperationalError, match="shop_2"):
        pg.execute("CREATE TABLE backup AS SELECT * FROM t")
    assert pg.execute("CREATE TABLE backup AS SELECT * FROM t").rowcount == 100000


def test_dead_connection_is_replaced_only_outside_a_snapshot(pg, values, relays):
    values("int", "int", *range(4))
    assert column(pg, "SELECT sum(v) FROM t") == [6]
    relays[1].cut()
    pg.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert column(pg, "SELECT sum(v) FROM t") == [6]
    relays[1].cut()
    with pytest.raises(psycopg.OperationalError, match="shop_1"):
        rows(pg, "SELECT sum(v) FROM t")


def test_timeout_leaves_nothing_running(pg, shop, values):
    values("int", "int", *range(4))
    for shard in shop:
        shard.sql(
            "RENAME TABLE t TO base;"
            "CREATE VIEW t AS SELECT id, v + sleep(60) AS v FROM base"
        )
    pg.execute("SET statement_timeout = '500ms'")
    with pytest.raises(psycopg.errors.QueryCanceled):
        rows(pg, "SELECT v FROM t")
    eventually(lambda: connections(shop, "command = 'Query'") == 0)


def test_streams_ended_by_limit_free_their_connections(pg, shop, numbers):
    # The filter stays in PostgreSQL, so the shards cannot be told the limit.
    query = "SELECT id FROM t WHERE random() >= 0 ORDER BY id LIMIT 5"
    assert column(pg, query) == list(range(5))
    for _ in range(10):
        assert column(pg, query) == list(range(5))
    # One for each host, and perhaps one that has sent a KILL.
    eventually(lambda: connections(shop) <= 2 * len(shop))
    eventually(lambda: connections(shop, "command = 'Query'") == 0)


def test_many_tables_share_one_connection_a_host(pg, connect, shop):
    for shard in shop:
        shard.sql(
            "CREATE TABLE base (id bigint); INSERT INTO base VALUES (1);"
            + "".join(f"CREATE VIEW t_{n} AS SELECT id FROM base;" for n in range(64))
        )
    pg.execute(
        "ALTER SERVER shop OPTIONS (ADD max_connections '1');"
        "CREATE FOREIGN TABLE t (id bigint, p int) SERVER shop OPTIONS (table_key 'p');"
        "INSERT INTO mysql_shard.routing_rule"
        " (logical_table, db_index, period_start, period_end, table_name)"
        " SELECT 't', n / 64, n, n, 't_' || n % 64 FROM generate_series(0, 255) n"
    )
    sessions = [connect(options="-c statement_timeout=60s") for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        sums = pool.map(lambda x: column(x, "SELECT sum(id) FROM t"), sessions)
        assert list(sums) == [[256], [256]]
