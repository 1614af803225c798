"""The scenario "writes": bulk loads, single rows, and the memory that a load takes."""

import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from .contenders import ClientContender, Direct, MysqlFdw, Ours, Wrapper
from .fleet import Fleet, note
from .options import BenchError
from .orders import ITEMS, PAYMENTS, PERIODS_PER_PART, Orders
from .report import Figures, Row
from .scenarios import arena, scenario, status_in_megabytes
from .workload import SERVERS, Table

DIRECT_BATCH = 2000
SINGLE_ROWS = 100
PEER_SHARE = 50  # mysql_fdw loads one in this many rows

Runs = list[list[str]]  # as Client.request() takes them
Place = tuple[int, int]  # server and part


class Payments(Orders):
    """Narrow rows with no secondary index, which leave MySQL the least to do."""

    name = "writes"
    tables = (PAYMENTS,)

    def select_rows(self, table: Table, server: int, part: int) -> str:
        return "SELECT 0, 0, 0, '', 0, NOW() FROM numbers WHERE FALSE"

    def local_tables(self) -> dict[str, str]:
        return {}

    def source(self, count: int) -> str:
        """Generates rows in PostgreSQL, in flat memory."""
        return f"""
            SELECT n AS order_id, n % {ITEMS} AS grab_item_id,
                n * 7919 % {self.parts * PERIODS_PER_PART} AS grab_period_id,
                (ARRAY['card', 'wallet', 'transfer'])[1 + n % 3]::varchar(16),
                (n * 31 % 1000000 / 100.0)::numeric(12,2),
                timestamp '2025-01-01' + n * interval '1 s'
            FROM (SELECT generate_series(1, {count}::bigint)) numbers (n)"""


@dataclass
class Payment:
    server: int
    part: int
    values: str
    keys: str

    @classmethod
    def of(cls, row: Sequence[object]) -> "Payment":
        order, item, period, method, amount, time = map(str, row)
        return cls(
            int(item) % SERVERS,
            int(period) // PERIODS_PER_PART,
            f"({order},{item},{period},'{method}',{amount},'{time}')",
            f"order_id = {order} AND grab_item_id = {item}"
            f" AND grab_period_id = {period}",
        )


@dataclass
class Writer:
    """One contender at one job. Its steps are timed apart, and each is checked."""

    contender: ClientContender
    steps: dict[str, Runs]
    rows: int
    times: dict[str, list[float]] = field(default_factory=dict)  # µs a row


def direct_load(payments: Sequence[Payment]) -> Runs:
    """A transaction of batches on each server, all servers at once."""
    values: dict[Place, list[str]] = {}
    for payment in payments:
        values.setdefault((payment.server, payment.part), []).append(payment.values)
    batches: list[list[str]] = [[] for _ in range(SERVERS)]
    for (server, part), rows in values.items():
        batches[server] += [
            f"INSERT INTO payments_{part} VALUES {','.join(rows[n : n + DIRECT_BATCH])}"
            for n in range(0, len(rows), DIRECT_BATCH)
        ]
    waves = [list(wave) for wave in zip_longest(*batches, fillvalue="")]
    return [["BEGIN"] * SERVERS, *waves, ["COMMIT"] * SERVERS]


def peer_load(dataset: Payments, rows: int) -> Runs:
    """mysql_fdw takes neither COPY nor rows routed through a partitioned table."""
    statements = [
        f"INSERT INTO payments_{server}_{part} SELECT * FROM source"
        f" WHERE order_id <= {rows} AND grab_item_id % {SERVERS} = {server}"
        f" AND grab_period_id / {PERIODS_PER_PART} = {part}"
        for server, part in dataset.places()
    ]
    return [[";".join(statements)]]


def single_rows(contender: ClientContender, payments: Sequence[Payment]) -> Writer:
    def run(sql: str, payment: Payment) -> list[str]:
        server, part = payment.server, payment.part
        names = {Direct: f"payments_{part}", MysqlFdw: f"payments_{server}_{part}"}
        sql = sql.format(names.get(type(contender), "payments"), **vars(payment))
        return [""] * server * isinstance(contender, Direct) + [sql]

    statements = {
        "INSERT": "INSERT INTO {} VALUES {values}",
        "UPDATE": "UPDATE {} SET amount = amount + 1 WHERE {keys}",
        "DELETE": "DELETE FROM {} WHERE {keys}",
    }
    steps = {name: [run(sql, x) for x in payments] for name, sql in statements.items()}
    return Writer(contender, steps, 1)


class Tables:
    """The physical tables, which every turn finds empty."""

    def __init__(self, fleet: Fleet, dataset: Payments) -> None:
        self.fleet, self.dataset = fleet, dataset

    def on_each(self, sql: str) -> list[object]:
        return [
            self.fleet.shards[server].sql(sql.format(part), self.dataset.database)
            for server, part in self.dataset.places()
        ]

    def empty(self) -> None:
        self.on_each("TRUNCATE payments_{}")

    def checksums(self) -> list[object]:
        columns = ", ".join(PAYMENTS.columns)
        return self.on_each(
            f"SELECT COUNT(*), SUM(CRC32(CONCAT_WS(',', {columns}))) FROM payments_{{}}"
        )


