"""The first users as Arrow rows, and as a file in each format, with no database involved."""

from functools import cache, partial
from pathlib import Path

import pyarrow as pa

from .formats import PARQUET, Format
from .inputs import kept
from .tables import USERS, Table

TEN_USERS = USERS.first(10)
TYPES = {"int": pa.int32(), "date": pa.date32()}


@cache
def rows(users: Table) -> pa.Table:
    def write(file: Path) -> None:
        values = zip(*users.generate(users.rows), strict=True)
        columns = [
            pa.array(column).cast(TYPES.get(kind, pa.string()))
            for column, kind in zip(values, users.types, strict=True)
        ]
        PARQUET.write(pa.table(columns, users.names), file)

    return PARQUET.read(kept(f"generated-{users.name}.{PARQUET.name}", write))


def file(users: Table, form: Format) -> Path:
    return kept(f"generated-{users.name}.{form.name}", partial(form.write, rows(users)))
