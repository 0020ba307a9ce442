"""A lake for each module, and a folder in it for each test."""

import secrets

import pyarrow.compute as pc
import pytest
from support import flights
from support.jobs import SALES
from support.lake import Lake
from support.service import running


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("delta")


@pytest.fixture(scope="module")
def lake(root, sqlite, tmp_path_factory):
    config = f"[stores.lake]\nfolder = '{root}'\n[databases.lake]\nstore = 'lake'"
    with running(sqlite.url, tmp_path_factory.mktemp("service"), config) as service:
        yield Lake(service, "lake")


@pytest.fixture
def table(root):
    """The folder of a table that is not there yet."""
    return root / f"t{secrets.token_hex(4)}"


@pytest.fixture(scope="module")
def sales(sqlite):
    return sqlite.create(SALES)


@pytest.fixture(scope="module")
def winter():
    return flights.read("flights").filter((pc.field("month") <= 3) & (pc.field("day") <= 5))
