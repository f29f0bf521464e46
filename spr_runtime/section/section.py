"""A cross-section of a joint, from any source."""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Literal, Self

import numpy as np

from spr_runtime.array_types import Float32s
from spr_runtime.errors import SectionError
from spr_runtime.section.contours import trace_side
from spr_runtime.section.geometry import measure_sides
from spr_runtime.section.measurement import Measurement
from spr_runtime.section.outlines import Grid, Mask, Side
from spr_runtime.section.rasterization import build_enclosing_grid, rasterize_sides

Origin = Literal["simulated", "predicted", "inferred", "measured"]
ModelBasis = Literal["simulation", "measured sections", "simulated and measured sections"]
"""What a model was trained on. It is never "measurement", which marks values that were measured themselves."""
ScaleSource = Literal["model", "option", "head_diameter", "file"]

MAX_PIXELS = 200_000_000


@dataclass(frozen=True, eq=False)
class Section:
    """A cut through a joint: outlines to measure, and a mask that is computed on first access."""

    sides: tuple[Side, ...] = field(repr=False)
    """Left and right in the rivet's coordinate frame, or one side for an axisymmetric joint."""
    pixel_mm: float
    origin: Origin
    scale_source: ScaleSource
    make_mask: Callable[[], Mask] = field(repr=False)
    roughness_mm: float = 0.0
    """The height of the steps that pixels left in the outlines."""
    logits: Float32s | None = field(default=None, repr=False)
    pixel_aspect_ratio: float = field(default=1.0, repr=False)
    """The width of a pixel of its file over `pixel_mm`. It exceeds 1 if those were wider than high."""
    model_basis: ModelBasis = field(default="simulation", repr=False)
    """The training data of the model that predicted or inferred it."""

    @classmethod
    def from_sides(
        cls,
        sides: Sequence[Side],
        pixel_mm: float = 0.01,
        origin: Literal["simulated", "predicted", "inferred"] = "simulated",
        radius_mm: float = 8.0,
    ) -> Self:
        """Build a section from computed outlines. Its mask is centred on the axis, and reaches at most `radius_mm`."""
        check_length("pixel_mm", pixel_mm)
        grid = build_enclosing_grid(sides, pixel_mm, radius_mm)
        check_image_size(2 * grid.width, grid.height)
        return cls(tuple(sides), pixel_mm, origin, "model", partial(rasterize_sides, tuple(sides), grid))

    @classmethod
    def from_logits(cls, logits: Float32s, grid: Grid, traced: Side | None = None) -> Self:
        """Build a predicted section from a network's logits of shape (classes, height, width) on half of it."""
        sides = (traced or trace_side(logits, grid),)
        return cls(sides, grid.pixel_mm, "predicted", "model", partial(_decode_mask, logits), logits=logits)

    @property
    def basis(self) -> ModelBasis | Literal["measurement"]:
        """Is "measurement" only for a real section. A model's section has the basis of that model."""
        return "measurement" if self.origin == "measured" else self.model_basis

    @cached_property
    def mask(self) -> Mask:
        """Shape (height, width): 0 background, 1 rivet, 2 top sheet, 3 bottom sheet, 4 and 5 middle sheets."""
        return self.make_mask()

    @cached_property
    def probabilities(self) -> Float32s:
        """The network's softmax maps on the pixels of `mask`, shape (classes, height, width)."""
        if self.logits is None:
            raise SectionError("only a section made from a network's logits has probabilities", "no_probabilities")
        return _compute_probabilities(self.logits)


def measure(section: Section, rivet_length_mm: float | None = None) -> Measurement:
    """Return the measures and defects of a section, and those of each side.

    With `rivet_length_mm`, the rivet's length before it was set, a rivet that was crushed is `buckled` too.
    """
    if rivet_length_mm is not None:
        check_length("rivet_length_mm", rivet_length_mm)
    return measure_sides(section.sides, section.roughness_mm, rivet_length_mm)


def check_length(name: str, value: float) -> None:
    """Raise `SectionError` unless `value` is a positive number."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and math.isfinite(value) and value > 0):
        shown = str(value) if is_number else repr(value)
        text = f"{name} must be a positive number of mm, not {shown}"
        raise SectionError(text, "invalid_length", name=name, value=shown)


def check_image_size(width: int, height: int) -> None:
    """Raise `SectionError` for an image that is too large, before memory is allocated for it."""
    if width * height > MAX_PIXELS:
        text = f"{width} x {height} pixels is too large: the limit is {MAX_PIXELS // 10**6} megapixels"
        raise SectionError(text, "image_too_large", width=width, height=height, max_pixels=MAX_PIXELS)


def _compute_probabilities(logits: Float32s) -> Float32s:
    """Return the softmax of half a section's logits, mirrored about the axis."""
    half = _apply_softmax(logits)
    return np.concatenate((half[..., ::-1], half), axis=-1, dtype=np.float32)


def _decode_mask(logits: Float32s) -> Mask:
    half = _apply_softmax(logits).argmax(axis=0).astype(np.uint8)
    return np.concatenate((half[:, ::-1], half), axis=-1)


def _apply_softmax(logits: Float32s) -> Float32s:
    odds = np.exp(logits - logits.max(axis=0))
    return np.asarray(odds / odds.sum(axis=0))
