"""Bounded Levenberg-Marquardt fit of a parametric polyline to points. Points are complex numbers r + iz, in mm."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.recipe.polyline import Line

MAX_ITERATIONS = 25
DIFFERENCE_STEP = 1e-4
MIN_RELATIVE_GAIN = 0.01
INITIAL_DAMPING, MAX_DAMPING = 1e-3, 1e4
ROUNDING_MARGIN_MM, ROUNDING_MARGIN_MM2 = 1e-9, 1e-12


def _estimate_squared_distances(points: Line, line: Line) -> Floats:
    """Return the squared distance of each point from each edge, shape (points, edges), in mm^2.

    A matrix product gives all coordinates along and across the edges, several times faster than broadcasting does.
    """
    edges = line[1:] - line[:-1]
    lengths = np.maximum(np.abs(edges), 1e-15)
    rotations = np.where(edges == 0, 1, edges.conj() / lengths)
    transforms = np.array([rotations, 1j * rotations, -rotations * (line[:-1] + edges / 2)])
    homogeneous = np.ones((len(points), 3))
    homogeneous[:, 0] = points.real
    homogeneous[:, 1] = points.imag
    along: Floats = homogeneous @ transforms.real.copy()
    across = homogeneous @ transforms.imag.copy()
    np.abs(along, out=along)
    along -= lengths / 2
    np.maximum(along, 0, out=along)
    along *= along
    across *= across
    along += across
    return along


class _Projection:
    """The signed distances of points from a polyline, positive on its left.

    The estimated distances only select candidate edges. A fit that ends at a bound can amplify a difference in the last
    bit, and checkpoints store a hash of fitted sizes, so the arithmetic is exactly that of an exhaustive search.
    """

    def __init__(self, points: Line, line: Line) -> None:
        self._points = points
        self._line = line
        self._estimates = _estimate_squared_distances(points, line)
        squares = self._estimates[np.arange(len(points)), self._estimates.argmin(axis=1)]
        self.estimated_cost = float(squares.sum())
        self.estimated_distances = np.sqrt(squares)

    @cached_property
    def residuals(self) -> Floats:
        return self._compute_residuals(self._line, 0.0)

    def has_lower_cost(self, other: Self) -> bool:
        if abs(self.estimated_cost - other.estimated_cost) > ROUNDING_MARGIN_MM2:
            return self.estimated_cost < other.estimated_cost
        return bool(self.residuals @ self.residuals < other.residuals @ other.residuals)

    def compute_perturbed_residuals(self, lines: Sequence[Line]) -> tuple[Floats, Floats]:
        """Return this line's residuals, and those of `lines` that differ slightly from it, shape (lines, points)."""
        stacked = np.array([line if len(line) == len(self._line) else self._line for line in (self._line, *lines)])
        residuals = self._compute_residuals(stacked, np.abs(stacked - self._line).max())
        for row, line in zip(residuals[1:], lines, strict=True):
            if len(line) != len(self._line):  # an arc has gained or lost a vertex
                row[:] = _Projection(self._points, line).residuals
        return residuals[0], residuals[1:]

    def _compute_residuals(self, lines: Line, max_shift_mm: float) -> Floats:
        """Return shape (..., points) for `lines`, whose vertices are within `max_shift_mm` of this line's.

        Only an edge within twice that shift of a point's smallest distance can become its nearest.
        """
        limits = self.estimated_distances + (2 * max_shift_mm + ROUNDING_MARGIN_MM)
        pairs = (self._estimates <= (limits * limits)[:, None]).ravel().nonzero()[0]
        point_indices, edge_indices = np.divmod(pairs, len(self._line) - 1)
        starts = lines.take(edge_indices, axis=-1)
        edges = lines.take(edge_indices + 1, axis=-1) - starts
        offsets = self._points[point_indices] - starts
        conjugates = edges.conj()
        along = (offsets * (conjugates / np.maximum(np.abs(edges) ** 2, 1e-30))).real
        offsets -= np.minimum(np.maximum(along, 0), 1) * edges
        distances = np.copysign(np.abs(offsets), (offsets * conjugates).imag)
        # Complex numbers are ordered by their real part first, so this is an argmin over each point's candidates.
        keys = np.empty_like(offsets)
        keys.real = offsets.real**2 + offsets.imag**2
        keys.imag.flat = np.arange(keys.size)
        nearest = np.minimum.reduceat(keys, point_indices.searchsorted(np.arange(len(self._points))), axis=-1)
        residuals: Floats = distances.take(nearest.imag.astype(np.intp))
        return residuals


def measure_max_distance(points: Line, line: Line) -> float:
    """Return the largest distance in mm of any of `points` from `line`."""
    return float(np.abs(_Projection(points, line).residuals).max())


def sum_squared_distances(points: Line, line: Line) -> float:
    """Return the sum in mm^2 of the squared distances of `points` from `line`."""
    return float(np.square(_Projection(points, line).residuals).sum())


def bound_max_distance(points: Line, line: Line) -> float:
    """Return a lower bound of `measure_max_distance`, which is faster to compute."""
    return float(_Projection(points, line).estimated_distances.max()) - ROUNDING_MARGIN_MM


def fit_polyline(
    build_line: Callable[[Floats], Line],
    points: Line,
    parameters: Floats,
    bounds: tuple[Floats, Floats],
    tolerance_mm: float,
) -> Floats:
    """Minimise the sum of squared distances of `points` from `build_line(parameters)`, within `bounds`.

    Return the parameters. The search stops once no distance exceeds `tolerance_mm`.
    """
    lower, upper = bounds
    damping = INITIAL_DAMPING
    identity = np.eye(len(parameters))
    current = _Projection(points, build_line(parameters))
    for _ in range(MAX_ITERATIONS):
        steps = np.where(parameters + DIFFERENCE_STEP > upper, -DIFFERENCE_STEP, DIFFERENCE_STEP)
        residuals, perturbed = current.compute_perturbed_residuals(list(map(build_line, parameters + np.diag(steps))))
        jacobian = (perturbed - residuals).T / steps
        descent = -jacobian.T @ residuals
        is_at_bound = ((parameters <= lower) & (descent < 0)) | ((parameters >= upper) & (descent > 0))
        jacobian[:, is_at_bound] = 0
        hessian, descent = jacobian.T @ jacobian, -jacobian.T @ residuals
        target_cost = (1 - MIN_RELATIVE_GAIN) * current.estimated_cost
        while damping < MAX_DAMPING:
            step = np.linalg.solve(hessian + damping * identity, descent)
            trial_parameters = np.minimum(np.maximum(parameters + step, lower), upper)
            trial = _Projection(points, build_line(trial_parameters))
            if trial.has_lower_cost(current):
                parameters, current = trial_parameters, trial
                damping /= 10
                break
            damping *= 10
        if current.estimated_cost > target_cost or current.estimated_distances.max() < tolerance_mm:
            break
    return parameters
