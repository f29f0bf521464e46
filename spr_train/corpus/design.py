"""The experimental design of a campaign. A point depends only on the seed, its round and its index."""

import itertools
import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from spr_runtime.model.noises import NOISES, Noise, sample_repeat_noise
from spr_runtime.recipe.joint import Joint, Sheet
from spr_train.corpus.extended_recipes import draw_extended_recipe
from spr_train.corpus.freeform_tools import draw_freeform_tools
from spr_train.corpus.recipes import HEAD_HEIGHT_MM, draw_general_recipe, draw_usual_recipe
from spr_train.corpus.sampler import Sampler
from spr_train.forming.pull_results import DEFAULT_GRIP_RADIUS_MM
from spr_train.forming.riveting import Conditions

ToolKind = Literal["usual", "typical", "dimensioned", "freeform"]
NoiseKind = Literal["nominal", "plant", "mixed"]

TOOL_KIND_WEIGHTS: dict[ToolKind, float] = {"usual": 10, "typical": 40, "dimensioned": 37, "freeform": 13}
EXTENDED_TOOL_KIND_WEIGHTS: dict[ToolKind, float] = {"usual": 10, "typical": 47, "dimensioned": 32, "freeform": 11}
HEAD_HEIGHTS_PER_RUN = 3
SITE_NOISE_PROBABILITY = 0.55  # that a run of a "mixed" round has a plant's friction offsets
NOISE_DECIMALS = 1
HIGH_FRICTION_PROBABILITY = 0.5  # that a plant of design version 2 has high frictions
HIGH_FRICTIONS = ("rivet_friction", "sheet_friction")

PAPER_STEELS = ("SPRC440", "SPFC590DP", "GI780DP", "SGAFC980Y")
PAPER_ALLOYS = ("Al5052", "Al5754", "Al5083")
PAPER_THICKNESS_MM = (1.2, 2.0)
PAPER_REPEATS = 3


@dataclass(frozen=True)
class Point:
    """One run of the simulator. Its noise is `site` + `repeat`: a plant's constant offset and a repeat's scatter."""

    name: str
    stack: str  # shared by the runs of one recipe
    split: str
    joint: Joint
    head_heights_mm: tuple[float, ...]  # in descending order
    site: Noise
    repeat: Noise
    accuracy: str = "production"
    outline_indices: tuple[int, ...] = tuple(range(HEAD_HEIGHTS_PER_RUN))
    """Indices of the head heights whose outlines are stored."""
    design_version: int = 1
    grip_radius_mm: float | None = None
    """The pull test's grip radius, or None for a run without a pull test."""
    pull_order: tuple[int, ...] = tuple(range(HEAD_HEIGHTS_PER_RUN))
    """Indices of the head heights. The pull test uses the first of these joints that has no defect."""


@dataclass(frozen=True)
class Round:
    """A group of recipes that are sampled and simulated with the same settings."""

    name: str
    recipe_count: int
    split: str = "train"
    accuracy: str = "production"
    noise_kind: NoiseKind = "mixed"
    """`nominal` has no noise, `plant` has site and repeat noise, and `mixed` omits the site noise in some runs."""
    is_steered: bool = False
    """Whether to skip most recipes that the earlier rounds predict to fail."""
    mean_outline_count: float = HEAD_HEIGHTS_PER_RUN
    """The mean number of head heights per run whose outlines are stored. Outlines dominate a corpus's size."""
    repeat_count: int = 1
    """The number of runs of each recipe. They differ in their repeat noise."""
    has_twins: bool = False
    """Whether repeated runs have several head heights and site noise, as single runs do."""
    design_version: int = 1
    """Version 2 draws from `extended_recipes` and favours high frictions."""
    pull_test_probability: float = 0.0
    """The probability that a run with a sound joint includes a pull test."""


