"""Random writes: their counts, returned rows and effects, in a transaction."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from .campaign import Campaign
from .compare import Outcome, Side
from .dice import Dice
from .expressions import KEY_COLUMNS, mark_constant
from .queries import Query, QueryMaker
from .schema import Column, Table
from .world import World

NEW_IDS = 10000  # beyond those that the tables start with

# The copy takes rows that MySQL or the routing rules have no place for.
NO_PLACE = re.compile("must not be null|of shard .* violates not-null|cannot be null")
NO_RULE = "covers the row"

# A numeric without a declared scale takes MySQL's, and a zero may lose its sign.
SHOWN = {"numeric": "trim_scale(t.{})", "float8": "t.{} + '0'", "real": "t.{} + '0'"}


def shown(columns: list[Column]) -> str:
    return ", ".join(SHOWN.get(x.type.postgres, "t.{}").format(x.name) for x in columns)


@dataclass
class Write(Query):
    may_not_fit: bool = False  # MySQL's type may have no room for a computed value


class WriteMaker(QueryMaker):
    def __init__(self, dice: Dice, tables: dict[str, Table]) -> None:
        super().__init__(dice, tables)
        self.columns = tables["t"].columns
        self.may_not_fit = False

    def shapes(self) -> list[Callable[[], str]]:
        shapes = [self.update] * 6 + [self.delete] * 2
        return [*shapes, self.insert_values, self.insert_select, self.move_out]

    def query(self) -> Query:
        query = super().query()
        # A first run, which only makes the plan, is to leave nothing.
        undone = f"; SAVEPOINT plan; {query.statement}; ROLLBACK TO plan;"
        query = replace(
            query,
            setup=query.setup.replace(f"; {query.statement};", undone),
            errors_vary=self.make.raising > 0,
            altered=None,
            prints_vary=False,
        )
        return Write(**vars(query), may_not_fit=self.may_not_fit)

    def update(self) -> str:
        target = self._target()
        columns = [self.dice.pick(self.columns[1:])]
        columns += self.dice.several(
            "column", [0.4, 0.2], lambda: self.dice.pick(self.columns[1:])
        )
        values = {x.name: self._value(x) for x in columns}
        if self.dice.chance(0.1):
            values["id"] = f"t.id + {NEW_IDS}"
        assignments = ", ".join(f"{name} = {value}" for name, value in values.items())
        return f"UPDATE {target} SET {assignments}{self._rest('FROM')}"

    def delete(self) -> str:
        return f"DELETE FROM {self._target()}{self._rest('USING')}"

    def insert_values(self) -> str:
        target = self._target()
        rows = [
            ", ".join([str(NEW_IDS + n), *map(self._stored_value, self.columns[1:])])
            for n in range(1 + self.dice.below(3))
        ]
        if self.dice.chance(0.3):
            rows.append(rows[0].replace(str(NEW_IDS), str(NEW_IDS - 1), 1))
        return f"INSERT INTO {target} VALUES ({'), ('.join(rows)}){self._returning()}"

    def insert_select(self) -> str:
        source = self.dice.pick(["t", "u", "b", "dim"])
        return self._copy(f"{source} t{self._where([])}")

    def move_out(self) -> str:
        self.prefix = f"WITH w AS (DELETE FROM u t{self._where([])} RETURNING *) "
        return self._copy("w t")

    def _copy(self, source: str) -> str:
        values = ", ".join(f"t.{x.name}" for x in self.columns[1:])
        select = f"SELECT t.id + {NEW_IDS}, {values} FROM {source}"
        return f"INSERT INTO {self._target()} {select}{self._returning()}"

    def _target(self) -> str:
        return self.dice.pick(["t"] * 6 + ["t_view", "b"]) + " AS t"

    def _stored_value(self, column: Column) -> str:
        with self.dice.part("value"):
            text = self.dice.pick(column.values).text
            return mark_constant(text, column.type.postgres.split(" COLLATE")[0])

    def _value(self, column: Column) -> str:
        with self.dice.part("assignment"):
            if not self.dice.chance(0.2 if column.name in KEY_COLUMNS else 0.6):
                return self._stored_value(column)
            self.may_not_fit = True
            if self.dice.chance(0.5):
                return self.make.expression(column.type.family)
            return self.make._compound(column.type.family)

    def _rest(self, keyword: str) -> str:
        """The new values come from t alone, so it is all one which row joins it."""
        joined, conditions = "", []
        with self.dice.part("join"):
            if self.dice.chance(0.2):
                self.joined = True
                joined = f" {keyword} {self.dice.pick(['u', 'b', 'dim', 't'])} x"
                key = "id" if self.rows > 100 else self.dice.pick(["k", "p", "id"])
                conditions = [f"x.{key} = t.{key}"]
                self.make.aliases = ["t", "x"]
            elif self.dice.chance(0.1):
                conditions = ["t.id < (SELECT count(*) FROM t x WHERE x.p >= t.p)"]
                conditions.append("t.id < 30")
        return f"{joined}{self._where(conditions)}{self._returning()}"

    def _returning(self) -> str:
        return f" RETURNING {shown(self.columns)}" if self.dice.chance(0.25) else ""


class WritingSide(Side):
    def __init__(self, world: World, schema: str) -> None:
        super().__init__(world, schema)
        columns = shown(world.tables["t"].columns)

        # A row on the wrong shard would not be found by its keys.
        same_keys = " AND ".join(f"x.{x} = t.{x}" for x in ["id", "k", "p", "at"])
        found = f"SELECT count(*) FROM t x WHERE {same_keys}"
        self._checks = [f"SELECT '{x}', {columns} FROM {x} t" for x in "tub"]
        self._checks += [f"SELECT id, ({found}) FROM t WHERE id % {NEW_IDS} < 4"]

    def answer(self, query: Query) -> Outcome:
        # Half of the statements find their transaction under way.
        opening = "BEGIN" + "; UPDATE t SET id = id" * (len(query.statement) % 2)
        outcome = self.run(f"{opening}; {query.setup}; {query.statement}")
        outcome.rows.append(("count", outcome.count))
        for check in [] if outcome.sqlstate else self._checks:
            after = self.run(check)
            outcome.rows += [*after.rows, (after.message,)]
        self.run("ROLLBACK")

        assert isinstance(query, Write)
        no_place = bool(NO_PLACE.search(outcome.message))
        no_rule = NO_RULE in outcome.message
        if no_place or query.may_not_fit and (no_rule or " shard " in outcome.message):
            query.errors_vary = True
        if no_place or no_rule or outcome.sqlstate == "23502":
            outcome.sqlstate = "22000"
        return outcome

    def plan(self, query: Query) -> str:
        self.run("BEGIN")
        plan = super().plan(query)
        self.run("ROLLBACK")
        return plan


class WriteCampaign(Campaign):
    side = WritingSide
    maker = WriteMaker
