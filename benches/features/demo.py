"""The size of the demo's sales as `preset=smallest` writes them."""

import re
import time
from dataclasses import replace
from functools import partial

import pyarrow.parquet as pq

from .. import service, workshop
from ..comparison import Section, sampled
from ..formats import PARQUET
from ..plan import Plan
from ..reference import expect_rows
from ..tables import TABLES, Table
from ..turns import Sample
from ..workshop import Workshop

ROWS, AIM_BYTES = 1_000_000, 3_000_000
SMALLEST = "preset=smallest"


def with_its_token(demo: service.Service) -> service.Service:
    deadline = time.monotonic() + service.START_SECONDS
    while not (found := re.search(r'Bearer (\S+)"', demo.log.read_text())):
        if time.monotonic() > deadline:
            raise demo.failure("parqway demo printed no token")
        time.sleep(0.05)
    return replace(demo, token=found[1])


def exported(shop: Workshop, options: str, sales: Table) -> Sample:
    file = shop.output(PARQUET)
    with service.started(shop.plan.binary, "demo", {}) as demo:
        cost = with_its_token(demo).call(f"sales?limit={sales.rows}&{options}", file)
    expect_rows("its file", pq.read_metadata(file).num_rows, sales.rows)
    return sampled(cost, file)


def run(plan: Plan) -> Section:
    section = Section("The demo's sales", "The first request to a new `parqway demo`.")
    with workshop.opened(plan) as shop:
        ways = {each: partial(exported, shop, each) for each in ("compression=snappy", SMALLEST)}
        outcomes = section.compare(plan, ways, [plan.scaled(TABLES["sales"], ROWS)], 1)
    if isinstance(smallest := outcomes[SMALLEST], Sample):
        section.notes.append(
            f"With `{SMALLEST}` the file has {smallest.file_bytes:,} bytes. The aim is at most "
            f"{AIM_BYTES:,} for {ROWS:,} rows."
        )
    return section
