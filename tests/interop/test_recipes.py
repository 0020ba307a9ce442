"""The manual's recipes and the README's curl lines run as they are written, against the demo."""

import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import sync_playwright
from support.manual import code, run, running_demo, sections

IMPORTS = {"imports": {"hyparquet": "/hyparquet/src/index.js"}}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The origin of an empty page that can import hyparquet."""
    folder = tmp_path_factory.mktemp("site")
    (folder / "hyparquet").symlink_to(Path(__file__).with_name("node_modules") / "hyparquet")
    (folder / "index.html").write_text(f"<script type=importmap>{json.dumps(IMPORTS)}</script>")
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def demo(site, tmp_path_factory):
    with running_demo(tmp_path_factory.mktemp("demo"), f"[cors]\norigins = ['{site}']") as demo:
        yield demo


@pytest.fixture(scope="module")
def sales(demo):
    """The rows that each recipe reads."""
    return demo.table("sales", "filter=SaleDate:gte:2025-12-01")


@pytest.fixture
def assert_loaded(demo, sales):
    """Each recipe loads the units that each store sold."""

    def assert_loaded(table):
        units = sales.group_by("Store").aggregate([("Quantity", "sum")]).sort_by("Store")
        expected = units.rename_columns({"Quantity_sum": "Quantity"}).to_pylist()
        assert len(expected) > 1
        assert demo.table(table, "order=Store").to_pylist() == expected

    return assert_loaded


@pytest.fixture
def follow(demo, tmp_path, monkeypatch):
    """Runs a Python recipe, and gives its variables."""
    monkeypatch.chdir(tmp_path)
    for name, value in (demo.variables | {"no_proxy": "*"}).items():
        monkeypatch.setenv(name, value)

    def follow(heading, **given):
        variables = {"__name__": "__main__", **given}
        for section in ("Recipes", heading):
            exec(compile(code(section, "python"), section, "exec"), variables)
        return variables

    return follow


def test_pandas(follow, sales, assert_loaded):
    assert follow("pandas")["sales"].to_dict("list") == sales.to_pydict()
    assert_loaded("units_pandas")


def test_polars(follow, sales, assert_loaded):
    variables = follow("polars")
    assert variables["sales"].to_dict(as_series=False) == sales.to_pydict()
    assert variables["oslo"].to_dicts() == sales.filter(pc.field("Store") == "Oslo").to_pylist()
    assert_loaded("units_polars")


def test_duckdb(follow, sales, assert_loaded):
    assert follow("DuckDB")["sales"].schema.types == sales.schema.types
    assert_loaded("units_duckdb")


def test_spark(follow, spark, sales, assert_loaded, monkeypatch):
    monkeypatch.setitem(spark.sparkContext.environment, "no_proxy", "*")
    read = follow("Spark", spark=spark)["sales"]
    assert read.columns == sales.column_names
    assert dict(read.dtypes)["Amount"] == "decimal(10,2)"
    assert_loaded("units_spark")


def test_the_browser(site, demo, sales, assert_loaded):
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not installed")
    variables = f"const url = {json.dumps(demo.url)}, token = {json.dumps(demo.token)};"
    module = f"{variables}\n{code('The browser', 'js')}\nexport const count = sales.length"
    run_module = """async (text) =>
        (await import(URL.createObjectURL(new Blob([text], { type: 'text/javascript' })))).count"""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server"])
        page = browser.new_page()
        page.goto(site)
        assert page.evaluate(run_module, module) == len(sales)
    assert_loaded("units_browser")


def test_the_readmes_curl_lines(demo, tmp_path):
    blocks = [text for _, text in sections("README.md")["parqway"] if text.startswith("curl")]
    # Port 8080 may be taken, so the address is all that changes.
    script = "".join(blocks).replace("http://127.0.0.1:8080", demo.url)
    report = json.loads(run(tmp_path, "sh", "-ec", script, TOKEN=demo.token))
    assert report["rows"] == pq.read_metadata(tmp_path / "out.parquet").num_rows == 1_000_000
    assert demo.table("sales_copy", "limit=100").equals(demo.table("sales", "limit=100"))
