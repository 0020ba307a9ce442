"""Checks a loaded table against the Arrow data that was sent."""

import json
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from .databases import Database
from .service import Service
from .values import Columns, assert_same


class Loader:
    """Loads files into new tables."""

    def __init__(self, service: Service, database: Database) -> None:
        self.service = service
        self.database = database

    def assert_loads(self, file: Path, expected: pa.Table, **options: object) -> None:
        table = self.database.new_name()
        answer = self.service.load(table, file, mode="create", **options)
        assert answer.json()["rows"] == expected.num_rows
        self.assert_holds(table, expected)

    def load_tables(self, file: Path) -> str:
        """Loads with `nested=tables`, and gives the parent's name."""
        table = self.database.new_name()
        report = self.service.load(table, file, mode="create", nested="tables").json()
        # Tables are dropped in this order, and a child must go before its parent.
        for child in report.get("children", []):
            self.database.tables.insert(0, f"[{child['table'].removeprefix('dbo.')}]")
        return table

    def assert_holds(self, table: str, expected: pa.Table) -> None:
        exported = pq.read_table(self.service.export(table)).to_pydict()
        assert list(exported) == expected.column_names
        actual = {
            field.name: [from_sql(value, field.type) for value in exported[field.name]]
            for field in expected.schema
        }
        assert_same(in_order(actual), in_order(expected.to_pydict()))

    def assert_misfit(self, file: Path, row: int, column: str) -> None:
        table = self.database.new_name()
        problem = self.service.load(table, file, mode="create").json(422)
        assert (problem["code"], problem["row"], problem["column"]) == (
            "invalid_value",
            row,
            column,
        )
        assert not self.service.has_table(table)


def in_order(columns: Columns) -> Columns:
    """A table keeps no order of rows."""
    rows = sorted(zip(*columns.values(), strict=True), key=lambda row: list(map(str, row)))
    return {name: [row[index] for row in rows] for index, name in enumerate(columns)}


def from_sql(value: Any, sent: pa.DataType) -> Any:
    """An exported value as pyarrow gives the type that was sent, where SQL has no such type."""
    if value is None:
        return None
    if types.is_nested(sent):
        return from_json(json.loads(value, parse_float=Decimal), sent)
    if types.is_uint64(sent):
        return int(value)
    if types.is_time(sent):
        return time.fromisoformat(value)
    return UUID(value) if sent == pa.uuid() else value


def from_json(value: Any, sent: pa.DataType) -> Any:
    if value is None:
        return None
    if types.is_struct(sent):
        return {name: from_json(member, sent.field(name).type) for name, member in value.items()}
    if types.is_map(sent):
        has_text_keys = types.is_string(sent.key_type)
        pairs = value.items() if has_text_keys else [(pair["key"], pair["value"]) for pair in value]
        return [(from_json(k, sent.key_type), from_json(v, sent.item_type)) for k, v in pairs]
    if types.is_nested(sent):
        assert isinstance(value, list)
        return [from_json(element, sent.value_type) for element in value]
    if types.is_binary(sent):
        assert value.startswith("0x")
        return bytes.fromhex(value[2:])
    if types.is_decimal(sent) or types.is_floating(sent):
        assert isinstance(value, int | Decimal)
        return Decimal(value) if types.is_decimal(sent) else float(value)
    if types.is_temporal(sent):
        parser = date if types.is_date(sent) else time if types.is_time(sent) else datetime
        return parser.fromisoformat(value)
    return value
