import json
import os
import re
import shutil
import time
from importlib.util import find_spec

import pytest

import lakemark
from tests.sources.sap.simulator import SapSystem


@pytest.fixture
def page(served):
    if not (chromium := shutil.which("chromium")) or not find_spec("playwright"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("This needs Chromium and Playwright.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page, errors = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.set_default_timeout(15_000)
        page.goto(served.url)
        yield page
    assert not errors


def test_running_reading_activating_and_rolling_back(served, page):
    page.get_by_label("Run orders").click()
    page.get_by_text("1 request waiting").wait_for()
    served.sql("UPDATE orders SET note = 'c', version = 2 WHERE id = 2")
    served.run("orders")
    page.goto(f"{served.base}#/table/orders")
    for exact in ("9007199254740993", "<img src=x>", "10.50"):
        page.get_by_label("Active").get_by_text(exact).wait_for()
    page.locator("mark").first.wait_for()
    assert page.locator("mark").all_inner_texts() == ["b", "1", "c", "2"]
    page.get_by_label("Roll back request 4").click()
    page.get_by_role("button", name="Roll back", exact=True).click()
    page.get_by_text("Rolled back as request 5").wait_for()
    page.goto(f"{served.base}#/table/copy")
    page.get_by_role("button", name="Activate…").click()
    page.get_by_role("button", name="Activate", exact=True).click()
    page.get_by_label("Active").get_by_text("10.50").wait_for()


def test_a_new_sync_is_checked_previewed_and_saved(served, page):
    page.get_by_text("New sync").click()
    page.get_by_label("Name", exact=True).fill("big")
    page.get_by_label("Object").fill("ord")
    page.locator("#objects option[value=orders]").wait_for(state="attached")
    page.get_by_label("Object").fill("orders")
    page.get_by_label("Filter").fill("amont>5")
    page.get_by_text("Did you mean amount").wait_for()
    page.get_by_role("button", name="Save").click()
    page.get_by_text("Nothing was saved").wait_for()
    page.get_by_label("Filter").fill("amount>5")
    page.get_by_label("Drop note").check()
    page.get_by_text("Preview rows").click()
    page.get_by_text("9007199254740993").wait_for()
    page.get_by_role("button", name="Save").click()
    page.get_by_text("Run now").wait_for()
    added = "  big:\n    object: orders\n    filter: amount>5\n    drop_columns: [note]\n"
    assert served.file.read_text("utf-8").endswith(added)


def test_a_run_shows_its_progress_and_stops(served, page):
    with SapSystem() as sap:
        sap.create("ZDOC", "ID CHAR 4 key, NOTE CHAR 1")
        sap.insert("ZDOC", *({"ID": f"A{number}"} for number in range(99)))
        sap.before_call = lambda _, given: "NOTE" in str(given.get("FIELDS")) and time.sleep(1)
        served.add("  slow: {source: ecc, object: ZDOC, page_size: 4}\n", ecc=sap.source | {"connections": 1})
        page.goto(f"{served.base}#/sync/slow")
        page.get_by_text("Run now").click()
        page.locator(".progress").get_by_text(re.compile(r"\d rows")).wait_for()
        page.get_by_role("button", name="Stop").click()
        page.get_by_text("was stopped").wait_for()
    assert lakemark.Project.open(served.file).table("slow").requests() == []


def test_an_sap_sync_is_offered_by_kind_and_read_in_its_context(served, page):
    with SapSystem() as home, SapSystem() as remote:
        remote.create("ZDOC", "ID CHAR 2 key, TEXT CHAR 9, AEDAT DATS")
        remote.insert("ZDOC", {"ID": "A", "TEXT": "far away", "AEDAT": "20250101"})
        remote.create("DD02L", "TABNAME CHAR 30 key, AS4LOCAL CHAR 1 key, TABCLASS CHAR 8")
        remote.create(
            "DD02T", "TABNAME CHAR 30 key, DDLANGUAGE LANG key, AS4LOCAL CHAR 1 key, DDTEXT CHAR 60"
        )
        remote.insert("DD02L", TABNAME="ZDOC", TABCLASS="TRANSP", AS4LOCAL="A")
        served.add("", ecc=home.source | {"contexts": {"T50": {"url": remote.http.url}}})
        page.get_by_text("New sync").click()
        page.get_by_label("Name", exact=True).fill("docs")
        page.get_by_label("Source", exact=True).select_option("ecc")
        for kind, offered in (("bex", 1), ("extractor", 2), ("table", 6)):
            page.get_by_label("Kind").select_option(kind)
            page.locator(f"[aria-label=Increment] option:nth-child({offered}):last-child").wait_for(
                state="attached"
            )
        page.locator("#contexts option[value=T50]").wait_for(state="attached")
        page.get_by_label("Context").fill("T50")
        page.get_by_label("Object").fill("ZD")
        page.locator("#objects option[value=ZDOC]").wait_for(state="attached")
        page.get_by_label("Object").fill("ZDOC")
        page.get_by_label("Drop AEDAT").check()
        page.get_by_text("Preview rows").click()
        page.get_by_text("far away").wait_for()
        page.get_by_role("button", name="Save").click()
        page.get_by_text("Run now").wait_for()
        assert home.password not in json.dumps(served.get("editor", name="docs"))
    sync = lakemark.Project.open(served.file).config.syncs["docs"]
    assert (sync.source, sync.context, sync.drop_columns) == ("ecc", "T50", ("AEDAT",))
