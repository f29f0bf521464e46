"""The renderer, tested on synthetic sections with known measures."""

import io
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image, ImageColor
from runtime.section.synthetic_joint import build_side, build_unpierced_side

import spr_runtime as spr
from spr_runtime.output.drawing.cross_section import FILL_COLOURS
from spr_runtime.output.drawing.figures import Overlay, build_picture_scene, build_section_scene
from spr_runtime.output.drawing.png import render_png
from spr_runtime.output.drawing.scene import Area, Line, Text
from spr_runtime.quantities import MEASURES
from spr_runtime.section.outlines import CLASSES, Side

MARKUP_TITLE = '<b>"A" & B\x1b\n</b>'


def build_scene(side, **options):
    section = spr.Section.from_sides([side])
    return build_picture_scene(section, spr.measure(section), "A joint", **options)


def find_lines(scene, name):
    return [shape.points for shape in scene.shapes if isinstance(shape, Line) and shape.name == name]


def list_texts(scene):
    return [shape.content for shape in scene.shapes if isinstance(shape, Text)]


def has_colour(pixels, colour):
    return (pixels == ImageColor.getrgb(colour)).all(axis=2).any()


@pytest.mark.parametrize("side", [build_side(), build_unpierced_side(0.1)], ids=["sound", "not pierced"])
def test_section_scene_draws_only_existing_measures(side):
    section = spr.Section.from_sides([side])
    measurement = spr.measure(section)
    pixels = np.asarray(Image.open(io.BytesIO(render_png(build_section_scene(section, measurement)))))
    for name, measure in MEASURES.items():
        if measure.direction:
            assert has_colour(pixels, measure.colour) == (name in measurement.sides[0].ends)


@pytest.mark.parametrize("scale", [3.35 / 5.3, 1, 6.5 / 5.3])
def test_dimension_line_length_equals_measure_at_any_scale(scale):
    side = build_side().scale_by(scale)
    measurement = spr.measure(spr.Section.from_sides([side]))
    scene = build_scene(side)
    ((start, end),) = find_lines(scene, "scale")
    for name in measurement.sides[0].ends:
        ((first, second),) = find_lines(scene, name)
        assert abs(second - first) / abs(end - start) == pytest.approx(abs(measurement.value(name)), abs=1e-6)
    rivet = np.concatenate(
        [shape.rings[0] for shape in scene.shapes if isinstance(shape, Area) and shape.name == "rivet"]
    )
    assert np.ptp(rivet.real) == pytest.approx(622, abs=1)  # the head has the same width in every picture


def test_picture_scene_distinguishes_four_sheets():
    side = build_side()
    lowered = [tuple(ring - (0, depth) for ring in side.bottom) for depth in (4, 8)]
    section = spr.Section.from_sides([Side(side.rivet, (*side.sheets, *lowered))])
    scene = build_picture_scene(section, spr.measure(spr.Section.from_sides([side])))
    fills = {shape.name: shape.colour for shape in scene.shapes if isinstance(shape, Area)}
    assert fills == {CLASSES[label]: colour for label, colour in FILL_COLOURS.items()}
    assert "second middle sheet" in list_texts(scene)


def test_picture_scene_draws_overlay_on_both_halves_and_in_legend():
    scene = build_scene(build_side(), overlay=Overlay([build_unpierced_side(0.1)], "predicted outline"))
    x_positions = np.concatenate(find_lines(scene, "outline")).real
    assert x_positions.min() + x_positions.max() == pytest.approx(scene.width)
    assert "predicted outline" in list_texts(scene)


def test_picture_scene_draws_force_only_if_known():
    section = spr.Section.from_sides([build_side()])
    without_force = spr.measure(section)
    with_force = replace(without_force, peak_force_kn=41.0, force_curve=spr.ForceCurve((0, 2, 5), (0, 12, 41)))
    scene = build_picture_scene(section, with_force)
    assert "41.0 kN" in list_texts(scene)
    ((start, knee, end),) = find_lines(scene, "force_curve")
    assert (knee - start).imag / (end - start).imag == pytest.approx(12 / 41)
    assert not find_lines(build_picture_scene(section, without_force), "force_curve")


def test_save_picture_selects_format_by_suffix(tmp_path):
    section = spr.Section.from_sides([build_side()])
    for name in ("a.png", "a.SVG"):
        spr.save_picture(section, spr.measure(section), tmp_path / name, MARKUP_TITLE)
    with Image.open(tmp_path / "a.png") as image:
        assert image.format == "PNG"
    assert ElementTree.parse(tmp_path / "a.SVG").getroot().tag.endswith("svg")
    assert len(list(tmp_path.iterdir())) == 2


def test_save_picture_escapes_title_and_states_basis(tmp_path):
    section = spr.Section.from_sides([build_side()])
    spr.save_picture(section, spr.measure(section), tmp_path / "a.svg", MARKUP_TITLE)
    texts = [element.text for element in ElementTree.parse(tmp_path / "a.svg").iter()]
    assert '<b>"A" & B  </b>' in texts
    assert "Simulated by finite elements. Not a measurement." in texts


def test_save_picture_rejects_unsupported_suffix(tmp_path):
    section = spr.Section.from_sides([build_side()])
    with pytest.raises(spr.InputError, match=r"\.png or \.svg") as raised:
        spr.save_picture(section, spr.measure(section), tmp_path / "a.jpg")
    assert raised.value.reason.code == "unsupported_suffix"
    assert not list(tmp_path.iterdir())
