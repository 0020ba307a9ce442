"""What surrounds one comparison: its services, proxies and files, which all end with it."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import service
from .formats import Format
from .plan import Plan
from .server import Server


@dataclass(frozen=True)
class Workshop:
    plan: Plan
    scratch: Path
    stack: ExitStack

    def parqway(self, database: Server | str | None = None, tls: bool = False) -> service.Service:
        """A new service. By default its database is an empty one, in SQLite."""
        running = service.running(self.plan.binary, database or "sqlite:empty.db", tls=tls)
        return self.stack.enter_context(running)

    def output(self, form: Format) -> Path:
        """A name with no file yet, so that no run pays for deleting another's."""
        file = self.scratch / f"out.{form.name}"
        file.unlink(missing_ok=True)
        return file


@contextmanager
def opened(plan: Plan) -> Iterator[Workshop]:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        yield Workshop(plan, Path(scratch), stack)
