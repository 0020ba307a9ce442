from pathlib import Path

import pyarrow.csv as csv
import pyarrow.parquet as pq


def convert(file: Path, into: Path) -> None:
    pq.write_table(csv.read_csv(file), into, compression="snappy")
