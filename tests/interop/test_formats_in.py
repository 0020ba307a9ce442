"""The CSV, JSON and Arrow that other libraries write load and convert with the right values."""

from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pandas
import polars
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from support.loaded import from_sql
from support.samples import COMMON, NESTED, SAMPLES, table
from support.values import assert_same

# Text carries no types, so these are the ones that its values must be taken for.
PLAIN = table(
    flag=(pa.bool_(), True, False),
    count=(pa.int64(), -(10**15) + 1, 0),
    ratio=(pa.float64(), 0.30000000000000004, -1.5e300),
    words=(pa.string(), 'Grüße, "世界"😀\r\n\\ ', "=1+2"),
    code=(pa.string(), "007", "12"),
    day=(pa.date32(), date(1900, 1, 1), date(2024, 2, 29)),
    created=(pa.timestamp("us"), datetime(1969, 12, 31), datetime(2024, 2, 29, 16, 3, 3, 123456)),
    instant=(
        pa.timestamp("us", "UTC"),
        datetime(1969, 12, 31, 23, 59, 59, 999999, UTC),
        datetime(2024, 3, 1, tzinfo=UTC),
    ),
)

RECORDS = table(
    numbers=(pa.list_(pa.int64()), [2**63 - 1, None], []),
    lines=(
        pa.list_(pa.struct({"sku": pa.string(), "to": pa.struct({"ok": pa.bool_()})})),
        [{"sku": 'a "b"\n世界', "to": {"ok": True}}, None],
        [{"sku": "", "to": None}, {"sku": None, "to": {"ok": None}}],
    ),
)


def frame(sample):
    return sample.to_pandas(types_mapper=pandas.ArrowDtype)


def duckdb_copy(options):
    def write(sample, file):
        with duckdb.connect() as connection:
            connection.register("sample", sample)
            connection.execute(
                f"SET TimeZone = 'Asia/Kolkata'; COPY sample TO '{file}' ({options})"
            )

    return write


CSV_WRITERS = {
    "pyarrow": pyarrow.csv.write_csv,
    "polars": lambda sample, file: polars.from_arrow(sample).write_csv(file),
    "polars-european": lambda sample, file: polars.from_arrow(sample).write_csv(
        file, separator=";", decimal_comma=True, include_bom=True, line_terminator="\r\n"
    ),
    "duckdb": duckdb_copy("FORMAT csv"),
    "duckdb-tabs": duckdb_copy("FORMAT csv, DELIMITER '\t', NULLSTR '\\N'"),
    "pandas": lambda sample, file: frame(sample).to_csv(file, index=False),
    "pandas-utf16": lambda sample, file: frame(sample).to_csv(
        file, index=False, sep="\t", encoding="utf-16"
    ),
}
JSON_WRITERS = {
    "polars-lines": lambda sample, file: polars.from_arrow(sample).write_ndjson(file),
    "polars-array": lambda sample, file: polars.from_arrow(sample).write_json(file),
    "duckdb-lines": duckdb_copy("FORMAT json"),
    "duckdb-array": duckdb_copy("FORMAT json, ARRAY true"),
}
TEXT_WRITERS = {f"csv-{name}": write for name, write in CSV_WRITERS.items()} | {
    f"json-{name}": write for name, write in JSON_WRITERS.items()
}


