"""A differentiable estimate of how far the lengths of a decoded section are from those that the locator predicted.

A length ends at two anchors. The contour's distance from an anchor is its class's logit margin divided by the slope of
that margin, which holds within about two pixels. The button has no anchors, and is measured on the whole underside.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from spr_runtime.section.button import BASE_RADIUS_MM, DIAMETER_DEPTH_FRACTION
from spr_runtime.section.outlines import BACKGROUND, BOTTOM, RIVET, TOP, Grid
from spr_train.corpus.landmarks import NECK_EXCESSES, NECKS
from spr_train.networks.generators import ScalarGenerator
from spr_train.networks.readout import DIAMETER_DIVISOR

RESIDUAL_NAMES = (
    *("interlock_mm", "effective_length_mm", "bottom_thickness_mm", "min_thickness_mm"),
    *("button_height_mm", "button_diameter_mm"),
)
MIN_CROSSING_RISE = 0.3  # of a margin within one pixel; it bounds the gradient at a shallow crossing
MIN_SLOPE_PER_PIXEL = 1.5  # a sharp contour has 4
# A length ends at an extreme point of a contour, which is searched for this far to each side of the anchor.
SEARCH_RADIUS_PIXELS = 2
MAX_NECK_OFFSET_MM = 0.1  # the anchors of a neck that is not the thinnest may be far from any contour


class _ContourProbe:
    """Finds contours near points. A point or a direction is a complex tensor, r + iz, with one value for each joint."""

    def __init__(self, generator: ScalarGenerator, logits: Tensor) -> None:
        self._grid = generator.spec.grid
        self._logits = logits

    def measure_offsets(self, classes: Sequence[int], point: Tensor, direction: Tensor) -> Tensor:
        """Return how far in mm the union of `classes` extends beyond `point` in `direction`.

        The shape is (batch, 2 * SEARCH_RADIUS_PIXELS + 1), for parallel lines that are one pixel apart.
        """
        grid = self._grid
        across = torch.arange(-SEARCH_RADIUS_PIXELS, SEARCH_RADIUS_PIXELS + 1, device=point.device)[:, None]
        along = (torch.arange(3, device=point.device) - 1) / 2
        points = point[:, None, None] + grid.pixel_mm * direction[:, None, None] * (along + 1j * across)
        x = points.real / (grid.width * grid.pixel_mm)
        y = (grid.top_mm - points.imag) / (grid.height * grid.pixel_mm)
        samples = functional.grid_sample(
            self._logits, 2 * torch.stack([x, y], dim=-1) - 1, padding_mode="border", align_corners=False
        ).unbind(1)
        inside = torch.stack([samples[label] for label in classes]).amax(0)
        outside = torch.stack([sample for label, sample in enumerate(samples) if label not in classes]).amax(0)
        before, margin, after = (inside - outside).unbind(-1)
        return grid.pixel_mm * margin / (before - after).detach().clamp(min=MIN_SLOPE_PER_PIXEL)


def _find_first_crossing(margins: Tensor) -> Tensor:
    """Return the fractional index at which `margins` first becomes positive along its last axis."""
    index = (margins[..., 1:] > 0).byte().argmax(-1, keepdim=True)
    before, after = margins.gather(-1, index), margins.gather(-1, index + 1)
    return (index - before / (after - before).clamp(min=MIN_CROSSING_RISE)).squeeze(-1)


def _measure_button(logits: Tensor, grid: Grid) -> tuple[Tensor, Tensor]:
    """Return the button's height and diameter in mm, as `measure_button` defines them."""
    column_count = round(BASE_RADIUS_MM / grid.pixel_mm + 0.5)
    # Indexed by the column from the outside, and then by the row from the bottom.
    margins = (logits[:, BOTTOM] - logits[:, BACKGROUND])[..., :column_count].flip(1, 2).mT
    underside = _find_first_crossing(margins)
    height = underside[:, 0] - underside.amin(1)
    level = (underside[:, 0] - DIAMETER_DEPTH_FRACTION * height).detach()
    row_weights = (1 - (torch.arange(grid.height, device=logits.device) - level[:, None]).abs()).relu()
    radius = column_count - 0.5 - _find_first_crossing((margins * row_weights[:, None]).sum(2))
    return grid.pixel_mm * height, 2 * grid.pixel_mm * radius


def estimate_residuals(generator: ScalarGenerator, logits: Tensor, guidance: Tensor) -> Tensor:
    """Return the decoded minus the located value of RESIDUAL_NAMES for sound joints, in the units of `guidance`."""
    spec = generator.spec
    probe = _ContourProbe(generator, logits)
    anchors = dict(zip(spec.anchors, torch.view_as_complex(generator.places(guidance)).unbind(1), strict=True))
    outward = torch.ones_like(anchors["foot"])
    downward = -1j * outward

    def measure_corner(classes: Sequence[int], anchor: str, direction: Tensor) -> Tensor:
        return probe.measure_offsets(classes, anchors[anchor], direction).amax(1)

    def measure_neck(neck: str, excess_name: str) -> Tensor:
        start, end = anchors[f"{neck}_neck"], anchors[f"across_{neck}_neck"]
        direction = (end - start).sgn()
        beyond_start = probe.measure_offsets([BOTTOM], start, -direction).flip(1)
        beyond_end = probe.measure_offsets([BOTTOM], end, direction)
        offsets = torch.stack([beyond_start, beyond_end]).clamp(-MAX_NECK_OFFSET_MM, MAX_NECK_OFFSET_MM)
        return guidance[:, spec.landmarks.index(excess_name)] + offsets.sum(0).amin(1)

    upper_sheets = [label for label in range(TOP, len(spec.classes)) if label != BOTTOM]
    foot = measure_corner([RIVET], "foot", downward)
    button_height_mm, button_diameter_mm = _measure_button(logits, spec.grid)
    residuals = (
        measure_corner([RIVET], "tip", outward) + measure_corner([BOTTOM], "lip", -outward),
        foot - measure_corner(upper_sheets, "cut_edge", downward),
        probe.measure_offsets([BOTTOM], anchors["underside"], downward)[:, SEARCH_RADIUS_PIXELS] - foot,
        torch.stack(list(map(measure_neck, NECKS, NECK_EXCESSES))).amin(0),
        button_height_mm - guidance[:, spec.landmarks.index("button_height_mm")],
        button_diameter_mm / DIAMETER_DIVISOR - guidance[:, spec.landmarks.index("button_diameter_mm")],
    )
    return torch.stack(residuals, dim=1)
