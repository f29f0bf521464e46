"""Label images of the synthetic reference joint, and an assertion of its known measures."""

import io
from dataclasses import astuple

import numpy as np
import pytest
from PIL import Image
from runtime.section.synthetic_joint import DATA_DIRECTORY

from spr_runtime.section.mask_format import COLOURS
from spr_runtime.section.section import measure
from spr_runtime.section_io.reader import read_section

TOOL_EXPORTS = DATA_DIRECTORY / "ordinary"
REFERENCE_IDS = np.asarray(Image.open(DATA_DIRECTORY / "class_ids.png"))
"""At 0.01 mm per pixel. The axis is at x = 700.5, the head's top at y = 102 and the button's underside at y = 602."""
REFERENCE_LENGTHS_MM = (0.4952, 1.7, 0.6, 0.6, 0.0)


def render_mask(mask, colours=COLOURS):
    return Image.fromarray(np.array(colours, np.uint8)[mask])


def encode_image(image, image_format="PNG", **options):
    buffer = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(buffer, image_format, **({"compress_level": 1} if image_format == "PNG" else {}), **options)
    return buffer.getvalue()


def assert_reference_measures(source, pixel_mm=0.01, tolerance_mm=0.02, sheet_count=2, **options):
    section = read_section(source, pixel_mm, **options)
    measurement = measure(section)
    assert measurement.defects == ()
    assert astuple(measurement.geometry)[:5] == pytest.approx(REFERENCE_LENGTHS_MM, abs=tolerance_mm)
    assert measurement.geometry.cavity_mm2 == pytest.approx(1.48, abs=5 * tolerance_mm)
    assert measurement.geometry.head_gap_mm == pytest.approx(0, abs=tolerance_mm)
    assert [len(side.sheets) for side in section.sides] == [sheet_count] * 2
    return section
