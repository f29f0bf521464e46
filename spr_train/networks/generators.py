"""The compact scalar and image generators, sized for a production-line PC, and the factory for all generators."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from spr_runtime.model.input_domain import Ranges
from spr_train.networks import pooling
from spr_train.networks.anchors import MAPS_PER_ANCHOR, AnchorCoordinates, AnchorMaps
from spr_train.networks.base import Generator, GeneratorInputs
from spr_train.networks.blocks import (
    PATCH_SIZE,
    MlpEnsemble,
    ResidualBlock,
    unflatten_patches,
    upsample_maps,
    zero_parameters,
)
from spr_train.networks.locator import Locator
from spr_train.networks.paper import PaperImageGenerator, PaperScalarGenerator
from spr_train.networks.scaling import InputScaler
from spr_train.networks.spec import ArchitectureSize, ModelSpec

SEED_CHANNELS = ENCODER_CHANNELS = 16
LOGIT_GAIN = 8.0  # target logits change by 2 per pixel, which weights of ordinary magnitude would reach slowly


class DecoderLevel(nn.Module):
    """One resolution of the decoder: upsample the previous maps, add the anchor maps, and apply a residual block."""

    def __init__(self, in_channels: int, out_channels: int, latent_size: int, spec: ModelSpec, stride: int) -> None:
        super().__init__()
        rows, columns = spec.grid.height // stride, spec.grid.width // stride
        self.join = nn.Conv2d(in_channels, out_channels, 1)
        self.place = nn.Parameter(0.1 * torch.randn(1, out_channels, rows, columns))  # the positional embedding
        self.anchored = nn.Conv2d(MAPS_PER_ANCHOR * len(spec.anchors), out_channels, 1)
        self.block = ResidualBlock(out_channels, latent_size)

    def forward(self, maps: Tensor, latent: Tensor, anchor_maps: Tensor, skip: Tensor | None) -> Tensor:
        maps = self.join(maps)
        maps = maps if maps.shape[2] == self.place.shape[2] else upsample_maps(maps)
        maps = maps + self.place.to(maps.dtype) + self.anchored(anchor_maps)
        output: Tensor = self.block(maps if skip is None else maps + skip, latent)
        return output


class ScalarGenerator(Generator):
    """The scalar-to-segmentation generator: an MLP, then one `DecoderLevel` for each of `widths`."""

    def __init__(self, scaling: InputScaler, locator: Locator, widths: Sequence[int], latent_size: int) -> None:
        super().__init__(scaling, locator)
        spec = self.spec
        stride = PATCH_SIZE << (len(widths) - 1)
        rows = spec.grid.height // stride
        columns = spec.grid.width // stride
        self.seed_shape = (SEED_CHANNELS, rows, columns)
        self.trunk = MlpEnsemble(1, spec.feature_count + spec.guidance_count, latent_size, latent_size, depth=1)
        self.seed = nn.Linear(latent_size, SEED_CHANNELS * rows * columns)
        self.places = AnchorCoordinates(spec)
        self.anchor_maps = AnchorMaps(spec.grid, [stride >> level for level in range(len(widths))])
        self.levels = nn.ModuleList(
            DecoderLevel(in_channels, out_channels, latent_size, spec, stride >> level)
            for level, (in_channels, out_channels) in enumerate(pairwise([SEED_CHANNELS, *widths]))
        )
        self.last = zero_parameters(nn.Conv2d(widths[-1], len(spec.classes) * PATCH_SIZE**2, 1))

    def _compute_skip_connections(self, inputs: GeneratorInputs) -> Sequence[Tensor | None]:
        return [None] * len(self.levels)

    def _run_decoder(self, inputs: GeneratorInputs, features: Tensor, guidance: Tensor) -> Tensor:
        """Return the logits with each patch's pixels as channels."""
        spec = self.spec
        # The 8 significant bits of bfloat16 would round a thickness by 0.01 mm.
        with torch.autocast(features.device.type, enabled=False):
            centre = functional.pad(self.locator.centre[: len(spec.landmarks)], (0, len(spec.defects)))
            trunk_input = torch.cat([features, 2 * (guidance - centre)], dim=1)
            anchor_maps = self.anchor_maps(self.places(guidance))
            latent = functional.silu(self.trunk(trunk_input).squeeze(0))
            maps = self.seed(latent).reshape(-1, *self.seed_shape).contiguous(memory_format=torch.channels_last)
        for level, level_anchor_maps, skip in zip(
            self.levels, anchor_maps, self._compute_skip_connections(inputs), strict=True
        ):
            maps = level(maps, latent, level_anchor_maps, skip)
        unshuffled: Tensor = self.last(maps * LOGIT_GAIN)
        return unshuffled

    def compute_logits(self, inputs: GeneratorInputs, features: Tensor, guidance: Tensor) -> Tensor:
        return functional.pixel_shuffle(self._run_decoder(inputs, features, guidance), PATCH_SIZE)

    def compute_patch_logits(self, inputs: GeneratorInputs, features: Tensor, guidance: Tensor) -> Tensor:
        return unflatten_patches(self._run_decoder(inputs, features, guidance))


