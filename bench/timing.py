"""Checks contenders on a query, then times them in turns."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from .check import Answer, Checker, WrongAnswer
from .contenders import Contender
from .fleet import note
from .options import BenchError
from .workload import Query, Sample

# A turn repeats a quick query for about this long, so that caches are warm.
TURN_MILLISECONDS = 20
MOST_RUNS_A_TURN = 200
LEAST_TURNS = 3


@dataclass
class Entry:
    """One contender at one query."""

    contender: Contender
    query: Query
    samples: Sequence[Sample]
    interface: str
    times: list[float] = field(default_factory=list)
    estimate: float = 0
    failure: str = ""

    @property
    def result(self) -> float | str:
        return self.failure or statistics.median(self.times)

    @contextmanager
    def recording_failure(self) -> Iterator[None]:
        try:
            yield
        except BenchError as error:
            contender = self.contender
            contender.disconnect()
            contender.fleet.postgres.wait_until_ready()  # in case a backend crashed
            if contender.timeout_message in str(error):
                self.failure = f"over {contender.options.time_limit * 1000:,.0f}"
            else:
                self.failure = "wrong" if isinstance(error, WrongAnswer) else "error"
                note(f"{contender.name}, {self.query.name}: {self.failure}: {error}")

    def run(self, count: int) -> list[float]:
        """Go on through the samples where the last turn ended."""
        first = len(self.times)
        samples = [self.samples[(first + i) % len(self.samples)] for i in range(count)]
        runs = self.contender.run(self.query, samples, self.interface, "count")
        return [run.milliseconds for run in runs]

    def check(self, checker: Checker, answers: Sequence[Answer]) -> None:
        """This also warms the contender up, and shows about how long it takes."""
        with self.recording_failure():
            runs = [
                checker.check(self.contender, self.query, answer, self.interface)
                for answer in answers
            ]
            self.estimate = min(run.milliseconds for run in runs)
            if self.estimate < TURN_MILLISECONDS and self.query.parameters:
                self.run(len(self.samples))  # the first visit to a table costs more
            if self.estimate < self.contender.options.budget * 1000:
                self.contender.warm_up(self.query, self.samples)

    def turns(self) -> int:
        """A slow contender takes fewer turns, and a very slow peer only one."""
        options = self.contender.options
        affordable = options.budget * 1000 / max(self.estimate, 1)
        if not self.contender.peer:
            affordable *= 3
        elif affordable < 1:
            return 1
        return min(options.rounds, max(LEAST_TURNS, int(affordable)))

    def take_turn(self) -> None:
        latest = self.times[-1] if self.times else self.estimate
        count = min(MOST_RUNS_A_TURN, max(1, int(TURN_MILLISECONDS / latest)))
        with self.recording_failure():
            self.times += self.run(count)


def take_turns(entries: Sequence[Entry], rounds: int) -> None:
    """Spread each entry's turns over the rounds, so that noise hits all alike."""
    for number in range(rounds):
        for entry in entries[:: -1 if number % 2 else 1]:
            turns = entry.turns()
            if number * turns % rounds < turns and not entry.failure:
                entry.take_turn()


def count_round_trips(entry: Entry) -> str:
    """Those of one warm run: to the busiest shard, and to all together."""
    relays = entry.contender.fleet.relays
    for relay in relays:
        relay.reset()
    with entry.recording_failure():
        entry.run(1)
    counts = [relay.round_trips for relay in relays]
    return entry.failure or f"{max(counts):,} / {sum(counts):,}"
