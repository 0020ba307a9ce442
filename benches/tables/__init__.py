"""The benchmark's tables. Each is a heap, and gets the same rows on every machine."""

from .headline import HEADLINE, USERS
from .shapes import SHAPES, TEN_ROWS
from .table import Table

__all__ = ["GROUPS", "TABLES", "TEN_ROWS", "USERS", "Table"]

TABLES = {table.name: table for table in (*HEADLINE, *SHAPES)}
GROUPS = {
    group: [table.name for table in tables]
    for group, tables in (("headline", HEADLINE), ("shapes", SHAPES))
}
