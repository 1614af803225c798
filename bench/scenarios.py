"""What can be measured. A scenario takes the fleet and yields tables of figures."""

import math
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from harness.server import run

from .check import Checker
from .contenders import Contender, Direct, MysqlFdw, Ours, Wrapper
from .events import MONTHS, Events
from .fleet import Fleet, note
from .options import BenchError, choose
from .orders import EXPORT, POINT, Orders, ThinOrders
from .report import Figures, Row
from .spider import Spider
from .timing import Entry, count_round_trips, take_turns
from .trino import Trino
from .workload import SERVERS, Dataset, Query, Sample

CONTENDERS: dict[str, type[Contender]] = {
    Ours.name: Ours,
    Direct.name: Direct,
    MysqlFdw.name: MysqlFdw,
    Spider.name: Spider,
    Trino.name: Trino,
}
INTERFACES = ["simple", "prepared", "cursor", "copy"]

Scenario = Callable[[Fleet], Iterator[Figures]]
SCENARIOS: dict[str, Scenario] = {}


def scenario(function: Scenario) -> Scenario:
    SCENARIOS[function.__name__] = function
    return function


class Arena:
    """A loaded data set, with contenders set up on it."""

    def __init__(self, fleet: Fleet, dataset: Dataset, stack: ExitStack) -> None:
        fleet.load(dataset)
        self.samples = fleet.samples(dataset) if dataset.rows else []
        self.checker = stack.enter_context(closing(Checker(fleet, dataset)))
        self.contenders: list[Contender] = []

    def entries(self, query: Query, interface: str) -> list[Entry]:
        """Every contender that can run the query, with its answer checked."""
        answers = self.checker.expect(query, self.samples)
        entries = [
            Entry(contender, query, self.samples, interface)
            for contender in self.contenders
            if contender.can_run(query)
        ]
        for entry in entries:
            entry.check(self.checker, answers)
        return entries

    def figures(self, title: str, unit: str, compared: str) -> Figures:
        versions = {c.name: c.version() for c in self.contenders}
        return Figures(title, unit, list(versions), compared, versions)


@contextmanager
def arena(
    fleet: Fleet, dataset: Dataset, among: Sequence[str] = list(CONTENDERS)
) -> Iterator[Arena]:
    """Set up the chosen contenders; by default, those that are installed."""
    chosen = fleet.options.contenders
    with ExitStack() as stack:
        ready = Arena(fleet, dataset, stack)
        for name in among:
            if chosen and name not in chosen:
                continue
            if CONTENDERS[name].installed(fleet):
                contender = stack.enter_context(
                    closing(CONTENDERS[name](fleet, dataset))
                )
                contender.set_up()
                ready.contenders.append(contender)
            elif chosen:
                raise BenchError(
                    f"{name} is not installed, or cannot read these shards"
                )
            else:
                note(f"Leaving out {name}, which is not available")
        yield ready


