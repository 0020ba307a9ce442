"""One checked export or import of generated users by parqway, with any options."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from . import database, generated
from .comparison import sampled
from .exports import from_memory
from .formats import PARQUET, Format
from .generated import TEN_USERS
from .measure import Cost
from .plan import Plan
from .reference import Reference, expect_values
from .replay.relay import Tally
from .server import Server
from .service import TABLES_ROUTE, Service
from .tables import USERS, Table
from .turns import Sample
from .workshop import Workshop


def provided(plan: Plan, rows: int) -> list[Table]:
    """Ten users, and then this many, as tables on the server."""
    tables = [TEN_USERS, plan.scaled(USERS, rows)]
    for users in tables:
        database.provide(plan.server, users)
    return tables


def exported(
    shop: Workshop,
    parqway: Service,
    users: Table,
    *,
    form: Format = PARQUET,
    options: str = "",
    name: str | None = None,
    tally: Tally | None = None,
) -> Sample:
    """Exports the users, from the table `name` if they are in another than their own.

    With a tally, the proxy has to have replayed it. Ten rows are too few for that.
    """

    def run() -> Cost:
        return parqway.call(f"{name or users.name}?{form.query}&{options}", shop.output(form))

    file = shop.output(form)
    cost = from_memory(run, tally) if tally and users != TEN_USERS else run()
    form.check(file, generated.rows(users))
    return sampled(cost, file)


def uploaded(parqway: Service, table: str, options: str, file: Path, rows: int) -> Sample:
    return sampled(parqway.post(f"{TABLES_ROUTE}{table}?{options}", file, rows), file)


@contextmanager
def target(server: Server, users: Table, filled: float | None = 0) -> Iterator[Table]:
    """A copy with a primary key and this share of the rows. With None, only its name."""
    copy = replace(users, name=f"{users.name}_copy", columns=f"{users.columns}, PRIMARY KEY (id)")
    with database.disposable(server, copy):
        if filled is not None:
            database.create_empty(server, copy)
            some = f"{users.scan} WHERE id <= {round(users.rows * filled)}"
            database.execute(server, f"INSERT INTO {copy.name} {some}")
        yield copy


def loaded(
    server: Server, parqway: Service, users: Table, *, options: str, filled: float | None = 0
) -> Sample:
    """Loads Parquet into the server itself, and reads the table back."""
    with target(server, users, filled) as copy:
        sample = uploaded(parqway, copy.name, options, generated.file(users, PARQUET), users.rows)
        expect_values(Reference(server, copy).rows, generated.rows(users))
    return sample
