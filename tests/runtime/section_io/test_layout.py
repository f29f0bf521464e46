"""Parts are assigned by position, whatever their colours and whatever marks and sheet ends the image has."""

from itertools import permutations

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from runtime.section.label_images import REFERENCE_IDS, assert_reference_measures, encode_image, render_mask
from runtime.section.synthetic_joint import DATA_DIRECTORY, build_side

from spr_runtime.errors import SectionError
from spr_runtime.section.mask_format import COLOURS
from spr_runtime.section.section import Section, measure
from spr_runtime.section.sizes import measure_sizes
from spr_runtime.section_io.reader import read_section

Y, X = np.indices(REFERENCE_IDS.shape)

R = np.abs(X - 700)


def set_pixels(condition, value, mask=REFERENCE_IDS):
    return np.where(condition, np.uint8(value), mask)


def split_top_sheet(*fractions):
    """Return the reference mask with its top sheet split into sheets at these fractions of its thickness."""
    top = REFERENCE_IDS == 2
    depth = top.cumsum(axis=0) / np.maximum(top.sum(axis=0), 1)
    mask = REFERENCE_IDS
    for part, fraction in enumerate(fractions, 4):
        mask = set_pixels(top & (depth > fraction), part, mask)
    return mask


def find_edges(width):
    image = Image.fromarray(REFERENCE_IDS)
    highest, lowest = (
        image.filter(rank_filter(width + 1)) for rank_filter in (ImageFilter.MaxFilter, ImageFilter.MinFilter)
    )
    return np.asarray(highest) != np.asarray(lowest)


@pytest.mark.parametrize("order", list(permutations(range(4)))[::2])
@pytest.mark.slow
def test_class_id_order_is_irrelevant(order):
    section = assert_reference_measures(encode_image(np.array(order, np.uint8)[REFERENCE_IDS]))
    assert np.array_equal(section.mask, REFERENCE_IDS)


@pytest.mark.parametrize("degrees", [0, 130])
@pytest.mark.parametrize("fractions", [(0.5,), (0.33, 0.67)])
@pytest.mark.slow
def test_three_and_four_sheets_are_assigned_in_order(fractions, degrees):
    mask = split_top_sheet(*fractions)
    image = Image.fromarray(np.array([2, 5, 0, 1, 4, 3], np.uint8)[mask]).rotate(degrees, expand=True, fillcolor=2)
    section = assert_reference_measures(encode_image(image), tolerance_mm=0.025, sheet_count=len(fractions) + 2)
    assert degrees or np.array_equal(section.mask, mask)
    sheets_mm = (*1.22 * np.diff([0, *fractions, 1]), 1.98)
    assert measure_sizes(section).sheets_mm == pytest.approx(sheets_mm, abs=0.025)


@pytest.mark.parametrize(
    "mask",
    [
        set_pixels((REFERENCE_IDS == 2) & (R < 210), 7, set_pixels((REFERENCE_IDS == 2) & (X > 700), 6)),
        set_pixels((REFERENCE_IDS == 0) & (R < 210) & (Y > 150) & (Y < 350), 9),
        set_pixels((REFERENCE_IDS == 0) & (Y > 400), 9),
    ],
    ids=["one id per piece", "labelled cavity", "second background"],
)
@pytest.mark.slow
def test_one_part_may_have_several_classes(mask):
    assert np.array_equal(assert_reference_measures(encode_image(mask)).mask, REFERENCE_IDS)


@pytest.mark.parametrize("colour", [(255, 255, 255), *COLOURS[1:5]])
@pytest.mark.parametrize("width", [1, 6, 40])
@pytest.mark.slow
def test_border_is_ignored(colour, width):
    assert_reference_measures(encode_image(ImageOps.expand(render_mask(REFERENCE_IDS), width, colour)))


@pytest.mark.parametrize("colour", [(255, 255, 255), *COLOURS[1:5]])
@pytest.mark.parametrize(
    "box",
    [(1150, 700, 1400, 751), (200, 640, 1200, 690), (1180, 450, 1380, 490), (400, 20, 1000, 60), (60, 300, 260, 330)],
    ids=["in the corner", "under the button", "beside the button", "over the head", "on a sheet"],
)
@pytest.mark.slow
def test_scale_bar_is_ignored(colour, box):
    image = render_mask(REFERENCE_IDS)
    ImageDraw.Draw(image).rectangle(box, colour)
    ImageDraw.Draw(image).text((box[0], box[1] - 24), "2 mm", colour, font_size=20)
    assert_reference_measures(encode_image(image))


