import pytest

from support import create_numbers


@pytest.fixture
def numbers(pg, shop):
    """The shards of a table numbers with 80 rows."""
    create_numbers(pg, shop)
    return shop


@pytest.fixture
def shard(cluster, pg):
    """The only shard of the server shop."""
    return cluster.create_fleet(pg, "shop", 1)[0]


@pytest.fixture
def small(pg, shard):
    """The only shard of a table numbers with 80 rows."""
    create_numbers(pg, [shard])
    return shard


@pytest.fixture
def large(pg, shard):
    """The only shard of a table numbers that no socket buffer can hold."""
    create_numbers(pg, [shard], rows=1000, width=7000)
    shard.sql(
        "RENAME TABLE t0 TO b0, t1 TO b1;"
        "CREATE VIEW t0 AS SELECT id, k, repeat(pad, 5) AS pad FROM b0;"
        "CREATE VIEW t1 AS SELECT id, k, repeat(pad, 5) AS pad FROM b1"
    )
    return shard


@pytest.fixture
def spare(spare_servers, pg):
    """Those servers' cluster; the first has the only shard of a table numbers."""
    with spare_servers.tidy_shards():
        spare_servers.shards = spare_servers.create_fleet(pg, "shop", 1)
        create_numbers(pg, spare_servers.shards)
        yield spare_servers
