"""The first 1.2 mm of two strokes against CalculiX 2.20, an implicit solver with quadratic elements."""

import json
from pathlib import Path

import numpy as np
import pytest
import shapely

from spr_runtime import Joint
from spr_runtime.recipe.joint import Sheet
from spr_train.forming.accuracy import ACCURACIES
from spr_train.forming.layout import Conditions, build_layout
from spr_train.forming.mesh import RIVET, extract_rings
from spr_train.forming.stroke import Stroke

pytestmark = pytest.mark.slow

COMPARED_REGION = shapely.box(0.4, -10, 8, 20)  # nearer the axis, an element of CalculiX sinks into the pip


def parse_sheet(text):
    material, thickness_mm = text.split(":")
    return Sheet(material, float(thickness_mm))


@pytest.fixture(scope="module", params=["dp590", "dp980"])
def strokes(request):
    reference = json.loads((Path(__file__).parent / "calculix" / f"{request.param}.json").read_text())
    joint = Joint(
        parse_sheet(reference["top"]),
        parse_sheet(reference["bottom"]),
        reference["rivet"],
        reference["die"],
        clamp_kn=reference["clamp_kn"],
    )
    friction = reference["friction"]
    conditions = Conditions(friction["rivet"], friction["sheets"], friction["tools"])
    simulation = Stroke(build_layout(joint, conditions), ACCURACIES["production"])
    while simulation.last_reading.stroke_mm < 1.3:
        simulation.advance_chunk()
    return simulation, reference


def test_force_matches_calculix_within_6_percent(strokes):
    simulation, reference = strokes
    strokes_mm = np.array([float(stroke) for stroke in reference["force_kn"]])
    assert simulation.compute_force_kn(strokes_mm) == pytest.approx(list(reference["force_kn"].values()), rel=0.06)


@pytest.mark.parametrize("stroke", ["0.4", "0.8", "1.2"])
def test_outlines_match_calculix_within_15_microns_on_average(strokes, stroke):
    simulation, reference = strokes
    mesh = simulation.compute_loaded_state(float(stroke)).mesh
    distances = []
    for body, part in enumerate(("rivet", "top", "bottom"), start=RIVET):
        (ring,) = extract_rings(mesh, body)
        line = shapely.LinearRing(reference["outlines"][stroke][part]) & COMPARED_REGION
        points = shapely.line_interpolate_point(line, np.arange(0, line.length, 0.05))
        distances.extend(shapely.distance(points, shapely.LinearRing(ring)))
    assert np.mean(distances) < 0.015