_DRAFT = Round("", 0, accuracy="draft", is_steered=True, mean_outline_count=0.2)
FIRST_ROUNDS = (
    Round("test", 1500, "test", noise_kind="nominal", mean_outline_count=1),
    replace(_DRAFT, name="draft0", recipe_count=4000, is_steered=False),
    Round("validation", 500, "validation", noise_kind="nominal", mean_outline_count=1),
    replace(_DRAFT, name="draft1", recipe_count=8000),
    Round("production1", 2000, is_steered=True, mean_outline_count=2),
    Round("plant-validation", 500, "validation", noise_kind="plant", mean_outline_count=1),
    Round("plant-test", 500, "test", noise_kind="plant", mean_outline_count=1),
    Round("twins", 300, is_steered=True, mean_outline_count=1, repeat_count=2, has_twins=True),
    Round("scatter", 30, "scatter", is_steered=True, repeat_count=10),
    replace(_DRAFT, name="draft2", recipe_count=16_000),
    Round("production2", 3600, is_steered=True, mean_outline_count=2),
    replace(_DRAFT, name="draft3", recipe_count=32_000),
)
_HELD_OUT_2 = Round("", 0, noise_kind="nominal", mean_outline_count=1, design_version=2, pull_test_probability=1.0)
_DRAFT_2 = replace(_DRAFT, mean_outline_count=0.15, design_version=2, pull_test_probability=0.58)
EXTENSION_ROUNDS = (
    replace(_HELD_OUT_2, name="test2", recipe_count=500, split="test"),
    replace(_HELD_OUT_2, name="validation2", recipe_count=150, split="validation"),
    replace(_HELD_OUT_2, name="plant-test2", recipe_count=120, split="test", noise_kind="plant"),
    replace(_HELD_OUT_2, name="plant-validation2", recipe_count=80, split="validation", noise_kind="plant"),
    replace(_DRAFT_2, name="draft4", recipe_count=1500, is_steered=False),
    replace(_DRAFT_2, name="draft5", recipe_count=5500),
    Round("production3", 650, is_steered=True, mean_outline_count=1.5, design_version=2, pull_test_probability=1.0),
    replace(_DRAFT_2, name="draft6", recipe_count=8000),
)
BODY = (*FIRST_ROUNDS, *EXTENSION_ROUNDS)
"""The rounds of the car body corpus. Of the evaluation rounds, only `scatter` is steered."""


def build_plain_rounds(run_count: int, accuracy: str) -> tuple[Round, ...]:
    """Return unsteered rounds of one `accuracy`: 80% for training, 10% for validation and 10% for the test."""
    held_out_count = run_count // 10
    sizes = {"test": held_out_count, "validation": held_out_count, "train": run_count - 2 * held_out_count}
    return tuple(Round(f"plain-{split}", size, split, accuracy) for split, size in sizes.items())


@dataclass(frozen=True)
class Candidate:
    """A recipe that a round may accept. Steering evaluates `joint` before any free-form tools are applied."""

    name: str
    joint: Joint
    tool_kind: ToolKind
    sampler: Sampler


def format_run_prefix(round_: Round, seed: int) -> str:
    return f"s{seed}-{round_.name}-"


def generate_candidates(round_: Round, seed: int) -> Iterator[Candidate]:
    """Yield the round's candidates indefinitely."""
    for index in itertools.count():
        sampler = Sampler([seed, zlib.crc32(round_.name.encode()), index])
        tool_kind = sampler.draw_choice(TOOL_KIND_WEIGHTS if round_.design_version == 1 else EXTENDED_TOOL_KIND_WEIGHTS)
        is_usual = tool_kind == "usual"
        has_typical_tools = tool_kind == "typical"
        if round_.design_version == 1:
            joint = draw_usual_recipe(sampler) if is_usual else draw_general_recipe(sampler, has_typical_tools)
        else:
            joint = draw_extended_recipe(sampler, is_usual, has_typical_tools)
        yield Candidate(f"{format_run_prefix(round_, seed)}{index:05d}", joint, tool_kind, sampler)


def build_points(round_: Round, candidate: Candidate) -> list[Point]:
    """Return the point of each repeat of `candidate`. This advances the candidate's sampler."""
    sampler, name = candidate.sampler, candidate.name
    joint = draw_freeform_tools(candidate.joint, sampler) if candidate.tool_kind == "freeform" else candidate.joint
    head_heights_mm = _draw_head_heights(sampler, joint.rivet.scale)
    if round_.repeat_count > 1 and not round_.has_twins:
        middle_joint = joint.with_head_height(head_heights_mm[1])
        seed = [int(sampler.rng.integers(2**32))]
        return _build_repeat_points(middle_joint, name, round_.split, round_.repeat_count, seed)
    site, repeat = _draw_noise(sampler, round_.noise_kind)
    outline_count = int(round_.mean_outline_count + sampler.rng.random())
    outline_indices = tuple(sampler.rng.permutation(HEAD_HEIGHTS_PER_RUN)[:outline_count].tolist())
    point = Point(name, name, round_.split, joint, head_heights_mm, site, repeat, round_.accuracy, outline_indices)
    if round_.design_version > 1:
        point = _extend_point(point, round_, sampler)
    twin_points = [
        replace(point, name=f"{name}-{index}", repeat=_draw_repeat(sampler)) for index in range(1, round_.repeat_count)
    ]
    return [point, *twin_points]


