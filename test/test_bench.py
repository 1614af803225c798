"""A small run of the benchmark, for its checks of results and not for its times."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import Cluster
from harness.server import CHECKOUT

sys.path.append(str(CHECKOUT))

from bench.check import WrongAnswer, compare  # noqa: E402


def bench(*arguments):
    return subprocess.run(
        [CHECKOUT / "bench/benchmark", *arguments], capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def directory():
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)
        for state in Path(name).glob("*/cluster.json"):
            Cluster(state.parent).destroy()


@pytest.fixture(scope="module")
def measure(directory):
    """Runs the benchmark, and returns its tables as {row: {column: figure}}."""

    def measure(*options):
        saved = directory / "saved.json"
        small = ["ROWS=10k", "ROUNDS=1", "BUDGET=0.5", "KEEP=1", f"TRINO={directory}"]
        done = bench(*small, f"DATA_DIR={directory}", f"JSON={saved}", *options)
        assert done.returncode == 0, done.stderr
        return [
            {row["name"]: row["values"] for row in figures["rows"]}
            for figures in json.loads(saved.read_text())["figures"]
        ]

    return measure


def assert_all_ran(table, rows):
    """A wrong answer or an error leaves a word in place of the figure."""
    assert len(table) == rows
    for name, values in table.items():
        assert values and all(isinstance(v, float) for v in values.values()), name


def test_contenders_agree(measure, directory):
    orders, events = measure("SCENARIOS=orders,events")
    assert_all_ran(orders, 13)
    assert_all_ran(events, 8)
    assert {"ours", "direct"} <= set(orders["point"])

    svg = directory / "chart.svg"
    done = bench("report", directory / "saved.json", "--svg", svg)
    assert "| Top 10 by price " in done.stdout
    assert "Top 10 by price" in ElementTree.parse(svg).getroot().itertext()


def test_interfaces_and_round_trips(measure):
    tables = measure(
        "CONTENDERS=ours,direct",
        "QUERIES=point,user,top",
        "INTERFACE=prepared,cursor,copy",
        "DELAY=1",
    )
    assert len(tables) == 6
    for times, trips in zip(tables[::2], tables[1::2]):
        assert_all_ran(times, 3)
        assert trips["point"]["direct"] == "1 / 1"
        assert trips["user"]["direct"] == "1 / 4"


def test_other_scenarios(measure):
    tables, memory, pgbench = measure(
        "SCENARIOS=tables,memory,pgbench",
        "CONTENDERS=ours",
        "LAYOUTS=16,64",
        "CLIENTS=2",
    )
    assert_all_ran(tables, 3)
    assert_all_ran(memory, 2)
    assert_all_ran(pgbench, 2)


def test_jobs_change_the_right_rows(measure):
    batch, moves, memory = measure("SCENARIOS=batch,moves")
    assert_all_ran(batch, 3)
    assert_all_ran(moves, 4)
    assert_all_ran(memory, 1)


def test_writers_leave_the_same_rows(measure):
    tables = measure("SCENARIOS=writes", "CONTENDERS=ours,direct")
    assert len(tables) == 4
    for table, rows in zip(tables, [2, 3, 3, 1]):
        assert_all_ran(table, rows)


@pytest.mark.parametrize(
    "lines, exact",
    [
        ([], False),
        (["b\t7\t2.3333"], False),
        (["a\t8\t2.3333"], False),
        (["a\t7\t2"], False),
        (["a\t7\t2.35"], False),
        (["a\t7"], False),
        (["a\t7\t2.3333"], True),
    ],
)
def test_check_refuses_wrong_answers(lines, exact):
    right = ["a\t7\t2.33333333"]
    compare(["a\t7\t2.3333"], right, exact=False)
    with pytest.raises(WrongAnswer):
        compare(lines, right, exact)


def test_mistyped_option_names_the_choices():
    done = bench("CONTENDERS=spyder")
    assert done.returncode == 1
    assert 'unknown contender "spyder"; choose from ours' in done.stderr
