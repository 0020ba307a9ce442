"""The file formats, written and read without parqway."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.json as arrow_json
import pyarrow.parquet as pq

from .measure import Failure
from .reference import expect_values

Sections = tuple[bytes, bytes, bytes, bytes]  # Before the rows, the rows, between copies, after.


@dataclass(frozen=True)
class Format:
    name: str  # Also its files' extension, and the value of parqway's `format`.
    write: Callable[[pa.Table, Path], None]
    read: Callable[[Path], pa.Table]
    sections: Callable[[bytes], Sections] | None = None  # Text is repeated as it stands.
    options: str = ""

    @property
    def query(self) -> str:
        """What asks parqway for it."""
        return f"format={self.name}{self.options}"

    def repeat(self, file: Path, times: int, into: Path) -> None:
        if not self.sections:
            self.write(pa.concat_tables([self.read(file)] * times), into)
            return
        head, rows, between, tail = self.sections(file.read_bytes())
        with into.open("wb") as copies:
            copies.writelines((head, rows, *(between, rows) * (times - 1), tail))

    def check(self, file: Path, wanted: pa.Table) -> None:
        try:
            found = self.read(file)
        except (OSError, pa.ArrowException) as error:
            raise Failure(f"its file does not open: {error}") from None
        expect_values(found, wanted)


def records(rows: pa.Table) -> list[str]:
    encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str)
    return [encoder.encode(row) for batch in rows.to_batches(65_536) for row in batch.to_pylist()]


def write_lines(rows: pa.Table, file: Path) -> None:
    file.write_bytes(("\n".join(records(rows)) + "\n").encode())


def write_array(rows: pa.Table, file: Path) -> None:
    file.write_bytes(f"[{','.join(records(rows))}]".encode())


def write_arrow(rows: pa.Table, file: Path) -> None:
    with pa.ipc.new_stream(str(file), rows.schema) as writer:
        writer.write_table(rows, max_chunksize=65_536)


def csv_sections(text: bytes) -> Sections:
    header, end, rows = text.partition(b"\n")
    return header + end, rows, b"", b""


FORMATS = [PARQUET, CSV, JSON_LINES, JSON_ARRAY, ARROW] = [
    Format("parquet", pq.write_table, pq.read_table),
    # The guard would put an apostrophe before each phone number, and the values would differ.
    Format("csv", arrow_csv.write_csv, arrow_csv.read_csv, csv_sections, "&formula_guard=false"),
    Format("jsonl", write_lines, arrow_json.read_json, lambda text: (b"", text, b"", b"")),
    Format(
        "json",
        write_array,
        lambda file: pa.Table.from_pylist(json.loads(file.read_bytes())),
        lambda text: (b"[", text[1:-1], b",", b"]"),
    ),
    Format("arrow", write_arrow, lambda file: pa.ipc.open_stream(file.read_bytes()).read_all()),
]
