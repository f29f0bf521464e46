"""Label maps in the formats of CVAT, LabelMe and Roboflow."""

import numpy as np
import pytest
from PIL import Image
from runtime.section.label_images import REFERENCE_IDS, assert_reference_measures, encode_image, render_mask
from runtime.section.synthetic_joint import DATA_DIRECTORY

from spr_runtime.errors import SectionError
from spr_runtime.section.section import measure
from spr_runtime.section_io.reader import read_section


@pytest.mark.parametrize(
    "text",
    [
        "__ignore__\n_background_\nRivet\nupper sheet\nlower sheet\n",
        "Pixel Value, Class\n0, background\n3, bottom\n1, rivet\n2, top\n",
        "background:0,0,0::\nspr:250,50,83::\npunch side:61,245,61::\ndie side:51,221,255::\n",
        "background\nNiet\nOberblech (Stahl)\nUnterblech gewölbt\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.slow
def test_label_map_formats_and_encodings_are_read(text, encoding):
    assert_reference_measures(encode_image(REFERENCE_IDS), classes=text.encode(encoding))


def test_id_label_map_contradicting_layout_is_rejected():
    with pytest.raises(SectionError, match="the label 'bottom' is on the top sheet"):
        read_section(encode_image(REFERENCE_IDS), 0.01, classes=b"background\nrivet\nbottom\ntop")


def test_swapped_colours_are_accepted_unless_label_map_contradicts():
    assert_reference_measures(DATA_DIRECTORY / "exchanged_colours.png")
    with pytest.raises(SectionError, match="wrong parts"):
        read_section(
            DATA_DIRECTORY / "exchanged_colours.png", 0.01, classes=b"rivet:255,0,0::\ntop:0,255,0::\nbottom:0,0,255::"
        )


LISTED_COLOURS = ((0, 0, 0), (40, 230, 90), (70, 60, 240), (250, 110, 50))
GREY_LEVELS = tuple((level,) * 3 for level in (10, 40, 70, 100))


def format_label_map(colours):
    names = ("background", "rivet", "top", "bottom")
    lines = (f"{name}:{red},{green},{blue}::" for name, (red, green, blue) in zip(names, colours, strict=True))
    return "\n".join(lines).encode()


def add_noise(image, deviation, drift=0):
    levels = np.asarray(image) + np.random.default_rng(0).normal(drift, deviation, np.shape(image))
    return levels.round().clip(0, 255).astype(np.uint8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("colours", "mode", "deviation", "drift"),
    [
        (LISTED_COLOURS, "RGB", 0.5, 0),
        (LISTED_COLOURS, "RGB", 1, 20),
        (LISTED_COLOURS, "RGB", 15, 0),
        (GREY_LEVELS, "L", 1, 0),
        (GREY_LEVELS, "RGB", 2, 0),
    ],
)
def test_noisy_mask_takes_nearest_listed_colour(colours, mode, deviation, drift):
    image = render_mask(REFERENCE_IDS, colours).convert(mode).rotate(2, Image.BILINEAR, fillcolor=colours[0][0])
    content = encode_image(add_noise(image, deviation, drift))
    assert_reference_measures(content, tolerance_mm=0.025, classes=format_label_map(colours))


@pytest.mark.slow
def test_noisy_mask_of_generative_network_is_read():
    label_map = DATA_DIRECTORY / "noisy_mask_labelmap.txt"
    geometry = measure(read_section(DATA_DIRECTORY / "noisy_mask.png", 0.01, classes=label_map)).geometry
    assert (geometry.interlock_mm, geometry.bottom_thickness_mm) == pytest.approx((0.495, 0.6), abs=0.06)


@pytest.mark.slow
def test_photograph_with_label_map_is_rejected():
    shades = render_mask(REFERENCE_IDS, [(level,) * 3 for level in (25, 150, 170, 200)])
    with pytest.raises(SectionError, match="photograph"):
        read_section(encode_image(add_noise(shades, 8)), 0.01, classes=format_label_map(LISTED_COLOURS))
