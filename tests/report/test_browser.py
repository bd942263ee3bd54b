"""The page in headless Chromium."""

import os
import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import getm_scale
from getm_scale.report import write_report

from .conftest import MARKUP, N_NODES

PATIENCE = 120_000  # milliseconds; a busy machine must not fail a test
OPACITIES = "document.getElementById('map-chart').data.slice(0, -1).map(trace => trace.opacity)"
SPAN = "document.getElementById('map-chart').layout.xaxis.range.reduce((low, high) => high - low)"
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"], timeout=PATIENCE)


@pytest.fixture
def open_page(browser):
    """Opens a report. Afterwards, there must have been no error, no request and no script of a user's."""
    page, problems = browser.new_page(viewport={"width": 1300, "height": 900}), []
    page.set_default_timeout(PATIENCE)
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))

    def opened(path):
        own = (path.as_uri(), "data:", "blob:")
        page.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
        page.goto(path.as_uri())
        assert not problems
        page.wait_for_selector("body[data-drawn]")
        return page

    yield opened
    assert not problems
    assert page.evaluate("window.ran") is None
    assert page.locator("img").count() == 0
    page.close()


def point_at(page, selector):
    page.locator(selector).first.scroll_into_view_if_needed()
    box = page.locator(selector).first.bounding_box()
    place = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(*place, steps=3)
    return place


def test_the_map_switches_focuses_searches_and_zooms(open_page, getm_run, getm):
    page = open_page(getm_run / "report.html")
    assert page.locator("#map-chart .point").count() == N_NODES

    seen = set()
    for space in ("z", "eta", "theta"):
        page.click(f"[data-space={space}]")
        expect(page.locator("[aria-pressed=true]")).to_have_attribute("data-space", space)
        seen.add(page.locator("#map-chart .point").first.get_attribute("transform"))
    assert len(seen) == 3

    page.click("#clusters [data-cluster='2']")
    expect(page.locator("#panel")).to_contain_text(f"{(getm.labels_ == 2).sum()} nodes")
    assert sorted(page.evaluate(OPACITIES)) == [0.13, 0.13, 0.13, 0.85]
    page.keyboard.press("Escape")
    assert set(page.evaluate(OPACITIES)) == {0.85}

    page.fill("#search", "PAPER123z bold")
    expect(page.locator("#panel h3")).to_have_text("1 found on the map")
    page.click("#panel .node")
    expect(page.locator("#panel .document b")).to_have_text(f"{MARKUP} paper123z")
    expect(page.locator("#panel > .tag")).to_have_attribute("data-cluster", str(getm.labels_[123]))

    page.click("#panel .back")
    place = point_at(page, "#map-chart .point")
    expect(page.locator("#tip")).to_contain_text(MARKUP)
    hovered = page.locator("#tip .document b").text_content()
    page.mouse.click(*place)
    expect(page.locator("#panel .document b")).to_have_text(hovered)

    area = page.locator("#map-chart").bounding_box()
    page.mouse.move(area["x"] + 200, area["y"] + 200)
    page.mouse.down()
    page.mouse.move(area["x"] + 400, area["y"] + 400, steps=3)
    page.mouse.up()
    page.wait_for_function(f"() => {SPAN} < 0.5")
    page.click("#panel .back")
    assert page.evaluate(SPAN) < 0.5
    page.mouse.dblclick(area["x"] + 300, area["y"] + 300)
    page.wait_for_function(f"() => {SPAN} > 1")


def test_markup_stays_text_in_tables_and_charts(open_page, with_curves, tmp_path):
    name = "<a href='x'>A</a>&lt;"
    write_report(with_curves.set_names({0: name, 1: MARKUP}, {0: MARKUP}), tmp_path / "report.html", MARKUP)
    page = open_page(tmp_path / "report.html")
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("#clusters .node").first).to_contain_text(MARKUP)
    expect(page.locator("#topic-0 h3")).to_contain_text(MARKUP)
    expect(page.locator("#links-chart .ytick").first).to_contain_text(name)
    expect(page.locator("#confusion-chart .ytick").first).to_contain_text("<i>$a_$</i>")
    page.click("#panel [data-cluster='0']")
    expect(page.locator("#map-chart .annotation")).to_have_text(f"0 {name}")
    assert page.locator("svg a").count() == 0

    for chart in ("links-chart", "mixes-chart", "volume-chart", "cluster-time-chart", "topic-time-chart", "curve-2"):
        assert page.locator(f"#{chart} .main-svg").count()
    page.locator("#confusion-chart").scroll_into_view_if_needed()
    page.wait_for_timeout(100)  # scrolling hides the tooltip
    page.hover("#confusion-chart .nsewdrag", position={"x": 20, "y": 10}, force=True)
    expect(page.locator("#tip")).to_contain_text("<i>$a_$</i>")


def test_vgraph_shows_overlaps_and_its_tree_on_a_phone(open_page, vgraph_run):
    page = open_page(vgraph_run / "report.html")
    assert page.locator("#topics").count() == 0
    assert page.locator("#overlaps-chart .hm").count()
    assert page.locator("#hierarchy-chart .slice").count() == 1 + 2 + 4
    page.set_viewport_size({"width": 380, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


def test_two_nodes_without_links_make_a_page(open_page, tmp_path):
    graph = getm_scale.read_graph(pd.DataFrame({"id": ["a", "b"], "text": ["pear plum", "pear fig"]}))
    write_report(getm_scale.GETM(n_clusters=1, epochs=1).fit(graph), tmp_path / "report.html")
    page = open_page(tmp_path / "report.html")
    assert page.locator("#map-chart .point").count() == 2
    assert page.locator("#links").count() == 0
