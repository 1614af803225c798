"""The right answer to a query: its hand-written SQL, finished by PostgreSQL."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

from .client import Run
from .contenders import Contender, Direct, create_database
from .fleet import Fleet
from .options import BenchError
from .workload import Dataset, Query, Sample

DATABASE = "checker"


class WrongAnswer(BenchError):
    pass


@dataclass
class Answer:
    sample: Sample
    lines: list[str]


class Checker:
    def __init__(self, fleet: Fleet, dataset: Dataset) -> None:
        self.fleet = fleet
        self.direct = Direct(fleet, dataset)
        self.file = fleet.cluster.directory / "rows.tsv"
        create_database(fleet, dataset, DATABASE)

    def close(self) -> None:
        self.direct.close()
        self.file.unlink(missing_ok=True)

    def expect(self, query: Query, samples: Sequence[Sample]) -> list[Answer]:
        """A query that has parameters is checked with several samples."""
        answers = []
        for sample in samples[: 3 if query.parameters else 1]:
            if query.finish:
                self.direct.run(query, [sample], "simple", self.file)
                lines = self._finish(query)
            else:
                _, lines = self._fetch(self.direct, query, sample, "simple")
            if not lines:
                raise BenchError(f"{query.name} finds no rows, so it checks nothing")
            answers.append(Answer(sample, lines))
        return answers

    def check(
        self, contender: Contender, query: Query, answer: Answer, interface: str
    ) -> Run:
        if isinstance(contender, Direct):  # the answer is made of its rows
            return contender.run(query, [answer.sample], interface, "count")[0]
        run, lines = self._fetch(contender, query, answer.sample, interface)
        compare(lines, answer.lines, exact=not contender.peer)
        return run

    def _fetch(
        self, contender: Contender, query: Query, sample: Sample, interface: str
    ) -> tuple[Run, list[str]]:
        if query.export:
            [run] = contender.run(query, [sample], interface, "digest")
            return run, [f"{run.rows} rows with digest {run.digest}"]
        [run] = contender.run(query, [sample], interface, self.file)
        lines = self.file.read_text().splitlines()
        return run, lines if query.finish else sorted(lines)

    def _finish(self, query: Query) -> list[str]:
        with self.fleet.postgres.connect(DATABASE) as connection:
            cursor = connection.cursor()
            cursor.execute("SET work_mem = '256MB'; SET jit = off")
            cursor.execute(f"CREATE TEMPORARY TABLE partial ({query.partial_columns})")
            with cursor.copy("COPY partial FROM STDIN") as copy:
                copy.write(self.file.read_bytes())
            with cursor.copy(f"COPY ({query.finish}) TO STDOUT") as copy:
                return b"".join(copy).decode().splitlines()


def compare(lines: Sequence[str], expected: Sequence[str], exact: bool) -> None:
    """Peers give an average fewer digits than PostgreSQL, and may do so."""
    if len(lines) != len(expected):
        raise WrongAnswer(f"{len(lines)} rows where {len(expected)} are right")
    for line, right in zip(lines, expected):
        fields, right_fields = line.split("\t"), right.split("\t")
        if line != right and (
            exact
            or len(fields) != len(right_fields)
            or not all(map(rounds_to, right_fields, fields))
        ):
            raise WrongAnswer(f"{line!r} where {right!r} is right")


def rounds_to(right: str, given: str) -> bool:
    """Whether given is right, or is right to two or more decimals."""
    try:
        exponent = min(-2, int(Decimal(given).as_tuple().exponent))
        return abs(Decimal(given) - Decimal(right)) < Decimal(10) ** exponent
    except (InvalidOperation, ValueError):
        return given == right
