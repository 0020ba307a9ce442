"""What the command line chose to run."""

from dataclasses import dataclass
from pathlib import Path

from .server import Server
from .tables import TEN_ROWS, Table

PARQWAY = "parqway"
PARTS = ["export", "import", "jobs", "latency", "convert"]
MODES = [REPLAYED, SINK, TENFOLD, DIRECT] = ["replayed", "sink", "tenfold", "direct"]


@dataclass(frozen=True)
class Plan:
    server: Server
    binary: Path
    clients: list[str]
    modes: list[str]
    repeat: int | None
    scale: float

    def scaled(self, table: Table, rows: int | None = None) -> Table:
        """The table's first `rows` rows, or all of them, cut down by the scale."""
        return table.first(max(round((rows or table.rows) * self.scale), TEN_ROWS.rows))
