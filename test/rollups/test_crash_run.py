"""Rollups and feeds stay right under random writes while servers are killed.

CRASHES=210 SEED=1 runs the long form.
"""

import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psycopg
import pymysql
from psycopg.errors import ObjectNotInPrerequisiteState as NotCaughtUp

from bank import eventually
from sales import TOTALS, check, create_rollup, end_worker, status

# Without min and max, no part is ever read again, which could hide a mistake.
ROLLUPS = {
    "totals": TOTALS,
    "sums": "SELECT status, created::date, count(*), sum(price * quantity), sum(id)"
    " FROM sales WHERE quantity < 8 GROUP BY 1, 2",
}
VICTIMS = ["worker", "postgres", "shard", "durable shard", "loading worker"]
DURABLE = ["--sync-binlog=1", "--innodb-flush-log-at-trx-commit=1"]
IDS = 1000


def random_change(dice, shard):
    key = dice.randrange(IDS // 2) * 2 + shard.db_index
    some = f"id BETWEEN {key} AND {key + dice.choice([0, 10, 60])}"
    return dice.choice(
        [
            f"REPLACE INTO sales_0 VALUES ({key}, {dice.randrange(9)}, 'new',"
            f" {dice.randrange(9)}, {dice.randrange(9999)} / 100,"
            f" '2024-03-{dice.randrange(1, 5)}', '')",
        ]
        * 4
        + [
            f"UPDATE sales_0 SET price = (price * 7 + 1) % 100 WHERE {some}",
            f"UPDATE sales_0 SET item = (item + 1) % 9, status = 'paid' WHERE {some}",
            f"UPDATE sales_0 SET quantity = {dice.randrange(9)} WHERE {some}",
            f"UPDATE IGNORE sales_0 SET id = (id + 2) % {IDS} WHERE id = {key}",
            f"DELETE FROM sales_0 WHERE id BETWEEN {key} AND {key + 2}",
        ]
    )


def random_transaction(dice, shard):
    changes = [random_change(dice, shard) for _ in range(dice.randint(1, 4))]
    if dice.random() < 0.1:
        changes += ["SAVEPOINT s", random_change(dice, shard), "ROLLBACK TO s"]
    end = dice.choice(["COMMIT"] * 5 + ["ROLLBACK"])
    if dice.random() < 0.003:
        return ["FLUSH BINARY LOGS"]
    if dice.random() < 0.8:
        return ["BEGIN", *changes, end]
    xid = f"'{dice.getrandbits(60)}'"
    steps = [f"XA {step} {xid}" for step in ["START", "END", "PREPARE", end]]
    return [steps[0], *changes, *steps[1:]]


def write_until(stop, dice, shard):
    """Returns how many transactions ended. One may be left prepared."""
    done = 0
    while not stop.wait(0.002):
        try:
            with shard.connect() as connection, connection.cursor() as cursor:
                cursor.execute("SET innodb_lock_wait_timeout = 1")
                while not stop.wait(0.002):
                    for statement in random_transaction(dice, shard):
                        cursor.execute(statement)
                    done += 1
        except pymysql.Error as error:
            # The server is gone, or the other writer was in the way.
            assert error.args[0] in [0, 1205, 1213, 1614, 2003, 2006, 2013], error
    return done


@contextmanager
def writing(dice, shards, tally):
    stop = threading.Event()
    with ThreadPoolExecutor(2 * len(shards)) as pool:
        writers = [
            pool.submit(write_until, stop, random.Random(dice.random()), shard)
            for shard in shards * 2
        ]
        try:
            yield
        finally:
            stop.set()
    tally["transactions"] += sum(writer.result() for writer in writers)


def settle_branches(dice, shards, tally):
    for shard in shards:
        for *_, xid in shard.sql("XA RECOVER"):
            end = dice.choice(["COMMIT", "ROLLBACK"])
            shard.sql(f"XA {end} '{xid.decode() if type(xid) is bytes else xid}'")
            tally["branches left prepared"] += 1


def keys_on(shard):
    return {key for key, in shard.sql("SELECT id FROM sales_0")}


def consume_feed(pg, shards, keys):
    """Replays the feed on each shard's set of keys, where a repeat or gap shows."""
    now = pg.execute("SELECT clock_timestamp()").fetchone()
    caught_up = "SELECT FROM mysql_shard.feed_status WHERE as_of >= %s"
    eventually(lambda: pg.execute(caught_up, now).rowcount)
    changes = pg.execute(
        "SELECT id, operation, key -> 'id', shard"
        " FROM mysql_shard.read_feed('keys', NULL)"
    ).fetchall()
    for shard in shards:
        label, known = f"{shard.dbname}.sales_0", keys[shard.db_index]
        own = [change[1:3] for change in changes if change[3] in (label, None)]
        if ("resync", None) in own:
            keys[shard.db_index] = keys_on(shard)
            continue
        for operation, key in own:
            assert (key in known) == (operation != "insert"), (operation, key)
            if operation != "update":
                known ^= {key}
        assert known == keys_on(shard)
    if changes:
        pg.execute("SELECT mysql_shard.acknowledge_feed('keys', %s)", changes[-1][:1])
    return Counter(f"feed {change[1]}s" for change in changes)


def crash(victim, dice, cluster, pg, shard):
    if victim == "loading worker":
        for name in ROLLUPS:
            pg.execute("SELECT mysql_shard.rebuild_rollup(%s)", [name])
        time.sleep(dice.uniform(0, 0.05))
    if victim.endswith("worker"):
        end_worker(pg)
    elif victim.endswith("shard"):
        shard.server.kill()
        shard.server.start(*DURABLE if victim == "durable shard" else [])
    elif dice.random() < 0.5:
        cluster.postgres.kill()
    else:
        # PostgreSQL answers this by ending all sessions and replaying its log.
        query = "SELECT pid FROM pg_stat_activity WHERE backend_type ~ 'fdw capture'"
        os.kill(pg.execute(query).fetchone()[0], signal.SIGKILL)
        eventually(lambda: not is_alive(pg))
    cluster.postgres.start()


def is_alive(pg):
    try:
        return bool(pg.execute("SELECT"))
    except psycopg.OperationalError:
        return False


def test_crashes(cluster, database, pg, shards):
    crashes = int(os.environ.get("CRASHES", 0))
    dice = random.Random(int(os.environ.get("SEED", 1)))
    victims = dice.choices(VICTIMS, k=crashes) or VICTIMS[:3] + VICTIMS[4:]
    for name, query in ROLLUPS.items():
        create_rollup(pg, name, query)
    pg.execute("SELECT mysql_shard.create_feed('keys', 'sales')")
    keys = [keys_on(shard) for shard in shards]
    check(pg, "sums")
    tally = Counter()

    for victim in victims:
        shard = dice.choice(shards)
        if victim == "durable shard":
            shard.server.restart(*DURABLE)
        with cluster.postgres.connect(database) as pg:
            check(pg, "sums")
            scans = status(pg, "scans", "sums")
        with writing(dice, shards, tally):
            with cluster.postgres.connect(database) as pg:
                time.sleep(dice.uniform(0.02, 0.3))
                crash(victim, dice, cluster, pg, shard)
            # A branch whose commit the crash has cut short may hold the rollup up.
            with cluster.postgres.connect(database) as pg, suppress(NotCaughtUp):
                pg.execute("SELECT mysql_shard.await_rollup('totals', '3 s')")
        settle_branches(dice, shards, tally)

        with cluster.postgres.connect(database) as pg:
            for name in ROLLUPS:
                check(pg, name)
            tally += consume_feed(pg, shards, keys)
            scans = status(pg, "scans", "sums") - scans
            assert scans == 0 or victim not in ["worker", "postgres"], victim
        tally[f"crashes of {victim}"] += 1
        tally["crashes that took no scan"] += scans == 0

    print(dict(sorted(tally.items())))
    assert tally["feed deletes"] > 0
