"""The parts of a report that every benchmark shares."""

import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import psutil

from . import database
from .server import Server


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(
        "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) + " |"
        for row in (header, ["---"] * len(header), *rows)
    )


def megabytes(count: int, digits: int = 0) -> str:
    return f"{count / 1e6:,.{digits}f} MB"


def file_size(count: int) -> str:
    return megabytes(count, 2) if count >= 1e6 else f"{count:,} bytes"


def seconds(count: float) -> str:
    return f"{count:.2f} s" if count >= 0.1 else milliseconds(count)


def milliseconds(count: float) -> str:
    return f"{count * 1000:.2f} ms"


def setting(server: Server | None) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(psutil.Process().cpu_affinity())
    memory = psutil.virtual_memory().total / 2**30
    hardware = f"{models[0] if models else platform.machine()}, {cores} CPUs, {memory:.0f} GiB"
    rows = [
        ["hardware", hardware],
        ["system", f"{platform.platform()}, Python {platform.python_version()}"],
    ]
    if server:
        rows += [
            ["server", str(database.scalar(server, "SELECT @@VERSION"))],
            ["direct connections", f"to {server.host}, {'with' if server.encrypt else 'no'} TLS"],
        ]
    return "## Setting\n\n" + table(["part", "in this run"], rows)