def _extend_point(point: Point, round_: Round, sampler: Sampler) -> Point:
    """Return `point` with the high frictions and the pull test of design version 2."""
    site = point.site.copy()
    if site.any() and sampler.draw_bool(HIGH_FRICTION_PROBABILITY):
        for name in HIGH_FRICTIONS:
            site[list(NOISES).index(name)] = round(
                sampler.draw_uniform((0, NOISES[name].max_site_deviations)), NOISE_DECIMALS
            )
    return replace(
        point,
        site=site,
        design_version=round_.design_version,
        grip_radius_mm=DEFAULT_GRIP_RADIUS_MM if sampler.draw_bool(round_.pull_test_probability) else None,
        pull_order=tuple(sampler.rng.permutation(HEAD_HEIGHTS_PER_RUN).tolist()),
    )


def sample_unsteered_points(count: int, seed: int, accuracy: str = "production") -> list[Point]:
    """Return the first `count` points of an unsteered round."""
    round_ = Round("plain-train", count, accuracy=accuracy)
    return [
        point
        for candidate in itertools.islice(generate_candidates(round_, seed), count)
        for point in build_points(round_, candidate)
    ]


def _draw_head_heights(sampler: Sampler, scale: float) -> tuple[float, ...]:
    """Return one head height in mm from each third of the range, in descending order."""
    min_mm, max_mm = HEAD_HEIGHT_MM
    step_mm = (max_mm - min_mm) / HEAD_HEIGHTS_PER_RUN
    first_mm = max_mm - sampler.draw_uniform((0, step_mm))
    return tuple(round(scale * (first_mm - index * step_mm), 3) for index in range(HEAD_HEIGHTS_PER_RUN))


def _draw_noise(sampler: Sampler, noise_kind: NoiseKind) -> tuple[Noise, Noise]:
    """Return the site noise and the repeat noise, each of shape (NOISES,)."""
    zeros = np.zeros(len(NOISES))
    if noise_kind == "nominal":
        return zeros, zeros
    site = draw_site_noise(sampler.rng)
    repeat = _draw_repeat(sampler)
    has_site_noise = noise_kind == "plant" or sampler.draw_bool(SITE_NOISE_PROBABILITY)
    return site.round(NOISE_DECIMALS) + 0.0 if has_site_noise else zeros, repeat


def draw_site_noise(rng: np.random.Generator) -> Noise:
    """Return a plant's noise, shape (NOISES,), from a triangular distribution about the nominal value."""
    limits = np.array([spec.max_site_deviations for spec in NOISES.values()])
    return np.asarray(limits * rng.triangular(-1, 0, 1, len(NOISES)))


def _draw_repeat(sampler: Sampler) -> Noise:
    repeat: Noise = sample_repeat_noise(1, int(sampler.rng.integers(2**32)))[0]
    return repeat.round(NOISE_DECIMALS) + 0.0


def convert_noise_to_conditions(noise: Noise) -> tuple[Conditions, float]:
    """Return the simulator's conditions for `noise`, and the offset of the head height in mm at scale 1."""
    changes = {name: spec.deviation * float(z) for (name, spec), z in zip(NOISES.items(), noise, strict=True)}
    head_offset_mm = changes.pop("head_height_mm")
    nominal = Conditions()
    factors = {name: getattr(nominal, name) * math.exp(change) for name, change in changes.items()}
    return Conditions(**factors), head_offset_mm


def _build_repeat_points(joint: Joint, stack: str, split: str, count: int, seed: list[int]) -> list[Point]:
    head_heights_mm = (joint.head_height_mm or 0.0,)
    return [
        Point(f"{stack}-{index}", stack, split, joint, head_heights_mm, np.zeros(len(NOISES)), repeat.round(2))
        for index, repeat in enumerate(sample_repeat_noise(count, seed))
    ]


def build_paper_joints() -> list[list[Joint]]:
    """Return the paper's stacks with the default tools, indexed by steel and then by alloy."""
    top_mm, bottom_mm = PAPER_THICKNESS_MM
    return [[Joint(Sheet(steel, top_mm), Sheet(alloy, bottom_mm)) for alloy in PAPER_ALLOYS] for steel in PAPER_STEELS]


def build_paper_points(seed: int, accuracy: str = "production") -> list[Point]:
    """Return the paper's 12 stacks with their repeats. No shipped model is trained on them."""
    points = []
    for index, joint in enumerate(itertools.chain(*build_paper_joints())):
        stack = f"s{seed}-{joint.top.material}-{joint.bottom.material}"
        points += _build_repeat_points(joint, stack, "paper", PAPER_REPEATS, [seed, 1, index])
    return [replace(point, accuracy=accuracy) for point in points]
