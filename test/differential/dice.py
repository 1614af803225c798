"""Random choices that are recorded, so that a failing case can be simplified.

Generators list the simplest alternative first. Replaying a record with some
choices set to zero then gives a smaller case that is still well formed.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")


@dataclass
class Record:
    """The choices behind one part of a case, and the records of its own parts."""

    label: str = ""
    choices: list[int] = field(default_factory=list)
    parts: list["Record"] = field(default_factory=list)

    def size(self) -> int:
        return sum(map(bool, self.choices)) + sum(part.size() for part in self.parts)

    def descendants(self) -> Iterator["Record"]:
        for part in self.parts:
            yield part
            yield from part.descendants()

    def simpler(self) -> Iterator["Record"]:
        """Variants of smaller size, the boldest first."""
        if not self.size():
            return
        yield Record(self.label)
        for inner in self.descendants():
            if inner.label == self.label and 0 < inner.size() < self.size():
                yield inner
        for i, choice in enumerate(self.choices):
            if choice:
                choices = [*self.choices[:i], 0, *self.choices[i + 1 :]]
                yield Record(self.label, choices, self.parts)
        for i, part in enumerate(self.parts):
            for variant in part.simpler():
                parts = [*self.parts[:i], variant, *self.parts[i + 1 :]]
                yield Record(self.label, self.choices, parts)


class Dice:
    def __init__(self, source: str | Record) -> None:
        """Roll from a seed, or replay a record."""
        self.record = self._written = Record()
        self._random = random.Random(source) if isinstance(source, str) else None
        self._read = source if isinstance(source, Record) else Record()

    def _roll(self, limit: int, roll: Callable[[random.Random], int]) -> int:
        position = len(self._written.choices)
        if self._random:
            choice = roll(self._random)
        elif position < len(self._read.choices):
            choice = self._read.choices[position] % limit
        else:
            choice = 0
        self._written.choices.append(choice)
        return choice

    def below(self, limit: int) -> int:
        return self._roll(limit, lambda source: source.randrange(limit))

    def chance(self, probability: float) -> bool:
        return bool(self._roll(2, lambda source: int(source.random() < probability)))

    def pick(self, alternatives: Sequence[T]) -> T:
        return alternatives[self.below(len(alternatives))]

    @contextmanager
    def part(self, label: str) -> Iterator[None]:
        """Keep the choices inside apart, so that changing them moves no others."""
        outer = self._read, self._written
        nth = sum(part.label == label for part in self._written.parts)
        recorded = [part for part in self._read.parts if part.label == label]
        self._read = recorded[nth] if nth < len(recorded) else Record(label)
        self._written = Record(label)
        outer[1].parts.append(self._written)
        try:
            yield
        finally:
            self._read, self._written = outer

    def several(
        self, label: str, odds: Sequence[float], make: Callable[[], T]
    ) -> list[T]:
        """One result of make for each of the odds that comes true."""
        results = []
        for probability in odds:
            with self.part(label):
                if self.chance(probability):
                    results.append(make())
        return results


def simplify(record: Record, fails: Callable[[Record], bool], tries: int) -> Record:
    """The smallest failing record that so many tries find."""
    while True:
        for variant in record.simpler():
            tries -= 1
            if tries < 0:
                return record
            if fails(variant):
                record = variant
                break
        else:
            return record
