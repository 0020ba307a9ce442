"""A parqway process on a free loopback port."""

import json
import os
import secrets
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import pytest

from .web import Answer, fetch

CHECKOUT = Path(__file__).parents[3]
BINARY = Path(os.environ.get("PARQWAY_BINARY") or CHECKOUT / "target/debug/parqway").resolve()
# One for the whole run, so that any two services can be replicas.
SECRET = secrets.token_hex(32)


def environment() -> dict[str, str]:
    """Without the developer's own settings and cloud credentials."""
    foreign = ("PARQWAY_", "AWS_", "AZURE_", "GOOGLE_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    return kept | {"PARQWAY_JWT_SECRET": SECRET, "NO_PROXY": "*", "no_proxy": "*"}


def new_token(scope: str, subject: str = "interop") -> str:
    command = [BINARY, "token", "--scope", scope, "--subject", subject]
    return subprocess.check_output(command, env=environment(), text=True).strip()


@dataclass(frozen=True)
class Service:
    address: str
    folder: Path
    process: subprocess.Popen[str]

    @cached_property
    def token(self) -> str:
        return new_token("read,write,query")

    def url(self, path: str, **options: object) -> str:
        return f"http://{self.address}{path}" + (f"?{urlencode(options)}" if options else "")

    def send(self, url: str, method: str = "GET", body: bytes | None = None) -> Answer:
        return fetch(url, method, body, {"Authorization": f"Bearer {self.token}"})

    def save(self, answer: Answer, options: dict[str, object]) -> Path:
        file = self.folder / f"{secrets.token_hex(8)}.{options.get('format', 'parquet')}"
        file.write_bytes(answer.content())
        return file

    def export(self, table: str, **options: object) -> Path:
        return self.save(self.send(self.url(f"/v1/tables/{table}", **options)), options)

    def convert(self, file: Path, **options: object) -> Path:
        answer = self.send(self.url("/v1/convert", **options), "POST", file.read_bytes())
        return self.save(answer, options)

    def load(self, table: str, file: Path, **options: object) -> Answer:
        return self.send(self.url(f"/v1/tables/{table}", **options), "POST", file.read_bytes())

    def has_table(self, table: str) -> bool:
        status = self.send(self.url(f"/v1/tables/{table}"), "HEAD").status
        assert status in (200, 404)
        return status == 200

    def submit(self, job: dict[str, Any]) -> Answer:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        return fetch(self.url("/v1/jobs"), "POST", json.dumps(job).encode(), headers)

    def metrics(self) -> dict[str, float]:
        headers = {"Authorization": f"Bearer {new_token('metrics')}"}
        lines = fetch(self.url("/metrics"), headers=headers).content().decode().splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name.removeprefix("parqway_"): float(value) for name, value in samples}


@contextmanager
def running(
    database_url: str,
    folder: Path,
    config: str = "",
    variables: dict[str, str] | None = None,
    wrapper: Sequence[str] = (),
) -> Iterator[Service]:
    """It works in `folder`. Its log goes to standard error, which pytest shows beside a failure."""
    if not BINARY.is_file():
        pytest.exit(f"There is no {BINARY}. Run `cargo build`, or set PARQWAY_BINARY.", 1)
    folder.mkdir(exist_ok=True)
    (folder / "parqway.toml").write_text(config)
    env = environment() | {"PARQWAY_DATABASE_URL": database_url, "PARQWAY_LISTEN": "127.0.0.1:0"}
    with subprocess.Popen(
        [*wrapper, BINARY, "serve", "--config", folder / "parqway.toml"],
        cwd=folder,
        env=env | (variables or {}),
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            _, _, address = process.stdout.readline().partition("listening on http://")
            assert address, "parqway serve did not start"
            yield Service(address.strip(), folder, process)
        finally:
            process.kill()
