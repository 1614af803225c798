"""Real drivers and a real pooler can use a sharded table."""

import socket
import subprocess
from contextlib import closing
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

import psycopg
import pyodbc
import pytest
import sqlalchemy

from harness import HOST, free_port, programs
from harness.server import Server, hand_over

COUNT = 2000
ORDERS = [
    (
        n,
        Decimal(n) / 4,
        ["paid", "Paid"][n % 2],
        datetime(2026, 1, 1) + timedelta(hours=n),
    )
    for n in range(1, COUNT + 1)
]
COLUMNS = ["id", "price", "status", "placed"]


@pytest.fixture(autouse=True)
def orders(create_table):
    create_table(
        "orders",
        "id bigint PRIMARY KEY, price decimal(10,2), status char(4), placed datetime",
        "id bigint NOT NULL, price numeric(10,2), status text, placed timestamp",
        ORDERS,
    )


def test_jdbc(cluster, database):
    url = f"jdbc:postgresql://{HOST}:{cluster.postgres.port}/{database}?user=postgres"
    source = Path(__file__).parent / "clients/Jdbc.java"
    java = ["java", "-XX:TieredStopAtLevel=1", "-cp", "/usr/share/java/postgresql.jar"]
    output = subprocess.check_output([*java, source, url], text=True, timeout=120)
    types = ["int8", "numeric", "text", "timestamp"]
    assert output.splitlines() == [
        "table|orders|FOREIGN TABLE",
        *(f"column|{name}|{type}" for name, type in zip(COLUMNS, types)),
        *(f"order|{row[1]:.2f}|{row[3]:%Y-%m-%dT%H:%M}" for row in ORDERS[:30:2]),
        *(f"pair|{n}|{COUNT + 1 - n}" for n in range(1, COUNT + 1)),
    ]


@pytest.mark.parametrize("options", ["", "UseDeclareFetch=1;Fetch=100"])
def test_odbc(cluster, database, options):
    source = (
        f"Driver=PostgreSQL Unicode;Server={HOST};Port={cluster.postgres.port};"
        f"Database={database};Uid=postgres;{options}"
    )
    with closing(pyodbc.connect(source)) as connection:
        cursor = connection.cursor()
        assert [x.table_name for x in cursor.tables(schema="public")] == ["orders"]
        assert [x.column_name for x in cursor.columns("orders")] == COLUMNS
        cursor.execute("SELECT * FROM orders WHERE status = ? ORDER BY id", "paid")
        assert list(map(tuple, cursor)) == ORDERS[1::2]
        for row in ORDERS[:10]:
            cursor.execute("SELECT id FROM orders WHERE placed = ?", row[3])
            assert cursor.fetchval() == row[0]


@pytest.mark.parametrize("binary", [False, True])
def test_psycopg_prepared_statements(pg, binary):
    query = "SELECT * FROM orders WHERE id = ANY (%s) ORDER BY id LIMIT %s"
    for n in range(1, 15):
        cursor = pg.execute(query, [[n, n + 1, n + 2], 2], prepare=True, binary=binary)
        assert cursor.fetchall() == ORDERS[n - 1 : n + 1]


def test_psycopg_pipeline_and_copy(pg):
    with pg.pipeline():
        cursors = [
            pg.execute("SELECT * FROM orders WHERE id = %s", [n + 1]) for n in range(8)
        ]
    assert [cursor.fetchone() for cursor in cursors] == ORDERS[:8]
    with pg.cursor().copy("COPY (SELECT id FROM orders ORDER BY 1) TO STDOUT") as copy:
        assert [int(row[0]) for row in copy.rows()] == list(range(1, COUNT + 1))


