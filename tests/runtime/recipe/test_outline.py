"""Outlines with known sizes, in each supported position, orientation and direction."""

import contextlib
import itertools
import json
import math

import numpy as np
import pytest

from spr_runtime.errors import InputError
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.drawing import AnnotatedOutline
from spr_runtime.recipe.outline import parse_die_outline, parse_rivet_outline
from spr_runtime.recipe.profiles import Corner, fillet_corners, list_cavity_fillets
from spr_runtime.recipe.rivet import Rivet

RIVET = [(0, 4.5), (1.6, 4.3), (1.6, 1), (2.4, 0), (2.65, 0), (2.65, 4.8), (3.9, 5.7), (3.9, 6), (0, 6)]
PIP_DIE = [(0, -1), (0.5, -1), (2, -1.8), (4.5, -1.8), (5, 0)]
FLAT_DIE = [(0, -1.5), (4.5, -1.5), (4.75, 0)]


def close_ring(points):
    return [*points, points[0]]


def mirror_half(half):
    return [(-r, z) for r, z in half[:0:-1]] + list(half)


def add_die_solid(surface):
    return [*surface, (8.5, 0), (9, -0.5), (9, -6), (5, -6), (5, -20), (0, -20)]


def rotate_start(ring, start):
    return close_ring(ring[start:-1] + ring[:start])


def list_transformations(points, turns):
    """Yield `points` mirrored or not, rotated by each of the quarter `turns`, reversed or not, and shifted or not."""
    for mirror, turn, step, shift in itertools.product((1, -1), turns, (1, -1), (0, 103.7 - 41.3j)):
        moved = [complex(mirror * r, z) * 1j**turn + shift for r, z in points[::step]]
        yield [(point.real, point.imag) for point in moved]


@pytest.mark.parametrize(
    "points",
    [
        RIVET,
        close_ring(RIVET),
        rotate_start(close_ring(RIVET), 3),
        mirror_half(RIVET),
        rotate_start(mirror_half(RIVET), 5),
    ],
)
def test_parse_rivet_outline_is_invariant_to_transformation(points):
    for transformed in list_transformations(points, range(4)):
        assert parse_rivet_outline(transformed) == (tuple(RIVET), 6, 5.3)


@pytest.mark.parametrize(("surface", "sizes"), [(PIP_DIE, (10, 1.8, 0.8)), (FLAT_DIE, (9.5, 1.5, 0))])
def test_parse_die_outline_is_invariant_to_transformation(surface, sizes):
    with_face = [*surface, (9, 0)]
    asymmetric = [(-12, 0), *mirror_half(with_face)]
    for half in (surface, [*surface, (6, 0)], close_ring(add_die_solid(surface))):
        for transformed in list_transformations(half, [0]):
            assert parse_die_outline(transformed) == (tuple(surface), *sizes)
    for full_section in (mirror_half(surface), mirror_half(with_face), asymmetric, mirror_half(add_die_solid(surface))):
        for transformed in list_transformations(full_section, range(4)):
            assert parse_die_outline(transformed) == (tuple(surface), *sizes)


def test_parse_die_outline_accepts_depths_unless_ambiguous():
    assert parse_die_outline([(r, -z) for r, z in PIP_DIE]).outline == tuple(PIP_DIE)
    assert parse_die_outline([(r, -z) for r, z in FLAT_DIE]).outline == tuple(FLAT_DIE)
    with pytest.raises(InputError, match="two ways"):
        parse_die_outline([(r, -z) for r, z in [*FLAT_DIE, (9, 0)]])


def draw_random_die(rng):
    """Return a die with unrelated sizes, so that neither fillet nor any proportion shows its orientation."""
    while True:
        depth_mm = rng.uniform(0.5, 3)
        with contextlib.suppress(InputError):
            return Die(
                rng.uniform(6.1, 13),
                depth_mm,
                rng.choice([0, rng.uniform(0.1, 0.5), rng.uniform(0.1, depth_mm + 0.39)]),
                wall_deg=rng.choice([rng.uniform(0, 15), rng.uniform(15, 55)]),
                pip_base_mm=rng.uniform(3, 8),
                pip_top_mm=rng.uniform(0.3, 4),
                floor_radius_mm=rng.choice([0, rng.uniform(0.1, 1.2)]),
                edge_radius_mm=rng.choice([0, rng.uniform(0.1, 1.2)]),
            )


def draw_random_section(rng, surface):
    """Return the half or full section of `surface`, which ends at its rim, on its face or outer wall, or is a solid."""
    outer_mm = surface[-1].real + rng.uniform(0.5, 6)
    height_mm = rng.uniform(4, 10)
    solid_end = [outer_mm, outer_mm - 1j * height_mm, -1j * height_mm]
    half = np.append(surface, solid_end[: rng.choice([0, 1, 1, 1, 2, 3])])
    return half if rng.random() < 0.8 else np.append(-half[:0:-1].conj(), half)