class ImageGenerator(ScalarGenerator):
    """A U-Net on an image of the parts, which has half the height and width of the output grid.

    An encoder feeds each level of the scalar generator's decoder. It has no normalization, which would erase a
    material's uniform colour. At the bottleneck, a linear projection of the image gives features for the locator: the
    departure of drawn tools from their fitted dimensions or, with `spec.pictured`, the joint's quantities.
    """

    reading: Tensor  # the weights of the bottleneck's projection

    def __init__(self, scaling: InputScaler, locator: Locator, widths: Sequence[int], latent_size: int) -> None:
        super().__init__(scaling, locator, widths, latent_size)
        spec = self.spec
        assert spec.picture is not None
        channels = [len(spec.picture.channels)] + [ENCODER_CHANNELS] * len(widths)
        self.downs = nn.ModuleList(
            nn.Conv2d(in_channels, out_channels, 2, stride=2) for in_channels, out_channels in pairwise(channels)
        )
        self.across = nn.ModuleList(zero_parameters(nn.Conv2d(ENCODER_CHANNELS, width, 1)) for width in widths)
        projected_count = len(spec.pictured) or spec.departures
        self.register_buffer("reading", torch.zeros(pooling.count_projection_rows(spec), projected_count))

    @torch.no_grad()
    def fit_bottleneck(self, batches: Iterable[GeneratorInputs]) -> None:
        """Fit the bottleneck's projection to the training inputs, in closed form."""
        if self.spec.pictured:
            pairs = [(pooling.pool_by_shape(batch["picture"]), self.scaling(batch["condition"])) for batch in batches]
            self.reading.copy_(pooling.fit_quantity_projection(*map(torch.cat, zip(*pairs, strict=True))))
        elif self.spec.departures:
            departures = (pooling.extract_departures(batch["picture"], self.spec) for batch in batches)
            self.reading.copy_(pooling.fit_departure_projection(departures, self.spec.departures))

    def _encode_inputs(self, condition: Tensor, noise: Tensor, picture: Tensor | None) -> Tensor:
        """Without `picture`, assume that the tools match their dimensions exactly."""
        if self.spec.pictured:
            assert picture is not None
            scaled = pooling.pool_by_shape(picture) @ self.reading[:-1] + self.reading[-1]
            return self.scaling.apply_noise(scaled, condition, noise)
        features = super()._encode_inputs(condition, noise, picture)
        if not self.spec.departures:
            return features
        if picture is None:
            return torch.cat([features, 0 * features[:, : self.spec.departures]], dim=1)
        return torch.cat([features, pooling.extract_departures(picture, self.spec) @ self.reading], dim=1)

    def _compute_skip_connections(self, inputs: GeneratorInputs) -> Sequence[Tensor | None]:
        maps = inputs["picture"].contiguous(memory_format=torch.channels_last)
        encoded = []
        for convolution in self.downs:
            maps = functional.silu(convolution(maps))
            encoded.append(maps)
        return [projection(maps) for projection, maps in zip(self.across, reversed(encoded), strict=True)]


class GeneratorSizes(NamedTuple):
    """The training settings that determine the shapes of a generator's weights."""

    size: ArchitectureSize
    widths: tuple[int, ...]
    latent: int
    locator_members: int
    locator_width: int


def build_generator(sizes: GeneratorSizes, spec: ModelSpec, ranges: Ranges) -> Generator:
    """Return a randomly initialized generator for joints within `ranges`."""
    scaling = InputScaler(spec, ranges)
    locator = Locator(spec, sizes.locator_members, sizes.locator_width).requires_grad_(False)
    if sizes.size == "paper":
        return (PaperImageGenerator if spec.picture else PaperScalarGenerator)(scaling, locator)
    return (ImageGenerator if spec.picture else ScalarGenerator)(scaling, locator, sizes.widths, sizes.latent)
