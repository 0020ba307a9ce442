"""The console's Load view."""

import json
import random
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect
from support.console import ENDLESS, add_table

pytest_plugins = ["support.console_fixtures"]


@pytest.fixture
def stock(site):
    """A table that holds one row."""
    columns = {"id": '"INTEGER int" PRIMARY KEY', "price": '"TEXT decimal(10,2)"'}
    return add_table(site.database, site.database.new_name(), columns, [[1, "1.00"]])


def prices(site, table):
    return site.database.select(f"SELECT price FROM {table} ORDER BY id")["price"]


def dry_run(console):
    console.press("Dry run")
    expect(console.text("would load")).to_be_visible()


def test_a_dropped_file_shows_its_schema_chart_and_matching_and_then_loads(console, site, file):
    noise = [random.randbytes(20).hex() for _ in range(100)]
    pq.write_table(pa.table({"id": [2**63 - 1] * 100, "<b>noise</b>": noise}), file)
    console.drop("new table.parquet", file.read_bytes())

    expect(console.cells("Schema")).to_contain_text(["id", "bigint", "0", str(2**63 - 1)])
    console.text("First rows").click()
    expect(console.cells("First rows").first).to_have_text(str(2**63 - 1))
    group = pq.read_metadata(file).row_group(0)
    small, large = (group.column(index).total_compressed_size for index in range(2))
    bars = console.page.locator(".chart li")
    expect(bars).to_contain_text([f"<b>noise</b>{large / 1000:.1f} kB", f"id{small} B"])
    widths = [bar.bounding_box()["width"] for bar in bars.locator(".bar").all()]
    assert widths[1] / widths[0] == pytest.approx(small / large, abs=0.01)
    expect(console.cells("Matching of new_table")).to_contain_text(["id", "id", "bigint"])
    assert not site.service.has_table("new_table")

    console.press("Load")
    expect(console.text("Loaded 100 rows into new_table")).to_be_visible()
    expect(console.button("Load")).to_be_disabled()
    assert site.database.select("SELECT * FROM new_table") == pq.read_table(file).to_pydict()
    console.visit("Export")
    expect(console.entries).to_contain_text(["new_table"])


def test_a_text_file_is_charted_by_its_values_and_read_by_its_options(console):
    console.drop("days.csv", "day;word\n01/02/2024;blåbær\nTotal;1\n".encode())
    expect(console.problem).to_contain_text("skip_footer")
    console.text("Reading options").click()
    console.field("skip_footer").fill("1")
    console.field("date_format").fill("dmy")
    console.press("Read again")
    expect(console.cells("Schema")).to_contain_text(["day", "date", "2024-02-01"])
    expect(console.page.locator(".chart li")).to_contain_text(["day10 B", "word8 B"])
    expect(console.text("1 row would load into days")).to_be_visible()


def test_a_bad_value_is_an_error_or_a_reject(console, site, stock):
    console.drop(f"{stock}.csv", b"ID,price\n2,2.50\n3,3.005\n")
    for part in ("3.005", "round=true", "Row 2 · Column price · 422 invalid_value · Request "):
        expect(console.problem).to_contain_text(part)
    expect(console.button("Load")).to_be_disabled()

    console.field("Most rejects").fill("5")
    dry_run(console)
    expect(console.text("1 row would be rejected")).to_be_visible()
    expect(console.cells(f"Matching of {stock}")).to_contain_text(["ID", "id", "int"])
    console.press("Load")
    expect(console.text("1 row rejected")).to_be_visible()
    expect(console.cells("Rejects")).to_contain_text(["2", "price", "3.005"])
    assert pq.read_table(console.download("Download rejects"))["row"].to_pylist() == [2]
    assert prices(site, stock) == ["1.00", "2.50"]


def test_a_load_that_fails_shows_why_and_another_mode_needs_its_own_dry_run(console, site, stock):
    console.drop(f"{stock}.csv", b"id,price\n1,9.00\n2,2.00\n")
    console.press("Load")
    expect(console.problem).to_contain_text("409 constraint_violated")
    console.field("Mode").select_option("upsert")
    expect(console.button("Load")).to_be_disabled()
    dry_run(console)
    console.press("Load")
    expect(console.text("1 inserted, 1 updated")).to_be_visible()
    assert prices(site, stock) == ["9.00", "2.00"]


