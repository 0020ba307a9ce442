"""Times several ways to do one thing in turns, and sets each beside the first."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from . import turns
from .markdown import file_size, megabytes, seconds, table
from .measure import Cost, Failure
from .peers import CONVERTERS
from .plan import Plan
from .report import ABSENT, failed
from .tables import Table
from .turns import Outcome, Sample

FIGURES = ["wall", "against the first", "CPU", "peak memory", "file", "against the first", "runs"]
METHOD = (
    "The ways in a group take turns, and each has a process of its own, so its peak memory is its "
    "own. A time is the best of its runs. parqway's is by curl's clock, from connecting to the "
    "last byte, and its CPU time includes curl's. Ten rows come first, which fills its pools."
)

Way = Callable[[Table], Sample]


def sampled(cost: Cost, file: Path) -> Sample:
    """Leaves out curl's start, which would be most of a small request's time."""
    wall = cost.request_seconds or cost.wall_seconds
    return Sample(replace(cost, wall_seconds=wall), file.stat().st_size, None)


def figures(outcome: Outcome, first: Outcome) -> list[str]:
    if isinstance(outcome, Failure):
        return failed(outcome, len(FIGURES))
    cost, size = outcome.cost, outcome.file_bytes
    time_ratio = size_ratio = ABSENT
    if isinstance(first, Sample):
        time_ratio = f"{cost.wall_seconds / first.cost.wall_seconds:.2f}x"
        size_ratio = f"{size / first.file_bytes:.3f}x" if size else ABSENT
    return [
        *(seconds(cost.wall_seconds), time_ratio),
        *(seconds(cost.cpu_seconds), megabytes(cost.peak_bytes)),
        *(file_size(size) if size else ABSENT, size_ratio, str(outcome.runs)),
    ]


@dataclass
class Section:
    title: str
    method: str
    rows: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # A peer's failure is not one.

    def compare(
        self, plan: Plan, ways: Mapping[str, Way], tables: Sequence[Table], rounds: int
    ) -> dict[str, Outcome]:
        """Adds a group for each table, and returns the last one's outcomes."""
        outcomes: dict[str, Outcome] = {}
        for source in tables:
            logging.info("%s, %s rows", self.title, f"{source.rows:,}")
            sample = partial(lambda source, name: ways[name](source), source)
            outcomes = turns.take(
                sample, {name: name for name in ways}, plan.rounds(source, rounds)
            )
            self.add(source.rows, outcomes)
        return outcomes

    def add(self, rows: int, outcomes: Mapping[str, Outcome]) -> None:
        first = next(iter(outcomes.values()))
        for name, outcome in outcomes.items():
            self.rows.append([f"{rows:,}", name, *figures(outcome, first)])
            is_peer = name.endswith(tuple(peer.name for peer in CONVERTERS))
            if isinstance(outcome, Failure) and not is_peer:
                self.problems.append(f"{self.title}, {name}, {rows:,} rows: {outcome}")

    def render(self) -> str:
        measured = table(["rows", "way", *FIGURES], self.rows)
        return "\n\n".join((f"### {self.title}", self.method, measured, *self.notes))
