"""Sample rows for Delta tables, and the ways that tests write and read those."""

from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder
from support.jobs import run
from support.lake import Lake

TYPES = pa.table(
    {
        "id": [1, 2, 3],
        "flag": [True, False, None],
        "byte": pa.array([-128, 127, None], pa.int8()),
        "short": pa.array([-(2**15), 2**15 - 1, None], pa.int16()),
        "integer": pa.array([-(2**31), 2**31 - 1, None], pa.int32()),
        "long": [-(2**63), 2**63 - 1, None],
        "single": pa.array([0.1, float("inf"), None], pa.float32()),
        "double": [float("nan"), -1e308, None],
        "price": pa.array([Decimal("-0.01"), Decimal("12.30"), None], pa.decimal128(9, 2)),
        "huge": pa.array([Decimal("9" * 38), Decimal(-1), None], pa.decimal128(38, 0)),
        "text": ["", "世界😀", None],
        "bytes": [b"", b"\x00\xff", None],
        "day": [date.min, date.max, None],
        "clock": [datetime.min, datetime.max, None],
        "instant": [
            datetime(1969, 12, 31, 23, 59, 59, 999999, UTC),
            datetime(2024, 2, 29, tzinfo=UTC),
            None,
        ],
    }
)
NESTED = pa.table(
    {
        "id": [1, 2, 3],
        "address": [{"city": "Oslo", "at": {"x": 1.5}}, {"city": None, "at": None}, None],
        "tags": [["a", None], [], None],
        "lines": [[{"sku": "x", "counts": [1, 2]}, None], [{"sku": None, "counts": None}], None],
        "scores": pa.array([[("a", 1), ("b", None)], [], None], pa.map_(pa.string(), pa.int64())),
    }
)


def theirs(table: Path, version: int | None = None, where: str = "true") -> pa.Table:
    """By deltalake's own engine, which knows deletion vectors and column mapping."""
    engine = QueryBuilder().register("t", DeltaTable(table, version))
    return pa.table(engine.execute(f"SELECT * FROM t WHERE {where}").read_all())


def by_pyarrow(table: Path, version: int | None = None) -> pa.Table:
    """deltalake lists the files, and pyarrow reads them."""
    return DeltaTable(table, version).to_pyarrow_dataset().to_table()


def rows(found: pa.Table) -> list[dict[str, Any]]:
    return sorted(found.to_pylist(), key=lambda row: row["id"])


def columns(found: pa.Table) -> dict[str, list[Any]]:
    return {name: [row[name] for row in rows(found)] for name in found.column_names}


def write(lake: Lake, table: Path, mode: str, export: dict[str, Any], **to: Any) -> Any:
    to = {"store": "lake", "path": table.name, "delta_table": mode} | to
    return run(lake.service, {"export": export, "to": to})


def files(table: Path) -> list[Path]:
    return sorted(file for file in table.rglob("*") if file.is_file())


def numbered(*ids: int) -> pa.Table:
    return pa.table({"id": pa.array(ids, pa.int64())})
