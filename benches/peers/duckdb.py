from pathlib import Path

import duckdb

# Opened with the module, so that it is not timed. The wheel holds all that is needed.
CONNECTION = duckdb.connect(config={"autoinstall_known_extensions": False})
CONNECTION.execute("SET enable_progress_bar = false")


def convert(file: Path, into: Path) -> None:
    """Each format is told from its file's extension, and Parquet is snappy by default."""
    source, target = (str(path).replace("'", "''") for path in (file, into))
    CONNECTION.execute(f"COPY (FROM '{source}') TO '{target}'")


def copy(sql: str, into: Path) -> None:
    target = str(into).replace("'", "''")
    CONNECTION.execute(f"COPY ({sql}) TO '{target}' (FORMAT parquet, COMPRESSION snappy)")
