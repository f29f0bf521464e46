"""The conditional patch discriminator."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


class Discriminator(nn.Module):
    """Scores each patch of a section's class maps as real (1) or generated (0), given the generator's condition."""

    def __init__(self, class_count: int, condition_channels: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.of_maps = nn.Conv2d(class_count, widths[0], 4, stride=4)
        self.of_condition = nn.Conv2d(condition_channels, widths[0], 1)
        downsampling = [
            layer
            for in_channels, out_channels in pairwise(widths)
            for layer in (nn.Conv2d(in_channels, out_channels, 4, stride=2, padding=1), nn.LeakyReLU(0.2))
        ]
        self.score = nn.Sequential(nn.LeakyReLU(0.2), *downsampling, nn.Conv2d(widths[-1], 1, 3, padding=1))

    def forward(self, maps: Tensor, condition: Tensor) -> Tensor:
        """Return shape (batch, 1, rows, columns). `condition` is an image, or a vector as 1 x 1 feature maps."""
        hidden = self.of_maps(maps.contiguous(memory_format=torch.channels_last))
        if condition.shape[2] > 1:
            condition = functional.adaptive_avg_pool2d(condition, hidden.shape[2:])
        scores: Tensor = self.score(hidden + self.of_condition(condition))
        return scores
