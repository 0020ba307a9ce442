"""The fixtures that the console's test files share."""

from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser

from .console import Console, Site, chromium, sample_site, tab


# Playwright keeps an event loop running, which must end before other files' tests begin.
@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def site(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Site]:
    with sample_site(tmp_path_factory.mktemp("console")) as site:
        yield site


@pytest.fixture
def visitor(browser: Browser, site: Site) -> Iterator[Console]:
    """A tab that has no token yet."""
    with tab(browser, site.service) as console:
        yield console


@pytest.fixture
def console(visitor: Console) -> Console:
    visitor.sign_in()
    return visitor
