"""Time mysql_shard_fdw beside hand-written SQL and its peers, and check every result.

Each option is also a variable of "make bench": --time-limit 5 is TIME_LIMIT=5.
"""

import argparse
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from harness.programs import cache_directory
from harness.server import CHECKOUT

from .workload import SERVERS

KINDS = ["mariadb", "mysql80", "mysql84", "mysql96"]


class BenchError(Exception):
    """A mistake in the options, or a contender that cannot run."""


def count(text: str) -> int:
    """Read 20000, 20,000, 20k or 2M."""
    text = text.strip().lower().replace(",", "")
    factor = {"k": 1000, "m": 1000_000}.get(text[-1:], 1)
    number = int(float(text.rstrip("km")) * factor)
    if number < 1:
        raise ValueError(text)
    return number


def words(text: str) -> list[str]:
    return text.lower().replace(",", " ").split()


def counts(text: str) -> list[int]:
    return [count(word) for word in words(text)]


def boolean(text: str) -> bool:
    return ["0", "1", "no", "yes"].index(text.lower()) % 2 == 1


def path(text: str) -> Path:
    return Path(text).expanduser().resolve()


def option(parse: Any, default: object, help: str) -> Any:
    default = None if default is None else str(default)
    return field(metadata={"type": parse, "default": default, "help": help})


@dataclass
class Options:
    scenarios: list[str] = option(words, "orders", "what to measure")
    rows: int = option(count, "2M", "rows of orders; events has a quarter as many")
    tables: int = option(count, 16, f"physical tables of orders, on {SERVERS} servers")
    seed: int = option(int, 1, "seed of the data and of the keys looked up")
    shards: str = option(str.lower, "mariadb", ", ".join(KINDS))
    contenders: list[str] = option(words, "", "default: all that are installed")
    queries: list[str] = option(words, "", "default: all of the scenario")
    interface: list[str] = option(words, "simple", "simple, prepared, cursor or copy")
    delay: float = option(float, 0, "milliseconds added to each round trip to a shard")
    rounds: int = option(count, 15, "turns that each contender gets at each query")
    budget: float = option(
        float, 2, "seconds a query after which a contender skips turns"
    )
    time_limit: float = option(float, 0, "seconds a run; default: 30 for each 2M rows")
    settings: str = option(str, "", "for our sessions, as NAME=VALUE;NAME=VALUE")
    layouts: list[int] = option(counts, "16 1024 10000", "tables in scenario tables")
    clients: int = option(count, 32, "connections in scenario pgbench")
    checkout: Path = option(path, CHECKOUT, "where to build the extension from")
    data_dir: Path = option(
        path, cache_directory() / "bench", "where loaded data stays"
    )
    keep: bool = option(boolean, 0, "1 leaves the servers running for the next run")
    nice: int = option(int, os.nice(0), "priority of servers and clients")
    trino: Path = option(path, cache_directory() / "trino", "Trino's conda prefix")
    json: Path | None = option(path, None, "file to write the results to")


def choose(what: str, names: Sequence[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise BenchError(f'unknown {what} "{name}"; choose from {", ".join(known)}')


def parse_options(arguments: Sequence[str]) -> Options:
    """Read --name VALUE, and the NAME=VALUE of make's command line."""
    parser = argparse.ArgumentParser(
        prog="bench/benchmark", description=__doc__, allow_abbrev=False
    )
    flags = {}
    for each in fields(Options):
        flags[each.name.upper()] = flag = "--" + each.name.replace("_", "-")
        details = dict(each.metadata)
        if details["default"] and "default" not in details["help"]:
            details["help"] += " (%(default)s)"
        parser.add_argument(flag, **details)

    def as_flag(argument: str) -> str:
        name, _, value = argument.partition("=")
        return f"{flags[name]}={value}" if name in flags else argument

    options = Options(**vars(parser.parse_args([as_flag(a) for a in arguments])))
    for tables in [options.tables, *options.layouts]:
        if tables % SERVERS:
            parser.error(f"{tables} tables cannot be dealt evenly to {SERVERS} servers")
    choose("kind of shards", [options.shards], KINDS)
    if not (options.checkout / "mysql_shard_fdw.control").exists():
        parser.error(f"{options.checkout} is not a checkout of mysql_shard_fdw")
    if options.rows < 1000:
        parser.error("the queries need at least 1000 rows")
    if options.nice < os.nice(0) and os.geteuid() != 0:
        parser.error("only root may raise the priority")
    options.time_limit = options.time_limit or 30 * max(1, options.rows / 2e6)
    return options
