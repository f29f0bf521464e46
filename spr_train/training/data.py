"""The training examples as tensors on the training device."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache, partial
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from spr_runtime.array_types import Float32s, Floats
from spr_runtime.model.features import HEAD, encode_inputs
from spr_runtime.model.noises import NOISES
from spr_runtime.model.painting import DEPARTURE, paint_joint
from spr_train.corpus.examples import Example, tabulate_facts
from spr_train.networks.base import GeneratorInputs
from spr_train.networks.blocks import split_into_patches
from spr_train.networks.readout import encode_targets
from spr_train.networks.scaling import build_selection_matrix
from spr_train.networks.spec import ModelSpec
from spr_train.training.augmentation import Sample, count_warp_centres, sample_shear_slopes, sample_warp
from spr_train.training.corpus_loading import TrainingCorpus
from spr_train.training.settings import Settings
from spr_train.training.targets import TargetChunk, render_targets
from spr_train.workers import WorkerPool

CHUNK_SIZE = 256
MIN_NOISE_SAMPLES = 2000
SOUND_OVERSAMPLING = 2  # the decoder sees a sound joint this many times as often as a failed one
EPOCHS_PER_WARP = 3  # on a CPU, warping and rendering a section takes about as long as training on it once
MAX_PICTURE_MEMORY_FRACTION = 0.25  # of a GPU's free memory
# The landmarks do not locate the flat surfaces of the sheets, the die and the head, so their inputs get no jitter.
UNJITTERED_SUFFIXES = ("thickness_mm", "stack_mm", "sheet_count", "head_diameter_mm", HEAD)
CPU = torch.device("cpu")


class Batch(NamedTuple):
    inputs: GeneratorInputs
    findings: Tensor  # the true landmarks and defects
    jitter: Tensor  # added to the features
    targets: Tensor  # from `render_target`, in patches


class LocatorLabels(NamedTuple):
    """Each has one row for each example."""

    values: Tensor
    defects: Tensor
    drafts: Tensor


def encode_noise(examples: Sequence[Example], layout: ModelSpec) -> Floats:
    """Return the networks' `noise` input, shape (examples, the layout's noise)."""
    stored = np.array([example.noise for example in examples])
    return np.asarray(stored @ build_selection_matrix(layout.noise, tuple(NOISES)).numpy())


def encode_examples(examples: Sequence[Example], layout: ModelSpec, device: torch.device = CPU) -> GeneratorInputs:
    """Return the generator's input tensors by name, each with one row for each example."""
    feeds = encode_inputs(
        [example.joint for example in examples], encode_noise(examples, layout), layout.inputs, layout.picture
    )
    return {name: torch.from_numpy(value).to(device) for name, value in feeds.items()}


def _to_tensor(values: ArrayLike, device: torch.device) -> Tensor:
    return torch.from_numpy(np.asarray(values, np.float32)).to(device, non_blocking=True)


def _paint_pictures(examples: Sequence[Example], layout: ModelSpec) -> Float32s:
    picture = layout.picture
    assert picture is not None
    pictures = np.empty((len(examples), len(picture.channels), picture.height, picture.width), np.float32)
    for row, example in zip(pictures, examples, strict=True):
        row[:] = paint_joint(example.joint, picture)
    return pictures


