"""A table of times as a plain SVG: a line for each query, a mark for each contender."""

import math
from html import escape

from .report import Figures

WIDTH, LEFT, RIGHT, TOP, LINE = 860, 240, 30, 70, 26

# Colours that stay apart for colour-blind readers, each with a shape of its own.
MARKS = [
    ("#0072b2", "M-6 0a6 6 0 1 0 12 0a6 6 0 1 0-12 0"),
    ("#000000", "M-1-10h2v20h-2z"),
    ("#d55e00", "M-4-4h8v8h-8z"),
    ("#009e73", "M0-6l6 10h-12z"),
    ("#cc79a7", "M0-6l6 6l-6 6l-6-6z"),
]


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return (
        f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'
    )


def mark(number: int, x: float, y: float) -> str:
    colour, outline = MARKS[number % len(MARKS)]
    return f'<path transform="translate({x:.1f} {y})" fill="{colour}" d="{outline}"/>'


def rule(path: str) -> str:
    return f'<path stroke="#ddd" d="{path}"/>'


def draw(figures: Figures) -> str:
    numbers = [
        value
        for row in figures.rows
        for value in row.values.values()
        if isinstance(value, float)
    ]
    low = math.floor(math.log10(min(numbers)))
    high = math.floor(math.log10(max(numbers))) + 1
    bottom = TOP + LINE * len(figures.rows)

    def place(value: float) -> float:
        return LEFT + (math.log10(value) - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    parts = [text(10, 20, figures.title)]
    for number, column in enumerate(figures.columns):
        x = LEFT + 110 * number
        parts += [mark(number, x, 44), text(x + 12, 48, column)]
    for tick in (10.0**power for power in range(low, high + 1)):
        parts.append(rule(f"M{place(tick):.0f} {TOP - 10}V{bottom - 10}"))
        parts.append(text(place(tick), bottom + 6, f"{tick:,g}", "middle"))
    for line, row in enumerate(figures.rows):
        y = TOP + LINE * line
        parts.append(text(LEFT - 14, y + 4, row.title, "end"))
        parts.append(rule(f"M{LEFT} {y}H{WIDTH - RIGHT}"))
        for number, column in enumerate(figures.columns):
            if row.number(column) < math.inf:
                parts.append(mark(number, place(row.number(column)), y))
    caption = f"{figures.unit}, logarithmic; no mark where there is no figure"
    parts.append(text((LEFT + WIDTH - RIGHT) / 2, bottom + 26, caption, "middle"))
    return "\n".join(
        [
            '<svg xmlns="http://www.w3.org/2000/svg"'
            f' viewBox="0 0 {WIDTH} {bottom + 40}"'
            ' font-family="sans-serif" font-size="13">',
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )
