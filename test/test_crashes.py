"""Transfers between shards stay whole when a server dies at any step of a commit.

CRASHES=500 runs the long form.
"""

import itertools
import os
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg

from bank import create_bank, eventually, prepared

# Whether the request is dropped, arrives after the crash, or has its reply dropped.
FATES = ["unsent", "late", "unanswered"]
STEPS = [b"UPDATE", b"XA PREPARE", b"XA COMMIT"]
EVERY_CRASH = list(itertools.product(FATES, STEPS, [0, 1], ["postgres", "shard"]))

# Either side, before and after the decision.
SHORT_FORM = [
    ("unanswered", b"XA PREPARE", 0, "postgres"),
    ("unsent", b"XA COMMIT", 1, "postgres"),
    ("unanswered", b"XA PREPARE", 1, "shard"),
    ("unsent", b"XA COMMIT", 0, "shard"),
]


class Trap:
    """Kills a server when a step of the commit passes a relay for the nth time."""

    def __init__(self, victim, fate, step, nth):
        self.victim, self.fate, self.step, self.nth = victim, fate, step, nth
        self.count = itertools.count()
        self.sprung = threading.Event()

    def __call__(self, request, answered):
        if self.step in request and answered == (self.fate == "unanswered"):
            if next(self.count) == self.nth:
                self.victim.kill()
                self.sprung.set()
                if self.fate != "late":
                    raise OSError


def transfer_until(stop, pg, pair, numbers, acknowledged):
    with suppress(psycopg.OperationalError), pg:
        while not stop.is_set():
            number = next(numbers)
            with pg.transaction():
                for account, amount in zip(pair, [1, -1]):
                    pg.execute(
                        "UPDATE accounts SET balance = balance + %s WHERE id = %s",
                        [amount, account],
                    )
                    pg.execute("INSERT INTO entries VALUES (%s, %s)", [account, number])
                if number % 2:
                    pg.execute("INSERT INTO journal VALUES (%s)", [number])
            acknowledged.add(number)


def test_transfers_survive_crashes(cluster, database, pg, connect, relay):
    shards = create_bank(cluster, pg)
    relays = [relay(shard) for shard in shards]
    crashes = SHORT_FORM
    if count := int(os.environ.get("CRASHES", 0)):
        crashes = list(itertools.islice(itertools.cycle(EVERY_CRASH), count))
    numbers, acknowledged, tally = itertools.count(), set(), Counter()

    for n, (fate, step, db_index, side) in enumerate(crashes):
        victim = cluster.postgres if side == "postgres" else shards[db_index].server
        sessions = [connect(), connect()]
        trap = relays[db_index].watch = Trap(victim, fate, step, n % 5)
        with ThreadPoolExecutor() as pool:
            clients = [
                pool.submit(transfer_until, trap.sprung, x, pair, numbers, acknowledged)
                for x, pair in zip(sessions, [(0, 1), (2, 3)])
            ]
            sprung = trap.sprung.wait(60)
            trap.sprung.set()
        assert [client.result() for client in clients] and sprung
        victim.start()
        tally["crashes that left a branch prepared"] += bool(prepared(shards))
        tally[f"crashes of {getattr(victim, 'kind', side)}"] += 1

        # Any use of the extension is enough to bring the resolver.
        with connect() as reader:
            reader.execute("TABLE accounts")
            eventually(lambda: not prepared(shards))
            journal = {x for x, in reader.execute("TABLE journal")}
        credited, debited = (
            {x for x, in shard.sql("SELECT transfer FROM entries")} for shard in shards
        )
        assert credited == debited >= acknowledged
        assert journal == {x for x in credited if x % 2}
        sums = [x.sql("SELECT SUM(balance) FROM accounts")[0][0] for x in shards]
        assert sums == [500 + len(credited), 500 - len(credited)]

    print(dict(tally), len(acknowledged), "acknowledged,", len(credited), "committed")
    assert tally["crashes that left a branch prepared"] > 0
