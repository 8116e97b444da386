"""The HTML report in a real browser."""

import shutil
from xml.etree import ElementTree

import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.reporting.planted import MARKUP, PARTY, RIGHT, find_theme_topic

pytestmark = [
    pytest.mark.skipif(not shutil.which("chromium"), reason="There is no chromium on the PATH."),
    pytest.mark.filterwarnings("ignore:1 of 360 documents", "ignore:Standard errors are clustered"),
]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a file. On teardown, asserts that the page logged nothing, made no request and drew valid numbers."""
    page, errors = browser.new_page(offline=True), []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("request", lambda request: request.is_navigation_request() or errors.append(request.url))

    def open_file(path, width=1200):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        return page

    yield open_file
    assert not any(word in page.inner_html("main") for word in ("NaN", "undefined", "[object"))
    page.close()
    assert not errors


def test_click_opens_topic_and_rankings(visit, trained, model):
    page, farm = visit(trained / "report.html"), find_theme_topic(model, "farm")
    page.click(f'#list [data-topic="{farm}"]')
    expect(page.locator("#overview")).to_be_hidden()
    expect(page.locator(".chips li")).to_have_text(model.topics(20)["words"][farm].split())
    page.get_by_role("button", name="negative").click()
    expect(page.locator(".chips li")).to_have_text(model.topics(20, "negative")["words"][farm].split())
    expect(page.locator("#topic svg")).to_have_count(2)
    expect(page.locator("#topic blockquote")).to_have_count(5)
    expect(page.locator("#topic .pairs")).to_contain_text("ranch")
    page.go_back()
    page.locator('#map a[href="#topic-2"] text').first.click()
    expect(page.locator("#topic .kicker")).to_have_text("Topic 2")
    page.get_by_role("link", name="Effects").click()
    expect(page.locator("#effects svg a").first).to_have_attribute("href", f"#topic-{farm}")
    expect(page.locator("#effects h2")).to_be_in_viewport()


def test_search_matches_topics_by_word_and_explains_no_match(visit, trained, model):
    page = visit(trained / "report.html")
    shown = page.locator("#list li:visible")
    for query, theme in (("NAVYAK", "navy"), ("bank", "bank")):
        page.fill("#search", query)
        expect(shown.first).to_have_attribute("data-topic", str(find_theme_topic(model, theme)))
        expect(shown.first.locator("mark").first).to_contain_text(query.lower())
    for query, message in (("the", "was dropped"), ("<img>(", "not among the words")):
        page.fill("#search", query)
        expect(shown).to_have_count(0)
        expect(page.locator("#search-status")).to_contain_text(message)
    page.fill("#search", "")
    expect(shown).to_have_count(3)


def test_page_escapes_markup_and_fits_mobile_viewport(visit, model, frame, tmp_path):
    short = frame.assign(text=frame.text.str.split(MARKUP, regex=False).str[0] + MARKUP)  # so each is quoted whole
    model.name_topics({0: MARKUP}).report(short, tmp_path / "page.html", title="</title><em>x", cluster="speaker")
    page = visit(tmp_path / "page.html", width=360)
    assert page.title() == "</title><em>x"
    expect(page.locator("#effects h3")).to_contain_text(f"{PARTY}: {RIGHT}")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.fill("#search", "onerror")
    page.click("#list li:visible")
    expect(page.locator("#topic h2")).to_have_text(MARKUP)
    expect(page.locator("figcaption").first).to_contain_text("</u>")
    assert any(MARKUP in text for text in page.locator("blockquote").all_text_contents())
    assert page.locator("img, u, em, main script").count() == 0 and page.evaluate("window.ran") is None
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_labels_embeddings_and_dates_are_drawn(visit, labelled, labelled_frame, model, frame, tmp_path):
    labelled.report(labelled_frame, tmp_path / "labels.html", refit=False)
    page = visit(tmp_path / "labels.html")
    expect(page.locator("#wording circle")).to_have_count(12)
    for choice, index in (("rural = no", 2), ("acres", 0)):
        page.select_option("#labels select", label=choice)
        expect(page.locator("#labels svg a").nth(index)).to_have_attribute(
            "href", f"#topic-{find_theme_topic(labelled, 'farm')}"
        )
    page.click("#list li")
    expect(page.locator("#topic .caution")).to_contain_text("No effects or trends")

    model.report(
        frame.assign(date=[f"2020-{year - 1999:02}-15" for year in frame["year"]]), tmp_path / "d.html", time="date"
    )
    page = visit(tmp_path / "d.html")
    page.click("#list li")
    expect(page.locator("#topic svg").first).to_contain_text("2020-07")


@pytest.fixture
def policy_page(policy_model, policy_frame, tmp_path):
    """The page of a model whose topic 2 is inactive."""
    policy_model.report(policy_frame, tmp_path / "page.html", formula="party + year")
    return tmp_path / "page.html"


def download_file(page, selector):
    with page.expect_download() as download:
        page.click(selector)
    return download.value.path()


def test_exports_and_topic_view_use_topic_numbers(visit, policy_page, policy_model, policy_frame):
    page = visit(policy_page)
    expected = policy_model.regression(policy_frame, "party + year").contrasts("party").set_index("topic")
    assert page.locator('[href="#topic-2"]').count() == 0
    svg = ElementTree.parse(download_file(page, "#effects button:text-is('SVG')")).getroot()
    text = " ".join(svg.itertext())
    assert all(x in text for x in ("party: R vs D", "← higher for D", "higher for R →", "clustered by senator"))
    assert b"var(" not in ElementTree.tostring(svg)
    image = Image.open(download_file(page, "#dendrogram button:text-is('PNG')"))
    assert image.width == 2280 and image.convert("L").getextrema()[0] < 100
    page.click("#effects summary")
    table = pd.read_csv(download_file(page, "#effects button:text-is('CSV')"), index_col="topic")
    pd.testing.assert_frame_equal(table.drop(columns="title"), expected[table.columns[1:]], rtol=1e-5)
    page.click('#list [data-topic="6"]')
    expect(page.locator("#topic svg").nth(1)).to_contain_text(f"{abs(100 * expected['estimate'][6]):.2f}, p")


def test_search_uses_stems_and_phrases(visit, policy_page, policy_model):
    page = visit(policy_page)
    for query, theme, term in (("Energy", "fuel", "energi"), ('"health care"', "ward", "health_care")):
        page.fill("#search", query)
        first = page.locator("#list li:visible").first
        expect(first).to_have_attribute("data-topic", str(find_theme_topic(policy_model, theme)))
        expect(first.locator("mark")).to_have_text(term)
    script = """query => new SearchIndex({words: [["酒店"], ["房间"], ["店"]], forms: []}, []).splitQuery(query)"""
    assert [page.evaluate(script, query) for query in ("酒店房间", "酒店，房间")] == [["酒店", "房间"]] * 2


def test_back_restores_scroll_and_focus_and_the_url_keeps_the_state(visit, policy_page):
    page = visit(policy_page)
    page.fill("#search", "energy")
    page.select_option("#measure-menu", label="Effect size")
    (link := page.locator('#effects a[href="#topic-3"]')).focus()
    scroll_offset = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="FREX", exact=True).click()
    page.go_back()
    expect(link).to_be_focused()
    assert page.evaluate("scrollY") == scroll_offset > 0
    page.go_forward()
    page.reload()
    expect(page.locator("[aria-pressed=true]")).to_have_text("FREX")
    expect(page.locator("#search")).to_have_value("energy")
    expect(page.locator("#measure-menu")).to_have_value("Effect size")


@pytest.mark.skipif(not (shutil.which("firefox-esr") and shutil.which("geckodriver")), reason="Needs Firefox.")
def test_firefox_searches_navigates_and_exports(policy_page, policy_model, tmp_path):
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    options.binary_location = shutil.which("firefox-esr")
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(tmp_path))
    with webdriver.Firefox(options, webdriver.FirefoxService(shutil.which("geckodriver"))) as driver:
        wait_until = pytest.importorskip("selenium.webdriver.support.wait").WebDriverWait(driver, 30, 0.1).until
        driver.get(policy_page.as_uri())
        driver.find_element("id", "search").send_keys("energy")
        (link := driver.find_element("css selector", "#list a")).click()
        kicker = wait_until(lambda _: driver.find_element("css selector", "#topic .kicker"))
        assert kicker.text == f"TOPIC {find_theme_topic(policy_model, 'fuel')}"
        driver.back()
        wait_until(lambda _: driver.switch_to.active_element == link)
        assert driver.current_url.endswith("?search=energy")
        driver.find_elements("css selector", "#effects button")[1].click()
        wait_until(lambda _: any(path.stat().st_size > 10_000 for path in tmp_path.glob("party-r-vs-d.png")))
