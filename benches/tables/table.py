import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

Row = Sequence[object]


@dataclass(frozen=True)
class Table:
    name: str
    rows: int
    generate: Callable[[int], Iterator[Row]]
    columns: str  # As in CREATE TABLE. Each ends in NULL or NOT NULL.

    @property
    def types(self) -> list[str]:
        return re.findall(r"(\S+?) (?:NOT )?NULL", self.columns)

    @property
    def scan(self) -> str:
        return f"SELECT * FROM {self.name}"

    @property
    def names(self) -> list[str]:
        return re.findall(r"(\w+) \S+ (?:NOT )?NULL", self.columns)

    def first(self, rows: int) -> Self:
        """Its first rows, as a table with a name of its own, so that this one stays loaded."""
        if rows >= self.rows:
            return self
        return replace(
            self,
            name=f"{self.name}_{rows}",
            rows=rows,
            generate=lambda count: islice(self.generate(count), count),
        )
