"""A rollup of orders: how fast it is read, how far it lags, and what it costs."""

import random
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace

from harness import MySQL
from harness.postgres import Connection

from .contenders import Ours
from .fleet import Fleet, note, set_priority, wait_until_warm
from .options import BenchError
from .orders import Orders
from .report import Figures, Row
from .scenarios import Arena, arena, main_dataset, scenario
from .timing import take_turns
from .workload import SERVERS, Query

TOTALS = Query(
    "totals",
    "Totals of 2,000 items",
    """SELECT grab_item_id, count(*), sum(quantity), avg(price), max(price)
    FROM orders GROUP BY 1""",
    per_table="""SELECT grab_item_id, count(*), sum(quantity), sum(price), max(price)
    FROM {orders} USE INDEX () GROUP BY 1""",
    partial_columns="item bigint, n bigint, quantity int, price numeric, top numeric",
    finish="""SELECT item, sum(n), sum(quantity), sum(price) / sum(n), max(top)
    FROM partial GROUP BY 1 ORDER BY 1""",
)
LIVE = replace(TOTALS, sql=f"{TOTALS.sql} ORDER BY 1")
STORED = replace(TOTALS, sql="SELECT * FROM item_totals ORDER BY 1")

RATES = [0, 500, 5000]
ROWS_A_TRANSACTION = 25

# Done twice, this leaves a row as it was.
MIRROR = "SET price = 10000.99 - price, quantity = 11 - quantity"

LOGGING = ["--log-bin=binlog", "--binlog-format=ROW"]


@dataclass
class Period:
    """What happened while rows changed."""

    rate: float
    lags: list[float]
    rows_read: float  # by the rollup, each second


@contextmanager
def logging(fleet: Fleet) -> Iterator[None]:
    """The other scenarios run without a binlog."""

    def restart(*arguments: str) -> None:
        for shard in fleet.shards:
            shard.restart(*arguments)
            set_priority(shard.pid or 0, fleet.options.nice)

    restart(*LOGGING, *[] if fleet.shards[0].is_mariadb else ["--performance-schema"])
    try:
        for shard in fleet.shards:
            wait_until_warm(shard)
        yield
    finally:
        restart()
        for shard in fleet.shards:
            wait_until_warm(shard)
            for file in shard.data.glob("binlog.*"):
                file.unlink()


def random_updates(dataset: Orders, server: int, count: int) -> list[str]:
    chance = random.Random(f"{dataset.seed} {server} {count}")
    updates = []
    for _ in range(count):
        part = chance.randrange(dataset.parts)
        rows = chance.choices(range(dataset.rows_per_table), k=ROWS_A_TRANSACTION)
        keys = ", ".join(dataset.row_id(server, part, row) for row in rows)
        updates.append(f"UPDATE orders_{part} {MIRROR} WHERE order_id IN ({keys})")
    return updates


def rows_read(counters: list[tuple[str, str]]) -> int:
    return sum(int(value) for name, value in counters if "deleted" not in name)


def run_evenly(
    shard: MySQL, database: str, updates: list[str], seconds: float
) -> tuple[int, int]:
    """Returns how many rows changed, and how many all other sessions read."""
    with shard.connect(database) as connection:
        cursor = connection.cursor()

        def read_by_others() -> int:
            cursor.execute("SHOW GLOBAL STATUS LIKE 'Handler_read%'")
            everyone = rows_read(cursor.fetchall())
            cursor.execute("SHOW SESSION STATUS LIKE 'Handler_read%'")
            return everyone - rows_read(cursor.fetchall())

        before, changed, started = read_by_others(), 0, time.monotonic()
        for number, update in enumerate([*updates, "DO 0"]):
            due = started + seconds * (number / len(updates) if updates else 1)
            time.sleep(max(0, due - time.monotonic()))
            changed += cursor.execute(update)
        return changed, read_by_others() - before


def check_stored(ready: Arena, pg: Connection) -> None:
    pg.execute("SELECT mysql_shard.await_rollup('item_totals', '1 hour')")
    if failure := ready.entries(STORED, "simple")[0].failure:
        raise BenchError(f"the rollup is {failure}")


