"""What the command line chose to run."""

from dataclasses import dataclass, field
from pathlib import Path

from .server import Server
from .tables import TEN_ROWS, Table

PARQWAY = "parqway"
PARTS = ["export", "import", "jobs", "latency", "convert", "features", "parallel", "lake"]
MODES = [REPLAYED, SINK, TENFOLD, DIRECT] = ["replayed", "sink", "tenfold", "direct"]
TEN_ROW_ROUNDS = 3


@dataclass(frozen=True)
class Plan:
    database_url: str = field(repr=False)
    binary: Path
    clients: list[str]
    modes: list[str]
    repeat: int | None
    scale: float

    @property
    def server(self) -> Server:
        return Server.parse(self.database_url)

    def rounds(self, table: Table, default: int) -> int:
        """Ten rows always get several, because a first request is mostly the cost of warming up."""
        chosen = self.repeat or default
        return max(chosen, TEN_ROW_ROUNDS) if table.rows <= TEN_ROWS.rows else chosen

    def scaled(self, table: Table, rows: int | None = None) -> Table:
        """The table's first `rows` rows, or all of them, cut down by the scale."""
        return table.first(max(round((rows or table.rows) * self.scale), TEN_ROWS.rows))
