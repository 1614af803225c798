"""The commands: a run, "stop" for servers left running, and "report" on a saved run."""

import argparse
import shlex
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import psycopg
from harness import Cluster, HarnessError

from . import chart, report
from . import jobs, rollups, writes  # noqa: F401 (they add their scenarios)
from .fleet import Fleet, locked, note, open_fleet
from .options import BenchError, choose, parse_options
from .scenarios import CONTENDERS, INTERFACES, SCENARIOS


def measure(arguments: Sequence[str]) -> int:
    """A missed target is no failure; an error or wrong answer of ours is."""
    options = parse_options(arguments)
    choose("scenario", options.scenarios, SCENARIOS)
    choose("contender", options.contenders, CONTENDERS)
    choose("interface", options.interface, INTERFACES)
    results = []
    with open_fleet(options) as fleet:
        fleet.cluster.install(options.checkout)
        for name in options.scenarios:
            for figures in SCENARIOS[name](fleet):
                print(f"\n{figures.markdown()}", flush=True)
                results.append(figures)
                if options.json:
                    report.save(options.json, arguments, results)
        if options.keep:
            show_ways_in(fleet)
    return any(
        value in ("wrong", "error")
        for figures in results
        for row in figures.rows
        for column, value in row.values.items()
        if column not in CONTENDERS or not CONTENDERS[column].peer
    )


def show_ways_in(fleet: Fleet) -> None:
    note('The servers keep running until "bench/benchmark stop". To look at them:')
    with fleet.postgres.connect() as connection:
        for (name,) in connection.execute(
            "SELECT datname FROM pg_database WHERE datname LIKE 'ours%' ORDER BY 1"
        ):
            note(f"  psql '{fleet.postgres.dsn(name)}'")
    note(f"  {shlex.join(fleet.shards[0].client())}")


def stop(arguments: Sequence[str]) -> int:
    for state in parse_options(arguments).data_dir.glob("*/cluster.json"):
        try:
            with locked(state.parent):
                Cluster(state.parent).stop()
        except BenchError as error:
            note(f"Not stopped: {error}")
    return 0


def print_report(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "bench/benchmark report", description="Print a saved run."
    )
    parser.add_argument("json", type=Path)
    parser.add_argument("--svg", type=Path, help="also draw its first table here")
    given = parser.parse_args(arguments)
    machine, results = report.load(given.json)
    versions = {k: v for figures in results for k, v in figures.versions.items()}
    print(f"{machine}; {'; '.join(f'{k}: {v}' for k, v in versions.items())}.")
    for figures in results:
        print(f"\n{figures.markdown()}", end="")
    if given.svg:
        given.svg.write_text(chart.draw(results[0]))
    return 0


def main(arguments: Sequence[str]) -> int:
    for number in [signal.SIGTERM, signal.SIGHUP]:
        signal.signal(number, signal.default_int_handler)
    commands = {"stop": stop, "report": print_report}
    try:
        if arguments and arguments[0] in commands:
            return commands[arguments[0]](arguments[1:])
        return measure(arguments)
    except (BenchError, HarnessError, OSError, psycopg.Error) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