def move_randomly(rng, section):
    """Return `section` in any orientation. In each direction, it keeps its origin, starts at 0 or has any offset."""
    turned = (section.conj() if rng.random() < 0.5 else section) * 1j ** rng.choice([0, 0, 1, 2, 2, 3])
    x = turned.real - rng.choice([0, turned.real.min(), turned.real.max(), rng.uniform(-50, 50)])
    y = turned.imag - rng.choice([0, turned.imag.min(), rng.uniform(-50, 50)])
    return np.column_stack([x, y])[:: rng.choice([1, -1])]


@pytest.mark.parametrize("count", [30, pytest.param(300, marks=pytest.mark.slow)])
def test_die_in_any_position_is_read_correctly_or_rejected_as_ambiguous(count):
    rng = np.random.default_rng(count)
    rejected_count = 0
    for _ in range(count):
        die = draw_random_die(rng)
        surface = np.concatenate(list_cavity_fillets(die))[::-1]
        surface = np.append(1j * surface[0].imag, surface)
        section = draw_random_section(rng, surface)
        expected = parse_die_outline(np.column_stack([section.real, section.imag]))
        assert expected[2:] == pytest.approx((die.depth_mm, die.pip_mm), abs=0.03)
        assert expected.diameter_mm == pytest.approx(die.diameter_mm, rel=0.15)  # wide fillets leave no straight wall
        try:
            assert parse_die_outline(move_randomly(rng, section))[1:] == pytest.approx(expected[1:], abs=0.02)
        except InputError as error:
            assert error.reason.code == "ambiguous_die_outline"
            assert any(
                size_mm == pytest.approx(expected[1], abs=0.05) for size_mm in error.reason.values["diameters_mm"]
            )
            rejected_count += 1
    assert rejected_count < 0.6 * count


def test_deep_half_die_on_its_side_is_not_read_as_narrow_die():
    half = fillet_corners([Corner(0, -2.4), Corner(3.25, -2.4, 0.6), Corner(3.5, 0)])
    assert parse_die_outline(half)[1:] == (7, 2.4, 0)
    for transformed in list_transformations(half.tolist(), [1, 3]):
        with contextlib.suppress(InputError):
            assert parse_die_outline(transformed)[1:] == (7, 2.4, 0)


def test_parse_die_outline_measures_spherical_bowl_at_rim():
    sphere_mm = (5**2 + 2**2) / (2 * 2)
    die = parse_die_outline([(r, sphere_mm - 2 - math.sqrt(sphere_mm**2 - r**2)) for r in np.linspace(0, 5, 500)])
    assert die[1:] == pytest.approx((10, 2, 0), abs=0.011)


@pytest.mark.parametrize("noise_mm", [0, 0.0005, 0.002])
@pytest.mark.parametrize(
    ("parse", "corners", "sizes"),
    [(parse_rivet_outline, RIVET, (6, 5.3)), (parse_die_outline, [*PIP_DIE, (8, 0)], (10, 1.8, 0.8))],
)
def test_parse_outline_simplifies_dense_scan_idempotently(parse, corners, sizes, noise_mm):
    positions = np.linspace(0, len(corners) - 1, 400 * (len(corners) - 1) + 1)
    points = np.transpose([np.interp(positions, range(len(corners)), values) for values in np.transpose(corners)])
    parsed = parse(points + np.random.default_rng(0).uniform(-noise_mm, noise_mm, points.shape))
    assert parsed[1:] == pytest.approx(sizes, abs=0.001 + 20 * noise_mm)
    assert len(parsed.outline) <= 200
    assert np.hypot(*np.diff(parsed.outline, axis=0).T).min() >= 0.01 - 1e-9
    assert parse(json.loads(json.dumps(parsed.outline))) == parsed


def test_outline_tools_round_trip_through_dict():
    rivet = Rivet(outline=mirror_half(RIVET), hardness="H5")
    die = Die(outline=mirror_half(add_die_solid(PIP_DIE)))
    assert (str(rivet), str(die)) == ("drawn 5.30x6.00H5", "drawn 10.00x1.80")
    assert Rivet.from_dict(rivet.as_dict()) == rivet and Die.from_dict(die.as_dict()) == die


def swap_points(points, one, other):
    points = list(points)
    points[one], points[other] = points[other], points[one]
    return points


