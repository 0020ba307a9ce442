"""parqway reads the Delta tables that the deltalake package writes, and that package reads ours."""

import json
import secrets
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from support import flights
from support.columns import Column, exported
from support.delta_log import Log, array, field, protocol, record, remove
from support.jobs import REGIONS, SALES, SALES_ROWS, by_id, run
from support.lake import Lake, assert_equal
from support.service import running
from support.tables import EVERY_TYPE
from support.values import assert_same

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


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("delta")


@pytest.fixture(scope="module")
def lake(root, sqlite, tmp_path_factory):
    config = f"[stores.lake]\nfolder = '{root}'\n[databases.lake]\nstore = 'lake'"
    with running(sqlite.url, tmp_path_factory.mktemp("service"), config) as service:
        yield Lake(service, "lake")


@pytest.fixture
def table(root):
    """The folder of a table that is not there yet."""
    return root / f"t{secrets.token_hex(4)}"


@pytest.fixture(scope="module")
def sales(sqlite):
    return sqlite.create(SALES)


@pytest.fixture(scope="module")
def winter():
    return flights.read("flights").filter((pc.field("month") <= 3) & (pc.field("day") <= 5))


def theirs(table, version=None, where="true"):
    """By deltalake's own engine, which knows deletion vectors and column mapping."""
    engine = QueryBuilder().register("t", DeltaTable(table, version))
    return pa.table(engine.execute(f"SELECT * FROM t WHERE {where}").read_all())


def by_pyarrow(table, version=None):
    """deltalake lists the files, and pyarrow reads them."""
    return DeltaTable(table, version).to_pyarrow_dataset().to_table()


def rows(found):
    return sorted(found.to_pylist(), key=lambda row: row["id"])


def columns(found):
    return {name: [row[name] for row in rows(found)] for name in found.column_names}


def write(lake, table, mode, export, **to):
    to = {"store": "lake", "path": table.name, "delta_table": mode} | to
    return run(lake.service, {"export": export, "to": to})


def files(table):
    return sorted(file for file in table.rglob("*") if file.is_file())


def numbered(*ids):
    return pa.table({"id": pa.array(ids, pa.int64())})


