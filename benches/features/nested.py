"""Nested records as child tables, beside the same records with JSON in a column."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from random import Random

import pyarrow as pa

from .. import database, transfers, workshop
from ..comparison import Section, sampled
from ..formats import JSON_LINES, PARQUET
from ..measure import Failure
from ..plan import Plan
from ..reference import expect_rows
from ..service import Service
from ..tables import Table
from ..tables.table import Row
from ..tables.words import TOWNS
from ..turns import Sample
from ..workshop import Workshop

FIELDS = ["id", "customer", "lines"]


def orders(count: int) -> Iterator[Row]:
    random = Random(3)
    number = random.randint
    for key in range(1, count + 1):
        customer = {"number": number(1, 9999), "town": random.choice(TOWNS)}
        lines = [{"item": f"item {number(1, 500)}", "units": number(1, 9)} for _ in range(key % 7)]
        yield key, customer, lines


ORDERS = Table("orders", 50_000, orders, columns="")  # The import designs them.


def records(source: Table) -> list[dict[str, object]]:
    return [dict(zip(FIELDS, row, strict=True)) for row in source.generate(source.rows)]


def table_name(source: Table, nesting: str) -> str:
    return f"{source.name}_as_{nesting}"


def drop(plan: Plan, source: Table, nesting: str) -> None:
    parent = table_name(source, nesting)
    for name in (f"{parent}_lines", parent):
        database.drop(plan.server, replace(source, name=name))


def imported(shop: Workshop, parqway: Service, nesting: str, source: Table) -> Sample:
    file, options = shop.output(PARQUET), f"mode=create&keys=id&nested={nesting}"
    PARQUET.write(pa.Table.from_pylist(records(source)), file)
    drop(shop.plan, source, nesting)
    shop.stack.callback(drop, shop.plan, source, nesting)
    return transfers.uploaded(parqway, table_name(source, nesting), options, file, source.rows)


def exported(shop: Workshop, parqway: Service, nesting: str, source: Table) -> Sample:
    embeds, file = nesting == "tables", shop.output(JSON_LINES)
    options = JSON_LINES.query + ("&embed=*" if embeds else "")
    cost = parqway.call(f"{table_name(source, nesting)}?{options}", file)
    found = sorted(map(json.loads, file.read_bytes().splitlines()), key=lambda order: order["id"])
    expect_rows("its file", len(found), source.rows)
    if embeds and found != records(source):
        raise Failure("its records differ from those that were loaded")
    return sampled(cost, file)


def run(plan: Plan) -> Section:
    section = Section(
        "Nested records",
        "Orders with a struct and three lines on average, straight to the server as Parquet, and "
        "back as JSON Lines. What `embed=*` gives is compared with what was loaded.",
    )
    groups = {
        imported: {"import: nested=json": "json", "import: nested=tables": "tables"},
        exported: {"export: the JSON columns": "json", "export: embed=*": "tables"},
    }
    with workshop.opened(plan) as shop:
        for move, nestings in groups.items():
            ways = {
                name: partial(move, shop, shop.parqway(plan.server), nesting)
                for name, nesting in nestings.items()
            }
            section.compare(plan, ways, [ORDERS.first(10), plan.scaled(ORDERS)], 1)
    return section
