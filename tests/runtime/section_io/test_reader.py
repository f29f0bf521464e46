"""Label images as labs and labelling tools save them, against exact geometry."""

import csv
from dataclasses import asdict

import numpy as np
import pytest
from PIL import Image
from runtime.helpers import JOINT, read_card, write_card
from runtime.section.label_images import TOOL_EXPORTS, assert_reference_measures, render_mask
from runtime.section.synthetic_joint import (
    DATA_DIRECTORY,
    EXACT_GEOMETRY,
    assert_geometry_close,
    build_side,
    build_unpierced_side,
)

from spr_runtime import Predictor, save_mask
from spr_runtime.errors import SectionError
from spr_runtime.section.mask_format import COLOURS
from spr_runtime.section.section import Section, measure
from spr_runtime.section_io.reader import read_section

EXPECTED = list(csv.DictReader((DATA_DIRECTORY / "expected.csv").read_text().splitlines()))

PIXEL_MM = 0.0125

EXPORT_ERRORS = {
    "ids_as_jpeg.jpg": "JPEG compression corrupts class ids",
    "imagej_resaved_dpi.tif": "description says mm, but its tags have an editor's resolution",
    "ome_resized.ome.tif": "SizeX is 1401 but its width is 701",
}

EXPORT_FILES = sorted(path for path in TOOL_EXPORTS.rglob("*") if path.suffix in (".png", ".json", ".tif", ".jpg"))


def build_mask(*sides):
    return Section.from_sides(sides or [build_side()], PIXEL_MM).mask


def add_seams_and_specks(mask):
    """Return `mask` with one-pixel seams between the parts, and specks of every class."""
    rng = np.random.default_rng(0)
    mask = np.where(mask == np.roll(mask, 1, axis=1), mask, 0)
    for row, column, label in rng.integers((*mask.shape, 4), size=(300, 3)):
        mask[row : row + 2, column : column + 2] = label
    return mask


@pytest.fixture
def round_trip(tmp_path):
    """A function that saves an image and reads the file as a section."""

    def save_and_read(image, name="cut.png", pixel_mm=PIXEL_MM, **options):
        image.save(tmp_path / name)
        return read_section(tmp_path / name, pixel_mm, **options)

    return save_and_read


@pytest.mark.parametrize("row", EXPECTED, ids=lambda row: row["file"])
@pytest.mark.slow
def test_reference_section_matches_expected_measures(row):
    arguments = row["options"].split()
    options = dict(zip(arguments[::2], arguments[1::2], strict=True))
    lengths = [float(options[name]) if name in options else None for name in ("--pixel-mm", "--head-diameter")]
    section = read_section(
        DATA_DIRECTORY / row["file"],
        *lengths,
        DATA_DIRECTORY / options["--classes"] if "--classes" in options else None,
    )
    measurement = measure(section)
    assert measurement.defects == ()
    assert section.basis == "measurement"
    assert section.scale_source == ("option" if lengths[0] else "head_diameter" if lengths[1] else "file")
    values = {name: value for name, value in asdict(measurement.geometry).items() if name in row}
    assert values == pytest.approx({name: float(row[name]) for name in values}, abs=float(row["tolerance_mm"]))


@pytest.mark.parametrize("degrees", [0, 93])
@pytest.mark.parametrize("defect", ["breakthrough", "not_pierced"])
@pytest.mark.slow
def test_failed_reference_section_reports_defect(round_trip, defect, degrees):
    image = Image.open(DATA_DIRECTORY / f"failed_{defect}.png").rotate(degrees, expand=True)
    assert measure(round_trip(image, pixel_mm=0.012)).defects == (defect,)


@pytest.mark.parametrize("degrees", [0.3, -7, 45, 90, 200])
@pytest.mark.slow
def test_rotation_preserves_measures_and_sides(round_trip, degrees):
    image = render_mask(build_mask(build_side(), build_side(leg=((2.7, -4.8), (2.9, -4.6))))).rotate(
        degrees, expand=True
    )
    left, right = (side.geometry for side in measure(round_trip(image)).sides)
    assert (left.interlock_mm, right.interlock_mm) == pytest.approx((0.5, 0.3), abs=0.02)
    assert (left.bottom_thickness_mm, right.bottom_thickness_mm) == pytest.approx((0.7, 0.4), abs=0.02)
    assert (left.head_height_mm, right.head_height_mm) == pytest.approx((0.1, 0.1), abs=0.015)


@pytest.mark.parametrize(
    ("side", "defects"),
    [
        (build_side(), ()),
        (build_unpierced_side(0.1), ("not_pierced",)),
        (build_side(leg=((2.4, -4.5), (2.6, -4.5))), ("no_interlock",)),
    ],
)
@pytest.mark.slow
def test_rotation_seams_specks_and_jpeg_combined_preserve_measures(round_trip, side, defects):
    measurement = measure(
        round_trip(
            render_mask(add_seams_and_specks(build_mask(side))).rotate(172, Image.BICUBIC, expand=True), "cut.jpg"
        )
    )
    assert measurement.defects == defects
    assert measurement.geometry.bottom_thickness_mm == pytest.approx(0.7, abs=0.03)
    if not defects:
        assert_geometry_close(measurement.geometry, EXACT_GEOMETRY, 0.04)


def test_one_pixel_ligament_is_not_pierced(round_trip):
    mask = Section.from_sides([build_unpierced_side(0.05)], 0.047).mask
    assert measure(round_trip(render_mask(mask), pixel_mm=0.047)).defects == ("not_pierced",)


