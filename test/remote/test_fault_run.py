"""Under any fault a query gives the whole right answer or a clear error.

FAULTS=1000 makes this the long run, and SEED picks another sequence of faults.
"""

import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pymysql

from support import can_lock, create_numbers, running, set_options, threads, wait_until

FAULTS = int(os.environ.get("FAULTS", 30))
SEED = int(os.environ.get("SEED", 1))
CLIENTS = 32

SCAN = "SELECT id, k, pad FROM {0}"
SUM = "SELECT count(*), sum(id) FROM {0}"
ORDERED = f"{SCAN} ORDER BY k, id"

# Each is a list of statements, whose rows together are compared.
SCRIPTS = [
    [SCAN],
    [SUM],
    [ORDERED],
    [f"{ORDERED} LIMIT 5"],
    [f"{SCAN} WHERE id = 77"],
    ["SELECT k, count(*), max(id) FROM {0} GROUP BY k"],
    ["SELECT count(*) FROM {0} a JOIN {0} b ON a.k = b.id"],
    [f"SELECT count(*) FROM ({SCAN} WHERE random() >= 0 LIMIT 9) s"],
    ["SELECT (SELECT k FROM {0} WHERE id = n) FROM generate_series(1, 6) n"],
    ["BEGIN ISOLATION LEVEL REPEATABLE READ", SUM, SUM, "COMMIT"],
    [f"BEGIN; DECLARE c CURSOR FOR {ORDERED}", "FETCH 50 c", SUM, "FETCH ALL c", "END"],
]


def answer(connection, script, table):
    rows = []
    for statement in script:
        cursor = connection.execute(statement.format(table))
        if cursor.description:
            fetched = cursor.fetchall()
            in_order = "ORDER BY" in statement or "FETCH" in statement
            rows += fetched if in_order else sorted(fetched)
    return rows


def is_clear(error):
    message = error.diag.message_primary or ""
    if error.sqlstate == "57014":
        return "user request" in message  # and not the timeout that detects hangs
    return error.sqlstate in ["08001", "08006", "57000"] and " shard shop_" in message


def run_client(connection, number, expected, stop):
    rng = random.Random(SEED * 1000 + number)
    outcomes = Counter()
    try:
        while not stop.is_set():
            which = rng.randrange(len(SCRIPTS))
            try:
                assert answer(connection, SCRIPTS[which], "numbers") == expected[which]
                outcomes["right"] += 1
            except psycopg.Error as error:
                assert is_clear(error), (SCRIPTS[which], error.sqlstate, str(error))
                outcomes[error.sqlstate] += 1
                while connection.info.transaction_status.name != "IDLE":
                    with suppress(psycopg.errors.QueryCanceled):
                        connection.execute("ROLLBACK")
                time.sleep(0.2)  # leave a server that restarts some of the processor
            time.sleep(rng.uniform(0, 0.15))
    finally:
        stop.set()
    return outcomes


def crash(rng, server, line, clients):
    server.kill()
    server.start()


def restart(rng, server, line, clients):
    server.restart()


def pause(rng, server, line, clients):
    with server.paused():
        time.sleep(rng.choice([0.05, 0.05, 0.2, 1.5]))


def cut_at_a_byte(rng, server, line, clients):
    line.cut_after = line.bytes_down + rng.randrange(5000)


def cut_all_then_at_a_byte(rng, server, line, clients):
    line.cut()
    line.cut_after = line.bytes_down + rng.randrange(400)  # among the logins


def kill_in_mysql(rng, server, line, clients):
    what = rng.choice(["QUERY", "CONNECTION"])
    with server.connect() as admin:
        for number, _ in threads(server):
            with suppress(pymysql.Error):
                admin.query(f"KILL {what} {number}")


def cancel(rng, server, line, clients):
    for connection in rng.sample(clients, 8):
        connection.cancel()


WEIGHTS = {
    crash: 3,
    restart: 2,
    pause: 10,
    cut_at_a_byte: 45,
    cut_all_then_at_a_byte: 15,
    kill_in_mysql: 15,
    cancel: 10,
}


def test_faults(pg, connect, shop, relay):
    create_numbers(pg, shop, rows=400, width=40)
    pg.execute(
        "CREATE TABLE copy AS SELECT id::bigint, id % 7 AS k, repeat('x', 40) AS pad"
        " FROM generate_series(0, 399) id"
    )
    expected = [answer(pg, script, "copy") for script in SCRIPTS]
    set_options(pg, connect_timeout="1s", silence_timeout="500ms")
    lines = [relay(shard, seed=SEED) for shard in shop]
    clients = [
        connect(options="-c statement_timeout=60s", prepare_threshold=None)
        for _ in range(CLIENTS)
    ]

    rng = random.Random(SEED)
    faults = list(WEIGHTS)
    faults += rng.choices(faults, list(WEIGHTS.values()), k=FAULTS - len(faults))
    rng.shuffle(faults)
    stop = threading.Event()
    with ThreadPoolExecutor(CLIENTS) as pool:
        runs = [
            pool.submit(run_client, connection, number, expected, stop)
            for number, connection in enumerate(clients)
        ]
        try:
            for fault in faults:
                if stop.wait(rng.uniform(0.02, 0.1)):
                    break
                victim = rng.randrange(len(shop))
                fault(rng, shop[victim].server, lines[victim], clients)
        finally:
            stop.set()
    outcomes = sum((run.result() for run in runs), Counter())
    print(f"{len(faults)} faults: {dict(outcomes)}")
    assert outcomes["right"] and outcomes["08006"] + outcomes["08001"]

    # Nothing is left behind, and every backend has recovered.
    set_options(pg, connect_timeout="10s", silence_timeout="30s")
    for shard, line in zip(shop, lines):
        line.cut_after = None
        wait_until(lambda: not running(shard.server))
        assert can_lock(shard)
    for connection in clients:
        assert answer(connection, SCRIPTS[0], "numbers") == expected[0]