def pyarrow_ipc(open_writer, **options):
    def write(sample, file):
        with open_writer(file, sample.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
            writer.write_table(sample, max_chunksize=2)

    return write


ARROW_WRITERS = {
    "pyarrow-stream": pyarrow_ipc(pa.ipc.new_stream),
    "pyarrow-stream-lz4": pyarrow_ipc(pa.ipc.new_stream, compression="lz4"),
    "pyarrow-file-zstd": pyarrow_ipc(pa.ipc.new_file, compression="zstd"),
    "pandas-feather": lambda sample, file: frame(sample).to_feather(file),
    "polars-file": lambda sample, file: polars.from_arrow(sample).write_ipc(file),
    "polars-stream-zstd": lambda sample, file: polars.from_arrow(sample).write_ipc_stream(
        file, compression="zstd"
    ),
    "duckdb": lambda sample, file: pyarrow_ipc(pa.ipc.new_stream)(
        duckdb.from_arrow(sample).to_arrow_table(), file
    ),
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "upload"


@pytest.fixture
def assert_taken(service, loader, file):
    """The file both loads and converts to these values."""

    def check(expected, **options):
        converted = pq.read_table(service.convert(file, **options)).to_pydict()
        for field in expected.schema:
            if not pa.types.is_nested(field.type):
                converted[field.name] = [from_sql(v, field.type) for v in converted[field.name]]
        assert_same(converted, expected.to_pydict())
        loader.assert_loads(file, expected, **options)

    return check


@pytest.mark.parametrize("writer", TEXT_WRITERS)
def test_text_of_each_writer(assert_taken, file, writer):
    TEXT_WRITERS[writer](PLAIN, file)
    assert_taken(PLAIN)


@pytest.mark.parametrize("options", [{"lines": True}, {"indent": 2}], ids=["lines", "array"])
def test_json_from_pandas(assert_taken, file, options):
    # It cuts floats short, and writes a date as its midnight.
    sample = PLAIN.drop_columns(["ratio", "day"])
    frame(sample).to_json(file, orient="records", date_format="iso", date_unit="us", **options)
    assert_taken(sample)


@pytest.mark.parametrize("writer", ["pyarrow", "polars", "duckdb"])
def test_csv_keeps_decimals_exact_and_empty_text_apart_from_null(assert_taken, file, writer):
    sample = table(
        price=(pa.decimal128(9, 2), Decimal("-9999999.99"), Decimal("12.30")),
        total=(pa.decimal128(38, 4), Decimal("9" * 24 + ".9999"), Decimal("-0.0001")),
        words=(pa.string(), "", "x"),
    )
    CSV_WRITERS[writer](sample, file)
    assert_taken(sample)


@pytest.mark.parametrize("writer", JSON_WRITERS)
def test_nested_json(assert_taken, file, writer):
    JSON_WRITERS[writer](RECORDS, file)
    assert_taken(RECORDS)


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
@pytest.mark.parametrize("writer", ARROW_WRITERS)
def test_arrow_of_each_writer(assert_taken, file, writer, sample):
    ARROW_WRITERS[writer](sample, file)
    assert_taken(sample)


LONG = "longer than twelve bytes"
CODES = pa.dictionary(pa.int8(), pa.string())
LAYOUTS = {
    "dictionary": pa.array(["a", "b", None], CODES),
    "dictionary_of_numbers": pa.array([7, None, 7]).dictionary_encode(null_encoding="encode"),
    "run_ends": pa.RunEndEncodedArray.from_arrays([2, 3], ["a", None]),
    "large_string": pa.array([LONG, "", None], pa.large_string()),
    "string_view": pa.array([LONG, "", None], pa.string_view()),
    "binary_view": pa.array([LONG.encode(), b"", None], pa.binary_view()),
    "date64": pa.array([date(1969, 12, 31), date(2024, 2, 29), None], pa.date64()),
    "decimal32": pa.array([Decimal("-1.25"), Decimal("0.00"), None], pa.decimal32(5, 2)),
    "decimal256": pa.array([Decimal("-1.25"), Decimal("0.00"), None], pa.decimal256(20, 2)),
    "large_list": pa.array([[LONG, None], [], None], pa.large_list(pa.string_view())),
    "list_view": pa.ListViewArray.from_arrays([1, 0, 0], [2, 3, 0], [1, 2, None]),
    "fixed_size_list": pa.array([[1, None], None, [3, 4]], pa.list_(pa.int32(), 2)),
    "list_of_dictionary": pa.array([["a", None, "a"], [], None], pa.list_(CODES)),
    "struct_of_dictionary": pa.array([{"a": "x"}, {"a": None}, None], pa.struct({"a": CODES})),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_arrow_layout_gives_its_values(assert_taken, file, layout):
    ARROW_WRITERS["pyarrow-stream-lz4"](pa.table({layout: LAYOUTS[layout]}), file)
    assert_taken(pa.table({layout: LAYOUTS[layout].to_pylist()}))


@pytest.mark.parametrize("deltas", [False, True], ids=["replaced", "extended"])
def test_a_dictionary_may_change_between_batches(assert_taken, file, deltas):
    batches = [["a", "b"], ["a", "b", "c"], ["z", "a"]]
    column = pa.chunked_array([pa.array(batch).dictionary_encode() for batch in batches])
    sample = pa.table({"code": column})
    pyarrow_ipc(pa.ipc.new_stream, emit_dictionary_deltas=deltas)(sample, file)
    assert_taken(sample)


def test_categories_from_polars_and_pandas(assert_taken, file):
    sample = COMMON.select(["id", "words"])
    polars.from_arrow(sample).cast({"words": polars.Categorical}).write_ipc(file)
    assert_taken(sample)
    sample.to_pandas().astype({"words": "category"}).to_feather(file)
    assert_taken(sample)


def test_an_unnamed_index_in_feather_is_skipped(assert_taken, file):
    sample = COMMON.select(["id", "words"])
    sample.to_pandas().set_axis([7, 3, 5]).to_feather(file)
    assert_taken(sample)


def test_nested_arrow_comes_back_whole_from_its_tables(service, loader, file):
    ARROW_WRITERS["pyarrow-file-zstd"](NESTED, file)
    embedded = pq.read_table(service.export(loader.load_tables(file), embed="*"))
    assert_same(embedded.to_pydict(), NESTED.to_pydict())
