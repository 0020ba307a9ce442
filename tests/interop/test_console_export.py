"""The console's Export view."""

import json
import re
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect
from support.console import ENDLESS, EXACT, ODD_COLUMNS, ODD_TABLE, ODD_VALUE, WIDE, add_table
from support.programs import eventually

pytest_plugins = ["support.console_fixtures"]


def test_search_finds_tables_and_named_queries(console):
    search = console.field("Search tables and queries")
    search.fill("ORDER")
    expect(console.entries).to_have_text(["orders_since", "orders"])
    search.fill("day from")
    expect(console.entries).to_have_text(["orders_since"])
    search.fill("no such thing")
    expect(console.text("Nothing matches")).to_be_visible()


def test_thousands_of_tables_are_listed_a_page_at_a_time(visitor):
    names = [f"t{number:04}" for number in range(5000)]
    tables = [{"table": f"dbo.{n}", "schema": "dbo", "name": n, "kind": "table"} for n in names]
    visitor.page.route("**/v1/tables", lambda route: route.fulfill(json={"tables": tables}))
    visitor.sign_in()
    expect(visitor.entries).to_have_count(2 + 200)
    visitor.press("Show more")
    expect(visitor.page.locator(":focus")).to_contain_text("dbo.t0200")
    visitor.field("Search tables and queries").fill("t4999")
    expect(visitor.entries).to_have_text(["dbo.t4999"])


def test_a_table_shows_its_columns_types_and_rows(console):
    console.open("orders")
    expect(console.cells("Columns")).to_contain_text(["amount", "decimal(10,2)", "DECIMAL(10,2)"])
    expect(console.cells()).to_contain_text(["1", "Oslo", "10.50", "2024-01-01", "2", "Lima"])
    expect(console.cells()).to_have_count(16)


def test_every_preview_keeps_every_digit(console):
    values = [value for _, value in EXACT.values()]
    for show in (
        lambda: console.open("exact"),
        lambda: console.open("all_exact"),
        lambda: console.run_sql("SELECT * FROM exact"),
    ):
        show()
        expect(console.cells()).to_have_text(values)
        expect(console.page.locator(".grid th bdi")).to_have_text(list(EXACT))
        expect(console.page.locator(".grid th small").nth(1)).to_have_text("decimal(38,10)")


def test_null_differs_from_empty_text_and_from_the_word(console):
    console.open("texts")
    expect(console.cells()).to_have_count(6)
    assert console.cells().evaluate_all("cells => cells.map(cell => cell.innerHTML)") == [
        '<span class="mark">NULL</span>',
        "<q></q>",
        "<q>NULL</q>",
        "<q> a </q>",
        '<bdi>x<span class="mark">\\n</span>y</bdi>',
        '<bdi>{"a": [1, "]"]}\\</bdi>',
    ]


def test_a_preview_stops_at_huge_values(console, site):
    add_table(site.database, "huge", {"id": "INTEGER", "text": "TEXT"}, [[1, "x" * (10 << 20)]])
    console.page.reload()
    console.open("huge")
    expect(console.text("The first row is too large")).to_be_visible()
    console.field("text").uncheck()
    expect(console.cells()).to_have_text(["1"])


def test_preview_download_and_curl_give_the_chosen_rows(console, tmp_path):
    console.open("orders")
    console.field("city").uncheck()
    console.field("day").uncheck()
    console.add_filter("city", "notnull")
    console.add_filter("amount", "gt", "10.50")
    console.field("Sort by").select_option("id")
    console.field("Direction").select_option("Descending")
    console.field("Codec").select_option("zstd")
    expect(console.cells()).to_have_text(["3", "30.00", "2", "20.25"])

    file = console.download()
    rows = [{"id": 3, "amount": Decimal("30.00")}, {"id": 2, "amount": Decimal("20.25")}]
    assert (file.name, pq.read_table(file).to_pylist()) == ("orders.parquet", rows)
    assert pq.read_metadata(file).row_group(0).column(0).compression == "ZSTD"
    expect(console.page.get_by_role("progressbar")).to_have_attribute("value", "100")
    console.run_curl(tmp_path)
    assert (tmp_path / "orders.parquet").read_bytes() == file.read_bytes()


def test_the_curl_line_is_copied_without_the_clipboard_api(console, tmp_path):
    console.open("orders")
    console.page.evaluate("navigator.clipboard.writeText = undefined")
    console.run_curl(tmp_path)
    assert pq.read_table(tmp_path / "orders.parquet").num_rows == 4


def test_each_format_offers_only_its_own_codecs(console):
    console.open("orders")
    console.field("Limit").fill("1")
    console.field("Codec").select_option("brotli")
    console.field("Format").select_option("CSV")
    expect(console.field("Codec")).to_be_disabled()
    assert console.download().read_text().splitlines()[1:] == ["1,Oslo,10.50,2024-01-01"]
    console.field("Format").select_option("Arrow")
    console.field("Codec").select_option("lz4")
    assert pa.ipc.open_stream(console.download().read_bytes()).read_all()["id"].to_pylist() == [1]


