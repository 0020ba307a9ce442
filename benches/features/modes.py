"""The import modes, whose work is mostly the server's."""

from functools import partial

from .. import transfers, workshop
from ..comparison import Section
from ..plan import Plan
from ..tables import Table

# Each one's options, and the share of the rows that its table has before.
MODES = {"mode=append": 0, "mode=create&keys=id": None, "mode=replace": 1, "mode=upsert": 0.5}


def run(plan: Plan, tables: list[Table]) -> Section:
    section = Section(
        "Import modes",
        "Users as Parquet, straight to the server, into a table with a primary key. It is empty "
        "for append, full for replace, and has half the rows for upsert. Its values are checked.",
    )
    load = partial(transfers.loaded, plan.server)
    with workshop.opened(plan) as shop:
        ways = {
            options: partial(load, shop.parqway(plan.server), options=options, filled=filled)
            for options, filled in MODES.items()
        }
        section.compare(plan, ways, tables, 1)
    return section
