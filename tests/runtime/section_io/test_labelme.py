"""LabelMe files: label names, drawing order, line strips, encodings and size limits."""

import base64
import json
import time

import numpy as np
import pytest
from PIL import Image
from runtime.section.label_images import REFERENCE_IDS, assert_reference_measures, encode_image
from runtime.section.synthetic_joint import DATA_DIRECTORY

from spr_runtime.errors import SectionError
from spr_runtime.section_io.labelme import read_labelme
from spr_runtime.section_io.reader import read_section

RIVET, LEFT, SLUG, RIGHT, BOTTOM = json.loads((DATA_DIRECTORY / "polygons.json").read_text())["shapes"]
SHEETS = (BOTTOM, LEFT, SLUG, RIGHT)
AXIS_X = 761.3


def encode_document(*shapes, encoding="utf-8", **fields):
    document = {"shapes": shapes, "imageHeight": 752, "imageWidth": 1521, **fields}
    return json.dumps(document, ensure_ascii=False).encode(encoding)


def build_shape(label, points, shape_type="polygon"):
    return {"label": label, "points": np.asarray(points).tolist(), "shape_type": shape_type}


def relabel_shapes(*labels):
    return [shape | {"label": label} for shape, label in zip((*SHEETS, RIVET), labels, strict=True)]


def test_shapes_are_filled_by_pixel_centre_in_order():
    encoded = base64.b64encode(encode_image(Image.new("1", (1, 2), 1))).decode()
    image = read_labelme(
        encode_document(
            build_shape("lower", [[3.6, 2.4], [-5, 0]], "rectangle"),
            build_shape("Rivet", [[0.6, 0.4], [3.4, 0.4], [3.4, 9], [0.6, 9]]),
            build_shape("_background_", [[2.5, 1.5], [2.5, 1.9]], "circle"),
            build_shape("upper", [[4, 1], [4, 2]], "mask") | {"mask": encoded},
            build_shape("2 mm", [[0, 0], [4, 0]], "line"),
            imageHeight=3,
            imageWidth=5,
        )
    )
    parts = np.array([label_class.part for label_class in image.classes])[image.indices]
    assert parts.tolist() == [[3, 1, 1, 3, 0], [3, 1, 0, 3, 2], [0, 1, 1, 0, 2]]


@pytest.mark.parametrize(
    "labels",
    [
        ("Bottom-1", "top (left)", "top slug", "TopRight", "rivet #1"),
        ("Unterblech", "Oberblech", "Butzen", "Oberblech", "Niet"),
        ("sheet 2", "sheet 1", "sheet 1", "sheet 1", "rivet"),
        ("1", "2", "3", "4", "5"),
        ("下板", "上板", "上板", "上板", "铆钉"),
    ],
)
@pytest.mark.slow
def test_unknown_labels_are_assigned_by_layout(labels):
    assert_reference_measures(encode_document(*relabel_shapes(*labels)))


@pytest.mark.parametrize(
    ("encoding", "photograph"),
    [
        ("cp1252", "..\\Prüfkörper\\Schliff 1.jpg"),
        ("cp1251", "Образец 1.jpg"),
        ("gbk", "..\\截面\\试样1.jpg"),
        ("cp932", "..\\断面写真\\試料1.jpg"),
        ("cp949", "단면 사진.jpg"),
        ("utf-16", "Prüfung.jpg"),
        ("utf-8-sig", "Prüfung.jpg"),
    ],
)
@pytest.mark.slow
def test_any_encoding_is_read(encoding, photograph):
    assert_reference_measures(encode_document(*SHEETS, RIVET, encoding=encoding, imagePath=photograph))


@pytest.mark.parametrize(
    "extra",
    [
        build_shape("__ignore__", [[0, 0], [1521, 752]], "rectangle"),
        build_shape("Scale bar 2 mm", [[300, 300], [500, 330]], "rectangle"),
        build_shape("Maßstab", [[1200, 700], [1400, 730]], "rectangle"),
        build_shape("interlock", [[400, 500], [450, 500], [450, 400]], "linestrip"),
        build_shape("rivet", [[700, 150]], "point"),
    ],
    ids=lambda extra: extra["label"],
)
@pytest.mark.slow
def test_annotation_shapes_are_ignored(extra):
    assert_reference_measures(encode_document(*SHEETS, RIVET, extra))


