"""Fixtures. Tests share one cluster, and each gets databases of its own."""

from contextlib import ExitStack

import pytest

from harness import Cluster, Relay

DATABASE = "pytest"


@pytest.fixture(scope="session")
def cluster():
    with Cluster.running_or_new() as cluster:
        cluster.install()
        yield cluster


@pytest.fixture(scope="session")
def spare_servers(cluster):
    """Two more MySQL servers, with TLS and a binary log."""
    kinds = [cluster.mysql[0].kind] * 2
    with Cluster.start(kinds, tls=True, binlog=True, shards_only=True) as spare:
        yield spare


@pytest.fixture
def database(cluster):
    """The name of a fresh PostgreSQL database that has the extension."""
    with cluster.tidy_shards():
        cluster.postgres.create_database(DATABASE)
        yield DATABASE
        cluster.postgres.start()
        cluster.postgres.drop_database(DATABASE)


@pytest.fixture
def connect(cluster, database):
    """Opens autocommit connections to that database, and closes them afterwards."""
    with ExitStack() as stack:

        def connect(**options):
            connection = cluster.postgres.connect(database, **options)
            stack.callback(connection.close)
            return connection

        yield connect


@pytest.fixture
def pg(connect):
    return connect()


@pytest.fixture
def shop(cluster, pg):
    """The shards of the foreign server shop: four empty databases."""
    return cluster.create_fleet(pg, "shop", 4)


@pytest.fixture
def relay(pg):
    """Puts a relay in front of a shard."""
    with ExitStack() as stack:

        def relay(shard, **options):
            relay = stack.enter_context(Relay(shard.server.port, **options))
            pg.execute(
                "UPDATE mysql_shard.shard_db SET port = %s WHERE dbname = %s",
                [relay.port, shard.dbname],
            )
            return relay

        yield relay


@pytest.fixture
def create_table(pg, shop):
    """Makes a table in shop whose rows are placed by their first column, id, mod 4."""

    def create_table(name, mysql_columns, postgres_columns, rows=()):
        for shard in shop:
            with shard.connect(sql_mode="ALLOW_INVALID_DATES") as connection:
                cursor = connection.cursor()
                cursor.execute(f"CREATE TABLE {name} ({mysql_columns})")
                if own := [row for row in rows if row[0] % 4 == shard.db_index]:
                    marks = ", ".join(["%s"] * len(own[0]))
                    cursor.executemany(f"INSERT INTO {name} VALUES ({marks})", own)
        pg.execute(
            f"CREATE FOREIGN TABLE {name} ({postgres_columns}) SERVER shop"
            " OPTIONS (db_key 'id', db_algorithm 'mod', db_count '4');"
            "INSERT INTO mysql_shard.routing_rule"
            " (logical_table, db_index, period_start, period_end, table_name)"
            f" SELECT '{name}', n, 0, 0, '{name}' FROM generate_series(0, 3) n"
        )

    return create_table
