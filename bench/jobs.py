"""The scenarios "batch" and "moves": batch jobs, a migration and a resharding."""

import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass

from harness import HOST
from harness.postgres import Connection

from .contenders import Direct, Ours
from .fleet import Fleet, note
from .options import BenchError
from .orders import PAYMENTS, PERIODS_PER_PART, Orders
from .report import Figures, Row
from .scenarios import scenario, status_in_megabytes
from .workload import SERVERS, Table
from .writes import Payments, Tables

PARTS = 16
IDS_PER_PART = 1 << 44
MOST_ROUNDS = 3

TASKS = Table(
    "tasks",
    {
        "id": "bigint NOT NULL",
        "status": "smallint NOT NULL",
        "next_time": "datetime NOT NULL",
    },
    "id",
    ("next_time",),
)


class Tasks(Orders):
    """Of each 2,000 rows, 130 have status 1 and one is due."""

    name = "tasks"
    tables = (TASKS,)
    db_key = table_key = "id"

    def select_rows(self, table: Table, server: int, part: int) -> str:
        position = f"(n + {(part * SERVERS + server) * self.rows_per_table})"
        scattered = f"{position} * 617 MOD 2000"

        # After each thousand ids comes a gap of a million.
        return f"""
            SELECT (n + n DIV 1000 * 1000000) * {SERVERS} + {server}
                    + {part * IDS_PER_PART},
                {scattered} < 130,
                IF({scattered} = 1000, TIMESTAMP '2000-01-01 00:00:00',
                    TIMESTAMP '2100-01-01 00:00:00')
                + INTERVAL FLOOR({self.randoms(server, part)("time")} * 86400) SECOND
            FROM numbers ORDER BY n"""

    def periods(self, part: int) -> tuple[int, int]:
        return part * IDS_PER_PART, (part + 1) * IDS_PER_PART - 1

    def local_tables(self) -> dict[str, str]:
        return {}


@dataclass
class Job:
    """An UPDATE, and the hand-written one that undoes it."""

    name: str
    title: str
    change: tuple[str, str]  # assignments and filter
    undo: str
    rows: int
    most_seconds: float
    most_statements: int | None = None


def seconds(connection: Connection, sql: str) -> float:
    started = time.perf_counter()
    connection.execute(sql)
    return time.perf_counter() - started


def expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise BenchError(f"{what}: {found} instead of {expected}")


def rows_written(connection: Connection) -> object:
    latest = "SELECT rows_written FROM mysql_shard.jobs ORDER BY updated_at DESC"
    return connection.execute(latest).fetchall()[0][0]


def session(ours: Ours) -> Connection:
    return ours.fleet.postgres.connect(ours.database, options="-c statement_timeout=0")


def time_job(fleet: Fleet, direct: Direct, pg: Connection, job: Job) -> Iterator[Row]:
    def undo() -> float:
        runs = [[f"UPDATE tasks_{part} {job.undo}"] * SERVERS for part in range(PARTS)]
        return sum(r.milliseconds for r in direct.client.request("simple", runs)) / 1000

    def questions() -> int:
        for cursor in asks:
            cursor.execute("SHOW GLOBAL STATUS LIKE 'Questions'")
        return sum(int(cursor.fetchone()[1]) for cursor in asks)

    call = "CALL mysql_shard.batch_update('tasks', $${}$$, $${}$$)".format(*job.change)
    ours, theirs, statements = [], [], []
    with ExitStack() as stack:
        asks = [stack.enter_context(shard.connect()).cursor() for shard in fleet.shards]
        undo()  # for a run that was cut short
        for _ in range(min(MOST_ROUNDS, fleet.options.rounds)):
            before = questions()
            ours.append(seconds(pg, call))
            statements.append(float(questions() - before - SERVERS))
            expect("rows written", rows_written(pg), job.rows)
            theirs.append(undo())
    left = pg.execute(f"SELECT count(*) FROM tasks WHERE {job.change[1]}").fetchall()
    expect("rows after undoing the job", left[0][0], job.rows)

    took, sent = statistics.median(ours), statistics.median(statements)
    title = f"{job.title}, {job.rows:,} rows"
    values: dict[str, float | str] = {"ours": took, "direct": statistics.median(theirs)}
    row = Row(job.name, f"{title}: seconds, of {job.most_seconds:g}", values)
    yield row.judge(took / job.most_seconds, at_most=1)
    if limit := job.most_statements:
        title += f": statements, of {limit:,}"
        row = Row("statements", title, {"ours": sent})
        yield row.judge(sent / limit, at_most=1)


@scenario
def batch(fleet: Fleet) -> Iterator[Figures]:
    dataset = Tasks(10 * fleet.options.rows, PARTS, fleet.options.seed)
    scattered = [n * 617 % 2000 for n in range(2000)]
    whole, rest = divmod(dataset.total_rows, 2000)
    jobs = [
        Job(
            "status",
            "Status job",
            ("status = 2", "status = 1"),
            "SET status = 1 WHERE status = 2",
            whole * 130 + sum(n < 130 for n in scattered[:rest]),
            most_seconds=15,
            most_statements=2000,
        ),
        Job(
            "due",
            "Rows that are due",
            ("next_time = next_time + interval '200 years'", "next_time <= now()"),
            "SET next_time = next_time - INTERVAL 200 YEAR"
            " WHERE next_time > '2150-01-01'",
            whole + scattered[:rest].count(1000),
            most_seconds=1,
        ),
    ]
    fleet.load(dataset)
    ours = Ours(fleet, dataset)
    ours.set_up()
    figures = Figures(
        f"Batch jobs over {dataset.describe()} on {fleet}",
        "median",
        ["ours", "direct"],
        "ours / limit",
    )
    with closing(Direct(fleet, dataset)) as direct, session(ours) as pg:
        for job in jobs:
            note(f"  {job.name}")
            figures.rows += time_job(fleet, direct, pg, job)
    yield figures


