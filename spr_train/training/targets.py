"""A decoder's training targets: soft class maps, and the loss weight of each pixel."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spr_runtime.array_types import Float32s, Floats
from spr_runtime.section.geometry import measure_sides
from spr_runtime.section.measurement import EndPoints
from spr_runtime.section.outlines import RIVET, Grid, Side
from spr_runtime.section.rasterization import fill_rings
from spr_train.corpus.examples import tabulate_facts
from spr_train.jit import kernel
from spr_train.networks.readout import encode_targets
from spr_train.networks.spec import ModelSpec
from spr_train.training.augmentation import Sample, augment_example

MAX_DISTANCE_PIXELS = 3.0  # farther from an outline than this, a pixel's class is certain
SOFTNESS_PIXELS = 0.5
END_POINT_WIDTH_MM = 0.13
TARGET_MAX = 255
ON_AXIS_PIXELS = 0.01

Bytes = NDArray[np.uint8]


class TargetChunk(NamedTuple):
    """The decoder's labels for some examples. The maps are run-length encoded, to pass between processes quickly."""

    findings: Float32s
    """The true landmarks and defects, shape (examples, findings)."""
    shape: tuple[int, ...]
    run_values: Bytes
    run_lengths: NDArray[np.int32]

    def decode_targets(self) -> Bytes:
        """Return shape (examples, classes + 1, height, width)."""
        return np.repeat(self.run_values, self.run_lengths).reshape(self.shape)


def render_targets(samples: Sequence[Sample], layout: ModelSpec) -> TargetChunk:
    """Augment each sample, and render its target at the reference shank."""
    examples = list(map(augment_example, samples))
    grid = layout.grid
    targets = np.empty((len(examples), len(layout.classes) + 1, grid.height, grid.width), np.uint8)
    for target, example in zip(targets, examples, strict=True):
        assert example.side is not None
        side = example.side.scale_by(1 / example.joint.rivet.scale)
        target[:] = render_target(side, measure_sides([side]).sides[0].ends, grid, len(layout.classes))
    landmarks = encode_targets(examples, layout)[:, : len(layout.landmarks)]
    findings = np.hstack([landmarks, tabulate_facts(examples, layout.defects)]).astype(np.float32)
    flat = targets.ravel()
    run_ends = np.append(np.flatnonzero(flat[1:] != flat[:-1]), len(flat) - 1)
    return TargetChunk(findings, targets.shape, flat[run_ends], np.diff(run_ends, prepend=-1).astype(np.int32))


def render_target(side: Side, ends: EndPoints, grid: Grid, class_count: int) -> Bytes:
    """Return each class's probability, and then the proximity to an end point of a measure.

    The shape is (class_count + 1, height, width), and the values range from 0 to TARGET_MAX.
    """
    shape = (class_count - 1, grid.height, grid.width)
    squared_distances = np.full(shape, MAX_DISTANCE_PIXELS**2)
    is_inside = np.zeros(shape, np.uint8)
    parts = side.get_parts()
    for index in range(class_count - 1):
        rings = [(ring - (0, grid.top_mm)) / (grid.pixel_mm, -grid.pixel_mm) for ring in parts.get(RIVET + index, ())]
        for ring in rings:
            _update_squared_distances(squared_distances[index], ring[:, 0] + 1j * ring[:, 1])
        fill_rings(is_inside[index], rings, 1)
    target = np.zeros((class_count + 1, grid.height, grid.width), np.uint8)
    _write_class_probabilities(target, squared_distances, is_inside)
    target[-1] = TARGET_MAX * _compute_end_point_proximity(ends, grid)
    return target


@kernel
def _update_squared_distances(squared_distances: Floats, ring: NDArray[np.complex128]) -> None:
    """Lower each pixel's value to its squared distance from `ring` (x + iy in pixels), except edges on the axis."""
    height, width = squared_distances.shape
    for index in range(len(ring)):
        start = ring[index - 1]
        end = ring[index]
        if start == end or max(start.real, end.real) < ON_AXIS_PIXELS:
            continue
        top = max(0, int(min(start.imag, end.imag) - MAX_DISTANCE_PIXELS))
        bottom = min(height, int(max(start.imag, end.imag) + MAX_DISTANCE_PIXELS) + 1)
        left = max(0, int(min(start.real, end.real) - MAX_DISTANCE_PIXELS))
        right = min(width, int(max(start.real, end.real) + MAX_DISTANCE_PIXELS) + 1)
        edge = end - start
        inverse = 1 / edge
        for row in range(top, bottom):
            y = row + 0.5 - start.imag
            for column in range(left, right):
                x = column + 0.5 - start.real
                along = min(1.0, max(0.0, x * inverse.real - y * inverse.imag))
                squared = (x - along * edge.real) ** 2 + (y - along * edge.imag) ** 2
                squared_distances[row, column] = min(squared_distances[row, column], squared)


@kernel
def _write_class_probabilities(target: Bytes, squared_distances: Floats, is_inside: Bytes) -> None:
    """Write the softmax of each part's signed distance. The background's distance is that from the nearest part."""
    part_count, height, width = squared_distances.shape
    far = MAX_DISTANCE_PIXELS**2
    far_odds = math.exp(-MAX_DISTANCE_PIXELS / SOFTNESS_PIXELS)
    signed_squares = np.empty(part_count)
    odds = np.empty(1 + part_count)
    for row in range(height):
        for column in range(width):
            deepest_part = 0
            deepest = -far
            for part in range(part_count):
                signed_squares[part] = squared_distances[part, row, column] * (2.0 * is_inside[part, row, column] - 1)
                if signed_squares[part] > deepest:
                    deepest_part = part
                    deepest = signed_squares[part]
            if abs(deepest) == far:
                target[0 if deepest < 0 else 1 + deepest_part, row, column] = TARGET_MAX
                continue
            total = 0.0
            for part in range(part_count):
                signed = signed_squares[part]
                depth = math.copysign(math.sqrt(abs(signed)), signed)
                odds[1 + part] = far_odds if signed == -far else math.exp(depth / SOFTNESS_PIXELS)
                total += odds[1 + part]
            odds[0] = 1 / odds[1 + deepest_part]
            total += odds[0]
            for label in range(1 + part_count):
                target[label, row, column] = round(TARGET_MAX * odds[label] / total)


def _compute_end_point_proximity(ends: EndPoints, grid: Grid) -> Floats:
    """Return a sum of Gaussians clipped to 1, shape (height, width)."""
    r, z = np.array(sorted({point for span in ends.values() for point in span})).reshape(-1, 2).T
    columns_mm = (np.arange(grid.width) + 0.5) * grid.pixel_mm
    rows_mm = grid.top_mm - (np.arange(grid.height) + 0.5) * grid.pixel_mm
    # The floor on the exponents avoids subnormal numbers, which are slow.
    radial = np.exp(np.maximum(-0.5 * ((columns_mm - r[:, None]) / END_POINT_WIDTH_MM) ** 2, -100))
    axial = np.exp(np.maximum(-0.5 * ((rows_mm - z[:, None]) / END_POINT_WIDTH_MM) ** 2, -100))
    return np.asarray(np.minimum(axial.T @ radial, 1))
