"""`report.html` in a real browser."""

import shlex
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.report.nights import FILE, name_of, night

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


# The least contrast of any text, with each background laid over those behind it.
CONTRAST = """() => {
  const rgba = (text) => [...text.match(/[\\d.]+/g).map(Number), 1].slice(0, 4);
  const over = (top, below) => below.map((part, at) => top[at] * top[3] + part * (1 - top[3]));
  const behind = (e) => e ? over(rgba(getComputedStyle(e).backgroundColor), behind(e.parentElement)) : [255, 255, 255];
  const light = (rgb) => rgb.map((c) => c / 255).map((c) => c <= 0.03928 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4)
    .reduce((sum, c, at) => sum + c * [0.2126, 0.7152, 0.0722][at], 0.05);
  const hasText = (e) => e.checkVisibility() && [...e.childNodes].some((n) => n.nodeType === 3 && n.data.trim());
  return Math.min(...[...document.querySelectorAll("body *")].filter(hasText).map((e) => {
    const ratio = light(over(rgba(getComputedStyle(e).color), behind(e))) / light(behind(e));
    return Math.max(ratio, 1 / ratio);
  }));
}"""
SIDEWAYS = """() => [...document.querySelectorAll("*")].filter((e) => e.scrollWidth > e.clientWidth + 1
  && (e === document.documentElement || /auto|scroll/.test(getComputedStyle(e).overflowX))).map((e) => e.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser():
    found = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    assert found, "these tests need Chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=QUIET)


@pytest.fixture
def page(browser):
    with browser.new_context(offline=True, viewport={"width": 1280, "height": 720}) as context:
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        page, errors = context.new_page(), []
        page.set_default_timeout(20_000)
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """Five in a row. The fourth passes. The last fails, and lacks xla."""
    parent, before, pages = tmp_path_factory.mktemp("it's nightly"), None, {}
    everywhere = ("inductor", "aot_eager", "xla")
    for day, bugs in enumerate(([15, 16, 20], [15, 16, 20], [15, 16, 17, 20], [15, 16, 20]), 1):
        pages["passing"] = before = night(parent / str(day), day, bugs, everywhere, before)
    pages["failing"] = night(parent / "5", 5, range(16), before=before)
    return {name: (folder / "report.html").as_uri() for name, folder in pages.items()}


def shown(page):
    return page.locator(".finding:visible").evaluate_all("boxes => boxes.map((box) => box.id)")


def copied(page, button):
    label = button.inner_text()
    button.click()
    expect(button).to_have_text("Copied")
    expect(button).to_have_text(label)
    return page.evaluate("navigator.clipboard.readText()")


def test_first_screen_gives_the_verdict_and_a_line_for_each_new_finding(page, nights):
    page.goto(nights["passing"])
    assert page.inner_text("h1") == "Passed no new finding is wrong or broken"
    page.goto(nights["failing"])
    assert page.inner_text("h1") == "Failed 10 new findings (5 wrong, 5 broken)"
    boxes = [line.bounding_box() for line in page.locator("[data-state=new]").all()]
    assert len(boxes) == 15 and all(b["height"] < 32 and b["y"] + b["height"] < 720 for b in boxes)
    assert page.evaluate("document.body.scrollHeight") < 4000
    for link in page.locator("nav a").all():
        assert page.locator(link.get_attribute("href")).count() == 1
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#search")).to_be_focused()


def test_findings_and_filters_have_addresses(page, nights):
    page.goto(f"{nights['failing']}#{name_of(3)}")
    expect(page.locator(".finding[open]:target")).to_have_id(name_of(3))
    page.select_option("#severity", "broken")
    page.fill("#search", name_of(6))
    broken = shown(page)
    assert broken == [name_of(bug) for bug in (1, 4, 7, 10, 13, 16)]
    page.click(f"#row-list a:text('{name_of(6)}')")
    for _ in range(2):
        expect(page.locator(".finding[open]:target")).to_have_id(name_of(6))
        expect(page.locator(f"#{name_of(6)}")).to_be_in_viewport()
        assert sorted(shown(page)) == sorted([*broken, name_of(6)])
        page.reload()
    page.goto(nights["passing"])
    page.go_back()
    page.go_back()
    expect(page.locator("#severity")).to_have_value("broken")
    expect(page.locator(".finding:visible")).to_have_count(len(broken))
    assert page.locator("#row-list tbody tr").count() == 1


def test_searches_find_what_people_type_and_say_when_nothing_matches(page, nights):
    page.goto(nights["failing"])
    page.select_option("#affects", "inductor")
    assert "aot_eager, inductor" in page.inner_text(f"#{name_of(0)}") and name_of(0) in shown(page)
    for words, bugs in (("PERMUTED", [1]), ("Fixed", [16]), ("known", [15]), ("nonsense", [])):
        page.fill("#find", words)
        assert shown(page) == list(map(name_of, bugs))
    for box, words, counter, said in (
        ("find", "nonsense", "found", "No finding matches."),
        ("op", "ADD", "op-count", "1 op"),
        ("op", "nonsense", "op-count", "No op matches."),
        ("search", FILE.id.upper(), "count", "2 of 262 rows"),
        ("search", "Offset known", "count", "1 of 262 rows"),
        ("search", "nonsense", "count", "No row matches."),
    ):
        page.fill(f"#{box}", words)
        assert page.inner_text(f"#{counter}").startswith(said)
    page.fill("#search", "")
    seen = set(page.locator("#row-list code").all_inner_texts())
    while page.is_enabled("#next"):
        page.click("#next")
        seen.update(page.locator("#row-list code").all_inner_texts())
    assert len(seen) == 262


def test_page_tells_what_was_not_tested_and_explains_its_traits(page, nights):
    page.goto(f"{nights['failing']}#{name_of(20)}")
    notes = page.inner_text("#untested")
    assert f"Not replayed ({name_of(20)}): xla was not in this run." in notes
    assert "--trust" not in notes and "1 known bug met, 1 of the baseline's not" in page.title()
    assert "offset an input at a storage offset" in page.inner_text(f"#{name_of(20)}")
    untested = page.text_content("#untested-ops p").split(", ")
    assert "sin" in untested and {"add", "flip", "floor_divide"}.isdisjoint(untested)
    cells = page.locator("#layouts tr", has_text="a permuted input").locator("td")
    assert cells.all_inner_texts() == ["not tested"] * 2
    assert page.get_attribute("#row-list abbr", "title") == "an input at a storage offset"


def test_trend_shows_dates_an_axis_and_numbers(page, nights):
    page.goto(nights["failing"])
    lines = [line.split() for line in page.locator(".night").all_inner_texts()]
    assert [line[0] for line in lines] == [f"2026-03-0{day}" for day in (5, 4, 3, 2, 1)]
    assert [lines[0][3:], lines[1][3:]] == [["15", "1", "1", "262"], ["0", "3", "1", "393"]]
    assert page.locator(".axis span").all_inner_texts() == ["0", "5", "10", "15", "20"]


@pytest.mark.parametrize("name", ["failing", "passing"])
def test_page_can_be_read_on_a_phone_and_in_the_dark(page, nights, name):
    page.goto(nights[name])
    page.evaluate("document.querySelectorAll('details').forEach((box) => { box.open = true; })")
    for scheme, width in (("dark", 320), ("light", 1280)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 720})
        assert (page.evaluate(SIDEWAYS), page.evaluate(CONTRAST) >= 4.5) == ([], True)


def test_commands_and_script_of_a_real_run_work_and_its_text_stays_text(page, cli, table, tmp_path):
    (tmp_path / "case.py").write_text(CASE)
    cli("run", "case.py", "-b", "eager", "--out", "first", expect=1)
    folder = (tmp_path / "first").rename(tmp_path / "it's moved")
    [finding], requests = table("it's moved/findings.csv"), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address := (folder / "report.html").as_uri())
    assert "onerror" in page.inner_text("#row-list") and page.locator("img").count() == 0
    assert requests == [address] and page.title().startswith("stridediff: Failed")

    page.click(".finding summary")
    for place in (".finding", "#row-list"):
        program, *arguments = shlex.split(copied(page, page.locator(f"{place} .command button")))
        assert program == "stridediff" and "onerror" in cli(*arguments, expect=1).stdout
    script = (folder / finding["repro"]).read_text()
    assert copied(page, page.locator(".copy-script")) == script
    with page.expect_download() as download:
        page.click(".download")
    assert download.value.path().read_text() == script