def take_turns(
    tables: Tables,
    writers: Sequence[Writer],
    summarize: Callable[[list[float]], float],
) -> None:
    """Writers of equally many rows must leave equal tables after equal steps."""
    rounds = tables.fleet.options.rounds
    expected: dict[tuple[int, int], list[object]] = {}
    for number in range(1 + rounds):  # the first is checked, and not recorded
        for writer in writers[:: -1 if number % 2 else 1]:
            tables.empty()
            for step, (name, runs) in enumerate(writer.steps.items()):
                done = writer.contender.client.request("simple", runs)
                time = summarize([run.milliseconds for run in done])
                if number > 0:
                    writer.times.setdefault(name, []).append(1000 * time / writer.rows)
                    continue
                found = tables.checksums()
                if found != expected.setdefault((writer.rows, step), found):
                    raise BenchError(f"{writer.contender.name}: wrong rows by {name}")


@contextmanager
def flushing_commits(fleet: Fleet) -> Iterator[None]:
    """As MySQL does by default, and the harness does not."""
    setting = "SET GLOBAL innodb_flush_log_at_trx_commit = {}"
    try:
        for shard in fleet.shards:
            shard.sql(setting.format(1))
        yield
    finally:
        for shard in fleet.shards:
            shard.sql(setting.format(2))


def medians(writers: Sequence[Writer], *steps: str) -> dict[str, float | str]:
    """Each contender's figure for the last of the steps that it has."""
    return {
        writer.contender.name: statistics.median(writer.times[step])
        for step in steps
        for writer in writers
        if step in writer.times
    }


def memory_growth(ours: Wrapper, tables: Tables, rows: int) -> float:
    tables.empty()
    ours.disconnect()
    source = tables.dataset.source
    # Loading LLVM would take more than the load does.
    first = f"SET jit = off; INSERT INTO payments {source(SERVERS)}"
    ours.client.request("simple", [[first]])
    before = status_in_megabytes(ours.backend_pid, "VmRSS")
    tables.empty()
    ours.client.request("simple", [[f"INSERT INTO payments {source(rows)}"]])
    return status_in_megabytes(ours.backend_pid, "VmHWM") - before


def bulk_writers(
    contender: ClientContender, payments: Sequence[Payment], file: Path
) -> list[Writer]:
    rows, dataset = len(payments), contender.dataset
    assert isinstance(dataset, Payments)
    if isinstance(contender, Direct):
        few = payments[: rows // PEER_SHARE]
        return [
            Writer(contender, {"load": direct_load(payments)}, rows),
            Writer(contender, {"to check the peer": direct_load(few)}, len(few)),
        ]

    assert isinstance(contender, Wrapper)
    rows //= PEER_SHARE if contender.peer else 1
    with contender.fleet.postgres.connect(contender.database) as connection:
        connection.execute(f"CREATE TABLE source AS {dataset.source(rows)}")
        connection.execute("VACUUM ANALYZE source")
        if contender.peer:
            return [Writer(contender, {"load": peer_load(dataset, rows)}, rows)]
        connection.execute(f"COPY source TO '{file}'")
    return [
        Writer(contender, {"INSERT": [["INSERT INTO payments TABLE source"]]}, rows),
        Writer(contender, {"COPY": [[f"COPY payments FROM '{file}'"]]}, rows),
    ]


@scenario
def writes(fleet: Fleet) -> Iterator[Figures]:
    options = fleet.options
    rows = options.rows // 10
    dataset = Payments(0, options.tables // SERVERS, options.seed)
    tables = Tables(fleet, dataset)
    with fleet.postgres.connect() as connection:
        payments = [Payment.of(row) for row in connection.execute(dataset.source(rows))]

    with (
        arena(fleet, dataset, ["direct", "ours", "mysql_fdw"]) as ready,
        tempfile.TemporaryDirectory() as directory,
    ):
        Path(directory).chmod(0o777)  # for PostgreSQL to write in
        contenders = [c for c in ready.contenders if isinstance(c, ClientContender)]
        where = f"{options.tables:,} tables on {fleet}"
        try:
            note("  bulk loads")
            file = Path(directory, "payments")
            writers = [w for c in contenders for w in bulk_writers(c, payments, file)]
            take_turns(tables, writers, sum)
            title = f"Loading {rows:,} rows into {where}"
            direct = ready.figures(title, "median µs a row", "ours / direct")
            peer = ready.figures(title, "median µs a row", "mysql_fdw / ours")
            for name, title in [("INSERT", "INSERT ... SELECT"), ("COPY", "COPY")]:
                values = medians(writers, "load", name)
                direct.rows.append(
                    Row(name, title, values).compare("ours", ["direct"], at_most=1.3)
                )
                peer.rows.append(
                    Row(name, title, values).compare("mysql_fdw", ["ours"], at_least=20)
                )
            yield direct
            if "mysql_fdw" in peer.columns:
                yield peer

            note("  single rows")
            for flushed in [True, False]:
                writers = [single_rows(c, payments[:SINGLE_ROWS]) for c in contenders]
                with flushing_commits(fleet) if flushed else nullcontext():
                    take_turns(tables, writers, statistics.median)
                commit = "commit, flushed to disk" if flushed else "unflushed commit"
                title = f"One row and its {commit}, in {where}"
                single = ready.figures(title, "median µs", "ours / direct")
                for name in writers[0].steps:
                    row = Row(name, name, medians(writers, name))
                    single.rows.append(row.compare("ours", ["direct"], at_most=1.5))
                yield single

            for ours in (c for c in contenders if isinstance(c, Ours)):
                sizes = {f"{n:,} rows": n for n in [rows, 10 * rows]}
                title = f"Backend memory for a load into {where}"
                memory = Figures(title, "MB of growth", list(sizes), "")
                values = {k: memory_growth(ours, tables, n) for k, n in sizes.items()}
                memory.rows.append(Row("INSERT", "INSERT ... SELECT", values))
                yield memory
        finally:
            tables.empty()