@pytest.mark.parametrize("width", [1, 3, 7])
@pytest.mark.slow
def test_lines_across_joint_are_filled(width):
    image = render_mask(REFERENCE_IDS)
    for line in ((700, 0, 700, 752), (0, 470, 1401, 470), (300, 0, 620, 752)):
        ImageDraw.Draw(image).line(line, "white", width)
    assert_reference_measures(encode_image(image))


@pytest.mark.parametrize("width", [2, 4])
@pytest.mark.slow
def test_void_band_along_edges_is_filled(width):
    assert_reference_measures(encode_image(set_pixels(find_edges(width), 255)), tolerance_mm=0.035)


def test_specks_of_any_value_are_ignored():
    rng = np.random.default_rng(1)
    mask = REFERENCE_IDS.copy()
    for row, column, value, size in rng.integers((0, 0, 4, 1), (*mask.shape, 256, 8), size=(150, 4)):
        mask[row : row + size, column : column + size] = value
    assert_reference_measures(encode_image(mask), tolerance_mm=0.03)


@pytest.mark.parametrize(("x", "y", "value"), [(800, 99, 1), (1300, 99, 2), (1300, 104, 0)])
@pytest.mark.slow
def test_surface_speck_does_not_change_head_height(x, y, value):
    assert_reference_measures(
        encode_image(set_pixels((np.abs(X - x) < 4) & (np.abs(Y - y) < 5), value)), tolerance_mm=0.01
    )


def test_caption_under_button_is_not_a_sheet():
    assert_reference_measures(encode_image(set_pixels(Y > 609, 255)))


def test_shades_of_high_contrast_colour_are_merged():
    assert_reference_measures(
        encode_image(render_mask(set_pixels((REFERENCE_IDS == 3) & (Y > 560), 4), [*COLOURS[:4], (15, 15, 225)]))
    )


@pytest.mark.slow
def test_small_joint_is_found_in_large_image():
    assert_reference_measures(
        encode_image(np.pad(REFERENCE_IDS[::3, ::3], ((900, 900), (2500, 900)))), 0.03, tolerance_mm=0.06
    )


@pytest.mark.parametrize(
    "keep_mask",
    [
        R < 520 + 0.1 * (Y - 100),
        R < 470 + (Y - 100),
        R < 640 - 0.4 * (Y - 100),
        700 - 1.0 * np.abs(Y - 220) + 200 * (Y > 425) > R,
        (REFERENCE_IDS != 2) | (R < 480) | (np.hypot(R - 480, Y - 165) < 63),
        (REFERENCE_IDS != 2) | (560 + 25 * np.sin(Y / 9) > R),
        (REFERENCE_IDS != 3) | (R < 530) | (np.abs(Y - 320) < 640 - R),
        X < 1230,
    ],
    ids=["slanted", "at 45 degrees", "undercut", "pointed", "round", "ragged", "pointed bottom", "square"],
)
@pytest.mark.parametrize("degrees", [0, 4])
@pytest.mark.slow
def test_sheet_end_face_is_not_measured(keep_mask, degrees):
    assert_reference_measures(
        encode_image(Image.fromarray(REFERENCE_IDS * keep_mask).rotate(degrees, expand=True)), tolerance_mm=0.025
    )


def test_sheet_ending_near_button_keeps_button_wall():
    side = build_side(underside=((0, -5.4), (3.3, -5.4), (4.0, -4.2), (4.4, -3.3)), leg=((3.3, -4.5), (3.6, -4.1)))
    section = Section.from_sides([side])
    radius_mm = 0.01 * np.abs(np.arange(section.mask.shape[1]) - 799.5)
    depth_mm = 0.01 * np.arange(len(section.mask))[:, None]
    short = section.mask * ((section.mask != 3) | (radius_mm < 5.2 - 0.2 * depth_mm))
    geometry = measure(read_section(encode_image(short), 0.01)).geometry
    assert geometry.min_thickness_mm == pytest.approx(measure(section).geometry.min_thickness_mm, abs=0.02)


