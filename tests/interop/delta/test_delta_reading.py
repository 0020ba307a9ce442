"""parqway reads the Delta tables that others write, or says why it cannot."""

import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from deltalake import DeltaTable, write_deltalake
from support.delta import NESTED, TYPES, columns, numbered, rows, theirs
from support.delta_log import Log, array, field, protocol, record, remove
from support.jobs import REGIONS, SALES_ROWS, by_id
from support.lake import assert_equal
from support.values import assert_same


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
