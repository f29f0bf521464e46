"""`spr measure`."""

import csv
import json
import os
import shutil
import sys
from pathlib import Path

import openpyxl
import pytest

DATA = Path(__file__).parents[1] / "section" / "data"
REFERENCE_IMAGE = DATA / "plain.png"
with (DATA / "expected.csv").open() as file:
    EXPECTED = {row["file"]: row for row in csv.DictReader(file)}


@pytest.fixture
def section_directory(tmp_path):
    (tmp_path / "cuts").mkdir()
    shutil.copy(DATA / "uneven.png", tmp_path / "cuts")
    (tmp_path / "cuts" / "broken.png").write_text("not an image")


def test_measure_json_has_expected_values(command):
    expected = EXPECTED["uneven.png"]
    record = command(f"measure --json {expected['options']}", DATA / "uneven.png").json
    assert record["geometry"]["interlock_mm"] == pytest.approx(float(expected["interlock_mm"]), abs=0.02)
    assert (record["defects"], record["scale_source"], record["basis"]) == ([], "option", "measurement")


def test_measure_prints_scale_source(command):
    assert "from the file" in command("measure", DATA / "imagej_scale.tif").out


def test_measure_without_scale_names_option(command):
    result = command("measure", DATA / "plain.png")
    assert (result.status, result.out) == (2, "") and "--pixel-mm" in result.err


def test_measure_directory_continues_after_invalid_file(command, section_directory):
    result = command(f"measure cuts --picture overlays {EXPECTED['uneven.png']['options']}")
    broken, valid = result.rows
    left, right, mean = (float(valid[f"{side}interlock_mm"]) for side in ("left_", "right_", ""))
    assert result.status == 2 and "broken.png" in result.err and broken["error"] and not broken["interlock_mm"]
    assert abs(left - right) > 0.05 and mean == pytest.approx((left + right) / 2, abs=2e-4)
    assert [path.name for path in Path("overlays").iterdir()] == ["uneven.png.overlay.png"]


@pytest.mark.parametrize("arguments", ["cuts --picture cuts", "cuts/uneven.png --picture cuts/uneven.png"])
def test_measure_rejects_overlay_path_among_sections(command, section_directory, arguments):
    assert command(f"measure --pixel-mm 0.01 {arguments}").status == 2
    assert len(list(Path("cuts").iterdir())) == 2
    assert Path("cuts/uneven.png").read_bytes() == (DATA / "uneven.png").read_bytes()


def test_measure_prints_sizes(command):
    output = command("measure --pixel-mm 0.01", REFERENCE_IMAGE).out
    assert "diameter is 7.74 mm. Sheet thicknesses: top 1.22 mm, bottom 1.98 mm" in output


def test_measure_writes_sizes_to_json_and_table(command):
    sizes = command("measure --pixel-mm 0.01 --json --out sizes.csv", REFERENCE_IMAGE).json["sizes"]
    assert [sizes["head_diameter_mm"], *sizes["sheets_mm"]] == pytest.approx([7.74, 1.22, 1.98], abs=0.01)
    (row,) = csv.DictReader(Path("sizes.csv").read_text().splitlines())
    stored = [row[f"measured_{name}_mm"] for name in ("head_diameter", "top", "middle", "bottom")]
    assert stored == ["7.74", "1.22", "", "1.98"]


def test_measure_detects_crushed_rivet_by_length(command):
    assert command("measure --pixel-mm 0.01 --json --rivet-length 8", REFERENCE_IMAGE).json["defects"] == ["buckled"]


def test_measure_reads_roboflow_export(command):
    (row,) = command("measure --pixel-mm 0.01", DATA / "ordinary" / "roboflow").rows
    assert float(row["interlock_mm"]) == pytest.approx(0.495, abs=0.02)


def write_labelme_file(path, photograph, encoding="utf-8"):
    document = json.loads((DATA / "polygons.json").read_text()) | {"imagePath": photograph}
    Path(path).write_bytes(json.dumps(document, ensure_ascii=False).encode(encoding))


@pytest.mark.parametrize(
    ("image_path", "photograph"),
    [
        ("cut.png", "cuts/cut.png"),
        ("..\\photos\\cut.png", "photos/cut.png"),
        ("D:\\old directory\\CUT.PNG", "cuts/cut.png"),
        ("..\\photos\\Prüfkörper ø5.png", "photos/Prüfkörper ø5.png"),
    ],
)
def test_measure_overlay_never_overwrites_photograph(command, section_directory, image_path, photograph):
    write_labelme_file("cuts/cut.json", image_path, "cp1252")
    Path(photograph).parent.mkdir(exist_ok=True)
    Path(photograph).write_text("micrograph")
    result = command("measure cuts/cut.json --pixel-mm 0.01 --picture", photograph)
    assert result.status == 2 and "would overwrite an input" in result.err
    assert Path(photograph).read_text() == "micrograph"


def test_measure_directory_overlays_never_overwrite_photograph(command, section_directory):
    write_labelme_file("cuts/cut.json", "../overlays/cut.json.overlay.png")
    Path("overlays").mkdir()
    Path("overlays/cut.json.overlay.png").write_text("micrograph")
    assert "would overwrite an input" in command("measure cuts --pixel-mm 0.01 --picture overlays").err
    assert [path.read_text() for path in Path("overlays").iterdir()] == ["micrograph"]


@pytest.mark.parametrize("source", ["cuts", "cuts/uneven.png"])
def test_measure_table_never_overwrites_label_map(command, section_directory, source):
    Path("cuts/_classes.csv").write_text("1, rivet")
    assert "would overwrite an input" in command(f"measure {source} --pixel-mm 0.012 --out cuts/_classes.csv").err
    assert Path("cuts/_classes.csv").read_text() == "1, rivet"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
@pytest.mark.parametrize("options", ["", "--out table.csv", "--out table.xlsx --picture overlays"])
@pytest.mark.slow
def test_measure_escapes_undecodable_file_names(command, section_directory, options):
    Path("cuts/uneven.png").rename(os.fsdecode(b"cuts/Pr\xfcfung.png"))
    Path("cuts/broken.png").rename(os.fsdecode(b"cuts/b\xe4d\x1b[2J.png"))
    result = command(f"measure cuts --pixel-mm 0.012 {options}")
    assert "b\\xe4d\\x1b[2J.png: it is not a PNG" in result.err
    if "xlsx" in options:
        names = [cell.value for cell in openpyxl.load_workbook("table.xlsx").active["A"]]
    else:
        names = [line.split(",")[0] for line in (Path("table.csv").read_text() if options else result.out).splitlines()]
    assert names == ["file", "Pr\\xfcfung.png", "b\\xe4d\\x1b[2J.png"]