class TestReading:
    def test_every_version_of_flights_that_were_changed_in_every_way(self, lake, table, winter):
        write_deltalake(table, winter.filter(pc.field("month") < 3), partition_by=["year", "month"])
        write_deltalake(table, winter.filter(pc.field("month") == 3), mode="append")
        delta = DeltaTable(table)
        delta.delete("dep_time IS NULL OR carrier = 'UA'")
        delta.update({"dep_delay": "0"}, predicate="dep_delay < 0 AND month = 2")
        changes = winter.filter((pc.field("month") == 1) & (pc.field("dest") == "SFO"))
        same = " AND ".join(f"t.{c} = s.{c}" for c in ("month", "day", "carrier", "flight"))
        merge = delta.merge(changes, same, source_alias="s", target_alias="t")
        merge.when_matched_update({"dest": "'OAK'"}).when_not_matched_insert_all().execute()
        delta.restore(2)

        assert delta.version() == 5
        for version in range(6):
            assert_equal(lake.table(f"{table.name}@v{version}"), theirs(table, version))
        assert_equal(lake.table(table.name), theirs(table, 2))
        merged = lake.query(f"SELECT * FROM [{table.name}@v4] WHERE dest IN ('OAK', 'SFO')")
        assert_equal(merged, theirs(table, 4, "dest IN ('OAK', 'SFO')"))

    def test_one_month_reads_one_partition(self, lake, table, winter):
        write_deltalake(table, winter, partition_by=["year", "month"])
        done = lake.job(table=table.name, filter="month:eq:2")
        assert done["rows"] == winter.filter(pc.field("month") == 2).num_rows
        assert (done["scan"]["files_scanned"], done["scan"]["files_skipped"]) == (1, 2)

    def test_a_version_that_is_not_there_is_refused(self, lake, table):
        write_deltalake(table, numbered(1))
        answer = lake.get(f"{table.name}@v7")
        assert answer.status in (400, 404)
        assert "7" in json.loads(answer.body)["detail"].replace(table.name, "")

    def test_a_checkpoint_stands_for_the_commits_before_it(self, lake, table):
        for id in range(4):
            write_deltalake(table, numbered(id), mode="append")
        DeltaTable(table).delete("id = 1")
        DeltaTable(table).create_checkpoint()
        write_deltalake(table, numbered(4), mode="append")
        for version in range(4):
            (table / f"_delta_log/{version:020}.json").unlink()
        assert columns(lake.table(table.name)) == {"id": [0, 2, 3, 4]}
        assert columns(lake.table(f"{table.name}@v4")) == {"id": [0, 2, 3]}

    def test_files_that_were_compacted_count_once(self, lake, table):
        for id in range(3):
            write_deltalake(table, numbered(id), mode="append")
        DeltaTable(table).optimize.compact()
        assert columns(lake.table(table.name)) == {"id": [0, 1, 2]}

    @pytest.mark.parametrize("written", [TYPES, NESTED], ids=["flat", "nested"])
    def test_types(self, lake, table, written):
        write_deltalake(table, written)
        assert_same(columns(lake.table(table.name)), written.to_pydict())
        assert_same(columns(lake.query(f"SELECT * FROM {table.name}")), written.to_pydict())

    def test_each_version_has_its_own_schema(self, lake, table):
        write_deltalake(table, pa.table({"id": [1], "at": [{"x": 1}]}))
        wider = pa.table({"note": ["new"], "id": [2], "at": [{"y": "b", "x": 2}]})
        write_deltalake(table, wider, mode="append", schema_mode="merge")
        other = pa.table({"id": ["three"]})
        write_deltalake(table, other, mode="overwrite", schema_mode="overwrite")
        assert rows(lake.table(f"{table.name}@v0")) == [{"id": 1, "at": {"x": 1}}]
        assert rows(lake.table(f"{table.name}@v1")) == [
            {"id": 1, "at": {"x": 1, "y": None}, "note": None},
            {"id": 2, "at": {"x": 2, "y": "b"}, "note": "new"},
        ]
        assert columns(lake.table(f"{table.name}@v1", filter="note:null"))["id"] == [1]
        assert rows(lake.table(table.name)) == [{"id": "three"}]

    def test_odd_partition_values(self, lake, table):
        write_deltalake(table, pa.Table.from_pylist(SALES_ROWS), partition_by=["region", "year"])
        assert by_id(lake.table(table.name)) == SALES_ROWS
        for region in REGIONS:
            filter = "region:null" if region is None else f"region:eq:{region}"
            expected = [row for row in SALES_ROWS if row["region"] == region]
            assert by_id(lake.table(table.name, filter=filter)) == expected

    @pytest.mark.parametrize("name", ["flag", "byte", "huge", "day", "clock", "instant"])
    def test_a_partition_keeps_its_type(self, lake, table, name):
        written = TYPES.select([name, "id"])
        write_deltalake(table, written, partition_by=[name])
        assert_same(columns(lake.table(table.name)), written.to_pydict())

    def test_a_widened_type_is_read_from_narrower_files(self, lake, table):
        log, widening = Log(table), {"enableTypeWidening": "true"}
        narrow = pa.table({"id": pa.array([1], pa.int32()), "price": [Decimal("1.5")]})
        before = log.metadata(field("id", "integer"), field("price", "decimal(2,1)"), **widening)
        log.commit(protocol("typeWidening"), before, log.add(narrow))
        wide = pa.table({"id": [2**40], "price": [Decimal("100.25")]})
        after = log.metadata(field("id", "long"), field("price", "decimal(5,2)"), **widening)
        log.commit(after, log.add(wide))
        expected = {"id": [1, 2**40], "price": [Decimal("1.50"), Decimal("100.25")]}
        assert_same(columns(lake.table(table.name)), expected)
        assert columns(lake.table(table.name, filter="price:eq:1.50"))["id"] == [1]


