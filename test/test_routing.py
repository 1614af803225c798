"""Routing across connections and dumps, and random conditions against a local copy.

ROUTING_QUERIES=100000 runs the long form of the random test.
"""

import os
import random
import subprocess
import zlib
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from psycopg.errors import ExclusionViolation, FeatureNotSupported, ForeignKeyViolation

RULE = "INSERT INTO mysql_shard.routing_rule VALUES ('t', 0, %s, %s, %s)"


def value(pg, query):
    return pg.execute(query).fetchone()[0]


@pytest.fixture
def ranged(pg, shop):
    """The table t, with one rule, and a second table that no rule names yet."""
    shop[0].sql(
        "CREATE TABLE t_0 (id int); CREATE TABLE t_1 (id int);"
        "INSERT INTO t_0 VALUES (1); INSERT INTO t_1 VALUES (11)"
    )
    pg.execute("CREATE FOREIGN TABLE t (id int) SERVER shop OPTIONS (table_key 'id')")
    pg.execute(RULE, [0, 9, "t_0"])


def test_edit_reaches_prepared_plans_on_commit(pg, connect, ranged):
    pg.execute("SET plan_cache_mode = force_generic_plan")
    pg.execute("PREPARE total AS SELECT sum(id) FROM t")
    editor = connect()
    with pg.transaction():
        with editor.transaction():
            editor.execute(RULE, [10, 19, "t_1"])
            assert value(pg, "EXECUTE total") == 1
        assert value(pg, "EXECUTE total") == 12


def test_moved_database_reaches_prepared_plans(pg, connect, shop, ranged):
    shop[1].sql("CREATE TABLE t_0 (id int); INSERT INTO t_0 VALUES (5)")
    pg.execute("PREPARE total AS SELECT sum(id) FROM t")
    assert value(pg, "EXECUTE total") == 1
    connect().execute(
        "UPDATE mysql_shard.shard_db SET port = %s, dbname = %s WHERE db_index = 0",
        [shop[1].server.port, shop[1].dbname],
    )
    assert value(pg, "EXECUTE total") == 5


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
@pytest.mark.parametrize(
    "edit, error",
    [
        (RULE % (15, 25, "'t_2'"), ExclusionViolation),
        ("DELETE FROM mysql_shard.shard_db WHERE db_index = 1", ForeignKeyViolation),
    ],
    ids=["overlap", "orphan"],
)
def test_two_editors_cannot_clash(pg, connect, ranged, isolation, edit, error):
    second = connect()
    second.execute(f"BEGIN ISOLATION LEVEL {isolation}")
    assert value(second, "SELECT count(*) FROM mysql_shard.routing_rule") == 1
    with ThreadPoolExecutor() as threads:
        with pg.transaction():
            pg.execute(RULE.replace("0", "1"), [10, 19, "t_1"])
            clash = threads.submit(second.execute, edit)
            waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
            while not clash.done() and value(pg, waiting) == 0:
                pg.execute("SELECT pg_sleep(0.01)")
        with pytest.raises(error):
            clash.result(timeout=30)


def test_dump_and_restore(cluster, database, pg, ranged, tmp_path):
    pg.execute(
        """
        CREATE SCHEMA "My App";
        CREATE FUNCTION "My App".same(id int) RETURNS int IMMUTABLE RETURN id;
        SET search_path = "My App", public;
        ALTER FOREIGN TABLE t OPTIONS (table_algorithm 'same');
        ALTER FOREIGN TABLE t SET SCHEMA "My App";
        ALTER SERVER shop RENAME TO store
        """
    )
    pg.execute(RULE, [10, "Infinity", "t_1"])
    postgres = cluster.postgres

    def run(program, *arguments):
        return subprocess.check_output([postgres.bindir / program, *arguments])

    run("pg_dump", "-Fc", "-f", tmp_path / "dump", postgres.dsn(database))

    # A parallel restore may load the rules before their databases.
    items = run("pg_restore", "--list", tmp_path / "dump").splitlines(keepends=True)
    items.sort(key=lambda item: b"TABLE DATA mysql_shard shard_db" in item)
    (tmp_path / "order").write_bytes(b"".join(items))
    postgres.create_database("restored")
    try:
        options = ["-e", "-L", tmp_path / "order", "-d", postgres.dsn("restored")]
        run("pg_restore", *options, tmp_path / "dump")
        with postgres.connect("restored") as restored:
            assert value(restored, 'SELECT id FROM "My App".t WHERE id = 11') == 11
            assert value(restored, 'SELECT count(*) FROM "My App".t') == 2
    finally:
        postgres.drop_database("restored")


