"""Anchors: points derived from the landmarks, and the feature maps that give their positions to the decoder."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from spr_runtime.section.outlines import Grid
from spr_train.corpus.landmarks import NECKS
from spr_train.networks.scaling import build_linear_map
from spr_train.networks.spec import ModelSpec

MAPS_PER_ANCHOR = 3
GAUSSIAN_SIGMA_PIXELS = 1.5

Coefficients = dict[str, int]
"""A linear combination of landmarks: the coefficient of each by its name."""

_FOOT_R, _FOOT_Z = {"foot_r_mm": 1}, {"foot_z_mm": 1}
_TIP_R = _FOOT_R | {"tip_beyond_foot_mm": 1}
_TIP_Z = _FOOT_Z | {"tip_above_foot_mm": 1}
POINT_ANCHORS: dict[str, tuple[Coefficients, Coefficients]] = {
    "foot": (_FOOT_R, _FOOT_Z),
    "tip": (_TIP_R, _TIP_Z),
    "lip": (_TIP_R | {"interlock_mm": -1}, _TIP_Z | {"lip_above_tip_mm": 1}),
    "cut_edge": (_FOOT_R | {"cut_edge_beyond_foot_mm": 1}, _FOOT_Z | {"effective_length_mm": 1}),
    "underside": (_FOOT_R, _FOOT_Z | {"bottom_thickness_mm": -1}),
    "under_rim": ({"rim_r_mm": 1}, {"rim_sheet_z_mm": 1}),
    "centre_neck": ({"centre_neck_r_mm": 1}, {"centre_neck_z_mm": 1}),
    "slug_neck": ({"slug_neck_r_mm": 1}, {"slug_neck_z_mm": 1}),
    "foot_neck": (_FOOT_R | {"foot_neck_r_mm": 1}, _FOOT_Z | {"foot_neck_z_mm": 1}),
}
"""The r and z coordinates of each anchor."""


class OffsetAnchor(NamedTuple):
    """An anchor at `distance` from the point anchor `origin`, in the direction (`outward`, `upward`)."""

    origin: str
    distance: Coefficients
    outward: Coefficients
    upward: Coefficients


OFFSET_ANCHORS = {
    f"across_{neck}_neck": OffsetAnchor(
        origin=f"{neck}_neck",
        distance={"min_thickness_mm": 1, f"{neck}_neck_excess_mm": 1},
        outward={f"{neck}_neck_outward": 1},
        upward={f"{neck}_neck_upward": 1},
    )
    for neck in NECKS
}


class AnchorCoordinates(nn.Module):
    """Computes the coordinates of `spec.anchors` from the landmarks."""

    to_r: Tensor
    to_z: Tensor
    to_length: Tensor
    to_outward: Tensor
    to_upward: Tensor

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        anchors = [OFFSET_ANCHORS.get(name, OffsetAnchor(name, {}, {}, {})) for name in spec.anchors]
        combinations = {
            "to_r": [POINT_ANCHORS[anchor.origin][0] for anchor in anchors],
            "to_z": [POINT_ANCHORS[anchor.origin][1] for anchor in anchors],
            "to_length": [anchor.distance for anchor in anchors],
            "to_outward": [anchor.outward for anchor in anchors],
            "to_upward": [anchor.upward for anchor in anchors],
        }
        guidance_names = (*spec.landmarks, *spec.defects)
        for name, coefficients in combinations.items():
            self.register_buffer(name, build_linear_map(guidance_names, coefficients), persistent=False)

    def forward(self, guidance: Tensor) -> Tensor:
        """Return r and z in mm, shape (batch, anchors, 2)."""
        outward = guidance @ self.to_outward
        upward = guidance @ self.to_upward
        offset_scale = guidance @ self.to_length / (outward * outward + upward * upward + 1e-6).sqrt()
        r = guidance @ self.to_r + offset_scale * outward
        z = guidance @ self.to_z + offset_scale * upward
        return torch.stack([r, z], dim=2)


class AnchorMaps(nn.Module):
    """Renders a Gaussian at each anchor and its derivatives in z and r, on `grid` downsampled by each of `strides`.

    A map is the product of a row profile and a column profile. All profiles lie along one axis, rows before columns
    for each stride, because the time for one joint depends on the number of nodes in the ONNX graph.
    """

    centres: Tensor  # of each row or column, in standard deviations
    to_positions: Tensor  # (r, z) -> the anchor's position along each profile, in standard deviations
    constants: Tensor  # a profile is the Gaussian times (constants + slopes * distance), for each kind of map
    slopes: Tensor

    def __init__(self, grid: Grid, strides: Sequence[int]) -> None:
        super().__init__()
        centres_mm = []
        for stride in strides:
            rows_mm, columns_mm = (
                (torch.arange(size // stride) + 0.5) * stride * grid.pixel_mm for size in (grid.height, grid.width)
            )
            centres_mm += [grid.top_mm - rows_mm, columns_mm]
        lengths = list(map(len, centres_mm))
        self._profiles = [slice(*ends) for ends in pairwise(accumulate(lengths, initial=0))]
        profile_indices = torch.arange(len(lengths)).repeat_interleave(torch.tensor(lengths))
        is_column = (profile_indices % 2).float()
        is_row = 1 - is_column
        sigmas_mm = GAUSSIAN_SIGMA_PIXELS * grid.pixel_mm * torch.tensor(strides)[profile_indices // 2]
        constants = {
            "centres": torch.cat(centres_mm) / sigmas_mm,
            "to_positions": torch.stack([is_column, is_row]) / sigmas_mm,
            "constants": torch.stack([2 * is_row + is_column, is_column, 2 * is_row])[:, None],
            "slopes": torch.stack([0 * is_row, 2 * is_row, is_column])[:, None],
        }
        for name, value in constants.items():
            self.register_buffer(name, value, persistent=False)

    def forward(self, points: Tensor) -> list[Tensor]:
        """Return shape (batch, MAPS_PER_ANCHOR x anchors, rows, columns) for each stride. See `AnchorCoordinates`."""
        distances = (self.centres - points @ self.to_positions)[:, None]
        gaussians = (-0.5 * distances * distances).exp()
        profiles = (gaussians * (self.constants + self.slopes * distances)).flatten(1, 2)
        as_rows, as_columns = profiles[..., None], profiles[:, :, None]
        return [
            (as_rows[:, :, rows] * as_columns[..., columns]).contiguous(memory_format=torch.channels_last)
            for rows, columns in zip(self._profiles[::2], self._profiles[1::2], strict=True)
        ]
