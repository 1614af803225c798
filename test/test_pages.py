"""Deep pages and estimates, while the shards change or fail."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

PAGE = "SELECT id FROM t ORDER BY id OFFSET 15000 LIMIT 3"


@pytest.fixture
def table(create_table):
    rows = [(n,) for n in range(20000)]
    create_table("t", "id bigint PRIMARY KEY", "id bigint NOT NULL", rows)


def wait_until(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_a_page_is_found_in_one_snapshot(pg, shop, table, relay):
    relays = [relay(shard) for shard in shop]
    pg.execute("ANALYZE t")
    for each in relays:
        each.reset()
        each.delay = 0.4

    with ThreadPoolExecutor() as pool:
        page = pool.submit(lambda: pg.execute(PAGE).fetchall())
        wait_until(lambda: all(each.bytes_down > 500 for each in relays))
        for shard in shop:
            shard.sql("DELETE FROM t WHERE id < 400")
        assert not page.done()
        assert page.result() == [(15000,), (15001,), (15002,)]

    for each in relays:
        each.delay = 0
    assert pg.execute(PAGE).fetchall() == [(15400,), (15401,), (15402,)]


@pytest.mark.parametrize("offset", [15000, 10**9])
def test_a_page_leaves_no_snapshot_open(pg, table, offset):
    with pg.transaction():
        pg.execute(f"SELECT id FROM t ORDER BY id OFFSET {offset} LIMIT 3")
        states = pg.execute("SELECT DISTINCT state FROM mysql_shard.connections")
        assert states.fetchall() == [("idle",)]


def test_estimates_leave_pruned_shards_alone(pg, shop, table, relay):
    others = [relay(shard) for shard in shop[1:]]
    assert pg.execute("SELECT * FROM t WHERE id = 4").fetchall() == [(4,)]
    assert pg.execute("SELECT count(*) FROM t WHERE id IN (4, 8)").fetchall() == [(2,)]
    assert [each.connections for each in others] == [0, 0, 0]


def test_a_warm_point_query_is_one_round_trip(pg, shop, table, relay):
    first = relay(shop[0])
    pg.execute("SELECT * FROM t WHERE id = 4")
    first.reset()
    pg.execute("SELECT * FROM t WHERE id = 8")
    assert first.round_trips == 1


def test_a_missing_table_is_estimated_like_the_others(pg, shop, table):
    shop[3].sql("DROP TABLE t")
    plan = pg.execute("EXPLAIN (FORMAT json) SELECT * FROM t").fetchone()[0]
    assert 10000 < plan[0]["Plan"]["Plan Rows"] < 40000
