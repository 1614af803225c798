"""Tables of figures, as JSON and as Markdown that also reads well in a terminal."""

import json
import math
import os
import platform
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass
class Row:
    name: str
    title: str
    values: dict[str, float | str]  # a figure, or why there is none
    ratio: float | None = None
    target: str = ""
    met: bool | None = None

    def number(self, column: str) -> float:
        value = self.values.get(column)
        return value if isinstance(value, float) else math.inf

    def compare(
        self,
        column: str,
        baselines: Sequence[str],
        at_most: float | None = None,
        at_least: float | None = None,
        remark: str = "",
    ) -> "Row":
        """Judge a column against the least of some others, if any has a figure."""
        baseline = min(map(self.number, baselines), default=math.inf)
        if column in self.values and baseline < math.inf:
            self.judge(self.number(column) / baseline, at_most, at_least)
            self.target = f"{self.target} {remark}".strip()
        return self

    def judge(
        self, ratio: float, at_most: float | None = None, at_least: float | None = None
    ) -> "Row":
        self.ratio = ratio if ratio < math.inf else None
        if at_most is not None:
            self.target, self.met = f"≤ {at_most:g}", ratio <= at_most
        if at_least is not None:
            self.target, self.met = f"≥ {at_least:g}", at_least <= ratio < math.inf
        return self


@dataclass
class Figures:
    title: str
    unit: str
    columns: list[str]
    compared: str  # what the ratio is of; empty if there is none
    versions: dict[str, str] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)

    def markdown(self) -> str:
        ratios = any(row.ratio is not None or row.target for row in self.rows)
        targets = any(row.target for row in self.rows)
        width = 1 + len(self.columns) + ratios + 2 * targets
        lines = [["", *self.columns, self.compared, "target", ""][:width]]
        for row in self.rows:
            cells = [row.title, *(show(row.values.get(c, "")) for c in self.columns)]
            cells += [show(row.ratio or ""), row.target]
            cells += [{True: "met", False: "missed", None: ""}[row.met]]
            lines.append(cells[:width])
        widths = [max(3, *map(len, column)) for column in zip(*lines)]
        lines.insert(1, ["-" * widths[0], *("-" * (w - 1) + ":" for w in widths[1:])])
        table = "".join(
            f"| {line[0].ljust(widths[0])} | "
            f"{' | '.join(map(str.rjust, line[1:], widths[1:]))} |\n"
            for line in lines
        )
        return f"{self.title} ({self.unit}):\n\n{table}"


def show(value: float | str) -> str:
    """Three significant digits, but no fewer than the whole part has."""
    if isinstance(value, str):
        return value
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2 if value >= 0.1 else 3
    return f"{value:,.{decimals}f}"


def describe_machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    model = models[0] if models else platform.machine()
    return f"{os.cpu_count()} cores of {model}, {memory:.0f} GB"


def save(path: Path, arguments: Sequence[str], results: Sequence[Figures]) -> None:
    document = {
        "machine": describe_machine(),
        "arguments": arguments,
        "figures": [asdict(figures) for figures in results],
    }
    path.write_text(json.dumps(document, indent=1, ensure_ascii=False) + "\n")


def load(path: Path) -> tuple[str, list[Figures]]:
    """The machine and the figures of a saved run."""
    document = json.loads(path.read_text())
    for figures in document["figures"]:
        figures["rows"] = [Row(**row) for row in figures["rows"]]
    return document["machine"], [Figures(**each) for each in document["figures"]]
