"""Image modes, and corrupt or oversized files."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from runtime.section.label_images import REFERENCE_IDS, assert_reference_measures, encode_image
from runtime.section.synthetic_joint import DATA_DIRECTORY

from spr_runtime.errors import SectionError
from spr_runtime.section_io.reader import read_section

VIRIDIS = [(68, 1, 84), (49, 104, 142), (53, 183, 121), (253, 231, 37), (59, 82, 139), (94, 201, 98)]

PASTELS = [(255, 255, 255), (251, 180, 174), (179, 205, 227), (204, 235, 197)]


@pytest.mark.parametrize(
    ("values", "image_format"),
    [
        (np.array([0, 85, 170, 255], np.uint8), "PNG"),
        (np.array([255, 10, 20, 30], np.uint8), "BMP"),
        (np.array([65535, 1, 2, 3], np.uint16), "PNG"),
        (np.array([0, 999, 1998, 2997], np.uint16), "TIFF"),
        (np.array([-1, 7, 70_000, 5], np.int32), "TIFF"),
        (np.array([np.nan, 1 / 3, 2 / 3, 1], np.float32), "TIFF"),
        (np.array([(0, 0, 0), (3, 0, 0), (1, 0, 0), (2, 0, 0)], np.uint8), "PNG"),
        (np.array([(9, 0), (0, 255), (1, 255), (2, 255)], np.uint8), "PNG"),
        (np.array([(0, 0, 0, 0), (0, 0, 0, 255), (255, 255, 255, 60), (0, 0, 255, 160)], np.uint8), "PNG"),
        (np.array(VIRIDIS, np.uint8), "JPEG"),
        (np.array(PASTELS, np.uint8), "PNG"),
        (np.array([0, 85, 170, 255], np.uint8), "JPEG"),
    ],
)
@pytest.mark.slow
def test_pixel_values_and_image_mode_are_irrelevant(values, image_format):
    assert_reference_measures(
        encode_image(values[REFERENCE_IDS], image_format), tolerance_mm=0.03 if image_format == "JPEG" else 0.02
    )


@pytest.mark.parametrize("name", ["plain.png", "lossy.jpg", "polygons.json"])
def test_truncated_file_is_rejected(tmp_path, name):
    (tmp_path / name).write_bytes((DATA_DIRECTORY / name).read_bytes()[:3000])
    with pytest.raises(SectionError, match=r"damaged|not a LabelMe file"):
        read_section(tmp_path / name, 0.01)


def test_oversized_image_is_rejected_by_its_header(tmp_path):
    content, limit = bytearray((DATA_DIRECTORY / "coarse.png").read_bytes()), Image.MAX_IMAGE_PIXELS
    content[16:24] = struct.pack(">II", 20_000, 10_001)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "huge.png").write_bytes(content)
    with pytest.raises(SectionError, match="200 megapixels"):
        read_section(tmp_path / "huge.png", 0.01)
    assert limit == Image.MAX_IMAGE_PIXELS
