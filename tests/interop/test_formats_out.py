"""The CSV, JSON Lines, Arrow and nested Parquet that we write have the right values elsewhere."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pandas
import polars
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
import pytest
from support.columns import Column, exported
from support.readers import Duckdb, Polars, Pyarrow, Spark
from support.samples import NESTED
from support.tables import EVERY_TYPE
from support.values import assert_same

# Each column has a NULL. No reader is told a type, so each must infer the right one.
TABLE = {
    "id": Column("int", [1, 2, 3, 4, 5]),
    "flag": Column("bit", [1, 0, None, 1, 0]),
    "big": Column("bigint", [-(2**63) + 1, 2**63 - 1, None, 0, 2**53 + 1]),
    "ratio": Column("float", [0.1, -1.5e300, None, 2.0, 0.30000000000000004]),
    "price": Column("decimal(9,2)", ["-9999999.99", "0.05", None, "12.30", "0"]),
    'Full, "name"': Column("nvarchar(40)", ['a "b", c', "世界😀\r\nü\\", None, " x; ", "tab\t|"]),
    "day": Column("date", ["2024-02-29", "1969-12-31", None, "1900-01-01", "2200-12-31"]),
    "created": Column("datetime2(6)", ["2024-02-29 16:33:33.123456", *[None] * 4]),
    "signed": Column("datetimeoffset(0)", [*[None] * 4, "2024-03-01 01:00:00+05:30"]),
}
TEMPORAL = {"day": date, "created": datetime, "signed": datetime}


def from_duckdb(read, file):
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        return getattr(connection, read)(file).to_arrow_table()


def from_pandas(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


TEXT_READERS = {
    "csv-pyarrow": lambda file: pyarrow.csv.read_csv(
        file,
        parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
        convert_options=pyarrow.csv.ConvertOptions(strings_can_be_null=True),
    ),
    "csv-polars": lambda file: polars.read_csv(file, try_parse_dates=True).to_arrow(),
    "csv-duckdb": lambda file: from_duckdb("read_csv", str(file)),
    "csv-pandas": lambda file: from_pandas(pandas.read_csv(file, dtype_backend="pyarrow")),
    "jsonl-pyarrow": pyarrow.json.read_json,
    "jsonl-polars": lambda file: polars.read_ndjson(file).to_arrow(),
    "jsonl-duckdb": lambda file: from_duckdb("read_json", str(file)),
    "jsonl-pandas": lambda file: from_pandas(
        pandas.read_json(file, lines=True, dtype_backend="pyarrow", engine="pyarrow")
    ),
}

ARROW_READERS = {
    "pyarrow": lambda file: pa.ipc.open_stream(file).read_all().to_pydict(),
    "polars": lambda file: polars.read_ipc_stream(file).to_dict(as_series=False),
    "duckdb": lambda file: from_duckdb("from_arrow", pa.ipc.open_stream(file)).to_pydict(),
    "pandas": lambda file: from_pandas(
        pa.ipc.open_stream(file).read_pandas(types_mapper=pandas.ArrowDtype)
    ).to_pydict(),
}


def as_temporal(value, kind):
    """A reader may leave a date as text, or give it a time of day."""
    value = datetime.fromisoformat(str(value))
    return value.date() if kind is date else value


@pytest.fixture(scope="module")
def table(database):
    return database.create(TABLE)


@pytest.mark.parametrize("reader", TEXT_READERS)
def test_text_reads_with_inferred_types(service, table, reader):
    file = service.export(table, order="id", format=reader.partition("-")[0])
    read, expected = TEXT_READERS[reader](file).to_pydict(), exported(TABLE)
    # polars leaves the doubled quotes in a header's names.
    read = {name.replace('""', '"'): values for name, values in read.items()}
    for name, kind in TEMPORAL.items():
        read[name] = [value and as_temporal(value, kind) for value in read[name]]
    read["signed"] = [
        value and value.replace(tzinfo=value.tzinfo or UTC) for value in read["signed"]
    ]
    # DuckDB takes JSON's large integers for 128-bit ones, which it hands over as decimals.
    read["big"] = [int(value) if isinstance(value, Decimal) else value for value in read["big"]]
    expected["price"] = [None if value is None else float(value) for value in expected["price"]]
    assert_same(read, expected)


def test_csv_tells_null_from_text_that_looks_like_it(service, database):
    texts = {"id": [1, 2, 3, 4], "text": [None, "", "NULL", "NA"]}
    table = database.create(
        {"id": Column("int", texts["id"]), "text": Column("varchar(4)", texts["text"])}
    )
    file = service.export(table, order="id", format="csv")
    strictly = pyarrow.csv.ConvertOptions(
        strings_can_be_null=True, quoted_strings_can_be_null=False
    )
    assert pyarrow.csv.read_csv(file, convert_options=strictly).to_pydict() == texts
    assert polars.read_csv(file).to_dict(as_series=False) == texts
    assert (
        duckdb.read_csv(str(file), allow_quoted_nulls=False).to_arrow_table().to_pydict() == texts
    )


def test_long_decimals_keep_every_digit_in_text(service, database):
    columns = {
        name: EVERY_TYPE[name] for name in ("id", "decimal(38,20)", "decimal(38,0)", "money")
    }
    table, expected = database.create(columns), exported(columns)
    types = pyarrow.csv.ConvertOptions(column_types=pq.read_schema(service.export(table)))
    csv = service.export(table, order="id", format="csv")
    assert_same(pyarrow.csv.read_csv(csv, convert_options=types).to_pydict(), expected)
    lines = service.export(table, order="id", format="jsonl").read_text().splitlines()
    records = [json.loads(line, parse_float=Decimal) for line in lines]
    assert {name: [record[name] for record in records] for name in expected} == expected


@pytest.fixture(scope="module")
def every_type(database):
    table = {name: column for name, column in EVERY_TYPE.items() if database.holds(column)}
    return database.create(table), exported(table)


@pytest.mark.parametrize("codec", ["none", "lz4", "zstd"])
@pytest.mark.parametrize("reader", ARROW_READERS)
def test_arrow_of_every_type(service, every_type, reader, codec):
    table, expected = every_type
    file = service.export(table, order="id", format="arrow", compression=codec)
    assert_same(ARROW_READERS[reader](file), expected)


RECORDS = NESTED.append_column(
    "lines",
    pa.array([[{"sku": "a", "parts": [[1, None], [], None]}, None, {}], [], None]),
)


@pytest.fixture(params=["embed", "convert"])
def write_records(request, service, loader, file):
    pq.write_table(RECORDS, file)
    if request.param == "convert":
        return lambda **options: service.convert(file, **options)
    table = loader.load_tables(file)
    return lambda **options: service.export(table, embed="*", **options)


def with_pairs(columns):
    """polars gives a map as a dict."""

    def pairs(value):
        return list(value.items()) if isinstance(value, dict) else value

    return columns | {name: list(map(pairs, columns[name])) for name in ("by_name", "by_number")}


@pytest.mark.parametrize("reader", [Pyarrow, Duckdb, Polars, Spark])
def test_nested_parquet(request, write_records, reader):
    reader = Spark(request.getfixturevalue("spark")) if reader is Spark else reader()
    for options in ({}, {"preset": "smallest"}):
        assert_same(with_pairs(reader.read(write_records(**options))), RECORDS.to_pydict())


@pytest.mark.parametrize("reader", ARROW_READERS)
def test_nested_arrow(write_records, reader):
    read = ARROW_READERS[reader](write_records(format="arrow"))
    assert_same(with_pairs(read), RECORDS.to_pydict())


@pytest.mark.parametrize("reader", [name for name in TEXT_READERS if name.startswith("jsonl")])
def test_nested_json_lines(write_records, reader):
    read = TEXT_READERS[reader](write_records(format="jsonl", columns="id,numbers,lines"))
    names = ["id", "numbers", "lines"]
    assert_same(read.select(names).to_pydict(), RECORDS.select(names).to_pydict())
