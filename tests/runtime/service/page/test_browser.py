"""End-to-end tests of the page in Chromium."""

import re
import shutil
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright
from runtime.helpers import FORMAT_1
from runtime.service.helpers import JOINT, TOKEN, run_service

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
TIMEOUT_MS = 60_000
MARKUP = "<img src=x onerror=alert(1)>"
HEADER = "id,top_material,top_mm,bottom_material,bottom_mm\n"
TABLE = f"{HEADER}{MARKUP},DP600,1.1,Al5754,2.2\n<b>b</b>,<i>,1,Al5754,2\n"
DROP_FILE_SCRIPT = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    document.querySelector("#joint").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
FILL_MATRIX_SCRIPT = (
    "cells => cells.forEach(cell => cell.after(...Array.from({ length: 14 }, () => cell.cloneNode(true))))"
)
A4_CONTENT_WIDTH_PX = 703
SMALL_WINDOW = {"x": "rivet_length_mm", "y": "rivet_hardness_hv", "tolerance": "0"}

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="no chromium on PATH")]


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page_opener(browser):
    """A function that opens the page. A script error, an alert or a request to another host fails the test."""
    violations = []

    def open_page(url, state=SMALL_WINDOW, **device):
        context = browser.new_context(**{"viewport": {"width": 1440, "height": 900}} | device)
        context.set_default_timeout(TIMEOUT_MS)
        context.on("weberror", lambda event: violations.append(event.error))
        context.on("dialog", lambda dialog: (violations.append(dialog.message), dialog.dismiss()))
        context.on("request", lambda request: "//127.0.0.1:" in request.url or violations.append(request.url))
        context.on("console", lambda entry: "Content Security Policy" in entry.text and violations.append(entry.text))
        page = context.new_page()
        page.goto(f"{url}/#{urlencode(state)}" if state else url)
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert not violations


def enter_token(page, token=TOKEN):
    page.get_by_label("This service needs its token.").last.fill(token)
    page.keyboard.press("Enter")


def drop_table(page, name, text):
    expect(page.locator("#verdict")).not_to_be_empty()
    page.evaluate(DROP_FILE_SCRIPT, [name, text])


def test_joint_follows_slider_drag(page_opener, service):
    page = page_opener(service.url)
    expect(page.locator("#verdict")).to_have_text("OK")
    section = page.inner_html("#section")
    slider = page.get_by_role("slider", name="Die depth mm")
    slider.hover()
    page.mouse.down()
    page.mouse.move(slider.bounding_box()["x"] + 30, slider.bounding_box()["y"], steps=5)
    depth = page.input_value("#die_depth_mm")
    expect(page.locator("#title")).to_contain_text(f"die 9.0x{depth}")
    page.mouse.up()
    record = service.client.post("/predict", json=JOINT | {"die": f"9x{depth}p1"}).json()
    expect(page.locator("#measure-interlock_mm")).to_contain_text(f"{record['geometry']['interlock_mm']:.3f} mm")
    expect(page.locator("#measure-interlock_mm")).to_contain_text(
        "{:.3f} to {:.3f}".format(*record["intervals"]["interlock_mm"])
    )
    assert page.inner_html("#section") != section


def test_typed_material_is_read_as_typed(page_opener, service):
    page = page_opener(service.url)
    for grade in ("DP980", "HX340LAD", "DP999"):
        page.locator("#top_material").select_text()
        page.keyboard.type(grade)
        reply = service.client.post("/predict", json=JOINT | {"top": f"{grade}:1.2"})
        if reply.is_success:
            expect(page.locator("#title")).to_contain_text(f"{grade}:1.2")
            expect(page.locator("#measure-interlock_mm")).to_contain_text(
                f"{reply.json()['geometry']['interlock_mm']:.3f}"
            )
    expect(page.locator("#top_material ~ .error")).to_contain_text("'DP999'")
    expect(page.locator("#verdict")).to_have_text("No prediction")


def test_bring_into_range_changes_one_value(page_opener, service):
    page = page_opener(service.url, SMALL_WINDOW | {"set_to": "force_kn", "force_kn": "55"})
    page.fill("#bottom_thickness_mm", "7")
    expect(page.locator("#bottom_thickness_mm ~ .error")).to_contain_text("the model accepts")
    expect(page.locator("#verdict")).to_have_text("No prediction")
    expect(page.locator("#measures")).to_be_hidden()
    page.get_by_role("button", name="Bring into range").click()
    expect(page.locator("#measures")).to_be_visible()
    thickness = page.input_value("#bottom_thickness_mm")
    expect(page.locator("#correction-confirmation")).to_contain_text(f"changed from 7 to {thickness} mm")
    recipe = f"DP600:1.2 on Al5754:{float(thickness)}, rivet C5.3x5.0H4, die 9.0x1.8p1.0, set to 55 kN"
    expect(page.locator("#title")).to_have_text(recipe)


