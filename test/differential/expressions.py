"""Random, well-typed expressions over the columns in scope."""

import re
from collections.abc import Callable
from typing import NamedTuple

from . import grammar
from .datatypes import quote
from .dice import Dice
from .schema import Column

# A constant, marked so that it can become a literal or a parameter.
CONSTANT = re.compile("\x01([^\x02]*)\x02([^\x03]*)\x03")
PLACEHOLDER = re.compile(r"\{([=$]?)(\w+)\}")
KEY_COLUMNS = ["k", "p", "at"]


def mark_constant(text: str | None, sql_type: str) -> str:
    return f"\x01{quote(text)}\x02{sql_type}\x03"


class Operand(NamedTuple):
    sql: str
    family: str
    column: Column | None = None


class Expressions:
    """Counts, as it goes, what makes a query's outcome less than certain."""

    def __init__(self, dice: Dice, columns: list[Column]) -> None:
        self.dice = dice
        self.columns = columns
        self.aliases = ["t"]  # all tables have the same columns
        self.raising = 0  # expressions that may raise an error
        self.loose = 0  # expressions whose equal values may print differently
        self.prints_vary = False  # one of equal values is shown for them all
        self._depth = 0

    def column(self, columns: list[Column] | None = None) -> Operand:
        column = self.dice.pick(columns or self.columns)
        sql = f"{self.dice.pick(self.aliases)}.{column.name}"
        return Operand(sql, column.type.family, column)

    def key_column(self) -> Operand:
        return self.column([x for x in self.columns if x.name in KEY_COLUMNS])

    def operand(self, bare: float = 0.6) -> Operand:
        """A column, or an expression of the family of one."""
        with self.dice.part("operand"):
            column = self.key_column() if self.dice.chance(0.2) else self.column()
            if self.dice.chance(1 - bare):
                return Operand(self._compound(column.family), column.family)
            return column

    def expression(self, family: str) -> str:
        with self.dice.part(family):
            if self.dice.chance(0.3 if self._depth < 3 else 0):
                return self._compound(family)
            if family == "bool" and self.dice.chance(0.8 if self._depth < 3 else 0):
                return self.predicate()
            return self._leaf(family)

    def constant(self, family: str, like: Column | None = None) -> str:
        """Mostly a value that some row has."""
        with self.dice.part("constant"):
            sources = [like] if like else self._columns_of(family)
            sql_type = grammar.CONSTANT_TYPES.get(family, family)
            if self.dice.chance(0.25) or not sources:
                text: str | None = self.dice.pick(grammar.CONSTANTS[family])
            else:
                source = self.dice.pick(sources)
                text = self.dice.pick(source.values).text
                if source.type.postgres in ["real", "char(6)"]:
                    sql_type = source.type.postgres
            if family == "int":
                fits = text is None or abs(int(text)) < 2**31
                sql_type = "int" if fits and not self.dice.chance(0.2) else "bigint"
            return mark_constant(text, sql_type)

    def predicate(self) -> str:
        with self.dice.part("predicate"):
            self._depth += 1
            forms: list[Callable[[], str]] = [self._comparison] * 6
            forms += [lambda: self.fill(self.dice.pick(grammar.TEMPLATES["bool"]))] * 3
            forms += [self._row_comparison]
            if self._depth < 3:
                forms += [self._connective] * 2
            predicate = self.dice.pick(forms)()
            self._depth -= 1
            return predicate

    def representative(self, make: Callable[[], str]) -> str:
        """Make an expression of whose equal values the query shows any one."""
        before = self.loose
        sql = make()
        self.prints_vary |= self.loose > before
        return sql

    def fill(self, template: str) -> str:
        marks = template[: len(template) - len(template.lstrip("!~"))]
        self.raising += "!" in marks
        self.loose += "~" in marks
        return PLACEHOLDER.sub(self._placeholder, template[len(marks) :])

    def _placeholder(self, match: re.Match[str]) -> str:
        mark, name = match.groups()
        if name in grammar.WORDS:
            return self.dice.pick(grammar.WORDS[name])
        if name == "id":
            return ", ".join(f"{alias}.id" for alias in self.aliases)
        if name == "any":
            return self.operand().sql
        if name == "ordered":
            return self.expression(self.dice.pick(grammar.ORDERED))
        if mark == "=":
            return self.constant(name)
        return self._leaf(name) if mark == "$" else self.expression(name)

    def _columns_of(self, family: str) -> list[Column]:
        return [column for column in self.columns if column.type.family == family]

    def _leaf(self, family: str) -> str:
        if columns := self._columns_of(family):
            return self.column(columns).sql
        return self.constant(family)

    def _compound(self, family: str) -> str:
        self._depth += 1
        if family == "bool":
            sql = self.predicate()
        elif self.dice.chance(0.25) or family not in grammar.TEMPLATES:
            self.loose += family in grammar.VARIABLE_SCALE
            template = self.dice.pick(grammar.CONDITIONALS)
            sql = self.fill(template.replace("X}", family + "}"))
        else:
            sql = self.fill(self.dice.pick(grammar.TEMPLATES[family]))
        self._depth -= 1
        return sql

    def _comparison(self) -> str:
        left = self.operand(bare=0.75)

        def constants(count: int, between: str = ", ") -> str:
            return between.join(
                self.constant(left.family, left.column) for _ in range(count)
            )

        forms: list[Callable[[], str]] = [
            *[lambda: f"{self.fill('{op}')} {constants(1)}"] * 5,
            lambda: f"{self.fill('{not}')}IN ({constants(1 + self.dice.below(5))})",
            lambda: f"{self.fill('{not}')}BETWEEN {constants(2, ' AND ')}",
            lambda: f"= ANY (ARRAY[{constants(3)}])",
            lambda: f"{self.fill('{op}')} {self.dice.pick(['ALL', 'ANY'])}"
            f" (ARRAY[{constants(2)}])",
            lambda: self.fill("IS {not}NULL"),
            lambda: f"{self.fill('IS {not}DISTINCT FROM')} {constants(1)}",
            lambda: f"{self.fill('{op}')} {self.expression(left.family)}",
            lambda: f"{self.fill('{op}')} (SELECT {constants(1)})",
        ]
        return f"({left.sql} {self.dice.pick(forms)()})"

    def _row_comparison(self) -> str:
        pair = [self.column(), self.column()]
        left = ", ".join(x.sql for x in pair)
        right = ", ".join(self.constant(x.family, x.column) for x in pair)
        return f"(({left}) {self.fill('{op}')} ({right}))"

    def _connective(self) -> str:
        word = self.dice.pick(["NOT", "OR", "OR", "AND"])
        if word == "NOT":
            return f"(NOT {self.predicate()})"
        return f"({self.predicate()} {word} {self.predicate()})"
