"""The command line."""

import argparse
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from .peers import CONVERTERS, EXPORTERS, IMPORTERS
from .plan import MODES, PARQWAY, PARTS
from .tables import GROUPS, TABLES

DESCRIPTION = """\
Times parqway and its peers as they move tables between SQL Server and Parquet.

PARQWAY_BENCH_DATABASE_URL names the server, as an ADO connection string with a SQL login. Give it
a database of its own: a benchmark table with the wrong row count is dropped and loaded again, and
imports replace tables named TABLE_copy and orders*. Input files stay in benches/.inputs, about
9 GB. --tables is for export, import and jobs: the other parts have their own. The part lake
needs no server, and a parqway with the feature lake.
Needs Linux, curl, openssl, unixODBC, FreeTDS's programs, and odbc2parquet to time that peer.
Progress goes to stderr, and the Markdown report to stdout."""


def some_of(valid: Collection[str], groups: Mapping[str, list[str]]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        chosen = {name for word in text.split(",") for name in groups.get(word, [word])}
        if not chosen <= set(valid):
            raise argparse.ArgumentTypeError(f"choose from {','.join((*valid, *groups))}")
        return [name for name in valid if name in chosen]

    return parse


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "benches/run", description=DESCRIPTION, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    clients = [PARQWAY, *(peer.name for peer in (*EXPORTERS, *IMPORTERS, *CONVERTERS))]
    lists = {"--parts": PARTS, "--tables": list(TABLES), "--clients": clients, "--modes": MODES}
    for flag, valid in lists.items():
        groups = GROUPS if flag == "--tables" else {}
        choices = f"some of {', '.join((*valid, *groups))}, with commas between; default: all"
        parser.add_argument(flag, type=some_of(valid, groups), default=valid, help=choices)
    parser.add_argument(
        "--repeat", type=int, help="timed runs of each; default: up to 3, and 1 for the slow ones"
    )
    parser.add_argument(
        "--scale",
        type=float,
        default=1,
        help="the share of the rows to use, for a quick check; the smaller tables get names of "
        "their own, and a reply under 1 MB cannot be replayed; default: 1",
    )
    either = parser.add_mutually_exclusive_group(required=True)
    either.add_argument("--binary", type=Path, help="time this parqway, and build nothing")
    either.add_argument(
        "--proxy",
        type=int,
        metavar="PORT",
        help="time nothing: load the tables, then replay on PORT, and tenfold on PORT+1; each "
        "port passes a request on the first time, and both discard bulk loads",
    )
    chosen = parser.parse_args()
    if chosen.repeat is not None and chosen.repeat < 1:
        parser.error("--repeat must be at least 1")
    if not 0 < chosen.scale <= 1:
        parser.error("--scale must be above 0, and at most 1")
    return chosen
