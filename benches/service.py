"""A parqway service of the benchmark's own, called with curl as a user would call it."""

import json
import os
import secrets
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from . import certificate
from .measure import Cost, Failure, command, peak_bytes, timed
from .reference import expect_rows
from .server import Server

CURL = ("curl", "-q", "-fsS", "--noproxy", "*")
TABLES_ROUTE = "/v1/tables/"
START_SECONDS = 30


@dataclass(frozen=True)
class Service:
    process: psutil.Process
    scheme: str
    address: str
    curl: tuple[str, ...]
    log: Path
    token: str = ""

    @property
    def authorization(self) -> str:
        return f"Bearer {self.token}"

    def url(self, route: str) -> str:
        return f"{self.scheme}://{self.address}{route}"

    def call(self, target: str, answer: Path) -> Cost:
        """Exports a table."""
        return self.request(TABLES_ROUTE + target, answer)

    def upload(self, route: str, file: Path, answer: Path) -> Cost:
        return self.request(route, answer, "-X", "POST", "-T", file)

    def post(self, route: str, file: Path, rows: int) -> Cost:
        """An upload whose answer is JSON, which has to count this many rows."""
        answer = self.log.with_name("answer.json")
        cost = self.upload(route, file, answer)
        expect_rows("its answer", json.loads(answer.read_bytes()).get("rows"), rows)
        return cost

    def request(self, route: str, answer: Path, *options: str | Path) -> Cost:
        """One request. CPU time is the service's and curl's; the peak is the service's so far."""
        request = (
            *(*self.curl, *options, "-o", answer, "-w", "%{time_starttransfer} %{time_total}"),
            *("-H", f"Authorization: {self.authorization}", self.url(route)),
        )
        before = self.cpu_seconds()
        try:
            wall, cpu, curl = timed(lambda: command(*request, LC_ALL="C"))
        except Failure as failure:
            raise self.failure(failure) from None
        cpu += self.cpu_seconds() - before
        return Cost(wall, cpu, peak_bytes(self.process.pid), *map(float, curl.output.split()))

    def cpu_seconds(self) -> float:
        spent = self.process.cpu_times()
        return float(spent.user + spent.system)

    def await_health(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self.process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
            with suppress(Failure):
                command(*self.curl, "--max-time", "5", self.url("/healthz"))
                return
            time.sleep(0.05)
        raise self.failure("parqway never answered /healthz")

    def failure(self, what: object) -> Failure:
        return Failure(f"{what}; the service's log ends: {self.log.read_text()[-1000:].strip()}")


@contextmanager
def started(
    binary: Path, verb: str, settings: Mapping[str, str], config: str = "", tls: bool = False
) -> Iterator[Service]:
    """A service with no token yet. It works in a temporary folder, which also holds its config."""
    with socket.create_server(("127.0.0.1", 0)) as vacant:
        address = f"127.0.0.1:{vacant.getsockname()[1]}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        toml, log = folder / "parqway.toml", folder / "log"
        toml.write_text(f"{config}\n{certificate.make(folder) if tls else ''}")
        env = {**os.environ, **settings, "PARQWAY_LISTEN": address, "PARQWAY_CONFIG": str(toml)}
        with log.open("wb") as lines:
            process = subprocess.Popen(
                [binary, verb], env=env, cwd=folder, stdout=lines, stderr=lines
            )
        try:
            curl = (*CURL, "--cacert", str(folder / certificate.FILE)) if tls else CURL
            scheme = "https" if tls else "http"
            service = Service(psutil.Process(process.pid), scheme, address, curl, log)
            service.await_health()
            yield service
        finally:
            process.kill()
            process.wait()


@contextmanager
def running(
    binary: Path, database: Server | str, config: str = "", tls: bool = False
) -> Iterator[Service]:
    settings = {
        "PARQWAY_DATABASE_URL": database.ado() if isinstance(database, Server) else database,
        "PARQWAY_JWT_SECRET": secrets.token_hex(32),
    }
    token = command(binary, "token", "--scope", "admin", **settings).output
    with started(binary, "serve", settings, config, tls) as service:
        yield replace(service, token=token)
