"""Random tables and their rows, as plain data."""

import random
from dataclasses import dataclass

from . import layouts
from .datatypes import NULL, TYPES, UTF8, DataType, Value, numbers, strings, texts

COMMON_FAMILIES = ["int", "numeric", "text", "text", "timestamp", "timestamptz", "date"]
MOMENTS = [
    *["2024-01-01 00:00:00", "2024-01-31 23:59:59", "2024-02-01 00:00:00"],
    *["2024-02-29 12:00:00", "2024-03-10 02:30:00", "2024-03-31 23:59:59"],
    *["2024-04-01 00:00:00", "2024-04-30 23:59:59"],
]
ID = DataType("id", "int", "bigint", ["bigint"], numbers("1 2 3 5 8 13 21 34"))
P = DataType("p", "int", "int", ["int"], numbers("0 1 9 10 11 29 30 39"))
AT = DataType("at", "timestamp", "timestamp", ["datetime"], strings(MOMENTS))
KEYS = [
    DataType("k", "int", "int", ["int"], numbers("0 1 2 3 4 5 7 -1 -6 2147483647")),
    DataType("k", "int", "bigint", ["bigint"], numbers("0 1 2 3 4 7 -1 -6 4294967297")),
    DataType("k", "text", "text", UTF8, strings(texts()[:10])),
]

Row = dict[str, Value]


@dataclass
class Column:
    type: DataType
    not_null: bool
    indexed: bool
    values: list[Value]

    @property
    def name(self) -> str:
        return self.type.name

    @property
    def declaration(self) -> str:
        # A NOT NULL column of MySQL still reads as NULL where its date is invalid.
        never_null = all(value.text is not None for value in self.values)
        not_null = " NOT NULL" if self.not_null and never_null else ""
        return f'"{self.name}" {self.type.postgres}{not_null}'


@dataclass
class Table:
    name: str
    columns: list[Column]
    rows: list[Row]
    layout: layouts.Layout | None  # None for a table of PostgreSQL's own


def make_tables(source: random.Random, databases: int) -> list[Table]:
    """The sharded t and u, the broadcast or unsharded b and the local dim.

    They have the same columns with the same values, so that joins find partners.
    """
    key = source.choice(KEYS)
    types = [
        source.choice([x for x in TYPES if x.family == family])
        for family in COMMON_FAMILIES
    ]
    for family in source.sample(sorted({x.family for x in TYPES}), 6):
        types.append(source.choice([x for x in TYPES if x.family == family]))
    columns = [_column(source, x, True) for x in [ID, P, AT]]
    columns.append(_column(source, key, source.random() < 0.8))
    for datatype in {x.name: x for x in types}.values():
        columns.append(_column(source, datatype, source.random() < 0.3))

    algorithm = source.choice(layouts.HASHES + ["mod"] * 3 * (key.family == "int"))
    single = layouts.unsharded(source, databases)
    first = layouts.sharded(source, databases, algorithm)
    second = layouts.sharded(source, databases, algorithm)
    plan = [
        ("t", source.choice([12, 40, 40, 60, 60, 60, 1500]), [first] * 9 + [single]),
        ("u", source.choice([0, 10, 25, 25, 25]), [first, first, second, single]),
        ("b", 8, [layouts.broadcast(databases)] * 2 + [single]),
    ]
    return [
        Table(name, columns, _rows(source, columns, count), source.choice(choices))
        for name, count, choices in plan
    ] + [Table("dim", columns, _rows(source, columns, 6), None)]


def _column(source: random.Random, datatype: DataType, not_null: bool) -> Column:
    # A run of neighbours keeps together the values that MySQL confuses.
    start = source.choice([0, source.randrange(len(datatype.values))])
    values = list(datatype.values[start : start + 5])
    values += source.sample(datatype.values, min(len(datatype.values), 7))
    if not not_null:
        values += [NULL, NULL]
    indexed = datatype.indexable and source.random() < 0.6
    return Column(datatype, not_null, indexed, values)


def _rows(source: random.Random, columns: list[Column], count: int) -> list[Row]:
    return [
        {column.name: source.choice(column.values) for column in columns}
        | {"id": Value(str(number), str(number))}
        for number in range(1, count + 1)
    ]
