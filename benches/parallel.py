"""`parallel=N` over a simulated link that limits each connection, as a distant server's does."""

from collections.abc import Iterator
from functools import partial

from . import transfers, workshop
from .comparison import Section
from .markdown import megabytes
from .plan import Plan
from .replay import proxy
from .service import Service
from .tables import Table
from .turns import Sample
from .workshop import Workshop

# One connection takes about ten seconds, and four together ask far less than a server can give.
ROWS, BYTES_PER_SECOND = 80_000, 2_000_000
CONNECTIONS = (1, 4)
METHOD = (
    "**Simulated:** a loopback proxy limits each connection to the server to "
    f"{megabytes(BYTES_PER_SECOND)} a second, and adds no delay. The table has a primary key, and "
    "all the values are checked."
)


def exported(shop: Workshop, parqway: Service, users: Table, *, options: str) -> Sample:
    with transfers.target(shop.plan.server, users, filled=1) as keyed:
        return transfers.exported(shop, parqway, users, options=options, name=keyed.name)


def imported(shop: Workshop, parqway: Service, users: Table, *, options: str) -> Sample:
    return transfers.loaded(shop.plan.server, parqway, users, options=options)


def run(plan: Plan) -> Iterator[Section]:
    tables = transfers.provided(plan, ROWS)
    for title, move in (("Export", exported), ("Import", imported)):
        section = Section(f"{title} over a slow link", METHOD)
        with workshop.opened(plan) as shop:
            link = shop.stack.enter_context(proxy.throttled(plan.server, BYTES_PER_SECOND))
            choices = (f"parallel={count}" for count in CONNECTIONS)
            ways = {each: partial(move, shop, shop.parqway(link), options=each) for each in choices}
            section.compare(plan, ways, tables, 1)
        yield section
