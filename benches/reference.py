"""A table as an independent client reads it, to judge files and loaded tables by."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from . import database
from .measure import Failure, timed
from .server import Server
from .tables import Table


def canonical_type(kind: pa.DataType) -> pa.DataType:
    """Arrow has several layouts for text and for decimals. No other difference is forgiven."""
    if pa.types.is_string(kind) or pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.decimal128(kind.precision, kind.scale) if pa.types.is_decimal(kind) else kind


def canonical(rows: pa.Table) -> pa.Table:
    return rows.cast(pa.schema((each.name, canonical_type(each.type)) for each in rows.schema))


def in_order(rows: pa.Table) -> pa.Table:
    return rows.sort_by([(name, "ascending") for name in rows.column_names])


@dataclass(frozen=True)
class Reference:
    server: Server
    table: Table

    @cached_property
    def rows(self) -> pa.Table:
        with database.connected(self.server) as cursor:
            rows = cursor.execute(self.table.scan).arrow()
        for at, kind in enumerate(self.table.types):
            if kind == "uniqueidentifier":  # ODBC spells them in upper case.
                rows = rows.set_column(at, rows.field(at), pc.ascii_lower(rows[at]))
        return rows

    @cached_property
    def encoded(self) -> tuple[float, int]:
        """The seconds and bytes that pyarrow takes to encode the rows, with its defaults."""
        rows, counter = self.rows, pa.MockOutputStream()
        return timed(lambda: pq.write_table(rows, counter))[0], counter.size()

    def check(self, rows: pa.Table) -> None:
        """Fails unless these are the same columns, types and rows, in any order of rows."""
        found, wanted = canonical(rows), canonical(self.rows)
        if found.schema != wanted.schema:
            raise Failure(f"its columns are\n{found.schema}\nand should be\n{wanted.schema}")
        expect_values(found, wanted)


def expect_values(found: pa.Table, wanted: pa.Table) -> None:
    """Fails unless these are the same rows, in any order, and in any types that hold them."""
    expect_rows("it", len(found), len(wanted))
    try:
        found = found.cast(wanted.schema)
    except (ValueError, pa.ArrowException) as error:
        raise Failure(f"its columns differ from the source's: {error}") from None
    if found != wanted:
        found, wanted = in_order(found), in_order(wanted)
        if wrong := [name for name in found.column_names if found[name] != wanted[name]]:
            raise Failure(f"its values differ from the source's in {', '.join(wrong)}")


def expect_rows(where: str, found: object, wanted: int) -> None:
    if found != wanted:
        raise Failure(f"{where} has {found} rows, and should have {wanted}")
