"""The console in headless Chromium, and the data that its tests look at."""

import hmac
import json
import os
import secrets
import shutil
import subprocess
from base64 import urlsafe_b64encode
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pytest
from playwright.sync_api import Browser, ConsoleMessage, Locator, Page, expect, sync_playwright

from .databases import Sqlite
from .service import BINARY, SECRET, Service, environment, running

CONFIG = """
[queries.orders_since]
description = "Orders from a day on."
sql = "SELECT id, city FROM orders WHERE day >= @since AND (@city IS NULL OR city = @city)"
params.since = { type = "date" }
params.city = { type = "nvarchar(20)", optional = true }

[queries.all_exact]
sql = "SELECT * FROM exact"
"""

ORDERS = [
    {"id": 1, "city": "Oslo", "amount": 10.5, "day": "2024-01-01"},
    {"id": 2, "city": "Lima", "amount": 20.25, "day": "2024-02-01"},
    {"id": 3, "city": "Oslo", "amount": 30.0, "day": "2024-03-01"},
    {"id": 4, "city": None, "amount": 40.75, "day": "2024-04-01"},
]
EXACT = {
    "big": ("INTEGER bigint", "-9223372036854775807"),
    "2": ("TEXT decimal(38,10)", "1234567890123456789012345678.1234567890"),
    "1": ("TEXT datetime2(7)", "9999-12-31T23:59:59.9999999"),
    "__proto__": ("TEXT datetimeoffset(7)", "2024-02-29T13:45:30.1234567+05:30"),
}
ODD_TABLE = "<i>it's</i> [a].b, $(echo x) `y` #?%"
ODD_COLUMNS = ["<img src=x>", "a,b:[c]", '-it\'s "$HOME"', "plain"]
ODD_VALUE = '<b>it\'s</b> "$(echo x)" `y` \\ a,b:c&d+e %41 {1,2} [3]!'
TEXTS = [None, "", "NULL", " a ", "x\ny", '{"a": [1, "]"]}\\']
WIDE = [f"measurement_number_{number:03}" for number in range(600)]
ENDLESS = "WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s) SELECT n FROM s"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def add_table(database: Sqlite, name: str, columns: dict[str, str], rows: Any = ()) -> str:
    declared = ", ".join(f"{quoted(column)} {type}" for column, type in columns.items())
    with database.connection as connection:
        connection.execute(f"CREATE TABLE {quoted(name)} ({declared})")
        markers = ", ".join("?" * len(columns))
        connection.executemany(f"INSERT INTO {quoted(name)} VALUES ({markers})", rows)
    return name


def add_samples(database: Sqlite) -> None:
    text = '"TEXT nvarchar(100)"'
    types = ['"INTEGER int" PRIMARY KEY', text, '"TEXT decimal(10,2)"', '"TEXT date"']
    orders = [list(order.values()) for order in ORDERS]
    add_table(database, "orders", dict(zip(ORDERS[0], types, strict=True)), orders)
    exact = {name: quoted(type) for name, (type, _) in EXACT.items()}
    add_table(database, "exact", exact, [[value for _, value in EXACT.values()]])
    add_table(database, "texts", {"text": text}, [[value] for value in TEXTS])
    add_table(database, ODD_TABLE, dict.fromkeys(ODD_COLUMNS, text), [[ODD_VALUE] * 4, ["z"] * 4])
    add_table(database, "wide", dict.fromkeys(WIDE, "INTEGER"), [range(len(WIDE))])
    database.run(f"CREATE VIEW endless AS {ENDLESS}")


@dataclass(frozen=True)
class Site:
    service: Service
    database: Sqlite


@contextmanager
def sample_site(folder: Path) -> Iterator[Site]:
    with closing(Sqlite(folder / "console.db")) as database:
        add_samples(database)
        with running(database.url, folder, CONFIG) as service:
            yield Site(service, database)


@contextmanager
def chromium() -> Iterator[Browser]:
    program = shutil.which("chromium")
    if not program:
        pytest.skip("chromium is not installed")
    expect.set_options(timeout=15_000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=["--disable-gpu"]) as browser,
    ):
        yield browser


def expired_token(caller: str) -> str:
    def encoded(part: bytes) -> bytes:
        return urlsafe_b64encode(part).rstrip(b"=")

    claims = {"iss": "parqway", "aud": "parqway", "sub": caller, "exp": 1}
    signed = b".".join(encoded(json.dumps(part).encode()) for part in ({"alg": "HS256"}, claims))
    return (signed + b"." + encoded(hmac.digest(SECRET.encode(), signed, "sha256"))).decode()