def change_rows(fleet: Fleet, ready: Arena, pg: Connection, rate: int) -> Period:
    dataset, seconds = ready.contenders[0].dataset, 10 * fleet.options.budget
    assert isinstance(dataset, Orders)
    count = round(rate * seconds / SERVERS / ROWS_A_TRANSACTION)
    updates = [random_updates(dataset, server, count) for server in range(SERVERS)]
    lags = []
    with ThreadPoolExecutor(SERVERS) as pool:
        started = time.monotonic()
        writers = [
            pool.submit(run_evenly, shard, dataset.database, own, seconds)
            for shard, own in zip(fleet.shards, updates)
        ]
        while not all(writer.done() for writer in writers):
            [(age,)] = pg.execute("SELECT mysql_shard.rollup_age('item_totals')")
            lags.append(age.total_seconds())
            time.sleep(0.02)
        elapsed = time.monotonic() - started
    changed, read = map(sum, zip(*(writer.result() for writer in writers)))
    try:
        check_stored(ready, pg)
    finally:
        for shard, own in zip(fleet.shards, updates):
            run_evenly(shard, dataset.database, own, 0)
    pg.execute("SELECT mysql_shard.await_rollup('item_totals', '1 hour')")
    return Period(changed / elapsed, lags, read / elapsed)


@contextmanager
def with_rollup(fleet: Fleet, dataset: Orders) -> Iterator[tuple[Arena, Connection]]:
    with arena(fleet, dataset, ["ours"]) as ready:
        if not ready.contenders or not isinstance(ours := ready.contenders[0], Ours):
            raise BenchError("scenario rollups needs the contender ours")
        with fleet.postgres.connect(ours.database) as pg:
            pg.execute("SET statement_timeout = 0")
            started = time.monotonic()
            create = "SELECT mysql_shard.create_rollup('item_totals', %s)"
            pg.execute(create, [TOTALS.sql])
            try:
                pg.execute("SELECT mysql_shard.await_rollup('item_totals', '1 hour')")
                note(f"  built the rollup in {time.monotonic() - started:.1f} s")
                yield ready, pg
            finally:
                pg.execute("DROP VIEW item_totals")


def time_reading(fleet: Fleet, ready: Arena, pg: Connection) -> Figures:
    [live], [stored] = (ready.entries(query, "simple") for query in [LIVE, STORED])
    take_turns([live, stored], fleet.options.rounds)
    pg.execute(STORED.sql)
    [(sent,)] = pg.execute(
        "SELECT coalesce(sum(statements), 0) FROM mysql_shard.database_stats"
    )
    values = {"query": live.result, "rollup": stored.result, "statements": float(sent)}
    title = f"Reading a rollup of {live.contender.dataset.describe()} on {fleet}"
    figures = Figures(title, "median ms", list(values), "query / rollup")
    row = Row(TOTALS.name, TOTALS.title, values)
    figures.rows.append(row.compare("query", ["rollup"], at_least=100))
    return figures


def lag_figures(fleet: Fleet, periods: list[Period]) -> Figures:
    columns = ["rows/s reached", "median", "longest"]
    figures = Figures(f"Its lag on {fleet}", "s", columns, "longest / 2 s")
    for rate, period in zip(RATES, periods):
        values = [period.rate, statistics.median(period.lags), max(period.lags)]
        row = Row(str(rate), f"{rate:,} changed rows/s", dict(zip(columns, values)))
        figures.rows.append(row.judge(max(period.lags) / 2, at_most=1))
    return figures


def load_figures(fleet: Fleet, periods: dict[str, list[Period]]) -> Figures:
    large, small = periods
    title = f"Its load on {fleet}"
    figures = Figures(title, "rows read a second", [small, large], "large / small")
    for number, rate in enumerate(RATES):
        row = Row(str(rate), f"{rate:,} changed rows/s", {})
        row.values.update({n: own[number].rows_read for n, own in periods.items()})
        figures.rows.append(row.compare(large, [small], at_most=2))
    return figures


@scenario
def rollups(fleet: Fleet) -> Iterator[Figures]:
    large = main_dataset(fleet)
    small = Orders(large.rows // 10, large.parts, large.seed)
    periods = {}
    for dataset in [large, small]:
        fleet.load(dataset)
    with logging(fleet):
        for dataset in [large, small]:
            with with_rollup(fleet, dataset) as (ready, pg):
                if dataset is large:
                    pg.execute("SELECT mysql_shard.reset_database_stats()")
                    yield time_reading(fleet, ready, pg)
                own = [change_rows(fleet, ready, pg, rate) for rate in RATES]
                periods[f"{dataset.total_rows:,} orders"] = own
                if dataset is large:
                    yield lag_figures(fleet, own)
    yield load_figures(fleet, periods)