class LocatorDataset:
    """The inputs and labels of all training examples. With random noise, a few examples are repeated."""

    def __init__(
        self,
        corpus: TrainingCorpus,
        examples: list[Example],
        settings: Settings,
        layout: ModelSpec,
        device: torch.device,
    ) -> None:
        if settings.noise == "random":
            examples = examples * math.ceil(MIN_NOISE_SAMPLES / len(examples))
            rng = np.random.default_rng(settings.seed)
            noise: ArrayLike = rng.standard_normal((len(examples), len(layout.noise)), np.float32)
        else:
            noise = encode_noise(examples, layout)
        self._examples = examples
        self._layout = layout
        self._device = device
        self.condition = _to_tensor(corpus.get_conditions(examples, layout.inputs), device)
        self.noise = _to_tensor(noise, device)
        drafts = [[example.is_draft] for example in examples]
        labels = (encode_targets(examples, layout), tabulate_facts(examples, layout.defects), drafts)
        self.labels = LocatorLabels(*(_to_tensor(values, device) for values in labels))

    @cached_property
    def _departures(self) -> tuple[Tensor, Tensor]:
        """The distinct departure channels, shape (count, 1, height, width), and the index of each example's.

        That channel depends on the tools alone, and is 0 unless one has an outline.
        """
        picture = self._layout.picture
        assert picture is not None
        channel = picture.channels.index(DEPARTURE)
        channels = [np.zeros((picture.height, picture.width), np.float32)]
        index_by_tools = {}
        indices = np.zeros(len(self._examples), np.int64)
        for row, example in enumerate(self._examples):
            joint = example.joint
            if joint.rivet.outline or joint.die.outline:
                if (joint.rivet, joint.die) not in index_by_tools:
                    index_by_tools[joint.rivet, joint.die] = len(channels)
                    channels.append(paint_joint(joint, picture)[channel].copy())
                indices[row] = index_by_tools[joint.rivet, joint.die]
        return _to_tensor(channels, self._device)[:, None], torch.from_numpy(indices).to(self._device)

    def iterate_inputs(self) -> Iterator[GeneratorInputs]:
        """Yield the inputs in chunks. A picture is valid only in the channels that the locator's features read."""
        layout = self._layout
        for start in range(0, len(self._examples), CHUNK_SIZE):
            rows = slice(start, start + CHUNK_SIZE)
            inputs = {"condition": self.condition[rows], "noise": self.noise[rows]}
            if layout.pictured:
                inputs["picture"] = _to_tensor(_paint_pictures(self._examples[rows], layout), self._device)
            elif layout.picture and layout.departures:
                channels, indices = self._departures
                inputs["picture"] = channels[indices[rows]].expand(-1, len(layout.picture.channels), -1, -1)
            yield inputs


@lru_cache(maxsize=2)
def _get_permutation(seed: int, epoch: int, count: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, epoch]).permutation(count)


