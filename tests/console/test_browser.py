import os
import shutil
from importlib.util import find_spec

import pytest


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
    page.get_by_label("Filter").fill("amount>5")
    page.get_by_label("Drop note").check()
    page.get_by_text("Preview rows").click()
    page.get_by_text("9007199254740993").wait_for()
    page.get_by_role("button", name="Save").click()
    page.get_by_text("Run now").wait_for()
    added = "  big:\n    object: orders\n    filter: amount>5\n    drop_columns: [note]\n"
    assert served.file.read_text("utf-8").endswith(added)