def fill_legacy(fleet: Fleet, pg: Connection, dataset: Payments, rows: int) -> None:
    """The unsharded table is on the fifth server."""
    fleet.spider.create_database(dataset.database)
    pg.execute(
        f"""DROP FOREIGN TABLE IF EXISTS legacy;
        INSERT INTO mysql_shard.shard_db (server, db_index, host, port, dbname)
        VALUES ('shop', {SERVERS}, '{HOST}', {fleet.spider.port}, '{dataset.database}')
        ON CONFLICT DO NOTHING;
        CREATE FOREIGN TABLE legacy ({PAYMENTS.postgres_columns()}) SERVER shop;
        INSERT INTO mysql_shard.routing_rule (logical_table, db_index, table_name)
        VALUES ('legacy', {SERVERS}, 'legacy');
        SELECT mysql_shard.create_shards('legacy', '{{{PAYMENTS.primary_key}}}')"""
    )
    pg.execute(f"INSERT INTO legacy {dataset.source(rows)}")


PLAIN_COPY = "INSERT INTO payments TABLE legacy"
MIGRATE = "CALL mysql_shard.migrate('legacy', 'payments')"
VERIFY = "SELECT count(*) FROM mysql_shard.verify('legacy', 'payments')"


def start_afresh(pg: Connection, tables: Tables) -> None:
    tables.empty()
    pg.execute("SELECT mysql_shard.drop_job(id) FROM mysql_shard.jobs")


def migration_memory(ours: Ours, tables: Tables) -> float:
    with session(ours) as pg:
        start_afresh(pg, tables)
        pg.execute("SET jit = off; SELECT FROM legacy, payments LIMIT 1")

        # Shared buffers count as resident once they are touched, but do not grow.
        before = status_in_megabytes(pg.info.backend_pid, "VmRSS")
        shared = status_in_megabytes(pg.info.backend_pid, "RssShmem")
        pg.execute(MIGRATE)
        shared -= status_in_megabytes(pg.info.backend_pid, "RssShmem")
        return status_in_megabytes(pg.info.backend_pid, "VmHWM") - before + shared


def time_migration(pg: Connection, tables: Tables) -> Iterator[Row]:
    times: dict[str, list[float]] = {PLAIN_COPY: [], MIGRATE: []}
    checksums = None
    for _ in range(min(MOST_ROUNDS, tables.fleet.options.rounds)):
        for sql in times:
            start_afresh(pg, tables)
            times[sql].append(seconds(pg, sql))
            checksums = checksums or tables.checksums()
            expect("checksums", tables.checksums(), checksums)
    plain = statistics.median(times[PLAIN_COPY])

    def row(name: str, title: str, took: float, at_most: float | None = None) -> Row:
        values: dict[str, float | str] = {"job": took, "INSERT ... SELECT": plain}
        return Row(name, title, values).judge(took / plain, at_most)

    yield row("migrate", "Migration", statistics.median(times[MIGRATE]), at_most=1.5)
    yield row("again", "The same again", seconds(pg, MIGRATE))
    expect("rows written by a second run", rows_written(pg), 0)
    yield row("verify", "Verification", seconds(pg, VERIFY))

    pg.execute(
        f"""SELECT mysql_shard.split_range(mysql_shard.create_draft('payments'),
            {PERIODS_PER_PART // 2}, 'split')"""
    )
    flows = "mysql_shard.reshard_dry_run('payments', 'payments_draft')"
    moving = pg.execute(f"SELECT sum(rows) FROM {flows}").fetchall()[0][0]
    took = seconds(pg, "CALL mysql_shard.reshard('payments', 'payments_draft')")
    yield row("reshard", f"Resharding that moves {moving:,} rows", took)
    expect("ranges that differ", pg.execute(VERIFY).fetchall()[0][0], 0)


@scenario
def moves(fleet: Fleet) -> Iterator[Figures]:
    options = fleet.options
    rows = options.rows // 2
    dataset = Payments(0, options.tables // SERVERS, options.seed)
    tables = Tables(fleet, dataset)
    fleet.load(dataset)
    ours = Ours(fleet, dataset)
    ours.set_up()
    where = f"{options.tables:,} tables on {fleet}"
    memory: dict[str, float | str] = {}
    try:
        with session(ours) as pg:
            for size in [rows // 10, rows]:
                note(f"  memory for {size:,} rows")
                fill_legacy(fleet, pg, dataset, size)
                memory[f"{size:,} rows"] = migration_memory(ours, tables)
            note("  times")
            figures = Figures(
                f"Moving {rows:,} rows from one table into {where}",
                "seconds",
                ["job", "INSERT ... SELECT"],
                "ratio",
            )
            figures.rows += time_migration(pg, tables)
    finally:
        tables.empty()
        for shard in fleet.shards:
            shard.sql("DROP TABLE IF EXISTS split", dataset.database)
    yield figures
    title = f"Backend memory for a migration into {where}"
    row = Row("migrate", "Migration", memory)
    yield Figures(title, "MB of growth", list(memory), "", rows=[row])
