"""Jobs survive a crash at each of their steps, while others read and write.

JOB_CRASHES=all runs the long form: each kind of crash at each step.
"""

import itertools
import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psycopg
import pytest

from bank import eventually, prepared

LONG_FORM = "JOB_CRASHES" in os.environ
ROWS = 300  # these are always there, and only a job moves them
PACE = "chunk_rows => 20, max_rate => 3000"

# What a server dies on: None for the step itself, else a request and whether it has
# been carried out.
MOMENTS = [None, *itertools.product([b"XA PREPARE", b"XA COMMIT"], [False, True])]
STEPS_THAT_WRITE = {"copy", "clean", "undo", "update"}

SET_UP = f"""
    CREATE FOREIGN TABLE items (id int NOT NULL, owner int NOT NULL, n int NOT NULL)
    SERVER shop OPTIONS (db_key 'owner', db_algorithm 'mod', db_count '2');
    SELECT mysql_shard.add_rules('items', 'item', sample_rows => 0);
    SELECT mysql_shard.create_shards('items', '{{id}}');
    SELECT mysql_shard.create_draft('items');
    CREATE TABLE source AS
    SELECT id, id AS owner, 0 AS n FROM generate_series(0, {ROWS - 1}) id;
    ALTER TABLE source ADD PRIMARY KEY (id);
    CREATE TABLE model AS TABLE source;

    -- A job waits here, just before it commits a step that is listed.
    CREATE TABLE stops (step text);
    CREATE FUNCTION stop() RETURNS trigger LANGUAGE plpgsql AS $$
    DECLARE
        reached text := CASE
            WHEN NEW.state IN ('done', 'abandoned') THEN 'end'
            WHEN NEW.phase <> OLD.phase THEN OLD.phase || ' ends'
            WHEN NEW.rows_done > OLD.rows_done AND OLD.rows_done > 0 AND
                 (NEW.rows_written > OLD.rows_written OR NEW.phase = 'verify')
            THEN NEW.phase END;
    BEGIN
        WHILE EXISTS (SELECT FROM public.stops WHERE step = reached) LOOP
            PERFORM set_config('application_name', reached, true), pg_sleep(0.02);
        END LOOP;
        RETURN NULL;
    END $$;
    CREATE TRIGGER stop AFTER UPDATE ON mysql_shard.job
    FOR EACH ROW EXECUTE FUNCTION stop()"""


class Scene:
    """A table, its readers and writers, and a local model of what they commit."""

    def __init__(self, cluster, database, shards, relays):
        self.postgres, self.database = cluster.postgres, database
        self.shards, self.relays = shards, relays
        self.tally = Counter()
        self.over = threading.Event()
        self.new_ids = itertools.count(ROWS)
        self.sql(SET_UP)

    def sql(self, statement):
        with self.postgres.connect(self.database) as pg:
            cursor = pg.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def keep_at(self, work):
        while not self.over.is_set():
            with suppress(psycopg.OperationalError):
                with self.postgres.connect(self.database) as pg:
                    while not self.over.wait(0.01):
                        work(pg)
            time.sleep(0.05)

    def read(self, complete):
        latest = Counter()

        def read(pg):
            rows = pg.execute(f"SELECT id, n FROM items WHERE id < {ROWS}").fetchall()
            assert len(rows) == len(dict(rows))
            assert all(n >= latest[id] for id, n in rows)
            dict.update(latest, rows)
            [(count,)] = pg.execute(f"SELECT count(*) FROM items WHERE id < {ROWS}")
            assert not complete or count == len(rows) == ROWS
            self.tally["reads"] += 1

        self.keep_at(read)

    def write(self, seed):
        chance, own = random.Random(seed), [-1 - seed]

        def write(pg):
            id, old = chance.randrange(ROWS), chance.choice(own)
            new, owner = next(self.new_ids), chance.randrange(6)
            statement = chance.choice(
                [
                    f"UPDATE {{}} SET n = n + 1 WHERE id = {id} AND owner = {id}",
                    f"UPDATE {{}} SET n = n + 1 WHERE id = {id}",
                    f"UPDATE {{}} SET owner = {owner} WHERE id = {old}",
                    f"INSERT INTO {{}} VALUES ({new}, {owner}, 0)",
                    f"DELETE FROM {{}} WHERE id = {old}",
                ]
            )
            if statement.startswith("INSERT"):
                own.append(new)
            with pg.transaction():
                if pg.execute(statement.format("items")).rowcount:
                    pg.execute(statement.format("model"))
            self.tally["writes"] += 1

        self.keep_at(write)

    @contextmanager
    def in_use(self, complete=True):
        self.over.clear()
        with ThreadPoolExecutor(3) as pool:
            users = [pool.submit(self.write, seed) for seed in range(2)]
            users.append(pool.submit(self.read, complete))
            try:
                yield
            finally:
                self.over.set()
        for user in users:
            user.result()

    def run(self, call):
        """Only a crash of PostgreSQL itself may end a call."""
        while not self.over.is_set():
            try:
                pg = self.postgres.connect(self.database)
            except psycopg.OperationalError:
                time.sleep(0.05)
                continue
            try:
                pg.execute(call)
                return pg.close()
            except psycopg.OperationalError:
                if not pg.broken:
                    raise
                call = self.resume

    def crash(self, step, moment, side, runners):
        def has_stopped():
            for runner in runners:
                assert not runner.done(), (step, runner.result())
            return self.sql(
                f"SELECT 1 FROM pg_stat_activity WHERE application_name = '{step}'"
            )

        def watch(shard):
            def watch(request, answered):
                if moment[0] in request and answered == moment[1]:
                    kill(shard)
                    raise OSError

            return watch

        def kill(shard):
            if first.acquire(blocking=False):
                victim = self.postgres if side == "postgres" else shard.server
                victim.kill()
                victims.append(victim)

        first, victims = threading.Lock(), []
        go_on = f"DELETE FROM stops WHERE step = '{step}'"
        eventually(has_stopped)
        if moment is None:
            kill(self.shards[self.tally["crashes"] % 3])
        else:
            for shard, relay in zip(self.shards, self.relays):
                relay.watch = watch(shard)
        if moment is not None or side == "shard":
            with suppress(psycopg.OperationalError):
                self.sql(go_on)
        eventually(lambda: victims)
        for relay in self.relays:
            relay.watch = None
        victims[0].start()
        self.sql(go_on)
        self.tally["crashes"] += 1

    def survive(self, call, crashes):
        """Runs a job on two connections."""
        self.sql("SELECT mysql_shard.drop_job(id) FROM mysql_shard.jobs")
        for step, _, _ in crashes:
            self.sql(f"INSERT INTO stops VALUES ('{step}')")
        with ThreadPoolExecutor(2) as pool:
            try:
                runners = [pool.submit(self.run, call)]
                job = "SELECT id FROM mysql_shard.jobs"
                eventually(lambda: self.sql(job) or runners[0].done())
                self.resume = f"CALL mysql_shard.run_job({self.sql(job)[0][0]})"
                runners.append(pool.submit(self.run, self.resume))
                for crash in crashes:
                    self.crash(*crash, runners)
                for runner in runners:
                    runner.result()
            finally:
                for server in [self.postgres, *(shard.server for shard in self.shards)]:
                    server.start()
                self.sql("DELETE FROM stops")

    def check(self, db_count):
        """MySQL itself has each of the model's rows in its place, and no other."""
        eventually(lambda: self.sql("TABLE items") and not prepared(self.shards))
        stored = [
            (shard.db_index, *row)
            for shard in self.shards
            if shard.sql("SHOW TABLES")
            for row in shard.sql("SELECT * FROM item")
        ]
        model = self.sql(f"SELECT owner % {db_count}, * FROM model")
        assert sorted(stored) == sorted(model)
        assert not self.sql("TABLE mysql_shard.moved_row")
        assert self.tally["reads"] and self.tally["writes"]


