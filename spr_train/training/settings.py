"""The settings of a training run: named presets, and a TOML file that overrides them."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from spr_runtime.errors import InputError
from spr_runtime.model.card import ModelKind
from spr_runtime.model.loader import read_model
from spr_runtime.storage import StrictModel, describe_validation_error
from spr_train.networks.generators import GeneratorSizes
from spr_train.networks.spec import ArchitectureSize

Fraction = Annotated[float, Field(ge=0, le=1)]


class Settings(StrictModel):
    """The fields are documented in docs/training.md."""

    kind: ModelKind = "scalar"
    size: ArchitectureSize = "compact"
    widths: tuple[PositiveInt, PositiveInt, PositiveInt] = (64, 48, 32)
    latent: PositiveInt = 128
    discriminator_widths: tuple[PositiveInt, ...] = Field((16, 32, 64), min_length=1, max_length=5)

    locator_members: PositiveInt = 5
    locator_width: PositiveInt = 112

    locator_steps: NonNegativeInt = 40_000
    locator_batch: PositiveInt = 512
    locator_rate: PositiveFloat = 0.02
    locator_decay: NonNegativeFloat = 0.06
    locator_learns: Literal["all", "bias"] = "all"
    scatter_steps: NonNegativeInt = 1500
    jitter: NonNegativeFloat = 0.12
    warp_mm: NonNegativeFloat = 0.08

    samples: PositiveInt = 640_000
    batch: PositiveInt = 32
    optimizer: Literal["muon", "adam"] = "muon"
    learning_rate: PositiveFloat = 3e-3
    weight_decay: NonNegativeFloat = 0.03
    average_over: Fraction = 0.01
    landmark_weight: NonNegativeFloat = 20.0
    adversarial_weight: NonNegativeFloat = 0.001
    adversarial_from: Fraction = 0.9
    consistency_samples: NonNegativeInt = 0

    noise: Literal["stored", "random"] = "stored"
    shears: NonNegativeInt = 0
    cross_validate: bool = False
    validations: PositiveInt = 10
    patience: PositiveInt = 10
    seed: NonNegativeInt = 0
    compile: bool = False

    @model_validator(mode="after")
    def _check_sample_count(self) -> Self:
        if self.samples < self.batch:
            raise ValueError(f"samples is {self.samples}; expected at least one batch of {self.batch}")
        return self

    @property
    def steps(self) -> int:
        return self.samples // self.batch

    @property
    def adversarial_start_step(self) -> int:
        """The first step with the discriminator, or -1 if there is none."""
        return int(self.adversarial_from * self.steps) if self.adversarial_weight else -1

    @property
    def sizes(self) -> GeneratorSizes:
        return GeneratorSizes(self.size, self.widths, self.latent, self.locator_members, self.locator_width)


_STANDARD = {"consistency_samples": 48_000}
_LONG = {"locator_steps": 70_000, "samples": 960_000, "consistency_samples": 96_000}
_PAPER = {
    "size": "paper",
    "discriminator_widths": (64, 128, 256, 512),
    "batch": 12,
    "optimizer": "adam",
    "locator_members": 1,
    "locator_steps": 200,
    "warp_mm": 0,
    "average_over": 0,
    "landmark_weight": 0,
    "adversarial_weight": 0.01,
    "adversarial_from": 0,
    "noise": "random",
    "shears": 50,
}
_TINY = {
    "widths": (16, 16, 16),
    "latent": 32,
    "locator_members": 2,
    "locator_width": 32,
    "locator_steps": 300,
    "locator_batch": 192,
    "locator_decay": 0.05,
    "scatter_steps": 100,
    "samples": 3200,
    "batch": 8,
    "learning_rate": 6e-3,
    "validations": 2,
}
_TUNE = {
    "locator_steps": 200,
    "locator_rate": 3e-3,
    "locator_batch": 192,
    "locator_learns": "bias",
    "warp_mm": 0,
    "samples": 3200,
    "batch": 16,
    "learning_rate": 1e-4,
    "weight_decay": 0,
    "adversarial_from": 0,
    "validations": 10,
}
_SECTIONS = {
    "widths": (32, 32, 32),
    "latent": 64,
    "locator_members": 4,
    "locator_width": 32,
    "locator_steps": 400,
    "locator_batch": 64,
    "locator_decay": 0.15,
    "scatter_steps": 0,
    "warp_mm": 0.05,
    "samples": 7200,
    "batch": 12,
    "learning_rate": 6e-3,
    "adversarial_from": 0.75,
    "noise": "random",
    "shears": 50,
    "cross_validate": True,
    "validations": 4,
}
PRESETS: dict[str, dict[ModelKind, dict[str, Any]]] = {
    "standard": {"scalar": _STANDARD, "image": _STANDARD},
    "long": {"scalar": _LONG, "image": _LONG},
    "tune": {"scalar": _TUNE, "image": _TUNE},
    "sections": {"scalar": _SECTIONS, "image": _SECTIONS},
    "tiny": {"scalar": _TINY, "image": _TINY},
    "paper": {
        "scalar": _PAPER | {"learning_rate": 1.58e-7, "weight_decay": 1e-5},
        "image": _PAPER | {"learning_rate": 3e-7, "weight_decay": 1e-4},
    },
}


def load_settings(kind: ModelKind, preset: str = "standard", config: Path | None = None, **overrides: Any) -> Settings:
    """Return the preset, overridden by `overrides` and then by the TOML file `config`."""
    if preset not in PRESETS:
        text = f"there is no preset {preset!r}; the presets are {', '.join(PRESETS)}"
        raise InputError(text, "unknown_preset", preset=preset, presets=list(PRESETS))
    try:
        configured = tomllib.loads(config.read_text(encoding="utf-8-sig")) if config else {}
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {config}: {error}", "unreadable_config", path=str(config)) from error
    try:
        return Settings.model_validate({"kind": kind} | PRESETS[preset][kind] | overrides | configured)
    except ValidationError as error:
        text = f"invalid setting in {config or preset}: {describe_validation_error(error)}"
        raise InputError(text, "invalid_training_setting", source=str(config or preset)) from error


def resolve_settings(
    kind: ModelKind | None, preset: str | None, config: Path | None, base_directory: Path | None
) -> Settings:
    """Return the settings for a run from scratch, or for one that takes its size from the model in `base_directory`."""
    if base_directory is None:
        settings = load_settings(kind or "scalar", preset or "standard", config)
        if kind not in (None, settings.kind):
            text = f"{config} is for a model of the kind {settings.kind}, not {kind}"
            raise InputError(text, "config_kind_mismatch", kind=settings.kind, expected=kind)
        return settings
    card, _ = read_model(base_directory)
    sizes = {name: card.training[name] for name in GeneratorSizes._fields}
    if kind not in (None, card.kind):
        text = f"{base_directory} is a model of the kind {card.kind}, not {kind}"
        raise InputError(text, "base_model_kind_mismatch", kind=card.kind, expected=kind)
    if preset == "sections":
        raise InputError(
            "the preset sections trains from scratch, not from a model", "preset_without_base", preset=preset
        )
    if preset == "paper" and sizes["size"] != "paper":
        text = f"the preset paper builds larger networks than the model in {base_directory}"
        raise InputError(text, "preset_size_mismatch", preset=preset, size=sizes["size"])
    return load_settings(card.kind, preset or "tune", config, **sizes)
