"""The import benchmark: a file is appended to an empty copy of its table."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pyarrow.parquet as pq

from . import database, inputs
from .direction import Client, Direction, Stage
from .measure import Failure, timed
from .peers import IMPORTERS, Peer
from .plan import SINK
from .reference import Reference, expect_rows
from .replay.relay import Tally
from .service import TABLES_ROUTE, Service
from .tables import Table
from .turns import Sample, Wire

REHEARSAL_ROWS = 10


@contextmanager
def empty_copy(source: Reference, client: Client) -> Iterator[Table]:
    copy = replace(source.table, name=f"{source.table.name}_copy")
    if isinstance(client, Peer) and client.text_type:
        copy = replace(copy, columns=re.sub(r"n?(var)?char\(\w+\)", client.text_type, copy.columns))
    with database.disposable(source.server, copy):
        database.create_empty(source.server, copy)
        yield copy


def load(stage: Stage, client: Client, target: Table, rows: int) -> Sample:
    make = inputs.text if isinstance(client, Peer) and client.reads_text else inputs.parquet
    file = make(stage.source, rows)
    if isinstance(client, Service):
        cost = client.post(TABLES_ROUTE + target.name, file, rows)
    else:
        cost = client.run("load", stage.server, target.name, file)
    return Sample(replace(cost, first_byte_seconds=None), file.stat().st_size, None)


def into_sink(stage: Stage, client: Client, tally: Tally) -> Sample:
    rows = stage.source.table.rows * stage.times
    with empty_copy(stage.source, client) as copy:
        tally.clear()
        sample = load(stage, client, copy, rows)
    if tally.row_bytes < rows * len(copy.types):
        raise Failure(f"the sink got {tally.row_bytes:,} bytes, too few to hold the rows")
    return replace(sample, wire=Wire.of(tally))


def into_server(stage: Stage, client: Client) -> Sample:
    """A rehearsal comes first, so that a client that cannot load this server fails at once."""
    source = stage.source
    for rows in (REHEARSAL_ROWS, source.table.rows):
        with empty_copy(source, client) as copy:
            sample = load(stage, client, copy, rows)
            expect_rows("the table", database.count(source.server, copy), rows)
            if rows == source.table.rows:
                source.check(replace(source, table=copy).rows)
    return sample


def sample(stage: Stage, client: Client) -> Sample:
    return into_sink(stage, client, stage.tally) if stage.tally else into_server(stage, client)


def decoding_seconds(source: Reference) -> float:
    file = inputs.parquet(source, source.table.rows)
    batches = pq.ParquetFile(file).iter_batches(use_threads=False)
    return timed(lambda: sum(map(len, batches)))[0]


IMPORT = Direction(
    name="import",
    method="With the sink, a proxy passes everything to the server but the bulk load, which it "
    "discards and acknowledges. Tenfold sends it a file with ten times the rows. The Parquet files "
    "are pyarrow's, with its defaults. After a direct load, mssql-python reads the table back, and "
    "its values are compared with the source's.",
    peers=IMPORTERS,
    proxied=SINK,
    sample=sample,
    codec="pyarrow's decoding alone, one thread",
    codec_seconds=decoding_seconds,
)