@pytest.fixture
def scene(cluster, database, pg, relay):
    shards = cluster.create_fleet(pg, "shop", 3)
    scene = Scene(cluster, database, shards, [relay(shard) for shard in shards])
    yield scene
    print(dict(scene.tally))


def rounds(steps, short_form):
    """For each run of a job, its crashes in order."""
    if not LONG_FORM:
        return [short_form]
    return [
        [(step, moment if step in STEPS_THAT_WRITE else None, side) for step in steps]
        for moment, side in itertools.product(MOMENTS, ["postgres", "shard"])
    ]


def reshard(dual_write, until="end"):
    return (
        "CALL mysql_shard.reshard('items', 'items_draft',"
        f" {dual_write}, '{until}', {PACE})"
    )


@pytest.mark.parametrize("dual_write", [True, False] if LONG_FORM else [True])
def test_resharding(scene, dual_write):
    steps = ["plan ends", "copy", "verify", "verify ends", "clean", "clean ends", "end"]
    short_form = [
        ("copy", (b"XA COMMIT", False), "shard"),
        ("verify ends", None, "postgres"),
        ("clean", (b"XA PREPARE", True), "postgres"),
    ]
    scene.sql("INSERT INTO items TABLE source")
    for crashes, db_count in zip(rounds(steps, short_form), itertools.cycle([3, 2])):
        scene.sql(f"SELECT mysql_shard.set_db_count('items_draft', {db_count})")
        with scene.in_use():
            scene.survive(reshard(dual_write), crashes)
            eventually(lambda: scene.tally["writes"])
        scene.check(db_count)


def test_abandoning(scene):
    scene.sql("INSERT INTO items TABLE source")
    scene.sql("SELECT mysql_shard.set_db_count('items_draft', 3)")
    steps = ["plan ends", "undo", "undo ends", "end"]
    for crashes in rounds(steps, [("undo", (b"XA COMMIT", False), "postgres")]):
        with scene.in_use():
            scene.survive(reshard(True, "copy"), [])
            scene.survive(f"CALL mysql_shard.abandon_reshard('items', {PACE})", crashes)
        scene.check(2)


def test_migration_after_cut_over(scene):
    call = f"CALL mysql_shard.migrate('source', 'items', cut_over => true, {PACE})"
    short_form = [("copy", (b"XA PREPARE", True), "postgres")]
    for crashes in rounds(["plan ends", "copy", "end"], short_form):
        scene.sql("TRUNCATE items, model; INSERT INTO model TABLE source")
        with scene.in_use(complete=False):
            scene.survive(call, crashes)
        scene.check(2)


def test_batch_job_changes_each_row_once(scene):
    scene.sql("INSERT INTO items TABLE source")
    change = f"'n = n + 1000', 'id < {ROWS}'"
    call = f"CALL mysql_shard.batch_update('items', {change}, {PACE})"
    short_form = [("update", (b"XA COMMIT", False), "postgres")]
    for crashes in rounds(["plan ends", "update", "end"], short_form):
        with scene.in_use():
            scene.survive(call, crashes)
        scene.sql(f"UPDATE model SET n = n + 1000 WHERE id < {ROWS}")
        scene.check(2)