def test_result_fades_until_reply_arrives(page_opener, service):
    page = page_opener(service.url)
    expect(page.locator("#verdict")).to_have_text("OK")
    held_routes = []
    page.route("**/page/joint", lambda route: held_routes.append(route))
    page.fill("#min_interlock_mm", "2")
    for selector in ("#joint .heading", "#joint .predicted", "#curve"):
        expect(page.locator(selector)).to_have_css("filter", "grayscale(1)")
    held_routes[0].continue_()
    expect(page.locator("#verdict")).to_have_text("NOT OK")
    expect(page.locator("#joint .heading")).to_have_css("filter", "none")


def test_example_limits_are_named_beside_verdict_until_edited(page_opener, service):
    page = page_opener(service.url, viewport={"width": 1280, "height": 800})
    note = page.locator("#notes li", has_text="These limits are only examples")
    expect(note).to_be_in_viewport(ratio=1)
    assert note.bounding_box()["y"] < page.locator("#section").bounding_box()["y"]
    page.fill("#min_interlock_mm", "0.25")
    expect(note).to_contain_text("examples: min thickness at least 0.2 mm.")
    page.fill("#min_thickness_mm", "0.2")
    expect(note).to_have_count(0)


def test_limit_accepts_decimal_comma_and_rejects_typo(page_opener, service):
    page = page_opener(service.url)
    page.fill("#min_interlock_mm", "O.3")
    expect(page.locator("#min_interlock_mm ~ .error")).to_contain_text("must be a number")
    page.fill("#min_interlock_mm", "2,5")
    expect(page.locator("#verdict")).to_have_text("NOT OK")
    expect(page.locator("#recipe .error")).to_have_count(0)


