"""What each of parqway's options costs, beside the same transfer without it."""

from collections.abc import Iterator

from .. import transfers
from ..comparison import Section
from ..plan import Plan
from . import demo, modes, nested, proxied, sqlite

ROWS = 200_000
SECTIONS = (
    *(proxied.exports, proxied.imports, proxied.rejects, proxied.tls),
    *(modes.run, sqlite.run),
)


def run(plan: Plan) -> Iterator[Section]:
    tables = transfers.provided(plan, ROWS)
    for section in SECTIONS:
        yield section(plan, tables)
    yield nested.run(plan)
    yield demo.run(plan)
