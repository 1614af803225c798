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
