"""The pixel size from arguments and from TIFF metadata."""

import numpy as np
import pytest
from PIL import Image, PngImagePlugin
from runtime.section.label_images import REFERENCE_IDS, TOOL_EXPORTS, assert_reference_measures, encode_image
from runtime.section.synthetic_joint import DATA_DIRECTORY, EXACT_GEOMETRY, assert_geometry_close, build_side

from spr_runtime.errors import SectionError
from spr_runtime.output.pictures import save_mask
from spr_runtime.section.section import Section, measure
from spr_runtime.section_io.reader import read_section
from spr_runtime.section_io.scale import read_tiff_scale

OME_TEMPLATE = '<OME><Image><Pixels ID="Pixels:0" PhysicalSizeX="{0}" PhysicalSizeY="{0}" {1}></Pixels></Image></OME>'


@pytest.mark.parametrize(
    ("description", "resolution", "unit", "pixel_mm"),
    [
        *((f"ImageJ=1.54f\nunit={unit}\n", 0.1, 1, 0.01) for unit in ("micron", "um", r"\u00B5m", "\u00b5m")),
        ("ImageJ=1.54f\nunit=mm\n", 100, 1, 0.01),
        ("ImageJ=1.54f\nunit=cm\n", 1000, 3, 0.01),
        ("", 15384.615, 3, 0.00065),
        ("", 2540, 2, 0.01),
        (OME_TEMPLATE.format(10, ""), 1, 1, 0.01),
        (OME_TEMPLATE.format(0.01, 'PhysicalSizeXUnit="mm" PhysicalSizeYUnit="mm"'), 72, 2, 0.01),
        ("ImageJ=1.53f\n", 1, 1, None),
        ("ImageJ=1.53f\nunit=pixel\n", 1, 1, None),
        ("ImageJ=1.53f\nunit=inch\n", 300, 2, None),
        ("ImageJ=1.53f\nunit=um\n", 0, 1, None),
        ("ImageJ=1.53f\nunit=mm\n", 96, 1, None),
        ("ImageJ=1.53f\nunit=micron\n", 150, 3, None),
        ("ImageJ=1.53f\nunit=mm\n", 2400 / 25.4, 1, None),
        (OME_TEMPLATE.format(25400 / 300, ""), 118.11, 3, None),
        (OME_TEMPLATE.format(25400 / 1200, ""), 1, 1, None),
        ("", 300, 2, None),
        ("", 118.11, 3, None),
        ("", 1, 3, None),
    ],
)
def test_read_tiff_scale_accepts_only_calibrations(description, resolution, unit, pixel_mm):
    scale = read_tiff_scale({270: description, 282: resolution, 283: resolution, 296: unit})
    size = (scale.width_mm, scale.height_mm) if scale and not scale.rejection_reason else None
    assert size == (pixel_mm and pytest.approx((pixel_mm, pixel_mm)))


@pytest.mark.parametrize("is_transposed", [False, True])
def test_non_square_pixels_are_resampled(tmp_path, is_transposed):
    mask = Section.from_sides([build_side()], 0.01).mask[:, ::2]
    tags = {270: "ImageJ=1.54f\nunit=micron\n", 282: 0.05, 283: 0.1, 296: 1}
    if is_transposed:
        mask, tags = np.rot90(mask), {**tags, 274: 6, 282: 0.1, 283: 0.05}
    Image.fromarray(mask).save(tmp_path / "cut.tif", tiffinfo=tags, compression="tiff_lzw")
    section = read_section(tmp_path / "cut.tif")
    assert section.pixel_mm == pytest.approx(0.01)
    assert_geometry_close(measure(section).geometry, EXACT_GEOMETRY, 0.025)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("refuse_print_dpi.tif", {}, "no calibrated scale"),
        ("polygons.json", {}, "no calibrated scale"),
        ("coarse.png", {"pixel_mm": 47}, "check the scale"),
        ("coarse.png", {"pixel_mm": float("nan")}, "positive"),
        ("coarse.png", {"head_diameter_mm": -7}, "positive"),
        ("coarse.png", {"pixel_mm": 0.047, "head_diameter_mm": 7.74}, "not both"),
        ("coarse.png", {"pixel_mm": 0.047, "classes": DATA_DIRECTORY / "absent.txt"}, "cannot read the label map"),
        ("absent.png", {"pixel_mm": 0.01}, "No such file"),
        ("expected.csv", {"pixel_mm": 0.01}, "not a PNG"),
    ],
)
def test_read_section_rejects_invalid_scale_or_path(name, options, message):
    with pytest.raises(SectionError, match=message):
        read_section(DATA_DIRECTORY / name, **options)


@pytest.mark.parametrize(
    ("micrometres", "is_accepted"), [(5, False), (6.4, True), (12.3, True), (15, False), (40, False)]
)
def test_file_scale_must_give_typical_head_diameter(micrometres, is_accepted):
    content = encode_image(REFERENCE_IDS, "TIFF", tiffinfo={270: OME_TEMPLATE.format(micrometres, "")})
    if is_accepted:
        assert read_section(content).pixel_mm == pytest.approx(micrometres / 1000)
        return
    with pytest.raises(SectionError, match=r"expected 4\.5 to 10\.5 mm: check the scale"):
        read_section(content)
    assert_reference_measures(content)


def test_print_resolution_in_ome_metadata_is_rejected():
    content = encode_image(REFERENCE_IDS[::2, ::2], "TIFF", tiffinfo={270: OME_TEMPLATE.format(25400 / 300, "")})
    with pytest.raises(SectionError, match="300 dpi is a print resolution"):
        read_section(content)


def test_scale_of_resized_mask_is_rejected(tmp_path):
    save_mask(Section.from_sides([build_side()], 0.02), tmp_path / "mask.png")
    image, chunks = Image.open(tmp_path / "mask.png"), PngImagePlugin.PngInfo()
    chunks.add_text("spr", image.info["spr"])
    image.reduce(2).save(tmp_path / "mask.png", pnginfo=chunks)
    with pytest.raises(SectionError, match="no calibrated scale"):
        read_section(tmp_path / "mask.png")


@pytest.mark.parametrize("pixel_mm", ["0.01", True])
def test_non_numeric_scale_error_names_parameter(pixel_mm):
    with pytest.raises(SectionError, match="pixel_mm must be a positive number"):
        read_section(DATA_DIRECTORY / "coarse.png", pixel_mm)


@pytest.mark.parametrize(("name", "pixel_mm"), [("imagej_resaved_dpi.tif", 0.01), ("ome_resized.ome.tif", 0.02)])
def test_given_scale_overrides_untrusted_file_scale(name, pixel_mm):
    assert_reference_measures(TOOL_EXPORTS / name, pixel_mm, tolerance_mm=0.03)


def test_missing_scale_error_has_code_file_and_advice_but_no_option():
    with pytest.raises(SectionError, match="pixel_mm") as raised:
        read_section(DATA_DIRECTORY / "coarse.png")
    expected_text = "coarse.png: the file has no calibrated scale"
    assert raised.value.reason == ("missing_scale", expected_text, {"file": "coarse.png"})
