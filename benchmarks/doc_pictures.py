"""Regenerate the pictures of results in the README and the docs, using the shipped model.

python benchmarks/doc_pictures.py [NAME ...]

`measures` needs the extra `train`. `page` and `shift` need the extras `serve` and `dev`, and Chromium.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

import spr_runtime as spr
from spr_runtime.output.drawing.figures import build_picture_scene
from spr_runtime.output.drawing.scene import FOREGROUND_COLOUR, Dot, Scene
from spr_runtime.output.pictures import save_scene

IMAGE_DIRECTORY = Path(__file__).parents[1] / "docs" / "images"
SPR_COMMAND = [sys.executable, "-c", "from spr_runtime.cli import main; main()"]
PREDICT_ARGUMENTS = "predict --top SPFC590DP:1.2 --bottom Al5754:2.0"
WINDOW_ARGUMENTS = "window --top DP800:1.2 --bottom Al5754:2.0 --min-interlock 0.3 --min-thickness 0.3"
PAGE_FIELDS = {"top_thickness_mm": "0.8", "bottom_thickness_mm": "2.5", "rivet_length_mm": "6", "die_diameter_mm": "10"}
PAGE_MATERIALS = {"top_material": "DC04", "middle_material": "DP600", "bottom_material": "AlSi10MnMg-T7"}
LINE_EXAMPLE = Path(__file__).parents[1] / "examples" / "line"
MONITOR_OPTIONS = "--reference line.json --min-interlock 0.3 --min-thickness 0.15 --out judged.csv --report shift.html"
SHIFT_EXCERPT_CSS = "body > :not(section:first-of-type, article:nth-of-type(3)) { display: none; }"
TIMEOUT_MS = 120_000


def draw_prediction(path: Path) -> None:
    subprocess.run([*SPR_COMMAND, *PREDICT_ARGUMENTS.split(), "--picture", path], check=True)


def draw_simulation(path: Path) -> None:
    command = [sys.executable, "-c", "from spr_train.cli import main; main()", "simulate"]
    subprocess.run([*command, "--top", "SPFC590DP:1.2", "--bottom", "Al5754:2.0", "--picture", path], check=True)


def draw_window(path: Path) -> None:
    subprocess.run([*SPR_COMMAND, *WINDOW_ARGUMENTS.split(), "--picture", path], check=True)


def draw_measures(path: Path) -> None:
    """Draw a joint with a protruding head, so that the head height and the head gap are visible."""
    from spr_train.forming.riveting import simulate

    joint = spr.Joint(spr.Sheet("DP600", 1.2), spr.Sheet("Al5754", 2.0), "C5.3x5.5H4", head_height_mm=0.3)
    section = simulate(joint).section
    scene = build_picture_scene(section, spr.measure(section), "The end points of each measure")
    label_end_points(scene, "interlock_mm", {"lip": -60 - 30j, "tip": 28 + 45j})
    label_end_points(scene, "effective_length_mm", {"cut edge": -60 - 70j, "foot": 10 + 45j})
    save_scene(scene, path)


def label_end_points(scene: Scene, measure: str, offsets: dict[str, complex]) -> None:
    dots = [shape for shape in scene.shapes if isinstance(shape, Dot) and shape.name == measure]
    for dot, (name, offset) in zip(dots, offsets.items(), strict=True):
        scene.add_line([dot.centre + 0.12 * offset, dot.centre + 0.72 * offset], FOREGROUND_COLOUR, 1.2)
        scene.add_text(dot.centre + offset, name, FOREGROUND_COLOUR, 19, "middle")


def capture_page(path: Path) -> None:
    """Take a screenshot of a joint of three sheets, compared with a pinned joint that has a shallower die."""
    from playwright.sync_api import expect, sync_playwright
    from service import run_service

    expect.set_options(timeout=TIMEOUT_MS)
    with run_service("scalar") as (_, port), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1440, "height": 1000})
        page.goto(f"http://127.0.0.1:{port}")
        for name, value in (PAGE_MATERIALS | PAGE_FIELDS | {"die_depth_mm": "1.3"}).items():
            page.fill(f"#{name}", value)
        expect(page.locator("#title")).to_contain_text("10.0x1.3")
        page.click("#pin")
        page.fill("#die_depth_mm", "1.8")
        expect(page.locator("#title")).to_contain_text("10.0x1.8")
        expect(page.locator("#window")).to_have_attribute("aria-busy", "false")
        page.screenshot(path=path)


def capture_shift_report(path: Path) -> None:
    """Take a screenshot of the example shift's report: the first recipe's trends and one held joint."""
    from playwright.sync_api import sync_playwright

    teach = [
        "teach",
        LINE_EXAMPLE / "simulated_good.csv",
        "--joints",
        LINE_EXAMPLE / "joints.csv",
        "--out",
        "line.json",
    ]
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        for command in (teach, ["monitor", LINE_EXAMPLE / "simulated_shift.csv", *MONITOR_OPTIONS.split()]):
            subprocess.run([*SPR_COMMAND, *command], cwd=directory, check=True)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1080, "height": 400})
        page.goto(Path(directory, "shift.html").as_uri())
        page.add_style_tag(content=SHIFT_EXCERPT_CSS)
        page.screenshot(path=path, full_page=True)


def main() -> None:
    generators = {
        "predicted": draw_prediction,
        "simulated": draw_simulation,
        "window": draw_window,
        "measures": draw_measures,
        "page": capture_page,
        "shift": capture_shift_report,
    }
    for name in sys.argv[1:] or generators:
        path = IMAGE_DIRECTORY / f"{name}.png"
        generators[name](path)
        Image.open(path).convert("RGB").quantize(dither=Image.Dither.NONE).save(path, optimize=True)


if __name__ == "__main__":
    main()
