"""Memory, descriptors and connections stay flat.  QUERIES=100000 is the long run."""

import os
import random
from pathlib import Path

import psycopg
import pytest

from support import add_rule, one, threads

QUERIES = int(os.environ.get("QUERIES", 1500))

GOOD = [
    "SELECT * FROM numbers WHERE id = {n}",
    "SELECT * FROM numbers WHERE k = {n} % 7 ORDER BY id LIMIT 3",
    "SELECT k, avg(id) FROM numbers WHERE id < {n} GROUP BY k",
    "SELECT id FROM numbers WHERE random() >= 0 LIMIT 1",
    "SELECT (SELECT k FROM numbers WHERE id = n) FROM generate_series({n}, {n} + 2) n",
]
BAD = [
    "SELECT * FROM missing",
    "SELECT 1 / (id - {n} + 0 * random()) FROM numbers ORDER BY id",
    "SET LOCAL statement_timeout = 2; SELECT * FROM slow",
    "SELECT mysql_shard.disconnect() / 0",
]


def measure(pg, shards):
    process = Path(f"/proc/{pg.info.backend_pid}")
    status = dict(line.split(":", 1) for line in (process / "status").open())
    return {
        "contexts": one(pg, "SELECT sum(used_bytes) FROM pg_backend_memory_contexts"),
        "resident": int(status["RssAnon"].split()[0]) * 1024,
        "sockets": sum("socket" in os.readlink(f) for f in (process / "fd").iterdir()),
        "descriptors": len(list((process / "fd").iterdir())),
        "connections": sum(len(threads(s)) for s in {s.server for s in shards}),
    }


def run_queries(pg, rng, count):
    for _ in range(count):
        if rng.random() < 0.1:
            with pytest.raises(psycopg.Error) as caught:
                pg.execute(rng.choice(BAD).format(n=rng.randrange(80)))
            assert caught.value.sqlstate in ["42P01", "22012", "57014"]
        else:
            pg.execute(rng.choice(GOOD).format(n=rng.randrange(80)))


def test_nothing_grows(pg, numbers):
    numbers[0].sql("CREATE VIEW slow AS SELECT id FROM t0 WHERE SLEEP(1) + id >= 0")
    for name in ["missing", "slow"]:
        pg.execute(f"CREATE FOREIGN TABLE {name} (id bigint) SERVER shop")
        add_rule(pg, name, 0, name)
    pg.prepare_threshold = None
    rng = random.Random(1)

    run_queries(pg, rng, 500)
    measure(pg, numbers)
    before = measure(pg, numbers)
    run_queries(pg, rng, QUERIES)
    after = measure(pg, numbers)
    print(f"before: {before}\nafter {QUERIES} queries: {after}")

    # Each host has a connection to read on, and at times one that stops queries.
    most = 2 * len(numbers)
    assert after["connections"] <= most and after["sockets"] <= most + 1
    assert after["descriptors"] <= before["descriptors"] + most
    assert after["contexts"] <= before["contexts"] + 16 * 1024
    if not os.environ.get("SANITIZE"):  # which holds freed memory back
        assert after["resident"] <= before["resident"] + 2 * 1024 * 1024
