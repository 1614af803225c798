"""Ways of spreading a table over the fleet, by the key columns k, p and at."""

import random
from dataclasses import dataclass
from typing import NamedTuple

HASHES = ["xxh32", "xxh64", "xxh3", "crc32", "java_hash"]


class Rule(NamedTuple):
    db_index: int
    suffix: int  # of the physical table's name
    period_start: int = 0
    period_end: int = 0
    db_count: int | None = None


@dataclass
class Layout:
    name: str
    options: dict[str, str]
    rules: list[Rule]

    @property
    def keys(self) -> list[str]:
        return [self.options[x] for x in ["db_key", "table_key"] if x in self.options]


# The column p is from 0 to 39, and at is within the first four months of 2024.
PERIODS = [(0, 9), (10, 29), (30, 39)]
MONTHS = [(202401, 202401), (202402, 202403), (202404, 202404)]


def unsharded(source: random.Random, databases: int) -> Layout:
    return Layout("unsharded", {}, [Rule(source.randrange(databases), 0)])


def broadcast(databases: int) -> Layout:
    rules = [Rule(db_index, 0) for db_index in range(databases)]
    return Layout("broadcast", {"broadcast": "true"}, rules)


def sharded(source: random.Random, databases: int, algorithm: str) -> Layout:
    """Layouts with the same algorithm and databases often keep equal keys together."""
    by_key = {"db_key": "k", "db_algorithm": algorithm, "db_count": str(databases)}
    by_period = {"table_key": "p"}
    by_month = {"table_key": "at", "table_algorithm": "month"}
    dealt = {"table_key": "k", "table_algorithm": algorithm, "table_count": "6"}

    def everywhere(ranges: list[tuple[int, int]], tables: int = 3) -> list[Rule]:
        return [
            Rule(db_index, n % tables, *bounds)
            for db_index in range(databases)
            for n, bounds in enumerate(ranges)
        ]

    def in_turn(ranges: list[tuple[int, int]]) -> list[Rule]:
        return [Rule(n % databases, n, *bounds) for n, bounds in enumerate(ranges)]

    grown = [Rule(db_index, 0, 0, 9, 2) for db_index in range(2)]
    grown += [Rule(db_index, 1, 10, 39) for db_index in range(databases)]
    return source.choice(
        [
            Layout("hash", by_key, everywhere([(0, 0)])),
            Layout("range", by_period, in_turn(PERIODS)),
            Layout("hash and range", by_key | by_period, everywhere(PERIODS)),
            Layout(
                "ranges that share a table", by_key | by_period, everywhere(PERIODS, 2)
            ),
            Layout("more databases later", by_key | by_period, grown),
            Layout("dealt tables", dealt, in_turn([(n, n) for n in range(6)])),
            Layout("months", by_month, in_turn(MONTHS)),
            Layout("hash and months", by_key | by_month, everywhere(MONTHS)),
        ]
    )