def test_nondeterministic_collation_does_not_prune(pg, shop):
    try:
        pg.execute(
            "CREATE COLLATION caseless "
            "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        )
    except FeatureNotSupported:
        pytest.skip("this PostgreSQL was built without ICU")
    names = ["ab", "AB", "aB", "Ab"]
    for shard in shop[:3]:
        shard.sql("CREATE TABLE t (name varchar(2))")
    for name in names:
        shop[zlib.crc32(name.encode()) % 3].sql(f"INSERT INTO t VALUES ('{name}')")
    assert len({zlib.crc32(name.encode()) % 3 for name in names}) > 1
    pg.execute(
        """
        CREATE FOREIGN TABLE t (name text COLLATE caseless NOT NULL) SERVER shop
        OPTIONS (db_key 'name', db_algorithm 'crc32', db_count '3');
        SELECT mysql_shard.add_rules('t', 't')
        """
    )
    assert value(pg, "SELECT count(*) FROM t WHERE name IN ('ab', 'x')") == 4
    assert value(pg, "SELECT count(*) FROM t GROUP BY name") == 4


def test_stored_periods_cost_no_listing(pg, shop, relay):
    shop[0].sql("CREATE TABLE t_0 (id int); INSERT INTO t_0 VALUES (1)")
    pg.execute("CREATE FOREIGN TABLE t (id int) SERVER shop OPTIONS (table_key 'id')")
    pg.execute("SELECT mysql_shard.add_rules('t', 't_${n}', 10); ANALYZE t")
    link = relay(shop[0])

    def round_trips(query):
        assert value(pg, query) == 1
        before = link.round_trips
        pg.execute(query)
        return link.round_trips - before

    assert round_trips("SELECT id FROM t WHERE id = 1") == 1
    assert round_trips("SELECT id FROM t WHERE id >= 1") == 2


# Around the night on which Berlin's clocks go back, and the end of that month.
DAYS = [datetime(2026, 10, 24) + timedelta(days=n) for n in range(10)]
ZONES = ["UTC", "Europe/Berlin", "Pacific/Kiritimati", "America/Sao_Paulo"]
COLUMNS = "id int NOT NULL, item bigint NOT NULL, at {} NOT NULL"


def load_days(pg, shop, name, at_type, zone, options, rng):
    """Daily tables that spread over two databases at first, and later over four."""
    counts = {day.date(): 2 if day < DAYS[5] else 4 for day in DAYS}
    mysql_type = "timestamp" if at_type == "timestamptz" else "datetime"
    pg.execute(
        f"""
        CREATE TABLE local_{name} ({COLUMNS.format(at_type)});
        CREATE FOREIGN TABLE {name} ({COLUMNS.format(at_type)}) SERVER shop
        OPTIONS (db_key 'item', db_algorithm 'crc32', db_count '2', table_key 'at',
                 table_algorithm 'day' {options})
        """
    )
    rows = defaultdict(list)
    for number in range(400):
        item = rng.randrange(-10, 10)
        at = DAYS[1] + timedelta(minutes=30 * rng.randrange(48 * 8))
        day = at.replace(tzinfo=timezone.utc).astimezone(ZoneInfo(zone)).date()
        db_index = zlib.crc32(str(item).encode()) % counts[day]
        rows[db_index, day].append(f"({number}, {item}, '{at}')")
    for day, count in counts.items():
        table = f"{name}_{day:%Y%m%d}"
        for shard in shop[:count]:
            values = ", ".join(rows[shard.db_index, day])
            shard.sql(f"CREATE TABLE {table} ({COLUMNS.format(mysql_type)})")
            if values:
                insert = f"INSERT INTO {table} VALUES {values}"
                shard.sql(f"SET time_zone = '+00:00'; {insert}")
                pg.execute(f"INSERT INTO local_{name} VALUES {values}")
        pg.execute(
            "SELECT mysql_shard.add_rules(%s, %s, db_count => %s, sample_rows => 0)",
            [name, table, count],
        )
    assert pg.execute("SELECT * FROM mysql_shard.check(%s)", [name]).fetchall() == []


def condition(rng, depth=0):
    if depth < 2 and rng.random() < 0.5:
        word = rng.choice(["AND", "AND", "OR"])
        return f"({condition(rng, depth + 1)} {word} {condition(rng, depth + 1)})"

    if rng.random() < 0.4:
        key = "item"
        type = rng.choice(["int2", "int8", "numeric"])
        constants = [rng.randrange(-22, 22) / 2 for _ in range(3)]
        constants = [f"({number})::{type}" for number in constants]
    else:
        key = rng.choice(["at", "at", "at::date", "at::date::timestamp"])
        type = rng.choice(["date", "timestamp", "timestamptz"])
        minutes = [rng.choice([0, 0, -30, 30, 60, 120, 150, 720]) for _ in range(3)]
        constants = [rng.choice(DAYS) + timedelta(minutes=m) for m in minutes]
        constants = [f"'{time}'::{type}" for time in constants]

    operator = rng.choice(["=", "=", "<", "<=", ">", ">=", "<>"])
    return rng.choice(
        [
            f"{key} {operator} {constants[0]}",
            f"{constants[0]} {operator} {key}",
            f"{key} {operator} ANY (ARRAY[{', '.join(constants)}])",
        ]
    )


QUERIES = [
    "SELECT id FROM {a} WHERE {condition}",
    "SELECT id FROM {a} WHERE {condition}",
    "SELECT item, count(*) FROM {a} WHERE {condition} GROUP BY 1 HAVING count(*) > 2",
    "SELECT count(*) FROM {a} JOIN {b} b USING (item, at) WHERE {condition}",
    "SELECT count(*) FROM (TABLE {a}) a WHERE {condition} AND EXISTS "
    "(SELECT FROM {b} b WHERE b.item = a.item AND b.id = a.id + 1)",
]


def test_pruning_never_loses_rows(pg, shop):
    rng = random.Random(1)
    zone = "Asia/Shanghai"
    load_days(pg, shop, "plain", "timestamp", "UTC", "", rng)
    load_days(pg, shop, "zoned", "timestamptz", zone, f", key_time_zone '{zone}'", rng)
    load_days(pg, shop, "unzoned", "timestamptz", "America/New_York", "", rng)

    for _ in range(int(os.environ.get("ROUTING_QUERIES", 200))):
        zone = rng.choice(ZONES)
        pg.execute(f"SET timezone = '{zone}'")
        a, b = rng.choices(["plain", "zoned", "unzoned"], k=2)
        query, where = rng.choice(QUERIES), condition(rng)
        remote = query.format(a=a, b=b, condition=where)
        local = query.format(a=f"local_{a}", b=f"local_{b}", condition=where)
        expected = sorted(pg.execute(local).fetchall())
        assert sorted(pg.execute(remote).fetchall()) == expected, f"{zone}: {remote}"
