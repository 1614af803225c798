"""Runs a query on the shards and on the local copy, and judges the outcomes."""

import re
from dataclasses import dataclass, field
from decimal import Decimal

from psycopg.pq import DiagnosticField, ExecStatus

from .queries import Query
from .world import World

AGREED = "agreed"
UNDECIDED = "undecided"  # an error on one side that the order of evaluation explains
INVALID = "invalid"  # PostgreSQL refuses the query on the copy too

NUMBER = re.compile(r"-?\d+(\.\d+)?")
NO_INTEGER = re.compile("cannot convert (infinity|NaN) to")
EQUAL_INTERVALS = {"1 day": "24:00:00", "1 mon": "720:00:00"}

TextRow = tuple[str | None, ...]


@dataclass
class Outcome:
    rows: list[TextRow] = field(default_factory=list)
    sqlstate: str = ""
    message: str = ""
    count: str | None = None  # of the rows affected

    @property
    def bad_data(self) -> bool:
        # PostgreSQL counts an integer of infinity or NaN among unsupported features.
        return self.sqlstate.startswith("22") or bool(NO_INTEGER.search(self.message))


class Side:
    """A session that sees either the sharded tables or their copies."""

    def __init__(self, world: World, schema: str) -> None:
        self._world = world
        self._options = f"-c search_path={schema},public -c statement_timeout=30s"

    def run(self, sql: str) -> Outcome:
        """Values come as PostgreSQL prints them."""
        connection = self._world.session(self._options)
        result = connection.pgconn.exec_(sql.encode())
        if result.status == ExecStatus.FATAL_ERROR:
            sqlstate = result.error_field(DiagnosticField.SQLSTATE) or b"crash"
            message = result.error_message.decode(errors="replace").strip()
            if connection.closed:
                self._world.recover()
            return Outcome([], sqlstate.decode(), message)
        columns = range(result.nfields)
        return Outcome(
            [
                tuple(_decode(result.get_value(row, column)) for column in columns)
                for row in range(result.ntuples)
            ],
            count=str(result.command_tuples),
        )

    def answer(self, query: Query) -> Outcome:
        return self.run(f"{query.setup}; {query.statement}")

    def plan(self, query: Query) -> str:
        explain = f"{query.setup}; EXPLAIN (VERBOSE, COSTS OFF) {query.statement}"
        outcome = self.run(explain)
        return outcome.message or "\n".join(str(row[0]) for row in outcome.rows)


def judge(query: Query, expected: Outcome, actual: Outcome) -> str:
    """AGREED, UNDECIDED, INVALID or the kind of mismatch."""
    if expected.sqlstate and not expected.bad_data:
        return INVALID
    if actual.sqlstate and not actual.bad_data:
        return f"error {actual.sqlstate}"
    if expected.sqlstate and actual.sqlstate:
        return AGREED  # of several faults, either side may meet another first
    if expected.sqlstate or actual.sqlstate:
        if query.errors_vary:
            return UNDECIDED
        return f"error {actual.sqlstate}" if actual.sqlstate else "no error"
    wanted, got = expected.rows, actual.rows
    if query.prints_vary:
        wanted, got = _by_value(wanted), _by_value(got)
    if wanted == got:
        return AGREED
    if sorted(wanted, key=repr) != sorted(got, key=repr):
        return "wrong rows"
    return "wrong order" if query.ordered else AGREED


def _decode(value: bytes | None) -> str | None:
    return None if value is None else value.decode(errors="backslashreplace")


def _by_value(rows: list[TextRow]) -> list[TextRow]:
    def plain(value: str | None) -> str | None:
        value = value and value.rstrip(" ")
        if value and NUMBER.fullmatch(value):
            return str(Decimal(value).as_integer_ratio())
        if value and value in EQUAL_INTERVALS:
            return EQUAL_INTERVALS[value]
        return value

    return [tuple(map(plain, row)) for row in rows]
