"""Files from apache/parquet-testing, if `../shared/parquet-files` beside the checkout has them."""

import math
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from support.values import assert_same

FOLDER = Path(__file__).resolve().parents[3] / "shared/parquet-files"

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason=f"there is no {FOLDER}")

# The row and column of a value that SQL Server cannot store.
REFUSED = {
    "float16_nonzeros_and_nans": (4, "x"),  # NaN
    "int96_from_spark": (6, "a"),  # the year 290000
}
LOADED = sorted({file.stem for file in FOLDER.glob("*.parquet")} - REFUSED.keys())
NESTED = [
    name
    for name in LOADED
    if any(map(pa.types.is_nested, pq.read_schema(FOLDER / f"{name}.parquet").types))
]


def right_answer(name):
    """The CSV file beside it if there is one, and else what pyarrow reads."""
    read = pq.read_table(FOLDER / f"{name}.parquet")
    csv = FOLDER / f"{name}_expect.csv"
    if not csv.exists():
        return read
    # One header has a stray space, so the names come from the Parquet file.
    names = pyarrow.csv.ReadOptions(column_names=read.column_names, skip_rows=1)
    types = pyarrow.csv.ConvertOptions(
        column_types=read.schema,
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    return pyarrow.csv.read_csv(csv, read_options=names, convert_options=types)


@pytest.mark.parametrize("name", LOADED)
def test_a_file_loads_with_the_right_values(loader, name):
    loader.assert_loads(FOLDER / f"{name}.parquet", right_answer(name))


@pytest.mark.parametrize("name", REFUSED)
def test_a_value_that_cannot_be_stored_is_named(loader, name):
    loader.assert_misfit(FOLDER / f"{name}.parquet", *REFUSED[name])


def test_half_floats_load_once_nan_may_be_null(loader):
    name = "float16_nonzeros_and_nans"
    values = right_answer(name)["x"].to_pylist()
    expected = [None if value is None or math.isnan(value) else value for value in values]
    loader.assert_loads(FOLDER / f"{name}.parquet", pa.table({"x": expected}), nan="null")


@pytest.mark.parametrize("name", NESTED)
def test_a_nested_file_comes_back_whole_from_its_tables(service, loader, name):
    table = loader.load_tables(FOLDER / f"{name}.parquet")
    embedded = pq.read_table(service.export(table, embed="*"))
    assert_same(embedded.to_pydict(), right_answer(name).to_pydict())
