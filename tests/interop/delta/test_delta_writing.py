"""The deltalake package reads the Delta tables that parqway writes."""

import json

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from deltalake import DeltaTable, write_deltalake
from support import flights
from support.columns import Column, exported
from support.delta import NESTED, by_pyarrow, columns, files, numbered, rows, theirs, write
from support.jobs import SALES, SALES_ROWS
from support.lake import Lake, assert_equal
from support.service import running
from support.tables import EVERY_TYPE
from support.values import assert_same


class TestWriting:
    def test_create_and_append_are_a_version_each(self, lake, table, sales):
        for version, mode in enumerate(["create", "append"]):
            done = write(lake, table, mode, {"table": sales}).json()
            assert done["path"] == f"{table.name}/_delta_log/{version:020}.json"
            assert done["rows"] == len(SALES_ROWS)
        assert rows(theirs(table, 0)) == SALES_ROWS
        twice = [row for row in SALES_ROWS for _ in range(2)]
        assert rows(theirs(table)) == rows(by_pyarrow(table)) == twice

    def test_partitions_with_odd_values(self, lake, table, sales):
        write(lake, table, "create", {"table": sales}, partition_by=["region", "year"]).json()
        assert DeltaTable(table).metadata().partition_columns == ["region", "year"]
        assert rows(theirs(table)) == rows(by_pyarrow(table)) == SALES_ROWS
        assert rows(lake.table(table.name)) == SALES_ROWS

    def test_flights_go_from_the_lake_into_a_table(self, lake, table, winter):
        source = table.with_name(f"{table.name}_source")
        flights.write_months(winter, source, "parquet")
        export = {"db": "lake", "sql": f"SELECT * FROM {source.name} WHERE dep_delay > 0"}
        write(lake, table, "create", export, partition_by=["year", "month"]).json()
        late = winter.filter(pc.field("dep_delay") > 0)
        assert_equal(by_pyarrow(table).select(late.column_names), late)

    @pytest.mark.parametrize("partitions", [[], ["year"]], ids=["plain", "partitioned"])
    def test_no_rows_make_a_table_that_takes_more(self, lake, table, sales, partitions):
        nothing, to = {"table": sales, "filter": "id:lt:0"}, {"partition_by": partitions or None}
        write(lake, table, "create", nothing, **to).json()
        for empty in (by_pyarrow(table), lake.table(table.name)):
            assert (empty.column_names, empty.num_rows) == (list(SALES), 0)
        write(lake, table, "append", nothing).json()
        write(lake, table, "append", {"table": sales}).json()
        assert rows(theirs(table)) == SALES_ROWS

    def test_every_type(self, lake, table, sqlite):
        # Without column mapping, Delta allows no brackets or commas in a name.
        named = {f"{c.family}_{n}" if n else "id": c for n, c in enumerate(EVERY_TYPE.values())}
        source = sqlite.create(named)
        write(lake, table, "create", {"table": source}).json()
        write(lake, table, "append", {"table": source}).json()
        assert_same(columns(theirs(table, 0)), exported(named))
        assert_same(columns(by_pyarrow(table, 0)), exported(named))
        assert theirs(table).num_rows == 2 * len(named["id"].values)

    def test_seventh_digits_and_offsets_come_back(self, lake, table, sqlite):
        types = {"id": "id", "clock": "datetime2(7)", "signed": "datetimeoffset(7)"}
        source = sqlite.create({name: EVERY_TYPE[type] for name, type in types.items()})
        write(lake, table, "create", {"table": source}).json()
        original = lake.service.export(source, format="csv").read_bytes()
        assert lake.get(table.name, format="csv").content() == original

    def test_nested_types(self, lake, table):
        source = table.with_name(f"{table.name}_source")
        write_deltalake(source, NESTED)
        write(lake, table, "create", {"db": "lake", "table": source.name}).json()
        write(lake, source, "append", {"db": "lake", "table": table.name}).json()
        assert_same(columns(theirs(table)), NESTED.to_pydict())
        assert rows(theirs(source)) == rows(pa.concat_tables([NESTED, NESTED]))

    def test_an_append_follows_the_partitions_that_deltalake_made(self, lake, table, sales):
        types = {"year": pa.int32(), "id": pa.int32()}
        types |= dict.fromkeys(["extra", "note", "region"], pa.string())
        first = {"id": -1, "region": "a/b", "year": 2023, "note": "theirs", "extra": "kept"}
        write_deltalake(
            table, pa.Table.from_pylist([first], pa.schema(types)), partition_by="region"
        )
        write(lake, table, "append", {"table": sales}).json()
        expected = [first, *(row | {"extra": None} for row in SALES_ROWS)]
        assert rows(theirs(table)) == rows(lake.table(table.name)) == expected
        assert len(DeltaTable(table).file_uris(file_pruning_predicate="region = 'a/b'")) == 2

    def test_deltalake_changes_our_table(self, lake, table, sales):
        write(lake, table, "create", {"table": sales}, partition_by=["region"]).json()
        more = {"id": 99, "region": "100%", "year": 2025, "note": "theirs"}
        write_deltalake(table, pa.Table.from_pylist([more]), mode="append")
        delta = DeltaTable(table)
        delta.delete("year = 2023")
        delta.optimize.compact()
        delta.create_checkpoint()
        delta.vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
        write(lake, table, "append", {"table": sales, "filter": "year:eq:2023"}).json()
        assert rows(theirs(table)) == rows(lake.table(table.name)) == [*SALES_ROWS, more]

    def test_statistics_skip_files_and_lose_no_row(self, lake, table, sqlite):
        values = {
            "id": Column("bigint", [1, 2, 2**53 + 1, 2**63 - 1]),
            "word": Column("nvarchar(max)", ["a" * 99 + "b", None, "z" * 99, "😀" * 40]),
            "price": Column("decimal(9,2)", ["-0.01", "0.10", None, "9999999.99"]),
            "huge": Column("decimal(38,2)", ["0.01", "9" * 20 + ".01", "9" * 36 + ".99", None]),
            "ratio": Column("real", [0.10000000149011612, None, -1.5, 16777216.0]),
            "day": Column("date", ["0001-01-01", "1969-12-31", "9999-12-31", None]),
            "clock": Column(
                "datetime2(6)",
                ["1969-12-31 23:59:59.999999", "2024-02-29 13:45:30.123456", None, "2025-01-01"],
            ),
            "signed": Column(
                "datetimeoffset(6)", ["2024-02-29 13:45:30.000999+05:30", *[None] * 3]
            ),
            "flag": Column("bit", [0, 1, None, 1]),
        }
        source, expected = sqlite.create(values), exported(values)
        for row, id in enumerate(expected["id"]):
            export = {"table": source, "filter": f"id:eq:{id}"}
            write(lake, table, "append" if row else "create", export).json()

        dataset = DeltaTable(table).to_pyarrow_dataset()
        assert len(list(dataset.get_fragments(pc.field("id") == 2))) == 1
        for name, column in expected.items():
            for value in column:
                ids = [id for id, own in zip(expected["id"], column, strict=True) if own == value]
                scalar = pa.scalar(value, dataset.schema.field(name).type)
                test = pc.field(name).is_null() if value is None else pc.field(name) == scalar
                assert columns(dataset.to_table(["id"], filter=test))["id"] == ids, (name, value)
                literal = value if isinstance(value, bool) else f"'{value}'"
                where = f"{name} IS NULL" if value is None else f"{name} = {literal}"
                assert columns(theirs(table, where=where))["id"] == ids, where

    @pytest.mark.parametrize(
        ("mode", "sql", "to", "code"),
        [
            ("create", "SELECT 2 AS id", {}, "file_exists"),
            ("append", "SELECT 'two' AS id", {}, "column_mismatch"),
            ("append", "SELECT 2 AS id, 3 AS extra", {}, "column_mismatch"),
            ("append", "SELECT 'b' AS kind", {}, "column_mismatch"),
            ("append", "SELECT 2 AS id, 'b' AS kind", {"partition_by": "id"}, "invalid_option"),
            ("append", "SELECT 2 AS id UNION ALL SELECT NULL", {}, "invalid_value"),
        ],
        ids=["exists", "type", "extra column", "missing column", "partitions", "null"],
    )
    def test_a_mismatch_is_refused_and_leaves_no_file(self, lake, table, mode, sql, to, code):
        schema = pa.schema([pa.field("id", pa.int64(), nullable=False), ("kind", pa.string())])
        write_deltalake(table, pa.table([[1], ["a"]], schema=schema))
        before = files(table)
        assert json.loads(write(lake, table, mode, {"sql": sql}, **to).body).get("code") == code
        assert files(table) == before

    def test_a_number_does_not_go_into_a_narrower_column(self, lake, table, sqlite):
        write_deltalake(table, pa.table({"id": pa.array([1], pa.int8())}))
        before, source = files(table), sqlite.create({"id": Column("smallint", [500])})
        assert write(lake, table, "append", {"table": source}).status == 422
        assert files(table) == before

    @pytest.mark.parametrize("feature", ["columnMapping", "constraint"])
    def test_a_table_whose_rules_are_not_kept_is_refused(self, lake, table, feature):
        mapping = {"delta.columnMapping.mode": "name"} if feature == "columnMapping" else None
        write_deltalake(table, numbered(1), configuration=mapping)
        if feature == "constraint":
            DeltaTable(table).alter.add_constraint({"positive": "id > 0"})
        before = files(table)
        problem = write(lake, table, "append", {"sql": "SELECT -1 AS id"}).json(415)
        assert feature.lower() in problem["detail"].lower()
        assert files(table) == before

    def test_an_append_needs_a_table(self, lake, table, sales):
        assert write(lake, table, "append", {"table": sales}).status in (400, 404)
        assert files(table) == []

    def test_a_late_failure_commits_nothing(self, lake, table, sqlite):
        export = {"sql": sqlite.failing_select(50_000), "row_group_rows": 5000}
        failed = write(lake, table, "create", export, max_file_bytes=100_000)
        assert failed.json(400)["code"] == "sql_error"
        assert files(table) == []


@pytest.mark.parametrize("kind", ["azure", "s3"])
def test_a_table_in_a_cloud_store_is_written_and_read(
    request, kind, sqlite, sales, table, tmp_path
):
    store, prefix = request.getfixturevalue(kind), f"lake/{table.name}/"
    config = f"{store.config('lake')}[databases.lake]\nstore = 'lake'"
    with running(sqlite.url, tmp_path, config) as service:
        lake, old, new = Lake(service, "lake"), "id:lt:20", "id:gte:20"
        write(lake, table, "create", {"table": sales, "filter": old}, partition_by="region").json()
        write(lake, table, "append", {"table": sales, "filter": new}).json()
        assert rows(lake.table(table.name)) == SALES_ROWS
        assert rows(lake.table(f"{table.name}@v0")) == SALES_ROWS[:20]
    for key in store.keys(prefix):
        copy = table / key.removeprefix(prefix)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(store.read(key))
    assert rows(theirs(table)) == SALES_ROWS
