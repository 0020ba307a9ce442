"""The console as a whole: tokens, jobs, databases, its policy, the keyboard and a phone."""

import json
import re
from contextlib import closing

import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect
from support.console import ODD_TABLE, add_table, expired_token, tab
from support.databases import Sqlite
from support.programs import nginx
from support.service import CHECKOUT, running

pytest_plugins = ["support.console_fixtures"]


def test_a_token_is_checked_and_stays_in_the_tab(visitor):
    page, urls = visitor.page, []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(visitor.service.url("/"))
    visitor.paste("not.a.token")
    expect(visitor.problem).to_contain_text("401 invalid_token")
    token = visitor.new_token()
    visitor.paste(f" Bearer {token} ")
    visitor.open("orders")
    visitor.download()
    page.reload()
    expect(visitor.entries).to_contain_text(["orders"])
    assert not any(token in text for text in [*urls, page.url, page.content()])
    assert page.context.storage_state() == {"cookies": [], "origins": []}

    visitor.press(f"Change token: {visitor.caller}")
    visitor.press("Sign out")
    expect(page.get_by_role("heading", name="Connect")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0


def test_work_goes_on_after_an_expired_token_is_replaced(console):
    console.open("orders")
    console.add_filter("city", "eq", "Lima")
    expect(console.cells()).to_have_count(4)
    aged = {"authorization": f"Bearer {expired_token(console.caller)}"}
    console.page.route("**/v1/jobs", lambda route: route.continue_(headers=aged), times=1)
    console.press("Download")
    expect(console.page.get_by_role("dialog")).to_contain_text("expired")
    with console.page.expect_download() as started:
        console.paste(console.new_token())
    assert pq.read_table(started.value.path())["id"].to_pylist() == [2]


def test_another_callers_token_starts_afresh(console):
    console.open("orders")
    console.press(f"Change token: {console.caller}")
    console.caller = "another"
    console.paste(console.new_token())
    expect(console.button("Change token: another")).to_be_visible()
    expect(console.cells()).to_have_count(0)


def test_a_token_that_lacks_a_scope_can_still_use_its_others(visitor):
    visitor.sign_in("write")
    expect(visitor.problem).to_contain_text("403 insufficient_scope")
    visitor.drop("unread.csv", b"id\n1\n")
    expect(visitor.page.locator(".narrow").get_by_role("alert")).to_contain_text("`read`")
    visitor.field("Mode").select_option("create")
    visitor.press("Dry run")
    visitor.press("Load")
    expect(visitor.text("Loaded 1 row into unread")).to_be_visible()

    visitor.press(f"Change token: {visitor.caller}")
    visitor.paste(visitor.new_token("read"))
    visitor.visit("Export")
    expect(visitor.entries).to_contain_text(["unread"])
    visitor.run_sql("SELECT 1")
    expect(visitor.problem).to_contain_text("`query`")


def test_jobs_are_watched_cancelled_fetched_and_forgotten(console, site):
    console.visit("Jobs")
    expect(console.text("There are no jobs")).to_be_visible()
    for table in ("orders", site.database.failing_view(100_000), "endless"):
        console.start_job({"table": table})
    console.visit("Load")
    console.visit("Jobs")
    states = console.page.locator(".job .state")
    expect(states).to_have_text(["running", "failed", "done"])

    console.button("Cancel").focus()
    amount = console.page.locator(".job .amount").first
    expect(amount).not_to_have_text(amount.text_content())
    console.page.keyboard.press("Enter")
    expect(states.first).to_have_text("cancelled")
    console.press("Details")
    expect(console.problem).to_contain_text("overflow")
    assert pq.read_table(console.download()).num_rows == 4
    console.button("Forget").last.click()
    console.page.get_by_role("dialog").get_by_role("button", name="Forget").click()
    expect(states).to_have_text(["cancelled", "failed"])


def test_a_job_shows_what_it_scanned(console):
    def add_scan(route):
        answer = route.fetch().json()
        scan = {"files_scanned": 1, "bytes_scanned": 2500, "files_skipped": 9, "bytes_skipped": 7e6}
        route.fulfill(json={"jobs": [job | {"scan": scan} for job in answer["jobs"]]})

    console.start_job({"table": "orders"})
    console.page.route("**/v1/jobs", add_scan, times=1)
    console.visit("Jobs")
    expect(console.text("Scanned 1 file (2.5 kB), skipped 9 files (7.0 MB)")).to_be_visible()


def test_the_chosen_database_is_read_and_loaded(browser, site, tmp_path):
    with closing(Sqlite(tmp_path / "other.db")) as other:
        add_table(other, "elsewhere", {"id": "INTEGER"}, [[7]])
        config = f"databases.other.url = {json.dumps(other.url)}"
        with (
            running(site.database.url, tmp_path, config) as service,
            tab(browser, service) as console,
        ):
            console.sign_in()
            console.field("Database").select_option("other")
            expect(console.entries).to_have_text(["elsewhere"])
            console.open("elsewhere")
            assert pq.read_table(console.download()).to_pydict() == {"id": [7]}
            console.drop("elsewhere.csv", b"id\n8\n")
            console.press("Load")
            expect(console.text("Loaded 1 row")).to_be_visible()
            console.field("Database").select_option("default")
            expect(console.text("Start with a dry run")).to_be_visible()
        assert other.count("elsewhere") == 2


def test_it_works_behind_a_prefix_on_the_public_api_alone(visitor, tmp_path):
    spec = json.loads((CHECKOUT / "openapi/openapi.json").read_text())
    routes = [re.sub(r"{\w+}", "[^/]+", path) for path in spec["paths"]]
    urls = []
    visitor.page.on("request", lambda request: urls.append(request.url.partition("?")[0]))
    prefix = "rewrite ^/data(/.*) $1 break; return 404;"
    with nginx(tmp_path, visitor.service.address, directives=prefix) as address:
        base = f"http://{address}/data"
        visitor.page.goto(f"{base}/")
        visitor.paste(visitor.new_token())
        visitor.open("all_exact")
        expect(visitor.page.get_by_label("curl line")).to_contain_text(f"{base}/v1/queries/")
        assert pq.read_table(visitor.download()).num_rows == 1
        visitor.drop("prefixed.csv", b"id\n1\n")
        visitor.press("Load")
        expect(visitor.text("Loaded 1 row")).to_be_visible()
    known = re.compile(f"{base}(/|/console/[^/]+|{'|'.join(routes)})")
    assert [url for url in urls if not known.fullmatch(url)] == []


def test_the_policy_refuses_markup_from_text(visitor):
    # A page of its own, since the test's page must have no violation.
    page = visitor.page.context.new_page()
    policy = page.goto(visitor.service.url("/")).headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>markup</b>'")


def test_the_keyboard_alone_exports_and_loads(visitor, tmp_path):
    page, keyboard = visitor.page, visitor.page.keyboard

    def tab_to(target, key="Tab"):
        expect(target).to_be_enabled()
        for _ in range(25):
            if target.evaluate("target => target === document.activeElement"):
                return
            keyboard.press(key)
        pytest.fail(f"{key} does not reach {target}")

    def use(target, key="Tab"):
        tab_to(target, key)
        keyboard.press("Enter")

    page.goto(visitor.service.url("/"))
    expect(visitor.field("Token")).to_be_focused()
    keyboard.insert_text(visitor.new_token())
    keyboard.press("Enter")
    expect(visitor.entries).to_contain_text(["orders"])
    tab_to(visitor.field("Search tables and queries"))
    keyboard.type("orders")
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        keyboard.press(key)
    tab_to(visitor.field("id"))
    for key in ("End", "Space", "ArrowUp", "Space", "Tab"):
        keyboard.press(key)
    expect(visitor.button("Add filter")).to_be_focused()
    keyboard.press("Enter")
    keyboard.type("city")
    tab_to(visitor.field("Filter value"))
    keyboard.type("Lima")
    expect(visitor.cells()).to_have_text(["2", "Lima"])
    tab_to(visitor.field("Format"))
    keyboard.press("ArrowDown")
    with page.expect_download() as started:
        use(visitor.button("Download"))
    started.value.save_as(tmp_path / "typed.csv")

    use(page.get_by_role("link", name="Load"), "Shift+Tab")
    with page.expect_file_chooser() as choosing:
        use(page.locator("input[type=file]"))
    choosing.value.set_files(tmp_path / "typed.csv")
    use(visitor.button("Load"))
    expect(visitor.text("Loaded 1 row into typed")).to_be_visible()
    use(page.get_by_role("link", name="Jobs"), "Shift+Tab")
    use(visitor.button("Details"))
    expect(page.locator(".job")).to_contain_text(["Loaded 1 row into typed", "orders"])


def test_no_view_scrolls_sideways_on_a_phone(browser, site):
    def fits():
        return console.page.evaluate("document.documentElement.scrollWidth") <= 320

    with tab(browser, site.service, viewport={"width": 320, "height": 640}) as console:
        console.caller = "a-caller-whose-name-is-far-too-long-for-the-header@example.com"
        console.page.goto(site.service.url("/"))
        assert fits()
        console.sign_in()
        for table, column in ((ODD_TABLE, "plain"), ("exact", "big")):
            console.open(table)
            console.add_filter(column, "notnull")
            expect(console.cells().first).to_be_visible()
            file = console.download()
            assert fits()
        console.drop(f"{'long' * 25}.parquet", file.read_bytes())
        console.press("Load")
        expect(console.text("Loaded 1 row")).to_be_visible()
        assert fits()
        console.visit("Jobs")
        console.press("Details")
        expect(console.page.locator(".job table")).to_be_visible()
        assert fits()


def test_the_colours_follow_the_scheme(console):
    def brightness(scheme):
        console.page.emulate_media(color_scheme=scheme)
        style = console.page.evaluate("({...getComputedStyle(document.body)})")
        return [int(re.findall(r"\d+", style[name])[1]) for name in ("color", "backgroundColor")]

    text, back = brightness("light")
    assert text < 64 and back > 192
    text, back = brightness("dark")
    assert text > 192 and back < 64
