"""2-D vector operations for kernels. A point or a vector is a complex number."""

import math

from spr_train.jit import inline_kernel


@inline_kernel
def dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


@inline_kernel
def cross(a: complex, b: complex) -> float:
    return a.real * b.imag - a.imag * b.real


@inline_kernel
def scale_vector(a: complex, factor: float) -> complex:
    """Return `a * factor` without the cost of a complex multiplication."""
    return complex(a.real * factor, a.imag * factor)


@inline_kernel
def squared_norm(a: complex) -> float:
    return dot(a, a)


@inline_kernel
def norm(a: complex) -> float:
    return math.sqrt(squared_norm(a))


@inline_kernel
def project_onto_segment(point: complex, start: complex, end: complex) -> tuple[float, complex]:
    """Return the nearest point's fraction along the segment (0 to 1), and the vector from that point to `point`."""
    segment = end - start
    fraction = min(1.0, max(0.0, dot(point - start, segment) / squared_norm(segment)))
    return fraction, point - start - scale_vector(segment, fraction)


@inline_kernel
def compute_segment_distance(point: complex, start: complex, end: complex) -> float:
    _, offset = project_onto_segment(point, start, end)
    return norm(offset)
