"""A job that writes to a local store, beside the direct stream, both replayed."""

import json
import logging
import tempfile
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from . import service
from .markdown import table as markdown_table
from .measure import timed
from .plan import Plan
from .replay import proxy
from .tables import Table

WARM_UPS, RUNS = 2, 3
POLL_SECONDS = 0.02


def finished(parqway: service.Service, request: dict[str, object]) -> dict[str, Any]:
    """Runs a job, and returns its last answer."""
    body = json.dumps(request)
    with closing(HTTPConnection(parqway.address)) as connection:
        connection.request("POST", "/v1/jobs", body, {"Authorization": parqway.authorization})
        while (response := connection.getresponse()).status == 202:
            response.read()
            time.sleep(POLL_SECONDS)
            connection.request("GET", response.headers["Location"])
        answer: dict[str, Any] = json.load(response)
    if response.status != 200:
        raise parqway.failure(f"a job ended with {answer}")
    return answer


def job(parqway: service.Service, table: Table) -> None:
    to = {"store": "local", "path": "job.parquet", "overwrite": True}
    answer = finished(parqway, {"export": {"table": table.name}, "to": to})
    if answer.get("rows") != table.rows:
        raise parqway.failure(f"a job ended with {answer}")


def best_times(plan: Plan, parqway: service.Service, table: Table, folder: Path) -> list[str]:
    logging.info("%s: job", table.name)
    streams, jobs = [], []
    for _ in range(WARM_UPS + (plan.repeat or RUNS)):
        streams.append(parqway.call(table.name, folder / "stream.parquet").wall_seconds)
        jobs.append(timed(lambda: job(parqway, table))[0])
    stream, detached = min(streams[WARM_UPS:]), min(jobs[WARM_UPS:])
    return [table.name, f"{stream:.2f} s", f"{detached:.2f} s", f"{detached / stream:.2f}x"]


def run(plan: Plan, tables: list[Table]) -> str:
    with tempfile.TemporaryDirectory() as name, proxy.running(plan.server) as replay:
        config = "[stores.local]\nfolder = 'store'\n[jobs]\nstore = 'local'"
        with service.running(plan.binary, replay.front, config) as parqway:
            rows = [best_times(plan, parqway, table, Path(name)) for table in tables]
    method = (
        "From the POST to the poll that finds it done. Unlike curl, the job also hashes its file "
        "and waits until that is on disk."
    )
    header = ["table", "direct stream", "job", "job against stream"]
    return "\n\n".join(("## Jobs", method, markdown_table(header, rows)))
