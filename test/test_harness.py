"""The harness's own faults and counters do what other tests rely on."""

import time

import pymysql
import pytest

from harness import PASSWORD, USER, Relay


def test_killed_server_comes_back_with_its_rows(shop):
    shard = shop[1]
    shard.sql("CREATE TABLE t (a int); INSERT INTO t VALUES (7); FLUSH LOGS")
    with shard.server.killed(), pytest.raises(pymysql.OperationalError):
        shard.connect()
    assert shard.sql("SELECT a FROM t") == [(7,)]


def test_paused_server_does_not_answer(shop):
    with shop[0].server.paused(), pytest.raises(pymysql.OperationalError):
        shop[0].connect(read_timeout=0.1)


def test_relay_counts_delays_and_cuts(shop):
    with Relay(shop[0].server.port) as relay:
        cursor = shop[0].connect(port=relay.port, user=USER, password=PASSWORD).cursor()
        relay.reset()
        relay.delay, relay.fragment = 0.05, 1000
        started = time.monotonic()
        cursor.execute("SELECT repeat('x', 200000)")
        assert time.monotonic() - started >= 0.05
        assert cursor.fetchall() == (("x" * 200000,),)
        assert relay.round_trips == 1

        relay.reset()
        relay.cut_after = 100
        with pytest.raises(pymysql.OperationalError):
            cursor.execute("SELECT repeat('x', 200)")
        assert relay.bytes_down == 100
