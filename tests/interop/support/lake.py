"""Asking a lake for rows and scan figures, and judging its rows by another engine's."""

import json
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from .jobs import run
from .service import Service
from .web import Answer


def parsed(answer: Answer) -> pa.Table:
    return pq.read_table(pa.BufferReader(answer.content()))


@dataclass(frozen=True)
class Lake:
    service: Service
    db: str = "default"

    def get(self, table: str, **options: object) -> Answer:
        return self.service.send(self.service.url(f"/v1/tables/{table}", db=self.db, **options))

    def post(self, sql: str, route: str = "/v1/query", **params: object) -> Answer:
        body = json.dumps({"sql": sql, "params": params}).encode()
        return self.service.send(self.service.url(route, db=self.db), "POST", body)

    def table(self, table: str, **options: object) -> pa.Table:
        return parsed(self.get(table, **options))

    def query(self, sql: str, **params: object) -> pa.Table:
        return parsed(self.post(sql, **params))

    def job(self, **export: object) -> dict[str, Any]:
        return run(self.service, {"export": {"db": self.db} | export}).json()

    def scan(self, **export: object) -> dict[str, int]:
        return self.job(**export)["scan"]

    def estimate(self, table: str, **options: object) -> dict[str, int]:
        return self.get(f"{table}/schema", **options).json()["scan"]


def family(type: pa.DataType) -> str:
    if pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_decimal(type):
        return "number"
    if pa.types.is_timestamp(type):
        return "instant" if type.tz else "timestamp"
    return str(type).removeprefix("large_").removesuffix("_view")


def assert_equal(ours: pa.Table, theirs: pa.Table, ordered: bool = False) -> None:
    """Engines give a count or a sum different widths, and add floats in different orders."""
    assert ours.column_names == theirs.column_names
    assert list(map(family, ours.schema.types)) == list(map(family, theirs.schema.types))
    assert ours.num_rows == theirs.num_rows
    # pyarrow cannot sort a view.
    types = (pa.string() if family(type) == "string" else type for type in theirs.schema.types)
    schema = pa.schema(zip(theirs.column_names, types, strict=True))
    ours, theirs = ours.cast(schema), theirs.cast(schema)
    if not ordered:
        floats_last = sorted(theirs.schema, key=lambda field: pa.types.is_floating(field.type))
        keys = [(field.name, "ascending") for field in floats_last]
        ours, theirs = ours.sort_by(keys), theirs.sort_by(keys)
    for name in theirs.column_names:
        if not ours[name].equals(theirs[name]):
            expected = theirs[name].to_pylist()
            if pa.types.is_floating(theirs[name].type):
                expected = pytest.approx(expected, rel=1e-9, nan_ok=True)
            assert ours[name].to_pylist() == expected, name