@pytest.mark.parametrize("label", ["rivet", "Niet"])
def test_sheet_crossing_rivet_does_not_cover_it(label):
    points = np.array(BOTTOM["points"])
    straight_across_legs = points[(points[:, 1] < 430) | (points[:, 1] > 545) | (np.abs(points[:, 0] - AXIS_X) > 400)]
    assert_reference_measures(
        encode_document(RIVET | {"label": label}, LEFT, SLUG, RIGHT, build_shape("bottom", straight_across_legs))
    )


def test_sheet_overlapping_rivet_edge_does_not_cover_it():
    shifted = build_shape("top", np.array(LEFT["points"]) + np.array((5, 0)))
    assert_reference_measures(encode_document(RIVET, shifted, SLUG, RIGHT, BOTTOM), tolerance_mm=0.04)


def test_solid_rivet_is_trimmed_by_later_shapes():
    bore = (REFERENCE_IDS == 0)[200:300, 500:900]
    cavity = build_shape("cavity", [[561, 200], [960, 299]], "mask") | {
        "mask": base64.b64encode(encode_image(bore)).decode()
    }
    solid = build_shape("rivet", [[374.3, 102.1], [1148.3, 102.1], [1148.3, 560], [374.3, 560]])
    assert_reference_measures(encode_document(solid, cavity, *SHEETS), tolerance_mm=0.03)


@pytest.mark.parametrize("index", range(5))
@pytest.mark.slow
def test_closed_line_strip_is_filled(index):
    shapes = [*SHEETS, RIVET]
    points = shapes[index]["points"]
    shapes[index] = build_shape(shapes[index]["label"], [*points, points[0]], "linestrip")
    assert_reference_measures(encode_document(*shapes))


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (relabel_shapes("top", "bottom", "bottom", "bottom", "rivet"), "'bottom' is on the top sheet"),
        (relabel_shapes("rivet", "top", "top", "top", "bottom"), "wrong parts"),
        ((*SHEETS, RIVET, build_shape("top", [[700, 120], [800, 120], [750, 180]])), "'top' covers some of the rivet"),
        ((*SHEETS, RIVET, build_shape("Riss", [[480, 545], [484, 610]], "rectangle")), "unknown label 'Riss' hides"),
        (
            (BOTTOM, LEFT, RIGHT, RIVET, build_shape("top", SLUG["points"][:5], "linestrip")),
            "'top' is an open linestrip",
        ),
        ((BOTTOM, LEFT, RIGHT, RIVET, build_shape("top", SLUG["points"], "points")), "open points"),
        ((build_shape("rivet", [[0, 0], [1, 1]]),), "cannot be filled"),
        ((build_shape("rivet", [[0, 0], [1, float("nan")], [0, 1]]),), "shapes.0.points"),
        ((), "empty"),
    ],
)
def test_ambiguous_or_invalid_shapes_are_rejected(shapes, message):
    with pytest.raises(SectionError, match=message):
        read_section(encode_document(*shapes), 0.01)


@pytest.mark.parametrize(("content", "message"), [(encode_document(imageWidth=10**8), "megapixels"), (b"{}", "shapes")])
def test_invalid_document_is_rejected(content, message):
    with pytest.raises(SectionError, match=message):
        read_section(content, 0.01)


@pytest.mark.parametrize(("point_count", "message"), [(100_000, "more than 50,000 points"), (40_000, "zigzag")])
@pytest.mark.slow
def test_huge_polygon_is_rejected_quickly(point_count, message):
    content = encode_document(*SHEETS, build_shape("rivet", np.random.default_rng(0).uniform(0, 750, (point_count, 2))))
    start = time.process_time()
    with pytest.raises(SectionError, match=message):
        read_section(content, 0.01)
    assert time.process_time() - start < 2
