import pytest

from sales import create_sales


@pytest.fixture(scope="session")
def logging_servers(cluster, request):
    """A cluster whose MySQL servers have a binlog."""
    if cluster.mysql[0].sql("SELECT @@log_bin") == [(1,)]:
        return cluster
    return request.getfixturevalue("spare_servers")


@pytest.fixture
def fleet(logging_servers, pg):
    """The two empty databases of the foreign server shop."""
    with logging_servers.tidy_shards():
        yield logging_servers.create_fleet(pg, "shop", 2)


@pytest.fixture
def shards(pg, fleet):
    """Those databases, with a table sales of 40 rows."""
    create_sales(pg, fleet)
    return fleet
