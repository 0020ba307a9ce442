"""`/v1/convert` and `/v1/inspect` on files of users, beside pyarrow and DuckDB."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from . import generated, report, workshop
from .comparison import Section, Way, sampled
from .formats import ARROW, CSV, FORMATS, JSON_ARRAY, JSON_LINES, PARQUET, Format
from .generated import TEN_USERS
from .peers import CONVERTERS, DUCKDB, Peer
from .plan import PARQWAY, TENFOLD, Plan
from .service import Service
from .tables import USERS, Table
from .turns import Sample
from .workshop import Workshop

ROUNDS = 3


@dataclass(frozen=True)
class Pair:
    source: Format
    target: Format

    def __str__(self) -> str:
        return f"{self.source.name} to {self.target.name}"

    @property
    def route(self) -> str:
        return f"/v1/convert?{self.target.query}"


HEADLINE = Pair(CSV, PARQUET)
# With the headline, these are the fewest pairs that read each format and write each.
OTHERS = [
    Pair(PARQUET, CSV),
    Pair(JSON_LINES, ARROW),
    Pair(JSON_ARRAY, PARQUET),
    Pair(ARROW, JSON_LINES),
]
# DuckDB has no Arrow files without an extension, so it needs these to read and write JSON Lines.
FOR_DUCKDB = [Pair(JSON_LINES, PARQUET), Pair(PARQUET, JSON_LINES)]


def converted(shop: Workshop, client: Service | Peer, pair: Pair, users: Table) -> Sample:
    file, into = generated.file(users, pair.source), shop.output(pair.target)
    if isinstance(client, Service):
        cost = client.upload(pair.route, file, into)
        pair.target.check(into, generated.rows(users))
    else:
        cost = client.run("convert", file, into)
    return sampled(cost, into)


def ways(shop: Workshop, pair: Pair, peers: list[Peer]) -> dict[str, Way]:
    clients: dict[str, Service | Peer] = {PARQWAY: shop.parqway()}
    clients |= {peer.name: peer for peer in peers if peer.name in shop.plan.clients}
    return {
        f"{pair}: {name}": partial(converted, shop, client, pair)
        for name, client in clients.items()
    }


def headline(plan: Plan, users: Table) -> Section:
    section = Section(
        "CSV to Parquet",
        "From a file on disk to a snappy file on disk. parqway's time includes the upload and the "
        "download, and a peer's leaves out Python's start and imports. pyarrow wrote the CSV, and "
        "finds the values that it wrote in parqway's file.",
    )
    with workshop.opened(plan) as shop:
        rivals = ways(shop, HEADLINE, CONVERTERS)
        outcomes = section.compare(plan, rivals, [TEN_USERS, users], ROUNDS)
    ours, theirs = (outcomes.get(f"{HEADLINE}: {name}") for name in (PARQWAY, "pyarrow"))
    if isinstance(ours, Sample) and isinstance(theirs, Sample):
        ratio = ours.file_bytes / theirs.file_bytes
        section.notes.append(f"parqway's file is {ratio:.3f}x the size of pyarrow's.")
    section.notes.append(report.clients(plan, CONVERTERS))
    return section


def matrix(plan: Plan, users: Table) -> Section:
    section = Section(
        "Other formats",
        "The same, with each format read and each written. `json` is one array. parqway writes CSV "
        "with `formula_guard=false`. DuckDB reads and writes no Arrow files without an extension.",
    )
    for pair in (*OTHERS, *FOR_DUCKDB):
        peers = [] if ARROW in (pair.source, pair.target) else [DUCKDB]
        with workshop.opened(plan) as shop:
            section.compare(plan, ways(shop, pair, peers), [TEN_USERS, users], 1)
    return section


def inspection(plan: Plan, users: Table) -> Section:
    def inspected(parqway: Service, form: Format, users: Table) -> Sample:
        file = generated.file(users, form)
        return sampled(parqway.post("/v1/inspect", file, users.rows), file)

    section = Section("Inspect", "The file is the upload. The answer's count of rows is checked.")
    with workshop.opened(plan) as shop:
        forms = {form.name: partial(inspected, shop.parqway(), form) for form in FORMATS}
        section.compare(plan, forms, [TEN_USERS, users], 1)
    return section


def tenfold(plan: Plan, users: Table) -> Section:
    def discarded(shop: Workshop, pair: Pair, times: int, users: Table) -> Sample:
        file, nowhere = shop.scratch / f"{times}.{pair.source.name}", Path(os.devnull)
        pair.source.repeat(generated.file(users, pair.source), times, file)
        sample = sampled(shop.parqway().upload(pair.route, file, nowhere), nowhere)
        file.unlink()
        return sample

    section = Section(
        "Ten times the rows",
        "Each input is repeated, and deleted after its one run. The answer is discarded unread.",
    )
    for pair in (HEADLINE, *OTHERS):
        with workshop.opened(plan) as shop:
            sizes = {f"{pair}, x{n}": partial(discarded, shop, pair, n) for n in (1, 10)}
            section.compare(replace(plan, repeat=1), sizes, [users], 1)
    return section


def run(plan: Plan) -> Iterator[Section]:
    users = plan.scaled(USERS)
    for section in (headline, matrix, inspection, *([tenfold] if TENFOLD in plan.modes else [])):
        yield section(plan, users)
