"""The generators at the size of Kim et al. 2021, reconstructed from that paper's text.

Both generate 256 x 256 pixels without landmarks. The locator supplies only their defect risks.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from spr_train.networks.base import Generator, GeneratorInputs
from spr_train.networks.blocks import ResidualBlock, upsample_maps
from spr_train.networks.locator import Locator
from spr_train.networks.scaling import InputScaler, build_selection_matrix

PAPER_INPUTS = tuple(f"{sheet}_{name}" for sheet in ("top", "bottom") for name in ("uts_mpa", "modulus_gpa", "poisson"))
NOISE_CHANNELS, CONDITION_CHANNELS = 768, 256


class UpsamplingBlock(nn.Module):
    """The paper's second kind of residual block, which doubles the resolution and changes the channel count."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.shortcut = nn.Conv2d(in_channels, out_channels, 1)
        self.path = nn.Sequential(
            nn.Conv2d(in_channels, out_channels, 3, padding=1),
            nn.SiLU(),
            nn.Conv2d(out_channels, out_channels, 3, padding=1),
        )

    def forward(self, maps: Tensor) -> Tensor:
        output: Tensor = upsample_maps(self.shortcut(maps)) + self.path(upsample_maps(maps))
        return output


class PaperScalarGenerator(Generator):
    """Projects six material constants and the noise to 4 x 4 maps, then applies residual blocks of both kinds."""

    to_constants: Tensor

    def __init__(self, scaling: InputScaler, locator: Locator) -> None:
        super().__init__(scaling, locator)
        spec = self.spec
        self.of_noise = nn.Linear(len(spec.noise), NOISE_CHANNELS * 16)
        self.register_buffer("to_constants", build_selection_matrix(PAPER_INPUTS, spec.quantities), persistent=False)
        self.of_condition = nn.Linear(len(PAPER_INPUTS), CONDITION_CHANNELS * 16)
        widths = (NOISE_CHANNELS + CONDITION_CHANNELS, 512, 384, 256, 128, 64, 32)
        blocks = [
            block
            for in_channels, out_channels in pairwise(widths)
            for block in (UpsamplingBlock(in_channels, out_channels), ResidualBlock(out_channels))
        ]
        self.blocks = nn.Sequential(*blocks, nn.SiLU(), nn.Conv2d(widths[-1], len(spec.classes), 3, padding=1))

    def compute_logits(self, inputs: GeneratorInputs, features: Tensor, guidance: Tensor) -> Tensor:
        constants = self.scaling(inputs["condition"]) @ self.to_constants
        projected = torch.cat([self.of_noise(inputs["noise"]), self.of_condition(constants)], dim=1)
        logits: Tensor = self.blocks(projected.reshape(-1, NOISE_CHANNELS + CONDITION_CHANNELS, 4, 4))
        return logits


class PaperImageGenerator(Generator):
    """The U-Net of pix2pix on a three-channel image, with the noise added at its bottleneck."""

    def __init__(self, scaling: InputScaler, locator: Locator) -> None:
        super().__init__(scaling, locator)
        widths = (3, 64, 128, 256, 512, 512, 512, 512, 512)
        self.downs = nn.ModuleList(
            nn.Conv2d(in_channels, out_channels, 4, stride=2, padding=1)
            for in_channels, out_channels in pairwise(widths)
        )
        self.of_noise = nn.Linear(len(self.spec.noise), widths[-1])
        self.ups = nn.ModuleList(
            nn.ConvTranspose2d(2 * in_channels if level else in_channels, out_channels, 4, stride=2, padding=1)
            for level, (in_channels, out_channels) in enumerate(pairwise((*widths[:0:-1], len(self.spec.classes))))
        )

    def compute_logits(self, inputs: GeneratorInputs, features: Tensor, guidance: Tensor) -> Tensor:
        maps = inputs["picture"]
        skips = []
        for convolution in self.downs:
            maps = functional.silu(convolution(maps))
            skips.append(maps)
        logits: Tensor = self.ups[0](skips.pop() + self.of_noise(inputs["noise"])[:, :, None, None])
        for convolution in self.ups[1:]:
            logits = convolution(torch.cat([functional.silu(logits), skips.pop()], 1))
        return logits
