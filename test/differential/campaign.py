"""Runs many random queries, keeps the score, and reduces each mismatch."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack

from harness import Cluster

from . import report
from .compare import AGREED, INVALID, UNDECIDED, Outcome, Side, judge
from .dice import Dice, Record, simplify
from .queries import Query, QueryMaker
from .schema import Row
from .world import World

QUERIES_PER_WORLD = 250
MOST_REDUCTIONS = 150
TRIES = 400  # queries spent on reducing one

# Work that no shard can do, as it needs the rows of others.
BY_DESIGN = re.compile(
    "(HAVING|limit), because a group can span shards"
    "|join, because matching rows can lie in different databases"
)


class Campaign:
    side = Side
    maker = QueryMaker

    def __init__(self, cluster: Cluster, show: Callable[[str], None] = print) -> None:
        self.cluster = cluster
        self.show = show
        self.verdicts: Counter[str] = Counter()
        self.kinds: Counter[str] = Counter()
        self.planned: Counter[str] = Counter()  # by shape
        self.pushed: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()
        self.invalid: Counter[str] = Counter()
        self._reductions = 0

    @property
    def mismatches(self) -> int:
        return self.kinds.total()

    @property
    def pushed_share(self) -> float:
        """Of the plans that read a shard, those that send all they could."""
        return self.pushed.total() / max(self.planned.total(), 1)

    def run(self, seed: int, queries: int, each: int = QUERIES_PER_WORLD) -> None:
        """Use the worlds from seed on."""
        for done in range(0, queries, each):
            self.visit(seed + done // each, range(min(each, queries - done)))

    def visit(
        self, seed: int, numbers: Iterable[int], then: Callable[[], object] = str
    ) -> None:
        with ExitStack() as stack:
            self.world = World(self.cluster, seed, stack)
            self.copy = self.side(self.world, "copy")
            self.sharded = self.side(self.world, "sharded")
            for number in numbers:
                self._try(number)
            then()

    def summary(self) -> str:
        lines = [f"{self.verdicts.total()} queries:"]
        lines += [f"{n:9} {verdict}" for verdict, n in self.verdicts.most_common()]
        lines += [f"Wholly pushed down: {self.pushed_share:.0%} of the plans examined"]
        lines += [
            f"{self.pushed[shape] / n:9.0%} {shape}"
            for shape, n in sorted(self.planned.items())
        ]
        for title, counts in [
            ("Most often kept local:", self.reasons.most_common(10)),
            ("Invalid on the copy too:", self.invalid.most_common(5)),
            ("Mismatches by kind:", self.kinds.most_common()),
        ]:
            if counts:
                lines += [title, *(f"{n:9} {text}" for text, n in counts)]
        return "\n".join(lines)

    def _make(self, dice: Dice) -> Query:
        return self.maker(dice, self.world.tables).query()

    def _outcomes(self, query: Query) -> tuple[Outcome, Outcome]:
        expected, actual = self.copy.answer(query), self.sharded.answer(query)
        if query.altered and not actual.sqlstate:
            with self.world.altered(*query.altered):
                actual = self.sharded.run(query.statement)
        return expected, actual

    def _try(self, number: int) -> None:
        dice = Dice(f"{self.world.seed} {number}")
        query = self._make(dice)
        expected, actual = self._outcomes(query)
        verdict = judge(query, expected, actual)
        self.verdicts[verdict] += 1
        if verdict == INVALID:
            self.invalid[expected.message.splitlines()[0]] += 1
        elif verdict not in [AGREED, UNDECIDED]:
            self._reduce(number, dice.record, verdict, (expected, actual))
        elif number % 3 == 0:
            self._count_pushdown(query)

    def _count_pushdown(self, query: Query) -> None:
        plan = self.sharded.plan(query)
        reasons = re.findall("Kept Local: (.*)", plan)
        if "Remote SQL" in plan or reasons:
            reasons = [x for x in reasons if not BY_DESIGN.match(x)]
            self.planned[query.shape] += 1
            self.pushed[query.shape] += not reasons
            self.reasons.update(reason[:100] for reason in reasons)

    def _reduce(
        self, number: int, record: Record, verdict: str, first: tuple[Outcome, Outcome]
    ) -> None:
        world, actual = self.world, first[1]
        query = whole = self._make(Dice(record))
        known = actual.sqlstate and report.signature(world, query, verdict, actual)
        if known in self.kinds or self._reductions >= MOST_REDUCTIONS:
            self.kinds[known or f"{verdict}, not reduced"] += 1
            return
        self._reductions += 1
        tried: dict[str, bool] = {}

        def fails(candidate: Query) -> bool:
            return judge(candidate, *self._outcomes(candidate)) == verdict

        def still_fails(variant: Record) -> bool:
            candidate = self._make(Dice(variant))
            text = candidate.setup + candidate.statement
            if text not in tried:
                tried[text] = len(tried) < TRIES and fails(candidate)
            return tried[text]

        reducible = verdict != "error 57014"  # each timeout takes long
        if reducible:
            query = self._make(Dice(simplify(record, still_fails, 20 * TRIES)))
        kind = report.signature(world, query, verdict, actual)
        self.kinds[kind] += 1
        if self.kinds[kind] > 1:
            return
        rows = {name: world.tables[name].rows for name in report.tables_of(query)}
        outcomes, plan = first, ""
        if reducible:
            for name in rows:
                rows[name] = self._fewest_rows(name, lambda: fails(query))
            outcomes, plan = self._outcomes(query), self.sharded.plan(query)
            for name in rows:
                world.fill(world.tables[name], world.tables[name].rows)
            if judge(query, *outcomes) != verdict:
                # It comes and goes, as when MySQL changes its plan; show the original.
                query, outcomes, plan = whole, first, self.sharded.plan(whole)
                rows = {x: world.tables[x].rows for x in report.tables_of(whole)}
        case = report.describe(world, query, rows, outcomes, plan)
        self.show(f"-- {kind}\n-- again: --seed {world.seed} --only {number}\n{case}\n")

    def _fewest_rows(self, name: str, fails: Callable[[], bool]) -> list[Row]:
        """Leave the table with as few rows as still show the mismatch."""
        table = self.world.tables[name]
        rows, size, tries = table.rows, len(table.rows), 0
        while size > 0 and tries < 60:
            for start in reversed(range(0, len(rows), size)):
                fewer = rows[:start] + rows[start + size :]
                self.world.fill(table, fewer)
                tries += 1
                if fails():
                    rows = fewer
            size = (size + 1) // 2 if size > 1 else 0
        self.world.fill(table, rows)
        return rows