class TestDeletionVectors:
    @pytest.mark.parametrize("inline", [False, True], ids=["file", "inline"])
    def test_each_version_leaves_out_its_own_rows(self, lake, table, inline):
        log = Log(table)
        whole, other = log.add(numbered(*range(10))), log.add(numbered(10, 11))
        log.commit(protocol("deletionVectors"), log.metadata(field("id", "long")), whole, other)
        first, second = (log.without(whole, ids, inline) for ids in ([0, 4], [0, 4, 5, 9]))
        log.commit(remove(whole), first)
        log.commit(remove(first), second, remove(other), log.without(other, [0, 1], inline))
        for version, gone in enumerate([[], [0, 4], [0, 4, 5, 9, 10, 11]]):
            expected = {"id": [id for id in range(12) if id not in gone]}
            assert columns(theirs(table, version)) == expected
            assert columns(lake.table(f"{table.name}@v{version}")) == expected

    def test_positions_hold_when_row_groups_are_skipped(self, lake, table):
        log, gone = Log(table), [*range(0, 20_000, 2), *range(30_000, 40_001), 65_536, 69_999]
        add = log.without(log.add(numbered(*range(70_000)), row_group_size=10_000), gone)
        log.commit(protocol("deletionVectors"), log.metadata(field("id", "long")), add)
        kept = sorted(set(range(70_000)) - set(gone))
        assert sorted(theirs(table)["id"].to_pylist()) == kept

        assert lake.table(table.name)["id"].to_pylist() == kept
        late = lake.table(table.name, filter="id:gte:65000")
        assert late["id"].to_pylist() == [id for id in kept if id >= 65_000]
        assert lake.table(table.name, limit=12_000)["id"].to_pylist() == kept[:12_000]
        for name, value in {"count(*)": len(kept), "min(id)": 1, "max(id)": 69_998}.items():
            assert lake.query(f"SELECT {name} AS v FROM {table.name}")["v"].to_pylist() == [value]

    def test_a_damaged_vector_is_refused(self, lake, table):
        log = Log(table)
        add = log.without(log.add(numbered(0, 1, 2)), [1])
        log.commit(protocol("deletionVectors"), log.metadata(field("id", "long")), add)
        (vector,) = table.rglob("*.bin")
        content = bytearray(vector.read_bytes())
        content[-6] = 2
        vector.write_bytes(content)
        assert lake.get(table.name).json(400)["code"] == "invalid_file"