def test_replace_asks_first(console, site, stock):
    console.drop(f"{stock}.csv", b"id,price\n7,7.00\n")
    console.field("Mode").select_option("replace")
    console.field("Table").fill(stock)
    dry_run(console)
    console.press("Load")
    expect(console.page.get_by_role("dialog")).to_contain_text(f"Every row of {stock}")
    console.page.keyboard.press("Enter")
    expect(console.button("Load")).to_be_focused()
    assert prices(site, stock) == ["1.00"]

    console.press("Load")
    console.press("Replace")
    expect(console.text("Loaded 1 row")).to_be_visible()
    assert prices(site, stock) == ["7.00"]


def test_the_copied_line_loads_the_file(console, site, tmp_path):
    file = tmp_path / "-it's {a,b} [1] $HOME.csv"
    file.write_text("id\n1\n2\n")
    console.choose(file)
    expect(console.text("would load")).to_be_visible()
    report = json.loads(console.run_curl(tmp_path))
    assert (report["dry_run"], site.database.count(report["table"])) == (False, 2)


def test_an_upload_shows_progress_and_can_be_cancelled(console, site, stock, tmp_path):
    file = tmp_path / f"{stock}.csv"
    file.write_text("id,price\n" + "".join(f"{id},1.00\n" for id in range(2, 40_000)))
    console.choose(file)
    expect(console.text("would load")).to_be_visible()
    slow = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 50_000}
    session = console.page.context.new_cdp_session(console.page)
    session.send("Network.enable")
    session.send("Network.emulateNetworkConditions", slow)
    console.press("Load")
    expect(console.text(re.compile(r"Sent [\d.]+\skB of 4\d\d\.\d\skB"))).to_be_visible()
    assert 0 < float(console.page.get_by_role("progressbar").get_attribute("value")) < 100
    console.press("Cancel")
    expect(console.text("The load was cancelled")).to_be_visible()
    assert prices(site, stock) == ["1.00"]


def test_a_running_load_shows_its_rows_and_can_be_cancelled(console, site, stock):
    spin = f"SELECT count(*) FROM ({ENDLESS})"
    site.database.run(f"CREATE TRIGGER spin AFTER INSERT ON {stock} BEGIN {spin}; END")
    console.drop(f"{stock}.csv", b"id,price\n2,2.00\n")
    console.press("Load")
    expect(console.page.locator(".progress")).to_contain_text(re.compile(r"\d rows? · \d+\sB"))
    expect(console.field("Mode")).to_be_disabled()
    console.drop("other.csv", b"id\n1\n")
    expect(console.text("other.csv was not opened")).to_be_visible()
    console.press("Cancel")
    expect(console.text("The load was cancelled")).to_be_visible()
    assert prices(site, stock) == ["1.00"]

    site.database.run("DROP TRIGGER spin")
    console.press("Load")
    expect(console.text("Loaded 1 row")).to_be_visible()


def test_a_load_whose_answer_is_lost_does_not_load_twice(console, site):
    table, content = add_table(site.database, "keyless", {"id": "INTEGER"}), b"id\n1\n"
    console.drop(f"{table}.csv", content)
    expect(console.text("would load")).to_be_visible()

    def lose_answer(route):
        assert route.fetch(post_data=content).ok
        route.abort()

    console.page.route(f"**/tables/{table}?*", lose_answer, times=1)
    console.press("Load")
    expect(console.problem).to_contain_text("it will not load twice")
    console.press("Load")
    expect(console.text("Loaded 1 row")).to_be_visible()
    assert site.database.count(table) == 1


def test_a_file_that_has_changed_is_not_taken_for_a_network_fault(console, tmp_path):
    file = tmp_path / "changing.csv"
    file.write_text("id\n1\n")
    console.choose(file)
    expect(console.text("would load")).to_be_visible()
    file.unlink()
    console.press("Load")
    expect(console.problem).to_contain_text("Choose it again")


def test_a_large_upload_that_is_refused_unread_shows_the_refusal(console, tmp_path):
    file = tmp_path / "large.csv"
    file.write_bytes(b"PK\3\4" + bytes(30 << 20))
    console.choose(file)
    expect(console.problem).to_contain_text("unsupported_file")
    console.field("Mode").select_option("append")
    console.press("Dry run")
    expect(console.problem.last).to_contain_text("404 unknown_table")
