"""`report.html` in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
CASE = """\
import torch
def fn(x):
    raise RuntimeError("</script><img src=x onerror='document.title=1'>")
reference = lambda x: x
make_inputs = lambda: (torch.ones(2),)
"""


@pytest.fixture
def page():
    browser = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if browser is None:
        pytest.skip("there is no Chromium on the PATH")
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=browser, args=QUIET).new_context(
            offline=True
        )
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        yield context.new_page()


def test_page_works_offline_and_keeps_text_as_text(page, cli, table, tmp_path):
    (tmp_path / "case.py").write_text(CASE)
    run = ["run", "-b", "helper/tests.planted_helpers:rebuild", "--cases", 60]
    cli(*run, "--out", "old", env={"FAULTS": "complex"}, expect=1)
    cli(*run, "case.py", "--baseline", "old", "--out", "new", env={"FAULTS": "bool"}, expect=1)
    events = []
    page.on("pageerror", events.append)
    page.on("request", lambda request: events.append(request.url))
    address = (tmp_path / "new/report.html").as_uri()
    page.goto(address)

    assert page.locator("h2").all_inner_texts()[:2] == ["New findings", "Fixed findings"]
    assert page.locator("#trend g").count() == 2 and page.locator("img").count() == 0
    first = page.locator(".finding").first
    assert "regression" in first.inner_text() and first.locator(".cells .differs").count()
    first.get_by_text("Copy").click()
    script = tmp_path / "new" / table("new/findings.csv")[0]["repro"]
    assert page.evaluate("navigator.clipboard.readText()") == script.read_text()

    page.fill("#find", "onerror")
    assert page.locator(".finding:visible").count() == 1
    page.select_option("#status", "diverged")
    page.fill("#search", "onerror")
    assert page.locator("#rows tbody tr").count() == 1
    assert events == [address] and page.title().startswith("stridediff")