@pytest.mark.parametrize("mode", ["name", "id"])
class TestColumnMapping:
    def test_a_column_that_deltalake_drops_and_adds_again_is_new(self, lake, table, mode):
        written = NESTED.append_column("my note", [["old"] * 3]).append_column("k", [["a"] * 3])
        mapping = {"delta.columnMapping.mode": mode}
        write_deltalake(table, written, partition_by=["k"], configuration=mapping)
        DeltaTable(table).alter.drop_columns("my note")
        again = pa.table({"id": [4], "k": ["b"], "my note": ["new"]})
        write_deltalake(table, again, mode="append", schema_mode="merge")

        assert rows(lake.table(f"{table.name}@v0")) == written.to_pylist()
        now = lake.table(table.name)
        assert columns(now)["my note"] == [None, None, None, "new"]
        assert rows(now) == rows(theirs(table))

    def test_renamed_dropped_and_added_columns_and_fields(self, lake, table, mode):
        def stored(id, type):
            # By id, a reader must not need the name.
            name = f"col-{id}" if mode == "name" else f"other-{id}"
            return pa.field(name, type, metadata={"PARQUET:field_id": str(id)})

        def add(kind, id, a, b, inner, values):
            pair = pa.struct([stored(inner[0], pa.int64()), stored(inner[1], pa.string())])
            items = pa.list_(pa.struct([stored(8, pa.int64())]))
            fields = [stored(1, pa.int64()), stored(a, pa.string()), stored(b, pa.string())]
            fields += [stored(4, pair), stored(7, items)]
            cells = [id, *values, (id * 10, values[0]), [(id * 100,)]]
            data = pa.table([[cell] for cell in cells], schema=pa.schema(fields))
            return log.add(data, {"col-9": kind})

        def metadata(a, b, pair, item, partition):
            fields = [field("id", "long", 1), a, b, field("pair", record(*pair), 4)]
            fields += [field("items", array(record(field(item, "long", 8))), 7)]
            settings = {"columnMapping_mode": mode, "columnMapping_maxColumnId": "11"}
            last = field(partition, "string", 9)
            return log.metadata(*fields, last, partitions=(partition,), **settings)

        log = Log(table)
        pair = [field("x", "long", 5), field("y", "string", 6)]
        first = metadata(field("a", "string", 2), field("b", "string", 3), pair, "n", "kind")
        log.commit(protocol("columnMapping"), first, add("old", 1, 2, 3, (5, 6), ["a1", "b1"]))
        # `b` is dropped, `a` takes its name, and a new `a` is added. So too with `y` and `x`.
        pair = [field("y", "long", 5), field("x", "string", 11)]
        second = metadata(field("b", "string", 2), field("a", "string", 10), pair, "m", "sort")
        log.commit(second, add("new", 2, 2, 10, (5, 11), ["b2", "a2"]))

        before = {"id": [1], "a": ["a1"], "b": ["b1"], "pair": [{"x": 10, "y": "a1"}]}
        before |= {"items": [[{"n": 100}]], "kind": ["old"]}
        after = {"id": [1, 2], "b": ["a1", "b2"], "a": [None, "a2"]}
        after |= {"pair": [{"y": 10, "x": None}, {"y": 20, "x": "b2"}]}
        after |= {"items": [[{"m": 100}], [{"m": 200}]], "sort": ["old", "new"]}
        assert (columns(theirs(table, 0)), columns(theirs(table))) == (before, after)
        assert_same(columns(lake.table(f"{table.name}@v0")), before)
        assert_same(columns(lake.table(table.name)), after)
        for where in ("b = 'a1'", "a IS NULL", "sort = 'old'", "pair['y'] = 10"):
            assert columns(lake.query(f"SELECT id FROM {table.name} WHERE {where}")) == {"id": [1]}


class TestRefusals:
    def test_an_unknown_reader_feature_is_named(self, lake, table):
        log = Log(table)
        log.commit(protocol("rowsInVerse"), log.metadata(field("id", "long")), log.add(numbered(1)))
        problem = lake.get(table.name).json(415)
        assert problem["code"] == "unsupported_file"
        assert "rowsInVerse" in problem["detail"]

    @pytest.mark.parametrize(
        "path", ["{file}", "file://{file}", "../{beside}", "a/../../{beside}", "%2E%2E/{beside}"]
    )
    def test_a_file_outside_the_folder_is_not_read(self, lake, table, path):
        log, neighbour = Log(table), Log(table.with_name(f"{table.name}_neighbour"))
        add = neighbour.add(numbered(1))
        file = neighbour.folder / add["add"]["path"]
        add["add"]["path"] = path.format(file=file, beside=file.relative_to(table.parent))
        log.commit(protocol(), log.metadata(field("id", "long")), add)
        assert lake.get(table.name).json(415)["code"] == "unsupported_file"

    def test_a_vector_outside_the_folder_is_not_read(self, lake, table):
        log, neighbour = Log(table), Log(table.with_name(f"{table.name}_neighbour"))
        add = neighbour.without(log.add(numbered(0, 1)), [0])
        (vector,) = neighbour.folder.rglob("*.bin")
        add["add"]["deletionVector"] |= {"storageType": "p", "pathOrInlineDv": vector.as_uri()}
        log.commit(protocol("deletionVectors"), log.metadata(field("id", "long")), add)
        assert lake.get(table.name).json(415)["code"] == "unsupported_file"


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
