"""The terms in which a data set and its queries are described."""

import random
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

SERVERS = 4

Value = int | str | datetime


def literal(value: Value) -> str:
    """Write a generated value as PostgreSQL, MySQL and Trino all read it."""
    if isinstance(value, datetime):
        return f"TIMESTAMP '{value}'"
    return f"'{value}'" if isinstance(value, str) else str(value)


@dataclass(frozen=True)
class Table:
    """A logical table. Its physical tables are NAME_0, NAME_1... on each server."""

    name: str
    columns: dict[str, str]  # name: type as MySQL spells it
    primary_key: str
    indexes: tuple[str, ...] = ()

    def mysql_columns(self) -> str:
        return ", ".join(f"{name} {kind}" for name, kind in self.columns.items())

    def postgres_columns(self) -> str:
        return self.mysql_columns().replace(" datetime", " timestamp")


@dataclass(frozen=True)
class Sample:
    """Keys of a row that exists, and where it lives."""

    server: int
    part: int
    values: dict[str, Value]

    def literals(self) -> dict[str, str]:
        return {name: literal(value) for name, value in self.values.items()}


@dataclass(frozen=True)
class Query:
    """One question, as a user asks it and as it is written by hand for the shards.

    In all SQL, {name} stands for a value of the sample. In per_table it may also
    stand for a physical table. The direct statement for a server is per_server
    around a UNION ALL of per_table.
    """

    name: str
    title: str
    sql: str
    per_table: str
    per_server: str = "{union}"
    # Hand-written SQL knows where the sample lives.
    reads: Literal["all", "sample's server", "sample's part", "sample's table"] = "all"
    # The right answer is "finish" over the table partial(partial_columns) of the
    # direct rows. Without it, it is those rows themselves, in any order.
    partial_columns: str = ""
    finish: str = ""
    # Our time may be this multiple of direct's or, if "direct" is false and
    # per_table only serves to check, of the best peer's.
    target: float | None = None
    direct: bool = True
    export: bool = False

    @property
    def parameters(self) -> list[str]:
        return list(dict.fromkeys(re.findall(r"{(\w+)}", self.sql)))


@dataclass
class Dataset(ABC):
    """Sharded tables that share their keys. A part is one range of table_key."""

    rows: int
    parts: int
    seed: int

    name: str = field(init=False)
    tables: tuple[Table, ...] = field(init=False)
    db_key: str = field(init=False)
    table_key: str = field(init=False)
    algorithms: dict[str, str] = field(init=False)
    sample_columns: str = field(init=False)

    @property
    def database(self) -> str:
        return f"{self.name}_{self.rows}_{self.parts * SERVERS}_{self.seed}"

    @property
    def rows_per_table(self) -> int:
        return max(1, self.rows // (self.parts * SERVERS))

    @property
    def total_rows(self) -> int:
        return self.rows_per_table * self.parts * SERVERS

    def describe(self) -> str:
        return f"{self.total_rows:,} {self.name} in {self.parts * SERVERS:,} tables"

    def places(self) -> Iterator[tuple[int, int]]:
        """Each (server, part) that has a physical table."""
        for server in range(SERVERS):
            for part in range(self.parts):
                yield server, part

    def randoms(self, *place: object) -> Callable[[str], str]:
        """Name repeatable streams of MySQL's RAND(), each seeded differently."""
        return lambda name: (
            f"RAND({random.Random(repr((self.seed, place, name))).getrandbits(30)})"
        )

    def direct_statements(self, query: Query, sample: Sample) -> list[str]:
        """The hand-written statement for each server; empty if it has no part."""
        one_server = query.reads in ("sample's server", "sample's table")
        one_part = query.reads in ("sample's part", "sample's table")
        values = sample.literals()
        selects = [
            query.per_table.format(
                **values, **{t.name: f"{t.name}_{part}" for t in self.tables}
            )
            for part in ([sample.part] if one_part else range(self.parts))
        ]
        union = (
            selects[0] if one_part else " UNION ALL ".join(f"({s})" for s in selects)
        )
        sql = query.per_server.format(union=union)
        return [
            "" if one_server and server != sample.server else sql
            for server in range(SERVERS)
        ]

    def local_tables(self) -> dict[str, str]:
        """For each small table that is not sharded, the statements that make it."""
        return {}

    @abstractmethod
    def select_rows(self, table: Table, server: int, part: int) -> str:
        """The SELECT that generates a physical table.

        It may read numbers(n), which counts from 0 to rows_per_table - 1, and the
        tables listed before this one.
        """

    @abstractmethod
    def row_id(self, server: int, part: int, n: int) -> str:
        """The primary key that select_rows gives row n of the first table."""

    @abstractmethod
    def periods(self, part: int) -> tuple[int, int]:
        """The period_start and period_end of a part's routing rules."""

    @abstractmethod
    def lower_bound(self, part: int) -> str:
        """The least table_key of a part, as a literal."""

    @abstractmethod
    def keys(self, server: int) -> list[Value]:
        """Every db_key that lives on a server."""

    @abstractmethod
    def spider_partitions(self, link: Callable[[int, int], str]) -> str:
        """MariaDB's PARTITION BY; link(server, part) declares a subpartition."""

    @abstractmethod
    def queries(self) -> list[Query]:
        pass