@pytest.mark.parametrize(
    ("parse", "points", "expected_text"),
    [
        (parse_rivet_outline, RIVET[:-1], "is open between"),
        (parse_rivet_outline, RIVET[2:], "is open between"),
        (parse_rivet_outline, mirror_half(RIVET)[:-2], "is open between"),
        (parse_rivet_outline, mirror_half(RIVET)[1:-1], "is open between"),
        (parse_rivet_outline, swap_points(RIVET, 2, 5), "crosses itself at"),
        (parse_rivet_outline, [*RIVET[:2], (2.65, 2), *RIVET[3:]], r"crosses itself at \(2.650, 2.000\)"),
        (parse_rivet_outline, np.divide(RIVET, 25.4), "seems to be in inches"),
        (parse_rivet_outline, np.divide(RIVET, 1000), "seems to be in metres"),
        (parse_rivet_outline, np.multiply(RIVET, 1000), "seems to be in micrometres"),
        (parse_rivet_outline, np.multiply(RIVET, 10), "its scale"),
        (parse_rivet_outline, [(0, 0), *RIVET[4:]], "no bore"),
        (parse_rivet_outline, [*RIVET[:5], (2.65, 6), (0, 6)], "no head"),
        (parse_rivet_outline, close_ring([(0, 0), (5, 0), (5, 5), (0, 5)]), "not a rivet"),
        (
            parse_rivet_outline,
            close_ring([(r * (1.03 if r > 3 else 1), z) for r, z in mirror_half(RIVET)][:-1]),
            "two sides .* differ",
        ),
        (parse_rivet_outline, [*PIP_DIE, (9, 0)], "open"),
        (parse_rivet_outline, itertools.repeat((1, 1)), "too many points; the limit is 10,000"),
        (parse_rivet_outline, np.random.default_rng(0).uniform(0, 5, (3000, 2)), "too rough"),
        (parse_rivet_outline, RIVET[::7], "open"),
        (parse_rivet_outline, [], "at least 2 points"),
        (parse_rivet_outline, "rivet.dxf", "pairs of numbers"),
        (parse_rivet_outline, 5, "pairs of numbers"),
        (parse_rivet_outline, [(0, 1, 2)] * 5, "pairs of numbers"),
        (parse_rivet_outline, [*RIVET, (1,)], "pairs of numbers"),
        (parse_rivet_outline, [*RIVET, (math.nan, 1)], "not finite"),
        (parse_die_outline, RIVET, "it is a rivet"),
        (parse_die_outline, mirror_half(RIVET), "it is a rivet"),
        (parse_die_outline, [(0, 0), (4, 0), (9, 0)], "0.00 mm deep"),
        (parse_die_outline, [(0, -2), (5, -2), (4.5, 0), (9, 0)], "undercut"),
        (parse_die_outline, [(0, 0.45), *PIP_DIE[2:], (9, 0)], "pip rises 0.45 mm above"),
        (parse_die_outline, swap_points([*PIP_DIE, (9, 0)], 1, 3), "crosses itself"),
        (parse_die_outline, np.divide(add_die_solid(PIP_DIE), 25.4), "seems to be in inches"),
        (parse_die_outline, np.multiply(PIP_DIE, 1000), "seems to be in micrometres"),
        (parse_die_outline, close_ring(mirror_half([(0, -1), (2.5, -1.8), (4.5, -1.8), (5, 0)])), "not a die"),
        (parse_die_outline, mirror_half(PIP_DIE)[1:], "two ways"),
        (parse_die_outline, [(-0.5, -1), *PIP_DIE, (9, 0)], "may be 10 or 11 mm"),
        (parse_die_outline, np.multiply(mirror_half(PIP_DIE)[1:], 0.7), "two ways"),
        (parse_die_outline, np.add([(0, 0.45), *PIP_DIE[2:], (9, 0)], 20), "pip rises"),
        (parse_die_outline, np.add([(0, 0.25), (3, -1.8), (4.5, -1.8), (5, 0), (7, 0)], 20), "two ways"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_parse_outline_error_names_cause(parse, points, expected_text):
    with pytest.raises(InputError, match=expected_text) as raised:
        parse(points)
    assert raised.value.reason.code != "unspecified"
    assert json.loads(json.dumps(raised.value.reason.values)) == raised.value.reason.values


def test_parse_outline_is_idempotent_or_rejects_perturbed_points():
    rng = np.random.default_rng(0)
    for parse, points in itertools.product(
        (parse_rivet_outline, parse_die_outline), (RIVET, mirror_half(RIVET), PIP_DIE, add_die_solid(PIP_DIE))
    ):
        for _ in range(60):
            perturbed = np.array(points, dtype=float)[rng.random(len(points)) < 0.9]
            perturbed += rng.choice([0] * 8 + [0.005, -0.02, 0.5, -1], perturbed.shape)
            try:
                parsed = parse(perturbed)
            except InputError:
                continue
            assert parse(parsed.outline) == parsed


def test_parse_die_outline_rejects_enlarged_die():
    with pytest.raises(InputError, match="at full size"):
        parse_die_outline([(2 * r, 2 * z) for r, z in [*PIP_DIE, (8, 0)]])


@pytest.mark.parametrize("fillets_mm", [(0, 0), (0.6, 0.3), (0.3, 0.6)])
@pytest.mark.parametrize("centre", [(50, 20), (8, 0), (8, 20)])
def test_inverted_half_flat_die_needs_nominal_diameter(fillets_mm, centre):
    floor_mm, edge_mm = fillets_mm
    half = fillet_corners([Corner(0, -1.8), Corner(4.7, -1.8, floor_mm), Corner(5, 0, edge_mm), Corner(8, 0)])
    inverted = AnnotatedOutline((centre - half).tolist())
    with pytest.raises(InputError, match=r"its diameter may be 6\.6 or 10 mm"):
        parse_die_outline(inverted)
    inverted.diameter_mm = 10
    assert parse_die_outline(inverted)[1:] == parse_die_outline(half)[1:] == (10, 1.8, 0)
