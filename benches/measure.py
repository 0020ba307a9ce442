"""What one run cost, as Linux accounts for it."""

import os
import re
import resource
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
POLL_SECONDS = 0.02


class Failure(Exception):
    """Something that the benchmark reports in a sentence."""


@dataclass(frozen=True)
class Cost:
    wall_seconds: float
    cpu_seconds: float
    peak_bytes: int
    first_byte_seconds: float | None = None
    request_seconds: float | None = None  # The wall time by curl's own clock, without its start.


@dataclass(frozen=True)
class Finished:
    output: str
    peak_bytes: int


def cpu_seconds() -> float:
    """The CPU time of this process's threads and of the children that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def peak_bytes(pid: int) -> int:
    """VmHWM, which starts afresh at exec and is gone at exit. `ru_maxrss` would be inherited."""
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def timed(work: Callable[[], T]) -> tuple[float, float, T]:
    """The wall and CPU seconds that `work` takes, and what it returns."""
    wall, cpu = time.perf_counter(), cpu_seconds()
    returned = work()
    return time.perf_counter() - wall, cpu_seconds() - cpu, returned


def command(*words: str | Path, **env: str) -> Finished:
    """Runs a program to its end. Errors omit the arguments, which may be secret."""
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(words, env=os.environ | env, stdout=pipe, stderr=pipe, text=True)
    except OSError as error:
        raise Failure(f"cannot run {words[0]}: {error.strerror}") from None
    peak = 0
    with process:
        try:
            while process.returncode is None:
                peak = max(peak, peak_bytes(process.pid))
                with suppress(subprocess.TimeoutExpired):
                    output, errors = process.communicate(timeout=POLL_SECONDS)
        finally:
            process.kill()
    if process.returncode:
        raise Failure(f"{words[0]} exited with {process.returncode}: {errors.strip()[-1000:]}")
    return Finished(output.strip(), peak)
