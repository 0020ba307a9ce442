"""The other tools. Each has a module here, which only the process that runs it imports."""

import importlib
import multiprocessing
import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from types import ModuleType

from ..measure import Cost, Failure, peak_bytes, timed

BATCH_ROWS = 65_535
TEXT_CAP = 200


@dataclass(frozen=True)
class Peer:
    name: str
    kind: str  # parqway is compared with the fastest peer of each kind.
    settings: str
    is_program: bool = False  # Its module has `version`, and its function returns `Finished`.
    reads_text: bool = False
    text_type: str | None = None  # The only type of text column that it can load.

    def module(self) -> ModuleType:
        return importlib.import_module(f".{self.name.replace('-', '_')}", __name__)

    def version(self) -> str:
        if self.is_program:
            return str(self.module().version())
        own = version(self.name)
        return own if self in CONVERTERS else f"{own}, pyarrow {version('pyarrow')}"

    def run(self, function: str, *arguments: object) -> Cost:
        """Calls a function of the peer's module in a new process, so the peak is its alone."""
        return self.run_each(function, [arguments])[0]

    def run_each(self, function: str, calls: Sequence[Sequence[object]]) -> list[Cost]:
        """Several calls in one new process, so the later ones find it warm."""
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
            try:
                return [worker.submit(self.measure, function, *call).result() for call in calls]
            except Exception as error:
                raise Failure(str(error)) from error

    def measure(self, function: str, *arguments: object) -> Cost:
        work = getattr(self.module(), function)
        try:
            wall, cpu, program = timed(lambda: work(*arguments))
        except BaseException as error:  # A Rust panic is no Exception, and cannot be pickled.
            raise Failure(str(error)) from None
        return Cost(wall, cpu, program.peak_bytes if self.is_program else peak_bytes(os.getpid()))


BATCHES = f"batches of {BATCH_ROWS:,} rows"
ODBC = f"Microsoft's ODBC driver {version('mssql-python-odbc')}, {BATCHES}"
UNCAPPED = "the fastest uncapped peer"
EXPORTERS = [
    Peer("arrow-odbc", "the capped peer", f"{ODBC}, concurrent fetch, text capped at {TEXT_CAP}"),
    Peer("mssql-python", UNCAPPED, f"`arrow_reader`, {ODBC}"),
    Peer(
        "odbc2parquet",
        UNCAPPED,
        f"{ODBC}, concurrent fetch; its own limit of 4,096 on text is not counted as a cap",
        is_program=True,
    ),
    Peer("connectorx", UNCAPPED, f"`arrow_stream`, {BATCHES}, no packet setting"),
]
CONVERTERS = [PYARROW, DUCKDB] = [
    Peer("pyarrow", "pyarrow", "`csv.read_csv`, then `write_table`: it does not stream"),
    Peer("duckdb", "duckdb", "`COPY`, on a connection that is already open"),
]
IMPORTERS = [
    Peer(
        "freebcp",
        "freebcp",
        "`-c` from UTF-8 text, one batch, TABLOCK",
        is_program=True,
        reads_text=True,
    ),
    Peer(
        "arrow-tiberius",
        "arrow-tiberius",
        f"`DirectRawBulk`, {BATCHES}; it encodes all text alike, so its target's is nvarchar(max)",
        is_program=True,
        text_type="nvarchar(max)",
    ),
]
