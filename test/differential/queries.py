"""Random queries whose result is fully determined, or marked where it is not."""

from collections.abc import Callable
from dataclasses import dataclass

from . import grammar
from .dice import Dice
from .expressions import CONSTANT, Expressions, mark_constant
from .schema import Table

# Each makes the planner take other paths.
PLANNER_SETTINGS = [
    *["enable_hashagg = off", "enable_sort = off", "enable_hashjoin = off"],
    *["enable_nestloop = off", "enable_material = off", "work_mem = '64kB'"],
    "enable_hashjoin = off; SET enable_mergejoin = off",
    "enable_hashjoin = off; SET enable_nestloop = off",
    *["DateStyle = 'SQL, DMY'", "IntervalStyle = sql_standard"],
]


@dataclass
class Query:
    shape: str
    setup: str  # what comes before the statement
    statement: str
    ordered: bool
    prints_vary: bool  # 1.0 may stand for 1.00
    errors_vary: bool  # whether it fails depends on the order of evaluation
    altered: tuple[str, int] | None  # arguments of World.altered, for a second run


class QueryMaker:
    def __init__(self, dice: Dice, tables: dict[str, Table]) -> None:
        self.dice = dice
        self.rows = len(tables["t"].rows)
        self.make = Expressions(dice, tables["t"].columns)
        self.ordered = False
        self.skips_rows = False  # some rows may or may not be evaluated
        self.joined = False
        self.prefix = ""

    def shapes(self) -> list[Callable[[], str]]:
        shapes = [self.select] * 3 + [self.page] * 4 + [self.aggregate] * 8
        shapes += [self.distinct, self.distinct_on, self.bare_limit, self.set_operation]
        return list(shapes)

    def query(self) -> Query:
        dice = self.dice
        shape = dice.pick(self.shapes())
        statement = shape()
        statement = self.prefix + statement
        with dice.part("alter"):
            used = [x.name for x in self.make.columns if f"t.{x.name}" in statement]
            alters = used and self.rows < 100 and dice.chance(0.01)
            altered = (dice.pick(used), dice.below(1000)) if alters else None
        setup = ["RESET ALL"]
        with dice.part("settings"):
            zone = dice.pick(grammar.ZONES)
            if dice.chance(0.2):
                setup.append(f"SET {dice.pick(PLANNER_SETTINGS)}")
            if dice.chance(0.3):
                statement = self._prepare(statement, setup)
                if dice.chance(0.3):  # the plan is made in another zone
                    other = dice.pick(grammar.ZONES)
                    setup += [f"SET TimeZone = '{other}'", statement]
            else:
                statement = CONSTANT.sub(r"\1::\2", statement)
        with dice.part("deep page"):
            if " OFFSET " in statement + " ".join(setup) and dice.chance(0.7):
                setup.insert(1, "SET mysql_shard.deep_page_offset = 1")
        setup.append(f"SET TimeZone = '{zone}'")
        return Query(
            shape.__name__ + (" of a join" if self.joined else ""),
            "; ".join(setup),
            statement,
            self.ordered,
            self.make.prints_vary,
            self.make.raising > 0 and self.skips_rows,
            altered,
        )

    def select(self) -> str:
        source = self._source()
        return f"SELECT {', '.join(self._outputs())} {source}"

    def page(self) -> str:
        source = self._source()
        outputs = self._outputs()
        keys = [self.make.operand(0.8).sql + self._direction()]
        keys += self.dice.several(
            "key", [0.3], lambda: self.make.operand(0.8).sql + self._direction()
        )
        keys += [f"{alias}.id{self._direction()}" for alias in self.make.aliases]
        self.ordered = True
        order = f"ORDER BY {', '.join(keys)}{self._limit(0.8)}"
        return f"SELECT {', '.join(outputs)} {source} {order}"

    def aggregate(self) -> str:
        dice = self.dice
        source = self._source()
        keys = dice.several("key", [0.65, 0.25, 0.05], self._key)
        outputs = keys + [self._aggregate()]
        outputs += dice.several("output", [0.5, 0.2], self._aggregate)
        clauses = ""
        with dice.part("grouping"):
            if keys and dice.chance(0.15):
                listed = ", ".join(keys)
                sets = ", ".join(f"({key})" for key in keys)
                forms = [f"ROLLUP ({listed})", f"CUBE ({listed})"]
                clauses = (
                    f" GROUP BY {dice.pick([*forms, f'GROUPING SETS ({sets}, ())'])}"
                )
                outputs.append(f"grouping({listed})")
            elif keys:
                clauses = f" GROUP BY {_positions(len(keys))}"
        with dice.part("having"):
            if dice.chance(0.2):
                self.skips_rows = True
                clauses += f" HAVING {self.make.fill(dice.pick(grammar.HAVING))}"
        query = f"SELECT {', '.join(outputs)} {source}{clauses}"
        with dice.part("outer"):
            if dice.chance(0.1):
                self.skips_rows = True
                names = ", ".join(f"c{n}" for n in range(len(outputs)))
                query = f"SELECT * FROM ({query}) s ({names})"
                query += f" WHERE c{dice.below(len(outputs))} IS NOT NULL"
        return query + self._order_by_all(len(outputs))

    def distinct(self) -> str:
        source = self._source()
        keys = [self._key(), *self.dice.several("key", [0.4], self._key)]
        return (
            f"SELECT DISTINCT {', '.join(keys)} {source}{self._order_by_all(len(keys))}"
        )

    def distinct_on(self) -> str:
        source = self._source()
        key = self._key()
        ids = ", ".join(f"{alias}.id" for alias in self.make.aliases)
        self.ordered = True
        return f"SELECT DISTINCT ON (1) {key}, {ids} {source} ORDER BY 1, {ids}"

    def bare_limit(self) -> str:
        source = self._source()
        return f"SELECT count(*) FROM (SELECT t.id {source}{self._limit(1)}) s"

    def set_operation(self) -> str:
        column = self.make.column().sql
        word = self.dice.pick(["UNION ALL", "UNION", "EXCEPT", "INTERSECT ALL"])
        sides = [
            f"SELECT {column} FROM {table} t{self._where([])}"
            for table in ["t", self.dice.pick(["t", "u", "b", "dim"])]
        ]
        return f" {word} ".join(sides) + self._order_by_all(1)

    def _outputs(self) -> list[str]:
        first = self.make.operand().sql
        return [first] + self.dice.several(
            "output", [0.6, 0.3], lambda: self.make.operand().sql
        )

    def _key(self) -> str:
        return self.make.representative(lambda: self.make.operand(0.55).sql)

    def _aggregate(self) -> str:
        dice, make = self.dice, self.make
        with dice.part("aggregate"):
            if dice.chance(0.1):
                return make.fill(dice.pick(grammar.OVER_AGGREGATES))
            template = dice.pick(grammar.AGGREGATES)
            if template.startswith("~"):
                sql = make.representative(lambda: make.fill(template[1:]))
            else:
                sql = make.fill(template)
            if dice.chance(0.15):
                self.skips_rows = True
                sql += f" FILTER (WHERE {make.predicate()})"
            return sql

    def _direction(self) -> str:
        return self.dice.pick(["", " DESC"] * 3 + [" NULLS FIRST", " DESC NULLS LAST"])

    def _order_by_all(self, outputs: int) -> str:
        with self.dice.part("order"):
            if not self.dice.chance(0.5):
                return ""
            self.ordered = True
            self.make.prints_vary |= self.make.loose > 0
            first = self.dice.below(outputs)
            positions = [(first + n) % outputs + 1 for n in range(outputs)]
            keys = ", ".join(f"{n}{self._direction()}" for n in positions)
            return f" ORDER BY {keys}{self._limit(0.5)}"

    def _limit(self, probability: float) -> str:
        dice = self.dice
        with dice.part("limit"):
            if not dice.chance(probability):
                return ""
            self.skips_rows = True
            count = dice.pick(["3", "1", "2", "5", "10", "20", "0", "1000001", None])
            sql = f" LIMIT {mark_constant(count, 'bigint')}"
            if dice.chance(0.5):
                rows = self.rows
                offsets = [
                    1,
                    3,
                    rows // 4,
                    rows // 2,
                    rows * 3 // 4,
                    rows - 2,
                    rows + 5,
                ]
                sql += f" OFFSET {mark_constant(str(dice.pick(offsets)), 'bigint')}"
            return sql

    def _source(self) -> str:
        """The FROM and WHERE clauses, which decide what is in scope."""
        with self.dice.part("source"):
            tables = self._first_table()
            conditions: list[str] = []
            for alias, probability in [("x", 0.25), ("y", 0.04)]:
                with self.dice.part("join"):
                    if self.dice.chance(probability):
                        self.joined = self.skips_rows = True
                        tables += self._join(alias, conditions)
            return f"FROM {tables}{self._where(conditions)}"

    def _first_table(self) -> str:
        forms = ["view", "subquery", "with", "copies", "union"]
        form = self.dice.pick(["table"] * 12 + forms)
        if form == "union":
            names = ", ".join(f'"{column.name}"' for column in self.make.columns)
            others = names.replace('"id"', "id + 100000")
            return f"(SELECT {names} FROM t UNION ALL SELECT {others} FROM u) t"
        if form in ["subquery", "with"]:
            inner = f"SELECT * FROM t{self._where([])}"
            if form == "subquery":
                return f"({inner}) t"
            self.prefix = f"WITH w AS ({inner}) "
        return {"table": "t", "view": "t_view t", "with": "w t", "copies": "b t"}[form]

    def _join(self, alias: str, conditions: list[str]) -> str:
        dice, make = self.dice, self.make
        table = dice.pick(["u", "u", "u", "b", "dim", "dim", "t"])
        partner = dice.pick(make.aliases)
        names = dice.pick(["k", "k p", "k at", "id", "k id", "p", ""]).split()
        names = names or [dice.pick(make.columns).name]
        if (table == "t" or alias == "y") and self.rows > 100:
            names = [*names, "id"]
        on = " AND ".join(f"{alias}.{name} = {partner}.{name}" for name in names)

        outside = make.aliases
        make.aliases = [alias]
        own_filter = self._where([])
        make.aliases = [*outside, alias]
        on += "".join(dice.several("on", [0.2], lambda: f" AND {make.predicate()}"))

        kind = dice.pick(["JOIN"] * 4 + ["LEFT JOIN"] * 2 + ["other", "test", "test"])
        if kind == "other":
            kind = dice.pick(["RIGHT JOIN", "FULL JOIN", "lateral"])
        if kind == "lateral":
            top = (
                f"SELECT * FROM {table} {alias} WHERE {on} ORDER BY {alias}.id LIMIT 2"
            )
            return f" LEFT JOIN LATERAL ({top}) {alias} ON true"
        if kind != "test":
            return f" {kind} {table} {alias} ON {on}"

        make.aliases = outside
        value, inner = f"{partner}.{names[0]}", f"{alias}.{names[0]}"
        matching = f"FROM {table} {alias} WHERE {on}"
        selected = f"FROM {table} {alias}{own_filter}"
        tests = [
            f"EXISTS (SELECT {matching})",
            f"NOT EXISTS (SELECT {matching})",
            *[f"{value} IN (SELECT {inner} {selected})"] * 2,
            f"{value} NOT IN (SELECT {inner} {selected})",
            f"{value} = (SELECT {inner} {selected} ORDER BY {alias}.id LIMIT 1)",
            f"{value} IN (SELECT {inner} {selected} GROUP BY 1"
            " ORDER BY count(*) DESC, 1 LIMIT 2)",
            f"(SELECT count(*) {matching}) > 1",
        ]
        conditions.append(dice.pick(tests))
        return ""

    def _where(self, conditions: list[str]) -> str:
        before = self.make.raising
        conditions = conditions + self.dice.several(
            "where", [0.6, 0.15], self.make.predicate
        )
        self.skips_rows |= self.make.raising > before
        return f" WHERE {' AND '.join(conditions)}" if conditions else ""

    def _prepare(self, statement: str, setup: list[str]) -> str:
        """Turn the constants into parameters of a generic plan."""
        parameters = list(dict.fromkeys(CONSTANT.findall(statement)))
        body = CONSTANT.sub(lambda x: f"${parameters.index(x.groups()) + 1}", statement)
        values = _listed([value for value, _ in parameters])
        # As in a custom plan, a NULL spares the shards its operator's other side.
        self.skips_rows |= self.make.raising > 0 and "NULL" in values
        types = _listed([sql_type for _, sql_type in parameters])
        setup.append("SET plan_cache_mode = force_generic_plan; DEALLOCATE ALL")
        setup.append(f"PREPARE q{types} AS {body}")
        return f"EXECUTE q{values}"


def _listed(items: list[str]) -> str:
    return f" ({', '.join(items)})" if items else ""


def _positions(count: int) -> str:
    return ", ".join(str(n + 1) for n in range(count))
