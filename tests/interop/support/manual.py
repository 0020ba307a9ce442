"""The manual's code blocks, and the demo that they are written for."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from markdown_it import MarkdownIt

from .service import BINARY, CHECKOUT, environment
from .web import TIMEOUT, fetch


def sections(page: str) -> dict[str, list[tuple[str, str]]]:
    """The language and the code of each block, by the heading above it."""
    tokens = MarkdownIt().parse((CHECKOUT / page).read_text())
    found: dict[str, list[tuple[str, str]]] = {}
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            heading = tokens[index + 1].content
        elif token.type == "fence":
            found.setdefault(heading, []).append((token.info, token.content))
    return found


def code(heading: str, language: str, page: str = "docs/clients.md") -> str:
    blocks = [text for its_language, text in sections(page)[heading] if its_language == language]
    assert blocks, f"{page} has no {language} under {heading}"
    return "\n".join(blocks)


def run(folder: Path, *command: str | Path, **variables: str) -> str:
    """What a command prints. It must succeed."""
    done = subprocess.run(
        command,
        cwd=folder,
        env=environment() | variables,
        stdout=subprocess.PIPE,
        text=True,
        timeout=TIMEOUT,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


@dataclass(frozen=True)
class Demo:
    url: str
    token: str

    @property
    def variables(self) -> dict[str, str]:
        return {"PARQWAY_URL": self.url, "TOKEN": self.token}

    def table(self, name: str, options: str = "") -> pa.Table:
        headers = {"Authorization": f"Bearer {self.token}"}
        answer = fetch(f"{self.url}/v1/tables/{name}?{options}", headers=headers)
        return pq.read_table(pa.BufferReader(answer.content()))


@contextmanager
def running_demo(folder: Path, config: str = "") -> Iterator[Demo]:
    (folder / "parqway.toml").write_text(config)
    with subprocess.Popen(
        [BINARY, "demo", "--config", folder / "parqway.toml"],
        cwd=folder,
        env=environment() | {"PARQWAY_LISTEN": "127.0.0.1:0", "TMPDIR": os.fspath(folder)},
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            guide = "".join(takewhile(lambda line: not line.startswith("Ctrl-C"), process.stdout))
            assert guide, "parqway demo did not start"
            url, token = (
                next(word for word in guide.split() if word.startswith(start))
                for start in ("http://", "eyJ")
            )
            yield Demo(url, token)
        finally:
            process.kill()