@dataclass
class Console:
    """A tab with a caller of its own, and so with jobs of its own."""

    page: Page
    service: Service
    caller: str = field(default_factory=lambda: f"user-{secrets.token_hex(3)}")
    token: str = ""

    def new_token(self, scope: str = "read,write,query") -> str:
        command = [BINARY, "token", "--scope", scope, "--subject", self.caller]
        return subprocess.check_output(command, env=environment(), text=True).strip()

    def paste(self, token: str) -> None:
        self.token = token
        self.field("Token").fill(token)
        self.press("Connect")

    def sign_in(self, scope: str = "read,write,query") -> None:
        self.page.goto(self.service.url("/"))
        self.paste(self.new_token(scope))
        expect(self.page.get_by_role("navigation")).to_be_visible()

    def button(self, name: str) -> Locator:
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, name: str) -> None:
        self.button(name).click()

    def field(self, label: str) -> Locator:
        """The control in sight that has this label, whatever help follows it."""
        labelled = self.page.locator(f"label:has(> :text-is({json.dumps(label)}))")
        named = self.page.get_by_label(label, exact=True).and_(
            self.page.locator(":read-write, select")
        )
        return labelled.locator("input, select").or_(named).filter(visible=True)

    def text(self, text: str) -> Locator:
        return self.page.get_by_text(text).filter(visible=True)

    def visit(self, view: str) -> None:
        self.page.get_by_role("link", name=view).click()

    @property
    def entries(self) -> Locator:
        return self.page.locator("aside .entry bdi")

    @property
    def problem(self) -> Locator:
        return self.page.get_by_role("alert")

    def open(self, name: str) -> None:
        self.entries.get_by_text(name, exact=True).click()

    def cells(self, table: str = "Preview") -> Locator:
        return self.page.locator(f'table[aria-label="{table}"] td')

    def run_sql(self, sql: str) -> None:
        self.press("Write SQL")
        self.field("SQL").fill(sql)
        self.press("Run")

    def add_filter(self, column: str, operator: str, value: str | None = None) -> None:
        self.press("Add filter")
        self.field("Filter column").last.select_option(label=column)
        self.field("Filter operator").last.select_option(operator)
        if value is not None:
            self.field("Filter value").last.fill(value)

    def download(self, button: str = "Download") -> Path:
        with self.page.expect_download() as started:
            self.press(button)
        file = Path(mkdtemp(dir=self.service.folder)) / started.value.suggested_filename
        started.value.save_as(file)
        return file

    def run_curl(self, folder: Path) -> str:
        """Copies the curl line, and runs it in a shell."""
        self.press("Copy as curl")
        expect(self.text("Copied")).to_be_visible()
        line = self.page.evaluate("navigator.clipboard.readText()")
        assert "$TOKEN" in line and self.token not in line
        variables = {"PATH": os.environ["PATH"], "TOKEN": self.token}
        return subprocess.check_output(["sh", "-c", line], cwd=folder, env=variables, text=True)

    def drop(self, name: str, content: bytes) -> None:
        """Drags a file from the desktop, so the page must accept it as it would a user's."""
        file = Path(mkdtemp(dir=self.service.folder)) / name
        file.write_bytes(content)
        data = {"items": [], "files": [str(file)], "dragOperationsMask": 1}
        session = self.page.context.new_cdp_session(self.page)
        for step in ("dragEnter", "dragOver", "drop"):
            session.send("Input.dispatchDragEvent", {"type": step, "x": 99, "y": 300, "data": data})

    def choose(self, file: Path) -> None:
        self.visit("Load")
        self.page.locator("input[type=file]").set_input_files(file)

    def start_job(self, export: dict[str, Any]) -> str:
        """Starts one of this caller's jobs from outside the page."""
        answer = self.page.request.post(
            self.service.url("/v1/jobs"),
            data={"export": export},
            headers={"Authorization": f"Bearer {self.token}"},
        )
        assert answer.status == 202, answer.text()
        return answer.json()["id"]


@contextmanager
def tab(browser: Browser, service: Service, **options: Any) -> Iterator[Console]:
    """Fails if the page throws, or breaks its content security policy."""
    faults: list[str] = []

    def note(message: ConsoleMessage) -> None:
        # Chromium also logs each of the API's refusals.
        is_refusal = "/v1/" in message.location["url"] and "Failed to load" in message.text
        if message.type == "error" and not is_refusal:
            faults.append(message.text)

    with browser.new_context(
        permissions=["clipboard-read", "clipboard-write"], **options
    ) as context:
        context.set_default_timeout(15_000)
        page = context.new_page()
        page.on("console", note)
        page.on("pageerror", lambda error: faults.append(str(error)))
        yield Console(page, service)
    assert not faults
