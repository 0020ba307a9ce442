"""SQLite beside the server."""

from functools import partial
from itertools import count

from .. import generated, transfers, workshop
from ..comparison import Section
from ..formats import PARQUET
from ..plan import Plan
from ..service import Service
from ..tables import Table
from ..turns import Sample

CREATE = "mode=create&keys=id"


def run(plan: Plan, tables: list[Table]) -> Section:
    numbers = count()
    newest: dict[Table, str] = {}

    def into_sqlite(parqway: Service, users: Table) -> Sample:
        newest[users] = f"users{next(numbers)}"
        file = generated.file(users, PARQUET)
        return transfers.uploaded(parqway, newest[users], CREATE, file, users.rows)

    def from_sqlite(parqway: Service, users: Table) -> Sample:
        return transfers.exported(shop, parqway, users, name=newest.get(users))

    section = Section(
        "SQLite",
        f"Users as Parquet, loaded with `{CREATE}`. The export reads what was loaded, and its "
        "values are checked. The server is reached directly.",
    )
    with workshop.opened(plan) as shop:
        sqlite, server = f"sqlite:{shop.scratch / 'users.db'}", plan.server
        imports = {
            "import: the server": partial(
                transfers.loaded, server, shop.parqway(server), options=CREATE, filled=None
            ),
            "import: SQLite": partial(into_sqlite, shop.parqway(sqlite)),
        }
        section.compare(plan, imports, tables, 1)
        exports = {
            "export: the server": partial(transfers.exported, shop, shop.parqway(server)),
            "export: SQLite": partial(from_sqlite, shop.parqway(sqlite)),
        }
        section.compare(plan, exports, tables, 2)
    return section
