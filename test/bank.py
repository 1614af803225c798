"""Accounts on two MySQL servers, for the tests of transactions."""

import time
from collections.abc import Callable
from typing import Any

from harness.cluster import Cluster, Shard
from harness.postgres import Connection


def create_bank(cluster: Cluster, pg: Connection) -> list[Shard]:
    """Accounts 0 to 9 have 100 each; even and odd ones are on different servers."""
    shards = cluster.create_fleet(pg, "bank", 2)
    pg.execute(
        """
        CREATE FOREIGN TABLE accounts (id int NOT NULL, balance int NOT NULL)
        SERVER bank OPTIONS (db_key 'id', db_algorithm 'mod', db_count '2');
        CREATE FOREIGN TABLE entries (account int, transfer bigint) SERVER bank
        OPTIONS (db_key 'account', db_algorithm 'mod', db_count '2');
        INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)
        SELECT name::regclass, db_index, name
        FROM unnest('{accounts,entries}'::text[]) name, generate_series(0, 1) db_index;
        SELECT mysql_shard.create_shards('accounts', '{id}');
        SELECT mysql_shard.create_shards('entries', '{transfer}');
        CREATE TABLE journal (transfer bigint)
        """
    )
    pg.execute("INSERT INTO accounts SELECT n, 100 FROM generate_series(0, 9) n")
    return shards


def prepared(shards: list[Shard]) -> list[Any]:
    return [row for shard in shards for row in shard.sql("XA RECOVER")]


def eventually(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