def test_awkward_names_and_values_stay_text_in_the_page_and_the_shell(console, tmp_path):
    console.open(ODD_TABLE)
    console.field("plain").uncheck()
    for column in ODD_COLUMNS[1:3]:
        console.add_filter(column, "eq", ODD_VALUE)
    console.field("Sort by").select_option(label=ODD_COLUMNS[2])
    console.field("Format").select_option("JSON Lines")
    expect(console.page.get_by_role("heading", level=1)).to_have_text(ODD_TABLE)
    expect(console.cells()).to_have_text([ODD_VALUE] * 3)
    expect(console.page.locator("main").locator("img, b, i")).to_have_count(0)

    console.run_curl(tmp_path)
    (fetched,) = tmp_path.iterdir()
    assert json.loads(fetched.read_text()) == dict.fromkeys(ODD_COLUMNS[:3], ODD_VALUE)
    assert console.download().read_text() == fetched.read_text()


def test_a_named_query_takes_its_parameters(console, tmp_path):
    console.open("orders_since")
    console.press("Run")
    expect(console.field("since")).to_be_focused()
    console.field("since").fill("2024-03-01")
    console.press("Run")
    expect(console.cells()).to_have_text(["3", "Oslo", "4", "NULL"])
    console.page.get_by_role("checkbox", name="city").uncheck()
    expect(console.cells()).to_have_text(["3", "4"])
    console.run_curl(tmp_path)
    for file in (console.download(), tmp_path / "orders_since.parquet"):
        assert pq.read_table(file).to_pydict() == {"id": [3, 4]}


def test_sql_is_previewed_downloaded_and_copied(console, tmp_path):
    literal = ODD_VALUE.replace("'", "''")
    console.run_sql(f"SELECT count(*) AS n,\n'{literal}' AS odd FROM orders")
    expect(console.cells()).to_have_text(["4", ODD_VALUE])
    console.run_curl(tmp_path)
    for file in (console.download(), tmp_path / "query.parquet"):
        assert pq.read_table(file).to_pylist() == [{"n": 4, "odd": ODD_VALUE}]

    console.field("SQL").fill("SELECT nothing FROM orders")
    expect(console.cells()).to_have_count(0)
    console.press("Run")
    expect(console.problem).to_contain_text(re.compile(r"nothing.*400 sql_error.*Request \w{16}"))


def test_hundreds_of_columns_can_be_found_and_picked(console):
    console.open("wide")
    expect(console.cells()).to_have_count(len(WIDE))
    console.field(WIDE[0]).uncheck()
    expect(console.cells()).to_have_count(len(WIDE) - 1)
    console.press("None")
    expect(console.page.get_by_label("curl line")).to_have_text("# Pick at least one column.")
    console.field("Find columns").fill("_59")
    console.press("All")
    expect(console.cells()).to_have_text([str(number) for number in range(590, 600)])
    assert pq.read_schema(console.download()).names == WIDE[590:]


def test_a_filter_is_never_dropped_in_silence(console):
    console.open("orders")
    console.add_filter("id", "eq")
    console.press("Download")
    expect(console.field("Filter value")).to_be_focused()
    console.field("Filter value").fill("one")
    expect(console.problem).to_contain_text("invalid_option")
    console.press("Remove filter")
    expect(console.cells()).to_have_count(16)


@pytest.mark.parametrize("late", ["**/tables/orders/schema", "**/tables/orders?*"])
def test_an_answer_that_comes_late_is_not_shown(console, late):
    held = []
    console.page.route(late, lambda route: held.append(route))
    with console.page.expect_request(late):
        console.open("orders")
    console.open("exact")
    expect(console.cells()).to_have_count(len(EXACT))
    held[0].fulfill(response=held[0].fetch())
    assert pq.read_schema(console.download()).names == list(EXACT)
    expect(console.cells()).to_have_count(len(EXACT))


def test_a_download_shows_progress_and_can_be_cancelled(console):
    console.open("endless")
    expect(console.text("The first 50 rows")).to_be_visible()
    console.field("Limit").fill("10000000000")
    console.press("Download")
    expect(console.page.locator(".progress")).to_contain_text(re.compile(r"0% · [1-9][\d,]+ rows"))
    console.open("orders")
    console.press("Cancel")
    expect(console.text("The export of endless was cancelled")).to_be_visible()


def test_a_job_that_fails_late_shows_its_problem(console, site):
    console.run_sql(site.database.failing_select(100_000))
    expect(console.cells()).to_have_count(2 * 50)
    console.press("Download")
    expect(console.problem).to_contain_text("overflow")


def test_a_query_that_never_answers_can_be_stopped(console, site):
    def wait_for_transfers(count):
        eventually(lambda: site.service.metrics()["transfers_running"] == count, "the query", 15)

    console.run_sql(f"SELECT count(*) FROM ({ENDLESS})")
    wait_for_transfers(1)
    console.press("Stop")
    expect(console.text("Stopped")).to_be_visible()
    wait_for_transfers(0)
