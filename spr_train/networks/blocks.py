"""Layers and tensor operations that the networks share. Feature maps have shape (batch, channels, height, width)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

PATCH_SIZE = 4  # in pixels, along each axis


def unflatten_patches(unshuffled: Tensor) -> Tensor:
    """Return a view in the shape of `split_into_patches` of maps that hold each patch's pixels as channels."""
    return torch.unflatten(unshuffled.permute(0, 2, 3, 1), 3, (-1, PATCH_SIZE**2))


def split_into_patches(maps: Tensor) -> Tensor:
    """Return `maps` in the shape (batch, height / PATCH_SIZE, width / PATCH_SIZE, channels, PATCH_SIZE ** 2)."""
    return unflatten_patches(functional.pixel_unshuffle(maps, PATCH_SIZE)).contiguous()


def merge_patches(patches: Tensor) -> Tensor:
    """Invert `split_into_patches`."""
    return functional.pixel_shuffle(patches.flatten(3).permute(0, 3, 1, 2), PATCH_SIZE).contiguous()


def upsample_maps(maps: Tensor) -> Tensor:
    """Double the height and the width by bilinear interpolation."""
    return functional.interpolate(maps, scale_factor=2.0, mode="bilinear")


def zero_parameters[Layer: nn.Module](layer: Layer) -> Layer:
    """Set the parameters of `layer` to 0, so that it contributes nothing at the start of training, and return it."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class EnsembleLinear(nn.Module):
    """One linear layer for each ensemble member. The output has shape (members, batch, out_features)."""

    def __init__(self, member_count: int, in_features: int, out_features: int) -> None:
        super().__init__()
        fan_in_root = in_features**0.5
        self.weight = nn.Parameter(torch.empty(member_count, in_features, out_features).uniform_(-1, 1) / fan_in_root)
        self.bias = nn.Parameter(torch.empty(member_count, 1, out_features).uniform_(-1, 1) / fan_in_root)

    def forward(self, features: Tensor) -> Tensor:
        return features @ self.weight + self.bias


class MlpEnsemble(nn.Module):
    """Independent MLPs, each with `depth` residual blocks of two layers."""

    def __init__(self, member_count: int, in_features: int, width: int, out_features: int, depth: int) -> None:
        super().__init__()
        self.first = EnsembleLinear(member_count, in_features, width)
        self.last = EnsembleLinear(member_count, width, out_features)
        self.pairs = nn.ModuleList(
            nn.Sequential(
                nn.SiLU(),
                EnsembleLinear(member_count, width, width),
                nn.SiLU(),
                EnsembleLinear(member_count, width, width),
            )
            for _ in range(depth)
        )

    def forward(self, features: Tensor, bias: Tensor | None = None) -> Tensor:
        """Return shape (members, batch, out_features). `bias` is added to the first layer's output."""
        hidden = self.first(features)
        if bias is not None:
            hidden = hidden + bias
        for block in self.pairs:
            hidden = hidden + block(hidden)
        outputs: Tensor = self.last(functional.silu(hidden))
        return outputs


class ResidualBlock(nn.Module):
    """Two 3 x 3 convolutions and a skip connection. A latent vector may scale and shift each channel (FiLM)."""

    def __init__(self, channels: int, latent_size: int = 0) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)
        self.film = zero_parameters(nn.Linear(latent_size, 2 * channels)) if latent_size else None

    def forward(self, maps: Tensor, latent: Tensor | None = None) -> Tensor:
        hidden = self.first(maps)
        if self.film is not None:
            film = self.film(latent)[:, :, None, None]
            channels = self.first.out_channels
            hidden = hidden * (1 + film[:, :channels]) + film[:, channels:]
        output: Tensor = maps + self.second(functional.silu(hidden))
        return output