def main_dataset(fleet: Fleet) -> Orders:
    options = fleet.options
    return Orders(options.rows, options.tables // SERVERS, options.seed)


def chosen_queries(fleet: Fleet, dataset: Dataset) -> list[Query]:
    queries = {query.name: query for query in dataset.queries()}
    choose("query", fleet.options.queries, queries)
    return [queries[name] for name in fleet.options.queries or queries]


def time_queries(fleet: Fleet, dataset: Dataset) -> Iterator[Figures]:
    options = fleet.options
    queries = chosen_queries(fleet, dataset)
    with arena(fleet, dataset) as ready:
        for interface in options.interface:
            title = f"{dataset.describe()} on {fleet}, {interface} interface"
            times = ready.figures(title, "median ms", "ours / direct")
            trips = ready.figures(
                title, "round trips to the busiest shard, and to all together", ""
            )
            for query in queries:
                note(f"  {query.name}")
                entries = ready.entries(query, interface)
                take_turns(entries, options.rounds)
                times.rows.append(compare_times(query, entries))
                if fleet.relays:
                    trips.rows.append(round_trips(query, entries))
            yield times
            if fleet.relays:
                yield trips


def compare_times(query: Query, entries: Sequence[Entry]) -> Row:
    row = Row(query.name, query.title, {e.contender.name: e.result for e in entries})
    if query.direct:
        return row.compare("ours", ["direct"], at_most=query.target)
    peers = [entry.contender.name for entry in entries if entry.contender.peer]
    return row.compare("ours", peers, at_most=query.target, remark="of the best peer")


def round_trips(query: Query, entries: Sequence[Entry]) -> Row:
    row = Row(query.name, query.title, {})
    for entry in entries:
        row.values[entry.contender.name] = entry.failure or count_round_trips(entry)
    return row


@scenario
def orders(fleet: Fleet) -> Iterator[Figures]:
    return time_queries(fleet, main_dataset(fleet))


@scenario
def events(fleet: Fleet) -> Iterator[Figures]:
    options = fleet.options
    return time_queries(fleet, Events(options.rows // 4, MONTHS, options.seed))


@scenario
def tables(fleet: Fleet) -> Iterator[Figures]:
    """Our time for pruned queries as the physical tables, of 20 rows each, multiply."""
    options = fleet.options
    datasets = [ThinOrders(20 * n, n // SERVERS, options.seed) for n in options.layouts]
    columns = [f"{count:,} tables" for count in options.layouts]
    with ExitStack() as stack:
        arenas = [stack.enter_context(arena(fleet, d, ["ours"])) for d in datasets]
        for interface in options.interface:
            title = f"Pruned queries on {fleet}, {interface} interface"
            figures = Figures(title, "median ms", columns, f"slowest / {columns[0]}")
            for query in chosen_queries(fleet, datasets[0]):
                entries = [e for a in arenas for e in a.entries(query, interface)]
                take_turns(entries, options.rounds)
                values = {name: e.result for name, e in zip(columns, entries)}
                row = Row(query.name, query.title, values)
                slowest = max(columns[1:] or columns, key=row.number)
                figures.rows.append(row.compare(slowest, columns[:1], at_most=1.5))
            yield figures


def status_in_megabytes(pid: int, name: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{name}:")[1].split()[0]) / 1024


def memory_growth(wrapper: Wrapper, query: Query, sample: Sample) -> float | str:
    """From a new backend that has reached one shard, to its peak."""
    entry = Entry(wrapper, query, [sample], "copy")
    wrapper.disconnect()
    with entry.recording_failure():
        wrapper.run(POINT, [sample], "simple", "count")
        before = status_in_megabytes(wrapper.backend_pid, "VmRSS")
        [done] = wrapper.run(query, [sample], "copy", "count")
        if done.rows != wrapper.dataset.total_rows:
            raise BenchError(f"{done.rows} rows of {wrapper.dataset.total_rows}")
        return status_in_megabytes(wrapper.backend_pid, "VmHWM") - before
    return entry.failure


@scenario
def memory(fleet: Fleet) -> Iterator[Figures]:
    dataset = main_dataset(fleet)
    ordered = f"{EXPORT.sql} ORDER BY created_at, order_id"
    queries = [
        replace(EXPORT, name="scan", title="Full scan"),
        replace(EXPORT, name="merge", title="Ordered merge", sql=ordered),
    ]
    with arena(fleet, dataset, ["ours", "mysql_fdw"]) as ready:
        title = f"Backend memory for {dataset.describe()} on {fleet}"
        figures = ready.figures(title, "MB of growth", "ours / 64 MB")
        for query in queries:
            row = Row(query.name, query.title, {})
            for wrapper in ready.contenders:
                assert isinstance(wrapper, Wrapper)
                row.values[wrapper.name] = memory_growth(
                    wrapper, query, ready.samples[0]
                )
            if "ours" in row.values:
                row.judge(row.number("ours") / 64, at_most=1)
            figures.rows.append(row)
        yield figures


def pgbench_script(samples: Sequence[Sample]) -> str:
    """The point query, for a random one of the samples."""
    lines = [f"\\set n random(0, {len(samples) - 1})"]
    for name in ["item", "period"]:
        cases = (f"WHEN :n = {n} THEN {s.values[name]}" for n, s in enumerate(samples))
        lines.append(f"\\set {name} CASE {' '.join(cases)} END")
    return "\n".join([*lines, POINT.sql.format(item=":item", period=":period"), ""])


def throughput(wrapper: Wrapper, mode: str, script: str) -> float:
    options, postgres = wrapper.options, wrapper.fleet.postgres
    output = run(
        [f"{postgres.bindir}/pgbench", "--no-vacuum", "--jobs=2", f"--file={script}"]
        + [f"--client={options.clients}", f"--protocol={mode}"]
        + [f"--time={math.ceil(2 * options.budget)}", f"--random-seed={options.seed}"]
        + [postgres.dsn(wrapper.database)]
    )
    return float(re.findall(r"tps = ([\d.]+)", output)[0])


@scenario
def pgbench(fleet: Fleet) -> Iterator[Figures]:
    options, dataset = fleet.options, main_dataset(fleet)
    with (
        arena(fleet, dataset, ["ours", "mysql_fdw"]) as ready,
        tempfile.NamedTemporaryFile("w") as script,
    ):
        print(pgbench_script(ready.samples), file=script, flush=True)
        title = f"pgbench, {options.clients} clients, point queries on {fleet}"
        figures = ready.figures(title, "median queries/s", "ours / mysql_fdw")
        for mode in ["simple", "prepared"]:
            entries = ready.entries(POINT, mode)
            for _ in range(min(3, options.rounds)):
                for entry in entries:
                    assert isinstance(entry.contender, Wrapper)
                    if not entry.failure:
                        entry.times.append(
                            throughput(entry.contender, mode, script.name)
                        )
            row = Row(mode, mode.title(), {e.contender.name: e.result for e in entries})
            figures.rows.append(row.compare("ours", ["mysql_fdw"], at_least=2))
        yield figures