class DecoderDataset:
    """Batches of the examples that have outlines. A batch depends only on its step, so a resumed run gets the same.

    The targets stay on the device, and `pool` renders them again for each round of warps and shears. While a GPU
    trains, the pool already renders the next round.
    """

    def __init__(
        self,
        corpus: TrainingCorpus,
        examples: Sequence[Example],
        settings: Settings,
        layout: ModelSpec,
        device: torch.device,
        pool: WorkerPool,
    ) -> None:
        self._examples = [example for example in examples if example.side]
        self._settings = settings
        self._layout = layout
        self._device = device
        self._pool = pool
        repeats = [SOUND_OVERSAMPLING if example.is_sound else 1 for example in self._examples]
        self._epoch_rows = np.repeat(range(len(self._examples)), repeats)
        self._condition = _to_tensor(corpus.get_conditions(self._examples, layout.inputs), device)
        self._noise = _to_tensor(encode_noise(self._examples, layout), device)
        self._unjittered_columns = [
            index
            for index, name in enumerate(layout.quantities)
            if name.endswith(UNJITTERED_SUFFIXES) or name.startswith("die")
        ]
        self._labels: list[Tensor] = []
        self._loaded_round: int | None = None
        self._prefetched: dict[int, Iterator[TargetChunk]] = {}

    def get_batch(self, step: int) -> Batch:
        settings = self._settings
        epoch_size = len(self._epoch_rows)
        rng = np.random.default_rng([settings.seed, 1, step])
        positions = (divmod(index, epoch_size) for index in range(step * settings.batch, (step + 1) * settings.batch))
        rows = self._epoch_rows[
            [_get_permutation(settings.seed, epoch, epoch_size)[index] for epoch, index in positions]
        ]
        device_rows = torch.from_numpy(rows).to(self._device, non_blocking=True)
        self._load_round(self._get_round(step))
        findings, targets = (labels.index_select(0, device_rows) for labels in self._labels)
        jitter = rng.standard_normal((len(rows), self._layout.feature_count))
        jitter *= rng.uniform(0, 2 * settings.jitter, (len(rows), 1))
        jitter[:, self._unjittered_columns] = 0

        inputs = {"condition": self._condition[device_rows], "noise": self._noise[device_rows]}
        if settings.noise == "random":
            inputs["noise"] = _to_tensor(rng.standard_normal(inputs["noise"].shape, np.float32), self._device)
        if self._pictures is not None:
            inputs["picture"] = self._pictures[device_rows]
        elif self._layout.picture:
            pictures = _paint_pictures([self._examples[row] for row in rows], self._layout)
            inputs["picture"] = _to_tensor(pictures, self._device)
        return Batch(inputs, findings, _to_tensor(jitter, self._device), targets)

    def prefetch_targets(self, step: int) -> None:
        """Start to render the targets of `step`, if training leaves the CPU cores idle."""
        if has_idle_cores(self._device):
            self._start_round(self._get_round(step))

    @cached_property
    def _pictures(self) -> Tensor | None:
        """The pictures of all examples, if the device has room for them."""
        picture = self._layout.picture
        if picture is None:
            return None
        shape = (len(self._examples), len(picture.channels), picture.height, picture.width)
        if math.prod(shape) * torch.float32.itemsize > get_picture_budget_bytes(self._device):
            return None
        pictures = torch.empty(shape, device=self._device)
        for rows, examples in zip(pictures.split(CHUNK_SIZE), batched(self._examples, CHUNK_SIZE), strict=True):
            rows.copy_(torch.from_numpy(_paint_pictures(examples, self._layout)))
        return pictures

    @cached_property
    def _warp_centre_counts(self) -> list[int]:
        return [count_warp_centres(example) if self._settings.warp_mm else 0 for example in self._examples]

    def _get_round(self, step: int) -> int:
        epoch = step * self._settings.batch // len(self._epoch_rows)
        return epoch // EPOCHS_PER_WARP if self._settings.warp_mm or self._settings.shears else 0

    def _start_round(self, warp_round: int) -> None:
        if warp_round not in self._prefetched:
            # The warps are sampled here, so that they do not depend on the number of workers.
            rng = np.random.default_rng([self._settings.seed, 2, warp_round])
            warps = [sample_warp(count, self._settings.warp_mm, rng) for count in self._warp_centre_counts]
            slopes = sample_shear_slopes(len(warps), self._settings.shears, rng)
            chunks = batched(map(Sample, self._examples, warps, slopes), CHUNK_SIZE)
            self._prefetched = {warp_round: self._pool.map(partial(render_targets, layout=self._layout), chunks)}

    def _load_round(self, warp_round: int) -> None:
        """Replace the labels in place, because the targets are most of a run's memory."""
        if warp_round == self._loaded_round:
            return
        self._start_round(warp_round)
        for index, chunk in enumerate(self._prefetched.pop(warp_round)):
            tensors = self._upload_chunk(chunk)
            self._labels = self._labels or [one.new_empty(len(self._examples), *one.shape[1:]) for one in tensors]
            for labels, tensor in zip(self._labels, tensors, strict=True):
                labels[index * CHUNK_SIZE :][: len(tensor)] = tensor
        self._loaded_round = warp_round
        if has_idle_cores(self._device) and warp_round < self._get_round(self._settings.steps - 1):
            self._start_round(warp_round + 1)

    def _upload_chunk(self, chunk: TargetChunk) -> tuple[Tensor, Tensor]:
        targets = torch.from_numpy(chunk.decode_targets()).to(self._device)
        return _to_tensor(chunk.findings, self._device), split_into_patches(targets)


def has_idle_cores(device: torch.device) -> bool:
    return device.type != "cpu"


def get_picture_budget_bytes(device: torch.device) -> float:
    """Return the memory for cached pictures. A CPU gets none: painting is a small part of its step."""
    return MAX_PICTURE_MEMORY_FRACTION * torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0