def test_fully_tapered_top_sheet_gives_no_head_height():
    mask = set_pixels((REFERENCE_IDS == 2) & (R > 290 + Y), 0)
    geometry = measure(read_section(encode_image(mask), 0.01)).geometry
    assert geometry.head_height_mm is None
    assert geometry.interlock_mm == pytest.approx(0.495, abs=0.02)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (set_pixels((np.abs(X - 420) < 40) & (np.abs(Y - 540) < 30), 255), "the value 255 hides some of the rivet"),
        (set_pixels((np.abs(X - 700) < 60) & (np.abs(Y - 560) < 30), 255), "255 hides some of the bottom sheet"),
        (set_pixels((X > 1050) & (Y > 380), 255), "255 hides some of the bottom sheet"),
        (set_pixels(Y > 570, 255), "255 hides some of the bottom sheet"),
        (set_pixels((np.abs(R - 690) < 2) | ((np.abs(Y - 12) < 2) & (R < 690)), 3), "over the rivet's head"),
        (set_pixels(REFERENCE_IDS == 3, 2), "no bottom sheet"),
        (set_pixels(REFERENCE_IDS == 3, 2, split_top_sheet(0.5)), "two sheets have the value 2"),
        (set_pixels((REFERENCE_IDS == 2) & (X > 950), 0), "sheets differ from side to side"),
        (split_top_sheet(0.25, 0.5, 0.75), "5 layers"),
        (
            Image.fromarray(np.array([1, 0, 3, 4], np.uint8)[REFERENCE_IDS]).rotate(3, Image.BICUBIC, fillcolor=1),
            "smoothed",
        ),
        (REFERENCE_IDS[102:], "cropped too close"),
        (REFERENCE_IDS[:580], "cropped too close"),
        (split_top_sheet(0.5)[:580], "cropped too close"),
    ],
)
@pytest.mark.slow
def test_ambiguous_layout_is_rejected(mask, message):
    with pytest.raises(SectionError, match=message):
        read_section(encode_image(mask), 0.01)


def test_layer_labelled_adhesive_is_not_a_sheet():
    section = read_section(
        encode_image(split_top_sheet(0.7)), 0.01, classes=b"background\nrivet\ntop\nbottom\nadhesive"
    )
    assert len(section.sides[0].sheets) == 2


def test_background_inside_border_is_not_the_rivet():
    image = Image.open(DATA_DIRECTORY / "formed_gap.png").convert("RGB")
    framed = measure(read_section(encode_image(ImageOps.expand(image, 12, "grey")), 0.01))
    assert framed.geometry.interlock_mm == pytest.approx(0.5677, abs=0.02)


@pytest.mark.parametrize(("end_mm", "brush_mm"), [(5.6, 0.2), (5.75, 0.45), (5.9, 0.55)])
@pytest.mark.parametrize("name", ["formed_gap.png", "formed_flat_die.png"])
@pytest.mark.slow
def test_rounded_end_of_rising_top_sheet_keeps_head_height(name, end_mm, brush_mm):
    whole = read_section(DATA_DIRECTORY / name, 0.01)
    rows, columns = np.indices(whole.mask.shape)
    corner = round(100 * (end_mm - brush_mm))
    axis = whole.mask.shape[1] // 2
    outward = np.abs(columns - axis) - corner
    upward = (whole.mask[:, axis + corner] == 2).argmax() + 100 * brush_mm - rows
    is_erased = (whole.mask == 2) & (outward > 0) & (np.hypot(outward, upward.clip(0)) > 100 * brush_mm)
    rounded = read_section(encode_image(whole.mask * ~is_erased), 0.01)
    assert measure(rounded).geometry.head_height_mm == pytest.approx(measure(whole).geometry.head_height_mm, abs=0.02)


@pytest.mark.parametrize("half_width", [430, 470, 520])
@pytest.mark.slow
def test_top_sheet_ending_on_slope_gives_no_head_height(half_width):
    image = np.asarray(Image.open(DATA_DIRECTORY / "formed_gap.png").convert("RGB"))
    geometry = measure(read_section(encode_image(image[:, 700 - half_width : 700 + half_width]), 0.01)).geometry
    assert geometry.head_height_mm is None
    assert geometry.interlock_mm == pytest.approx(0.5677, abs=0.02)
