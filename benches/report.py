"""One direction's results as Markdown."""

from collections.abc import Callable
from graphlib import TopologicalSorter
from itertools import pairwise

from . import summary
from .direction import Direction
from .markdown import megabytes, seconds, table
from .measure import Failure, command
from .peers import Peer
from .plan import PARQWAY, Plan
from .results import Result
from .turns import HOPELESS, LONG_SECONDS, Outcome

ABSENT = "-"
FIGURES = ["wall", "CPU", "peak memory", "file", "TDS bytes", "packet", "runs"]
METHOD = (
    "Clients take turns, on one connection each. A time is the best of a client's runs, and peak "
    "memory the highest; 1 MB is 1,000,000 bytes. A client sits out the later rounds if it takes "
    f"{LONG_SECONDS} s, or {HOPELESS} times as long as another peer of its kind. Python's start "
    "and imports are not timed, but count towards memory. Peers log in on each run, and parqway "
    "has filled its pools with a one-row export. Its CPU time includes curl's."
)


def failed(failure: Failure, cells: int) -> list[str]:
    return [f"failed: {str(failure)[:200]}", *[ABSENT] * (cells - 1)]


def figures(outcome: Outcome) -> list[str]:
    if isinstance(outcome, Failure):
        return failed(outcome, len(FIGURES))
    cost, wire = outcome.cost, outcome.wire
    return [
        *(seconds(cost.wall_seconds), seconds(cost.cpu_seconds), megabytes(cost.peak_bytes)),
        megabytes(outcome.file_bytes, 1),
        *((megabytes(wire.size), f"{wire.packet_size:,}") if wire else (ABSENT, ABSENT)),
        str(outcome.runs),
    ]


def clients(plan: Plan, peers: list[Peer]) -> str:
    def told(version: Callable[[], str]) -> str:
        try:
            return version()
        except Failure as failure:
            return str(failure)

    ours = told(lambda: command(plan.binary, "--version").output.split()[-1])
    rows = [[PARQWAY, ours, "defaults, called with curl"]]
    rows += [[peer.name, told(peer.version), peer.settings] for peer in peers]
    return table(["client", "version", "settings"], (row for row in rows if row[0] in plan.clients))


def overview(direction: Direction, results: list[Result]) -> str:
    columns = [dict(summary.figures(direction, result)) for result in results]
    # Each table may lack some figures, so their orders are merged.
    labels: TopologicalSorter[str] = TopologicalSorter()
    for column in columns:
        for earlier, later in pairwise(column):
            labels.add(later, earlier)
    rows = ([label, *(c.get(label, ABSENT) for c in columns)] for label in labels.static_order())
    return table([PARQWAY, *(result.table.name for result in results)], rows)


def measurements(plan: Plan, direction: Direction, results: list[Result]) -> str:
    parts = [overview(direction, results)] if PARQWAY in plan.clients else []
    for mode in direction.modes:
        rows = [
            [result.table.name, client, *figures(outcome)]
            for result in results
            for client, outcome in result.outcomes.get(mode, {}).items()
        ]
        if rows:
            parts += [f"### {mode.title()}", table(["table", "client", *FIGURES], rows)]
    return "\n\n".join(parts)


def render(plan: Plan, direction: Direction, results: list[Result]) -> str:
    heading, who = f"## {direction.name.title()}", clients(plan, direction.peers)
    measured = measurements(plan, direction, results)
    return "\n\n".join((heading, METHOD, direction.method, who, measured))