def test_link_restores_state_entered_by_keyboard(page_opener, service):
    page = page_opener(service.url)
    expect(page.locator("#grid [aria-selected=true]")).to_have_count(1)
    page.get_by_role("link", name="Start over").focus()
    for key in ("Tab", "Tab", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("#title")).to_contain_text("DP600:1.25")
    page.locator("#skip").press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#window")).to_have_attribute("aria-busy", "false")
    page.locator("#x").press("Tab")
    for key in ("ArrowRight", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#title")).to_contain_text("C5.3x5.25H5")
    expect(page.locator("#pinned-title")).to_contain_text("C5.3x5.0H4")
    expect(page.locator("#section .outline").first).to_be_attached()
    page.fill("#min_thickness_mm", "")
    expect(page.locator("#measure-min_thickness_mm")).to_contain_text("no limit")
    page.wait_for_url(lambda url: "rivet_length_mm=5.25" in url and "&min_thickness" not in url, wait_until="commit")

    reopened = page_opener(page.url, None)
    for tab in (page, reopened):
        expect(tab.locator("#window")).to_have_attribute("aria-busy", "false")
    expect(reopened.locator("#results")).to_have_text(page.locator("#results").text_content())
    assert reopened.inner_html("#section") == page.inner_html("#section")
    reopened.click("#swap")
    expect(reopened.locator("#title")).to_contain_text("C5.3x5.0H4")
    expect(reopened.locator("#pinned-title")).to_contain_text("C5.3x5.25H5")


def test_window_axis_follows_joint_value(page_opener, service):
    page = page_opener(service.url, SMALL_WINDOW | {"x": "top_thickness_mm"})
    expect(page.locator("#grid [aria-selected=true]")).to_have_attribute("aria-label", re.compile("thickness 1.2 mm"))
    page.fill("#top_thickness_mm", "1.8")
    expect(page.locator("#grid [aria-selected=true]")).to_have_attribute("aria-label", re.compile("thickness 1.8 mm"))


def test_window_highlights_no_cell_for_inactive_setting(page_opener, service):
    page = page_opener(service.url, SMALL_WINDOW | {"x": "force_kn"})
    cell = page.locator("#grid [aria-label^='force 60 kN, rivet hardness 480']")
    expect(cell).to_be_visible()
    assert page.locator("#grid [aria-selected=true]").count() == 0
    cell.click()
    expect(cell).to_have_attribute("aria-selected", "true")


def test_page_hides_results_after_service_restart(page_opener):
    with run_service() as first:
        page = page_opener(first.url)
        expect(page.locator("#verdict")).to_have_text("OK")
    with run_service("--port", first.port, "--calibration", FORMAT_1.with_name("calibration-1.json")):
        page.fill("#die_depth_mm", "1.7")
        expect(page.locator("#title")).to_contain_text("Reload the page")
        for selector in ("#measures", "#window-result"):
            expect(page.locator(selector)).to_be_hidden()
        page.wait_for_url(lambda url: "die_depth_mm=1.7" in url, wait_until="commit")
        page.reload()
        expect(page.locator("#basis")).to_contain_text("calibrated with")
        expect(page.locator("#title")).to_contain_text("die 9.0x1.7")


def test_link_from_other_model_shows_notice(page_opener, service):
    page = page_opener(service.url, {"model": "another", "top_thickness_mm": "1.2"})
    expect(page.locator("#notice")).to_contain_text("another model")
    expect(page.locator("#verdict")).to_have_text("No prediction")
    page.get_by_role("link", name="Start over").click()
    expect(page.locator("#verdict")).to_have_text("OK")
    expect(page.locator("#notice")).to_be_hidden()


def test_page_fits_tablet_and_accepts_taps(page_opener, service):
    page = page_opener(service.url, viewport={"width": 768, "height": 1024}, has_touch=True, is_mobile=True)
    page.locator("#grid [aria-label^='rivet length 5.5 mm, rivet hardness 555']").tap()
    expect(page.locator("#title")).to_contain_text("C5.3x5.5H6")
    page.tap("#pin")
    expect(page.locator("#measures td.pinned").first).to_be_visible()
    for size in ({"width": 768, "height": 1024}, {"width": 1024, "height": 768}):
        page.set_viewport_size(size)
        page.locator("#drop-zone").scroll_into_view_if_needed()
        expect(page.locator("#basis", has_text="basis is simulation")).to_be_in_viewport(ratio=1)
        count_overflows = "panes => panes.filter(pane => pane.scrollWidth > pane.clientWidth).length"
        assert page.locator("html, #recipe, #results, .scrollable").evaluate_all(count_overflows) == 0
    assert page.get_by_role("slider").first.bounding_box()["height"] >= 40


def test_dropped_table_is_planned_without_markup_injection(page_opener, plant_service):
    page = page_opener(plant_service.url, SMALL_WINDOW | {"top_material": "<img src=x>"})
    enter_token(page, "not-the-token")
    expect(page.locator("#token-error")).to_contain_text("rejected")
    enter_token(page)
    page.fill("#rivet_part", "R-57")
    expect(page.locator("#rivet_part ~ .error")).to_contain_text("There is no rivet 'R-57'")
    page.fill("#rivet_part", "<b>R-55</b>")
    expect(page.locator("#title")).to_contain_text("<img src=x>:1.2 on Al5754:2.0, rivet <b>R-55</b>")
    expect(page.locator("#rivet_length_mm")).to_have_value("5.5")

    page.set_input_files("#file", {"name": "a.csv", "mimeType": "text/csv", "buffer": b"<u>,x\n1,2\n"})
    expect(page.locator("#plan-error")).to_contain_text("top_material")
    expect(page.locator("#columns")).to_be_visible()
    drop_table(page, "<u>.csv", TABLE)
    expect(page.locator("#plan-status")).to_contain_text("<u>.csv: 1 pair of rivet and die for 1 of 2 stacks")
    expect(page.locator("#uncovered")).to_contain_text("unknown material '<i>'")
    page.get_by_role("button", name=MARKUP).click()
    expect(page.locator("#title")).to_contain_text("DP600:1.1 on Al5754:2.2")
    assert page.locator("#panes img, #plan-result b, #plan-result i, #recipe b, u").count() == 0
    with page.expect_download() as download:
        page.click("#save-plan")
    assert f"{MARKUP},DP600,1.1" in download.value.path().read_text(encoding="utf-8")
    with page.expect_popup() as report:
        page.click("#open-report")
    expect(report.value.locator("#plan")).to_contain_text(MARKUP)
    expect(report.value.locator(".basis").first).to_have_css("border-left-width", "4px")

    page.bring_to_front()
    page.wait_for_url(lambda url: "table_name" in url and "top_thickness_mm=1.1" in url, wait_until="commit")
    assert TOKEN not in page.url
    page.reload()
    expect(page.get_by_role("button", name=MARKUP)).to_be_visible()
    expect(page.locator("#plan-result")).to_contain_text("the copy of the table in the page's link")


def test_outdated_plan_stays_visible_but_cannot_be_saved(page_opener, service):
    page = page_opener(service.url)
    drop_table(page, "stacks.csv", HEADER + "A,DP600,1.2,Al5754,2\n")
    expect(page.locator("#save-plan")).to_be_visible()
    for typo, cause in [("O.3", "must be a number"), ("30", "from 0 to 10")]:
        page.fill("#min_interlock_mm", typo)
        page.click("#replan")
        expect(page.locator("#plan-error")).to_contain_text(cause)
        expect(page.locator("#plan-status")).to_contain_text("outdated")
        expect(page.locator("#pairs")).to_be_visible()
        expect(page.locator("#documents")).to_be_hidden()
    page.fill("#min_interlock_mm", "0.3")
    expect(page.locator("#plan-error")).to_be_hidden()
    with page.expect_download() as download:
        page.click("#save-plan")
    assert "interlock at least 0.3 mm" in download.value.path().read_text(encoding="utf-8")

    page.emulate_media(media="print")
    expect(page.get_by_role("button", name="A", exact=True)).to_be_visible()
    expect(page.locator("#replan")).to_be_hidden()


def test_corrected_file_and_former_mapping_do_not_mislead(page_opener, service, tmp_path):
    path = tmp_path / "stacks.csv"
    path.write_text(HEADER.replace("top_mm", "Gauge A") + "A,DP600,1.2,Al5754,2\n")
    page = page_opener(service.url, SMALL_WINDOW | {"columns": "Gauge A=top_mm\nFlushness=head_height_mm"})
    expect(page.locator("#verdict")).to_have_text("OK")
    page.set_input_files("#file", path)
    expect(page.locator("#pairs")).to_contain_text("DP600:1.2")
    expect(page.locator("#columns")).to_have_value("Gauge A=top_mm")

    path.write_text(HEADER + "A,DP600,1.05,Al5754,2\n")
    page.click("#replan")
    expect(page.locator("#plan-error")).to_contain_text("Drop it again")
    expect(page.locator("#documents")).to_be_hidden()
    page.set_input_files("#file", path)
    expect(page.locator("#pairs")).to_contain_text("DP600:1.05")


def test_controls_set_middle_sheet_dimensions_and_force(page_opener, service):
    page = page_opener(service.url, SMALL_WINDOW | {"min_interlock_mm": "", "min_thickness_mm": ""})
    expect(page.locator("#curve .force_band")).to_be_visible()
    interval = service.client.post("/predict", json=JOINT).json()["intervals"]["peak_force_kn"]
    expect(page.locator("#measure-peak_force_kn")).to_contain_text("{:.1f} to {:.1f}".format(*interval))
    page.click("#pin")
    page.fill("#middle_material", "DC04")
    page.fill("#rivet_length_mm", "6")
    page.locator("#group-die summary").click()
    page.fill("#die_wall_deg", "30")
    page.fill("#clamp_kn", "8")
    page.check("#adhesive")
    recipe = "DP600:1.2 on DC04:1.0 on Al5754:2.0, rivet C5.3x6.0H4, die 9.0x1.8p1.0 wall_deg=30.0"
    expect(page.locator("#title")).to_have_text(f"{recipe}, head +0.00 mm, clamp 8 kN, with adhesive")
    expect(page.locator("#section .middle").first).to_be_visible()
    expect(page.locator("#curve .other_curve")).to_be_attached()

    page.select_option("#set_to", "force_kn")
    expect(page.locator("#head_height_mm")).to_be_hidden()
    expect(page.locator("#title")).to_contain_text(f"set to {float(page.input_value('#force_kn')):g} kN")
    expect(page.locator("#measure-head_height_mm")).to_contain_text(re.compile(r"-?0\.0[0-4]\d mm"))
    page.fill("#force_kn", "140")
    expect(page.locator("#force_kn ~ .error")).to_contain_text("With these sheets and tools, the model accepts")
    page.get_by_role("button", name="Bring into range").click()
    expect(page.locator("#measure-head_height_mm")).to_contain_text(re.compile(r"-0\.[3-5]\d\d mm"))


def test_error_appears_beside_control(page_opener, service):
    page = page_opener(service.url, SMALL_WINDOW | {"die_wall_deg": "75"})
    expect(page.locator("#die_wall_deg ~ .error")).to_be_visible()
    page.fill("#die_wall_deg", "")
    page.fill("#top_material", "34MnB5")
    expect(page.locator("#top_material ~ .error")).to_contain_text("Top tensile strength (MPa) is")
    expect(page.locator("#recipe .error")).to_have_count(1)


def test_capability_has_figures_of_command(page_opener, service):
    page = page_opener(service.url, SMALL_WINDOW | {"tolerance": "", "min_thickness_mm": ""})
    expect(page.locator("#verdict")).to_have_text("OK")
    page.fill("#scatter", "friction=12%; head height=0,05mm")
    page.keyboard.press("Enter")
    body = JOINT | {"limits": {"min_interlock_mm": 0.3}, "scatter": ["friction=12%", "head_height=0.05mm"]}
    record = service.client.post("/capability", json=body).json()
    expect(page.locator("#capability-status")).to_contain_text(f"Cpk {record['cpk']:.2f} (")
    expect(page.locator("#capability-result")).to_contain_text(f"{record['quantities']['interlock_mm']['mean']:.3f}")
    page.fill("#scatter", "friction")
    page.keyboard.press("Enter")
    expect(page.locator("#capability-error")).to_contain_text("Scatter is 'friction'")
    expect(page.locator("#capability-status")).to_contain_text("outdated")


def test_designed_die_can_be_applied_and_saved(page_opener, service):
    page = page_opener(service.url, SMALL_WINDOW | {"keep_rivet": "yes", "die_depth_mm": "99"})
    expect(page.locator("#verdict")).to_have_text("No prediction")
    page.get_by_role("button", name="Design a die").click()
    page.get_by_role("button", name="Apply this design").click()
    expect(page.locator("#title")).to_have_text(page.locator("#design-result .heading p").inner_text())
    expect(page.locator("#title")).to_contain_text("C5.3x5.0H4")
    expect(page.locator("#verdict")).to_have_text("OK")
    margin = re.match(r"Margin (\S+ mm)", page.inner_text("#design-status"))[1]
    expect(page.locator("#reasons")).to_have_text(f"margin {margin}")
    with page.expect_download() as download:
        page.get_by_role("link", name="Save the drawing").click()
    assert "LWPOLYLINE" in download.value.path().read_text(encoding="utf-8")
    page.fill("#top_thickness_mm", "1.3")
    expect(page.get_by_role("link", name="Save the drawing")).to_be_hidden()


def test_report_matrix_keeps_grades_whole_and_fits_page(browser, client):
    sheets = {"top": "HC340LA:1.0", "middle": "Al5754-O:1.0", "bottom": "AlSi10MnMg-T7:2.0"}
    stacks = [{"id": f"FF-{index}"} | sheets for index in range(2)]
    pairs = [{"rivet": "C5.3x6.0H4", "die": "10.0x1.6"}]
    body = {"stacks": stacks, "tooling": pairs, "limits": {"min_interlock_mm": 0.05}, "report": True}
    with browser.new_context(viewport={"width": A4_CONTENT_WIDTH_PX, "height": 1000}) as context:
        page = context.new_page()
        page.emulate_media(media="print")
        page.set_content(client.post("/select", json=body).json()["report_html"])
        page.locator(".matrix td.number").evaluate_all(FILL_MATRIX_SCRIPT)
        heights = page.locator(".matrix .sheets span, .matrix th a").evaluate_all(
            "all => all.map(each => each.offsetHeight)"
        )
        assert len(heights) == 8 and max(heights) < 2 * min(heights)
        assert page.locator(".matrix").bounding_box()["width"] <= A4_CONTENT_WIDTH_PX


def test_stack_of_plan_keeps_its_own_limits(page_opener, service):
    table = (
        "id,top_material,top_mm,bottom_material,bottom_mm,min_interlock_mm\nA,DP600,1.2,Al5754,2,0.45\n#2,DP600,1.2\n"
    )
    page = page_opener(service.url)
    drop_table(page, "stacks.csv", table)
    expect(page.locator("#pairs")).to_contain_text("interlock at least 0.45 mm")
    expect(page.locator("#plan-result li").first).to_contain_text("#2, line 3")
    page.get_by_role("button", name="A", exact=True).click()
    expect(page.locator("#measure-interlock_mm")).to_contain_text("at least 0.45")
    expect(page.locator("#notes")).to_contain_text("its own limits")
    page.fill("#min_interlock_mm", "0.25")
    expect(page.locator("#measure-interlock_mm")).to_contain_text("at least 0.25")
