"""Runs the chosen parts of the benchmark, and prints their report."""

import argparse
import logging
import os
import signal
import sys

from . import (
    comparison,
    convert,
    database,
    features,
    jobs,
    lake,
    latency,
    markdown,
    options,
    parallel,
    report,
    trials,
)
from .exports import EXPORT
from .imports import IMPORT
from .measure import Failure
from .plan import Plan
from .reference import Reference
from .replay import proxy
from .results import Result
from .server import Server
from .tables import TABLES, TEN_ROWS, Table

COMPARISONS = {"convert": convert.run, "features": features.run, "parallel": parallel.run}


def serve_proxies(server: Server, port: int) -> None:
    with proxy.running(server, 1, port), proxy.running(server, 10, port + 1):
        for mode, at in (("replayed", port), ("tenfold", port + 1)):
            logging.info("%s: Server=127.0.0.1,%d;Encrypt=false", mode, at)
        signal.pause()


def against_peers(plan: Plan, parts: list[str], tables: list[Table]) -> list[str]:
    """Prints the export and import sections, and returns what went wrong with parqway."""
    directions = [direction for direction in (EXPORT, IMPORT) if direction.name in parts]
    results: dict[str, list[Result]] = {direction.name: [] for direction in directions}
    for table in tables if directions else []:
        database.provide(plan.server, table)
        source = Reference(plan.server, table)
        for direction in directions:
            result = trials.run(plan, direction, source)
            results[direction.name].append(result)
            logging.info("\n%s\n", report.measurements(plan, direction, [result]))
    for direction in directions:
        show(report.render(plan, direction, results[direction.name]))
    return [
        f"parqway's {name} of {problem}"
        for name in results
        for result in results[name]
        for problem in result.problems()
    ]


def show(section: str) -> None:
    print(section, end="\n\n", flush=True)


def benchmark(plan: Plan, parts: list[str], tables: list[Table]) -> None:
    show(markdown.setting(None if parts == ["lake"] else plan.server))
    problems = against_peers(plan, parts, tables)
    if "jobs" in parts:
        for table in tables:
            database.provide(plan.server, table)
        show(jobs.run(plan, tables))
    if "latency" in parts:
        database.provide(plan.server, TEN_ROWS)
        show(latency.run(plan))
    for part in filter(COMPARISONS.__contains__, parts):
        show(f"## {part.title()}\n\n{comparison.METHOD}")
        for section in COMPARISONS[part](plan):
            show(section.render())
            problems += section.problems
    if "lake" in parts:
        for text in lake.run(plan):
            show(text)
    if problems:
        raise Failure("\n".join(problems))


def main(chosen: argparse.Namespace) -> None:
    url = os.environ.get("PARQWAY_BENCH_DATABASE_URL", "")
    tables = [TABLES[name] for name in chosen.tables]
    if chosen.proxy:
        server = Server.parse(url)
        for table in tables:
            database.provide(server, table)
        serve_proxies(server, chosen.proxy)
    else:
        binary = chosen.binary.resolve()
        plan = Plan(url, binary, chosen.clients, chosen.modes, chosen.repeat, chosen.scale)
        benchmark(plan, chosen.parts, [plan.scaled(table) for table in tables])


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    # Unwinding stops the proxy and the service, which a plain SIGTERM would leave behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main(options.parse())
    except Failure as failure:
        sys.exit(f"error: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