@pytest.mark.slow
def test_narrow_rotated_crop_preserves_measures(round_trip):
    image = render_mask(np.pad(build_mask(), ((60, 60), (0, 0)))).rotate(5).crop((240, 0, 1050, 616))
    assert_geometry_close(measure(round_trip(image)).geometry, EXACT_GEOMETRY, 0.025)


def test_seam_through_sheet_is_not_breakthrough(round_trip):
    mask = build_mask()
    mask[:, 500] = 0
    assert_geometry_close(measure(round_trip(render_mask(mask))).geometry, EXACT_GEOMETRY, 0.02)


@pytest.mark.slow
def test_high_resolution_mask_is_not_downsampled(round_trip):
    mask = Section.from_sides([build_side()], 0.004, radius_mm=6.5).mask
    section = round_trip(Image.fromarray(mask), pixel_mm=0.004)
    assert np.array_equal(section.mask, mask)
    assert_geometry_close(measure(section).geometry, EXACT_GEOMETRY, 0.015)


@pytest.mark.parametrize("form", ["ids", "colours", "collinear colours"])
def test_bilinear_resize_adds_no_class_at_edges(round_trip, tmp_path, form):
    mask, colours = build_mask(), COLOURS
    if form == "collinear colours":
        colours = [(level,) * 3 for level in (0, 80, 160, 240)]
        (tmp_path / "labelmap.txt").write_text("rivet:80,80,80::\ntop:160,160,160::\nbottom:240,240,240::")
    image = Image.fromarray(mask) if form == "ids" else render_mask(mask, colours)
    section = round_trip(image.resize((960, 372), Image.BILINEAR), pixel_mm=PIXEL_MM * 4 / 3)
    assert set(np.unique(section.mask[250:])) == {0, 1, 3}
    assert set(np.unique(section.mask[310:])) == {0, 3}
    assert_geometry_close(measure(section).geometry, EXACT_GEOMETRY, 0.035)


def test_cvat_label_map_matches_shifted_colours(round_trip, tmp_path):
    (tmp_path / "SegmentationClass").mkdir()
    lines = ["# label:color_rgb:parts:actions", "background:0,0,0::", "Lower plate:250,110,50::", "RIVET:40,230,90::"]
    (tmp_path / "labelmap.txt").write_text("\r\n".join([*lines, "Top Sheet:70,60,240::", "unused:200,0,200::"]))
    shifted = [(25, 20, 30), (70, 200, 120), (40, 90, 215), (220, 140, 20)]
    assert np.array_equal(
        round_trip(render_mask(build_mask(), shifted), "SegmentationClass/cut.png").mask, build_mask()
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [("rivet:255,0,0::\nlower:0,255,0::", "'lower' is on the top sheet"), ("rivet=red", "line 1"), ("", "0 labels")],
)
def test_invalid_label_map_is_rejected(round_trip, tmp_path, text, message):
    (tmp_path / "map.txt").write_text(text)
    with pytest.raises(SectionError, match=message):
        round_trip(render_mask(build_mask()), classes=tmp_path / "map.txt")


@pytest.mark.parametrize("order", [(1, 3, 2), (2, 1, 3), (2, 3, 1), (3, 1, 2), (3, 2, 1)])
@pytest.mark.slow
def test_labels_on_wrong_parts_are_rejected(round_trip, tmp_path, order):
    (tmp_path / "labelmap.txt").write_text("rivet:255,0,0::\ntop:0,255,0::\nbottom:0,0,255::")
    with pytest.raises(SectionError, match="wrong parts"):
        round_trip(render_mask(np.pad(build_mask(), 20), [COLOURS[index] for index in (0, *order)]))


@pytest.mark.parametrize(
    ("build_image", "message"),
    [
        (
            lambda: Image.fromarray(np.random.default_rng(0).normal(build_mask() * 50.0 + 40, 6).astype(np.uint8)),
            "photograph",
        ),
        (
            lambda: Image.fromarray(np.random.default_rng(0).poisson(build_mask() * 999.0 + 500).astype(np.uint16)),
            "photograph",
        ),
        (lambda: render_mask(build_mask() * 0), "empty"),
        (lambda: render_mask(build_mask() * (build_mask() != 1)), "no rivet"),
        (lambda: render_mask(build_mask() * (build_mask() != 3)), "no bottom sheet"),
        (lambda: render_mask(build_mask()[:440]), "cuts the bottom sheet"),
        (lambda: render_mask(build_mask()[:, 400:]), "cropped too close"),
        (lambda: render_mask(np.hstack((build_mask(), build_mask()))), "more than one joint"),
    ],
)
def test_unmeasurable_image_error_names_file_and_cause(round_trip, build_image, message):
    with pytest.raises(SectionError, match=rf"cut\.png: .*{message}"):
        round_trip(build_image())


@pytest.mark.parametrize("path", EXPORT_FILES, ids=lambda path: path.name)
@pytest.mark.slow
def test_tool_export_gives_reference_measures_or_names_error(path):
    pixel_mm = None if path.suffix == ".tif" else 0.01
    if path.name in EXPORT_ERRORS:
        with pytest.raises(SectionError, match=EXPORT_ERRORS[path.name]):
            read_section(path, pixel_mm)
    else:
        assert_reference_measures(path, pixel_mm)


@pytest.mark.parametrize("basis", ["simulation", "measured sections"])
def test_predicted_section_and_its_mask_have_basis_of_model(model_directory, tmp_path, basis):
    write_card(model_directory, read_card(model_directory) | {"basis": basis})
    section = Predictor(model_directory, device="cpu").predict(JOINT).section
    save_mask(section, tmp_path / "mask.png")
    for each in (section, read_section(tmp_path / "mask.png")):
        assert (each.origin, each.basis) == ("predicted", basis)
