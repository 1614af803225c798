"""Describes a mismatch briefly, with all that is needed to see it again."""

import re
from collections import Counter

from .compare import Outcome
from .queries import Query
from .schema import Row
from .world import World, physical_tables

ZONE_TABLE = re.compile(r"(,-?\d+){8,}")


def tables_of(query: Query) -> list[str]:
    pattern = r"(?:FROM|JOIN|UPDATE|INTO|USING) (t|u|b|dim)(?:_view)?\b(?!\.)"
    names = re.findall(pattern, _text(query))
    return list(dict.fromkeys(names))


def signature(world: World, query: Query, verdict: str, actual: Outcome) -> str:
    """What mismatches of one kind have in common."""
    if actual.sqlstate:
        headline = re.sub(r"\w+\.\w+ \(db_index.*?\)", "SHARD", actual.message)
        return re.sub(r"\d+|'.*|\".*\"", "_", headline.splitlines()[0])[:120]
    types = [column.name for column in world.tables["t"].columns if column.name != "id"]
    words = set(re.findall(r"\w+(?=\()|GROUP|ORDER|JOIN|WHERE|DISTINCT", _text(query)))
    words |= set(_columns_of(query, types))
    return f"{verdict}: {' '.join(sorted(words))}"


def describe(
    world: World,
    query: Query,
    rows: dict[str, list[Row]],
    outcomes: tuple[Outcome, Outcome],
    plan: str,
) -> str:
    lines = []
    for name, kept in rows.items():
        lines += _describe_table(world, query, name, kept)
    setup = query.setup.removeprefix("RESET ALL; ").replace("; DEALLOCATE ALL", "")
    lines += [f"{setup};", f"{query.statement};"]
    if query.altered:
        lines += [f"-- run again after a shard's column {query.altered[0]} was altered"]
    expected, actual = outcomes
    lines += [f"-- expected: {_show(expected, actual)}"]
    lines += [f"-- got:      {_show(actual, expected)}"]
    remote = [
        x.strip() for x in plan.splitlines() if re.search("Remote SQL|Kept Local", x)
    ]
    lines += [f"-- {ZONE_TABLE.sub(',...', line)[:2000]}" for line in remote[:3]]
    return re.sub(r"(..)\1{40,}", r"\1...", "\n".join(lines))


def _text(query: Query) -> str:
    return f"{query.setup} {query.statement}"


def _columns_of(query: Query, names: list[str]) -> list[str]:
    return [name for name in names if re.search(rf"\.{name}\b", _text(query))]


def _describe_table(
    world: World, query: Query, name: str, rows: list[Row]
) -> list[str]:
    table = world.tables[name]
    names = _columns_of(query, [column.name for column in table.columns])
    places = {x for row in rows for x in world.places.get((name, row["id"].mysql), [])}
    layout = f"{table.layout.name} {table.layout.options}" if table.layout else "local"
    lines = [f"-- {name}: {layout}"]
    for column in table.columns:
        if column.name in names:
            types = {
                world.mysql_types[place, column.name]
                for place in places or physical_tables(table)
            }
            index = ", indexed" if column.indexed else ""
            lines.append(
                f"--   {column.declaration}: {' | '.join(sorted(types))}{index}"
            )
    for row in rows[:8]:
        values = ", ".join(f"{x} = {row[x].mysql}" for x in names)
        where = [
            f"{world.shards[db_index].server.kind} {db_index}.{physical}"
            for db_index, physical in world.places.get((name, row["id"].mysql), [])
        ]
        lines.append(f"--   row in {where[0] if where else name}: {values}")
    if len(rows) > 8:
        lines.append(f"--   and {len(rows) - 8} more rows")
    if table.layout and world.hostile:
        db_index = min(places or physical_tables(table))[0]
        lines.append(
            f"--   SET GLOBAL {world.hostile[world.shards[db_index].server.port]}"
        )
    return lines


def _show(outcome: Outcome, other: Outcome) -> str:
    if outcome.sqlstate:
        return f"{outcome.sqlstate} {outcome.message[:900]}".replace("\n", "\n--   ")
    if len(outcome.rows) <= 6:
        return str(outcome.rows)
    own = list((Counter(outcome.rows) - Counter(other.rows)).elements())
    return f"{len(outcome.rows)} rows, such as {(own or outcome.rows)[:6]}"