def test_sqlalchemy_reflection(cluster, database):
    engine = sqlalchemy.create_engine(
        f"postgresql+psycopg2://postgres@{HOST}:{cluster.postgres.port}/{database}",
        poolclass=sqlalchemy.pool.NullPool,
    )
    assert sqlalchemy.inspect(engine).get_foreign_table_names() == ["orders"]
    table = sqlalchemy.Table("orders", sqlalchemy.MetaData(), autoload_with=engine)
    assert [(x.name, x.type.python_type, x.nullable) for x in table.columns] == list(
        zip(COLUMNS, [int, Decimal, str, datetime], [False, True, True, True])
    )
    totals = sqlalchemy.select(table.c.status, sqlalchemy.func.sum(table.c.price))
    with engine.connect() as connection:
        assert dict(connection.execute(totals.group_by(table.c.status)).all()) == {
            "Paid": sum(row[1] for row in ORDERS[0::2]),
            "paid": sum(row[1] for row in ORDERS[1::2]),
        }


def test_held_cursor_keeps_its_rows_after_commit(pg, shop):
    with pg.transaction():
        pg.execute("DECLARE c CURSOR WITH HOLD FOR SELECT * FROM orders ORDER BY id")
        rows = pg.execute("FETCH 10 FROM c").fetchall()
    for shard in shop:
        shard.sql("SET lock_wait_timeout = 20; TRUNCATE orders")
    assert pg.execute("SELECT count(*) FROM orders").fetchone() == (0,)
    assert rows + pg.execute("FETCH ALL FROM c").fetchall() == ORDERS


def test_scrolling_cursor(pg):
    with pg.transaction():
        pg.execute("DECLARE c SCROLL CURSOR FOR SELECT * FROM orders ORDER BY id")
        assert pg.execute("FETCH ABSOLUTE 500 FROM c").fetchone() == ORDERS[499]
        assert pg.execute("FETCH BACKWARD 2 FROM c").fetchall() == ORDERS[498:496:-1]


def test_discard_all(connect):
    pg = connect(prepare_threshold=None)
    for row in ORDERS[:3]:
        pg.execute("PREPARE q AS SELECT * FROM orders WHERE id = $1")
        pg.execute("DECLARE c CURSOR WITH HOLD FOR SELECT * FROM orders")
        assert pg.execute(f"EXECUTE q({row[0]})").fetchall() == [row]
        pg.execute("DISCARD ALL")


class PgBouncer(Server):
    def command(self):
        return [programs.system_program("pgbouncer"), self.directory / "pgbouncer.ini"]

    def accepts_connections(self):
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0


@pytest.fixture
def pooler(cluster, database):
    """PgBouncer in transaction mode, with one connection to PostgreSQL."""
    pooler = PgBouncer(cluster.directory / "pgbouncer", free_port())
    pooler.directory.mkdir(exist_ok=True)
    (pooler.directory / "pgbouncer.ini").write_text(
        f"[databases]\n{database} = {cluster.postgres.dsn(database)}\n"
        f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {pooler.port}\n"
        "unix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\ndefault_pool_size = 1\n"
    )
    hand_over(pooler.directory)
    try:
        pooler.start()
        yield f"host={HOST} port={pooler.port} dbname={database} user=postgres"
    finally:
        pooler.kill()


def test_pgbouncer_clients_share_a_backend_and_nothing_else(pooler, shop):
    first, second = (psycopg.connect(pooler, prepare_threshold=None) for _ in range(2))
    with closing(first), closing(second):
        backends = set()
        for n in range(1, 9):
            first.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            first.execute("DECLARE c CURSOR FOR SELECT id FROM orders ORDER BY id")
            assert first.execute("FETCH c").fetchone() == (n,)
            backends |= set(first.execute("SELECT pg_backend_pid()"))
            first.commit() if n % 2 else first.rollback()

            shop[n % 4].sql(f"DELETE FROM orders WHERE id = {n}")
            assert second.execute("SELECT min(id) FROM orders").fetchone() == (n + 1,)
            backends |= set(second.execute("SELECT pg_backend_pid()"))
            second.commit()
    assert len(backends) == 1
