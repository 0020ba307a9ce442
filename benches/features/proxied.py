"""The options that can be timed with the server's own work taken out."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from .. import generated, transfers, workshop
from ..comparison import Section, Way
from ..formats import ARROW, CSV, FORMATS, JSON_LINES, PARQUET, Format
from ..plan import Plan
from ..replay import proxy
from ..service import Service
from ..tables import Table
from ..turns import Sample
from ..workshop import Workshop

ROUNDS = 2
CODECS = ["snappy", "none", "lz4", "zstd", "gzip", "brotli"]
MISFIT_EVERY = 100
TRANSPORTS = {
    "HTTP/1.1": (False, "--http1.1"),
    "HTTP/1.1 with TLS": (True, "--http1.1"),
    "HTTP/2 with TLS": (True, "--http2"),
}


@dataclass(frozen=True)
class Rig:
    shop: Workshop
    relay: proxy.Proxy
    targets: dict[Table, Table] = field(default_factory=dict)  # The sink leaves them empty.

    def parqway(self, tls: bool = False) -> Service:
        return self.shop.parqway(self.relay.front, tls)

    def exporting(self, parqway: Service, form: Format = PARQUET, options: str = "") -> Way:
        export = partial(transfers.exported, self.shop, parqway)
        return partial(export, form=form, options=options, tally=self.relay.tally)

    def importing(self, parqway: Service, form: Format = PARQUET, options: str = "") -> Way:
        def load(users: Table) -> Sample:
            return self.sunk(parqway, users, options, generated.file(users, form), users.rows)

        return load

    def sunk(self, parqway: Service, users: Table, options: str, file: Path, rows: int) -> Sample:
        if users not in self.targets:
            target = transfers.target(self.shop.plan.server, users)
            self.targets[users] = self.shop.stack.enter_context(target)
        return transfers.uploaded(parqway, self.targets[users].name, options, file, rows)


@contextmanager
def rigged(plan: Plan) -> Iterator[Rig]:
    with proxy.running(plan.server) as relay, workshop.opened(plan) as shop:
        yield Rig(shop, relay)


def exports(plan: Plan, tables: list[Table]) -> Section:
    section = Section(
        "Export in each codec and format",
        "Users, replayed. pyarrow checks each file's values, so CSV has `formula_guard=false`.",
    )
    with rigged(plan) as rig:
        options = [*(f"compression={codec}" for codec in CODECS), "preset=smallest"]
        ways = {each: rig.exporting(rig.parqway(), options=each) for each in options}
        for form in (CSV, JSON_LINES, ARROW):
            ways[f"format={form.name}"] = rig.exporting(rig.parqway(), form)
        section.compare(plan, ways, tables, ROUNDS)
    return section


def imports(plan: Plan, tables: list[Table]) -> Section:
    section = Section("Import of each format", "Users, into the sink. `json` is one array.")
    with rigged(plan) as rig:
        ways = {form.name: rig.importing(rig.parqway(), form) for form in FORMATS}
        section.compare(plan, ways, tables, ROUNDS)
    return section


def with_misfits(rig: Rig, parqway: Service, options: str, users: Table) -> Sample:
    rows, file = generated.rows(users), rig.shop.output(CSV)
    dates = rows["birthdate"].cast(pa.string()).to_pylist()
    misfits = len(dates[::MISFIT_EVERY])
    dates[::MISFIT_EVERY] = ["never"] * misfits
    CSV.write(rows.drop_columns("birthdate").append_column("birthdate", pa.array(dates)), file)
    return rig.sunk(parqway, users, options, file, users.rows - misfits)


def rejects(plan: Plan, tables: list[Table]) -> Section:
    section = Section("Rejected rows", "Users as CSV, into the sink. A misfit has a bad date.")
    options = f"max_rejects={tables[-1].rows}"
    with rigged(plan) as rig:
        ways: dict[str, Way] = {
            "without max_rejects": rig.importing(rig.parqway(), CSV),
            "max_rejects, no misfits": rig.importing(rig.parqway(), CSV, options),
            f"max_rejects, 1 misfit in {MISFIT_EVERY}": partial(
                with_misfits, rig, rig.parqway(), options
            ),
        }
        section.compare(plan, ways, tables, ROUNDS)
    return section


def tls(plan: Plan, tables: list[Table]) -> Section:
    section = Section(
        "HTTPS", "Users as Parquet, replayed and into the sink. Each request has its own handshake."
    )
    for direction in ("export", "import"):
        with rigged(plan) as rig:
            make = rig.exporting if direction == "export" else rig.importing
            ways: dict[str, Way] = {}
            for name, (has_tls, version) in TRANSPORTS.items():
                parqway = rig.parqway(has_tls)
                parqway = replace(parqway, curl=(*parqway.curl, version))
                ways[f"{direction}: {name}"] = make(parqway)
            section.compare(plan, ways, tables, ROUNDS)
    return section
