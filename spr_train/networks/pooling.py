"""The features that an image model's bottleneck extracts from its image, and the fits of its linear projection."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional

from spr_runtime.model.painting import COLOURS, DEPARTURE
from spr_train.networks.spec import ModelSpec

COLOURED_SHAPE_COUNT = 3
SIZES_PER_SHAPE = 5
MAX_DEPARTURE_Z_MM = 5.0  # a rivet's outline has little effect above its tip
DEPARTURE_STD = 0.5  # among drawn tools; comparable to the scaled inputs, which range from -1 to 1
MIN_STD = 1e-3
WHITENING_EXPONENT = 0.5  # 1 would give every direction the same standard deviation


def pool_by_shape(picture: Tensor) -> Tensor:
    """Return the mean colour inside each coloured shape and the sizes of all shapes, shape (batch, features)."""
    colours = picture[:, : len(COLOURS)].flatten(2)
    shapes = picture[:, len(COLOURS) :]
    interior = functional.relu(shapes[:, :COLOURED_SHAPE_COUNT].flatten(2) - 0.999)
    mean_colours = (interior @ colours.transpose(1, 2) / interior.sum(2, keepdim=True)).flatten(1)
    heights = shapes.sum(2)
    max_height = heights.amax(2)
    axis_height = heights[:, :, 0]
    sizes = [max_height / 8, max_height.log(), axis_height / 8, axis_height / max_height, heights.mean(2) / max_height]
    return torch.cat([mean_colours, mean_colours.log(), *sizes], dim=1)


def _count_departure_rows(spec: ModelSpec) -> int:
    assert spec.picture is not None
    return math.ceil((MAX_DEPARTURE_Z_MM - spec.picture.bottom_mm) / spec.picture.row_mm)


def extract_departures(picture: Tensor, spec: ModelSpec) -> Tensor:
    """Return the departure channel around the die and the rivet's leg, shape (batch, pixels)."""
    assert spec.picture is not None
    channel = spec.picture.channels.index(DEPARTURE)
    return picture[:, channel : channel + 1, -_count_departure_rows(spec) :].flatten(1)


def count_projection_rows(spec: ModelSpec) -> int:
    """Return the row count of the bottleneck's weights. With `spec.pictured` it includes one row for the bias."""
    assert spec.picture is not None
    if not spec.pictured:
        return _count_departure_rows(spec) * spec.picture.width
    shape_count = len(spec.picture.channels) - len(COLOURS)
    return 2 * COLOURED_SHAPE_COUNT * len(COLOURS) + SIZES_PER_SHAPE * shape_count + 1


def fit_quantity_projection(pooled: Tensor, targets: Tensor) -> Tensor:
    """Return the ridge regression of `targets` on `pooled`, shape (features + 1, targets). The last row is the bias."""
    pooled, targets = pooled.double(), targets.double()
    centred = pooled - pooled.mean(0)
    ridge = 1e-7 * len(pooled) * torch.eye(pooled.shape[1], device=pooled.device)
    weights = torch.linalg.solve(centred.T @ centred + ridge, centred.T @ targets)
    return torch.cat([weights, (targets - pooled @ weights).mean(0, keepdim=True)])


def fit_departure_projection(batches: Iterable[Tensor], component_count: int) -> Tensor:
    """Return the partly whitened principal directions of the departures, shape (pixels, component_count).

    The data are not centred, so a tool without departures projects to 0.
    """
    departures = torch.cat([batch[batch.any(1)] for batch in batches])
    weights = departures.new_zeros(departures.shape[1], component_count)
    if len(departures):
        _, singular_values, directions = torch.linalg.svd(departures.double(), full_matrices=False)
        stds = (singular_values[:component_count] / len(departures) ** 0.5).clamp(min=MIN_STD)
        divisors = stds**WHITENING_EXPONENT * stds[0] ** (1 - WHITENING_EXPONENT)
        weights[:, : len(stds)] = DEPARTURE_STD * directions[:component_count].T / divisors
    return weights
