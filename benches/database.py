"""The benchmark's own dealings with the server: loading tables and reading them back."""

import json
import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager

import mssql_python

from .measure import Failure
from .server import Server
from .tables import Table

CHUNK_CHARACTERS = 1_000_000
FEW_ROWS = 1000  # These go in one by one: Babelfish's OPENJSON cuts a value at 4,000 characters.
MOST_FIELDS = 90  # Babelfish takes fewer than 100 in one OPENJSON.


@contextmanager
def connected(server: Server) -> Iterator[mssql_python.Cursor]:
    try:
        with closing(mssql_python.connect(server.odbc(), autocommit=True)) as connection:
            yield connection.cursor()
    except mssql_python.Error as error:
        raise Failure(f"{server.host},{server.port}: {error}") from None


def execute(server: Server, sql: str) -> None:
    with connected(server) as cursor:
        cursor.execute(sql)


def scalar(server: Server, sql: str) -> object:
    with connected(server) as cursor:
        return cursor.execute(sql).fetchval()


def count(server: Server, table: Table) -> object:
    return scalar(server, f"SELECT COUNT(*) FROM {table.name}")


def drop(server: Server, table: Table) -> None:
    execute(server, f"DROP TABLE IF EXISTS {table.name}")


@contextmanager
def disposable(server: Server, table: Table) -> Iterator[None]:
    """The table is absent at the start, and at the end."""
    drop(server, table)
    try:
        yield
    finally:
        drop(server, table)


def create_empty(server: Server, table: Table) -> None:
    drop(server, table)
    execute(server, f"CREATE TABLE {table.name} ({table.columns})")


def is_loaded(server: Server, table: Table) -> bool:
    exists = scalar(server, f"SELECT OBJECT_ID('{table.name}', 'U')") is not None
    return exists and count(server, table) == table.rows


def json_arrays(table: Table) -> Iterator[str]:
    chunk: list[str] = []
    size = 0
    for row in table.generate(table.rows):
        chunk.append(json.dumps(row, ensure_ascii=False))
        size += len(chunk[-1])
        if size >= CHUNK_CHARACTERS:
            yield f"[{','.join(chunk)}]"
            chunk, size = [], 0
    yield f"[{','.join(chunk)}]"


def insert_from_json(table: Table) -> str:
    """A wide table's rows are opened in parts, which are joined on its first column, its key."""
    fields = [f"c{at} {kind} '$[{at}]'" for at, kind in enumerate(table.types)]
    source = ""
    for at in range(0, len(fields), MOST_FIELDS):
        some = ", ".join(fields[at : at + MOST_FIELDS])
        part = f"OPENJSON(@rows) WITH (k bigint '$[0]', {some}) p{at}"
        source += f" JOIN {part} ON p{at}.k = p0.k" if at else part
    names = ", ".join(f"c{at}" for at in range(len(fields)))
    return f"DECLARE @rows nvarchar(max) = ?; INSERT INTO {table.name} SELECT {names} FROM {source}"


def provide(server: Server, table: Table) -> None:
    """Loads the table, unless it is there with the right number of rows.

    OPENJSON is slower than a bulk load, but owes nothing to any client that is being timed.
    """
    if is_loaded(server, table):
        return
    logging.info("loading %s", table.name)
    create_empty(server, table)
    with connected(server) as cursor:
        if table.rows < FEW_ROWS:
            marks = ", ".join("?" * len(table.types))
            for row in table.generate(table.rows):
                cursor.execute(f"INSERT INTO {table.name} VALUES ({marks})", *row)
        else:
            for rows in json_arrays(table):
                cursor.execute(insert_from_json(table), rows)
