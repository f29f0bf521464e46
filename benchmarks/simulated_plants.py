"""Simulated plants whose frictions and tools differ from the models' inputs, and the sections of their joints."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import spr_runtime as spr
from spr_runtime.model.noises import NOISES, sample_repeat_noise
from spr_runtime.section.outlines import Side
from spr_runtime.storage import write_atomically
from spr_runtime.tables.writer import write_table
from spr_train.corpus.design import convert_noise_to_conditions
from spr_train.forming.accuracy import ACCURACIES
from spr_train.forming.riveting import Conditions, simulate
from spr_train.workers import map_unordered

FRICTIONS = ("rivet_friction", "sheet_friction", "tool_friction")
REPEATS = 3
TEST_JOINT_COUNTS = {"near": 45, "far": 54, "other": 36}
GROUPS = ("cut", *TEST_JOINT_COUNTS)
SEEDS_PER_GROUP = 10_000
MAX_TILT_DEGREES = 3.0
MAX_RISK = 0.05
MAX_FORCE_KN = 80.0


class Recipe(NamedTuple):
    top_material: str
    top_mm: float
    bottom_material: str
    bottom_mm: float
    rivet: str
    die: str
    middle_material: str | None = None
    middle_mm: float | None = None

    @property
    def joint(self) -> spr.Joint:
        top = spr.Sheet(self.top_material, self.top_mm)
        middle = spr.Sheet(self.middle_material, self.middle_mm) if self.middle_material else None
        return spr.Joint(top, spr.Sheet(self.bottom_material, self.bottom_mm), self.rivet, self.die, middle=middle)


class Plant(NamedTuple):
    rivet_friction: float
    sheet_friction: float
    tool_friction: float
    tip_width_mm: float
    wall_deg: float
    gun_gain: float
    accuracy: str
    seed: int
    cut: Sequence[Recipe]

    def apply_true_tools(self, joint: spr.Joint) -> spr.Joint:
        """Return `joint` with the plant's tool dimensions, which the model is not given."""
        rivet = replace(joint.rivet, tip_width_mm=self.tip_width_mm)
        return replace(joint, rivet=rivet, die=replace(joint.die, wall_deg=self.wall_deg))

    @property
    def site(self) -> dict[str, float]:
        """The plant's frictions, as noise inputs of a model."""
        nominal = Conditions()
        ratios = {name: getattr(self, name) / getattr(nominal, name) for name in FRICTIONS}
        return {name: math.log(ratio) / NOISES[name].deviation for name, ratio in ratios.items()}


STEEL_ON_ALUMINIUM = [
    Recipe("DC04", 0.8, "Al5754", 2.0, "C5.3x4.5H4", "9.0x1.8p1.0"),
    Recipe("DC04", 1.2, "Al6016-T4", 2.5, "C5.3x5.5H4", "10.0x1.8"),
    Recipe("HC260LA", 1.0, "Al5182-O", 2.0, "C5.3x5.0H4", "9.0x1.8p1.0"),
    Recipe("HC340LA", 1.0, "Al5754", 3.0, "C5.3x6.0H4", "10.0x1.8"),
    Recipe("HC340LA", 1.4, "Al5052", 2.0, "C5.3x5.5H4", "10.0x1.8"),
    Recipe("SPRC440", 1.2, "Al5083", 2.0, "C5.3x5.0H4", "9.0x1.8p1.0"),
    Recipe("HC420LA", 0.9, "Al6111-T4", 2.5, "C5.3x5.5H4", "10.0x1.8"),
    Recipe("SPFC590DP", 1.2, "Al5754", 2.0, "C5.3x5.0H4", "9.0x1.8p1.0"),
    Recipe("SPFC590DP", 0.8, "Al6061-T6", 2.5, "C5.3x5.0H4", "9.0x1.8p1.0"),
    Recipe("DP600", 1.0, "Al5052", 2.5, "C5.3x5.5H5", "10.0x1.8"),
    Recipe("GI780DP", 1.0, "Al5754", 2.5, "C5.3x5.5H5", "10.0x1.8"),
    Recipe("DP800", 0.8, "Al5083", 2.0, "C5.3x5.0H5", "9.0x1.8p1.0"),
]
ON_OTHER_TOOLS = [
    Recipe("DC04", 1.0, "Al5052", 2.5, "C5.3x5.5H3", "9.5x1.6"),
    Recipe("DC04", 1.5, "Al5754", 2.0, "C5.3x5.5H3", "9.5x1.6"),
    Recipe("HC260LA", 0.8, "Al6111-T4", 2.2, "C5.3x5.0H4", "9.5x1.7p0.6"),
    Recipe("HC260LA", 1.2, "Al5754", 3.0, "C5.3x6.0H4", "9.5x1.6"),
    Recipe("HC340LA", 0.8, "Al5083", 2.5, "C5.3x5.0H4", "9.5x1.7p0.6"),
    Recipe("SPRC440", 1.0, "Al6016-T4", 2.0, "C5.3x5.0H4", "9.5x1.7p0.6"),
    Recipe("HC420LA", 1.2, "Al5182-O", 2.5, "C5.3x5.5H4", "9.5x1.6"),
    Recipe("HC420LA", 1.0, "Al5052", 1.8, "C5.3x4.5H4", "9.5x1.7p0.6"),
    Recipe("DP600", 0.8, "Al5754", 3.0, "C5.3x5.5H4", "9.5x1.6"),
    Recipe("DP600", 1.3, "Al6016-T4", 2.5, "C5.3x5.5H5", "9.5x1.7p0.6"),
    Recipe("DP800", 1.0, "Al5182-O", 2.2, "C5.3x5.0H5", "9.5x1.7p0.6"),
    Recipe("GI780DP", 0.8, "Al5052", 2.5, "C5.3x5.0H5", "9.5x1.6"),
]
MIXED = [
    *ON_OTHER_TOOLS[::2],
    Recipe("Al5754", 1.5, "Al5754", 2.0, "C5.3x5.5H2", "9.0x1.6p0.6"),
    Recipe("Al6016-T4", 1.2, "Al5182-O", 2.5, "C5.3x5.5H2", "9.0x1.6p0.6"),
    Recipe("Al6111-T4", 2.0, "Al5052", 2.5, "C5.3x6.5H4", "10.0x1.8"),
    Recipe("DC04", 0.8, "Al5754", 2.5, "C5.3x6.5H4", "10.0x1.8", "Al5754", 1.2),
    Recipe("Al6016-T4", 1.0, "Al5182-O", 2.5, "C5.3x6.5H4", "10.0x1.8", "HC340LA", 1.0),
    Recipe("HC260LA", 0.8, "Al5052", 2.5, "C5.3x6.0H4", "10.0x1.8", "DP600", 0.8),
]
PLANTS = {
    "reported": Plant(0.25, 0.28, 0.20, 0.35, 15.0, 1.00, "production", 7, STEEL_ON_ALUMINIUM),
    "slippery": Plant(0.10, 0.15, 0.25, 0.18, 25.0, 1.05, "draft", 8, ON_OTHER_TOOLS),
    "mixed": Plant(0.22, 0.18, 0.15, 0.42, 20.0, 0.96, "draft", 9, MIXED),
}
"""Develop changes to the calibration on the last two, so that the first remains an independent test."""

STEELS = sorted(
    {"DP1000", *(recipe.top_material for recipe in STEEL_ON_ALUMINIUM)},
    key=lambda name: (spr.Sheet(name, 1).material.uts_mpa, name),
)
ALLOYS = sorted({recipe.bottom_material for recipe in STEEL_ON_ALUMINIUM})
OTHER_DIES = ["8.5x1.4", "9.0x2.2", "9.0x1.3p0.6", "10.0x1.3p1.2", "10.0x2.2p2.0", "11.0x1.3", "11.0x2.0p1.0"]


def generate_near_recipes(cut: Sequence[Recipe], rng: np.random.Generator) -> Iterator[Recipe]:
    """Yield the tooling of the `cut` recipes with adjacent gauges, and with the same or an adjacent steel."""
    for recipe in itertools.cycle(cut):
        top = recipe.top_material
        if top in STEELS:
            top = STEELS[np.clip(STEELS.index(top) + rng.integers(-1, 2), 0, len(STEELS) - 1)]
        top_mm = round(recipe.top_mm + float(rng.choice([-0.1, 0.1])), 1)
        bottom_mm = round(recipe.bottom_mm + float(rng.choice([-0.2, 0, 0.2])), 1)
        yield recipe._replace(top_material=top, top_mm=top_mm, bottom_mm=bottom_mm)


def _sample_steel(rng: np.random.Generator) -> tuple[str, float]:
    return str(rng.choice(STEELS)), round(rng.uniform(0.7, 1.6), 1)


def _sample_alloy(rng: np.random.Generator, max_thickness_mm: float) -> tuple[str, float]:
    return str(rng.choice(ALLOYS)), round(rng.uniform(1.2, max_thickness_mm), 1)


def _sample_recipe(rng: np.random.Generator, *sheets: tuple[str, float]) -> Recipe:
    stack_mm = sum(thickness_mm for _, thickness_mm in sheets)
    length_mm = round(2 * (stack_mm + rng.uniform(1, 2.8))) / 2
    rivet = f"C5.3x{length_mm}H{rng.integers(2, 7)}"
    top, *middle, bottom = sheets
    return Recipe(*top, *bottom, rivet, str(rng.choice(OTHER_DIES)), *itertools.chain(*middle))


def generate_far_recipes(rng: np.random.Generator) -> Iterator[Recipe]:
    """Yield random stacks of steel on aluminium with random rivets, on dies that the calibration has not seen."""
    while True:
        yield _sample_recipe(rng, _sample_steel(rng), _sample_alloy(rng, 3.5))


def generate_other_recipes(rng: np.random.Generator) -> Iterator[Recipe]:
    """Yield aluminium on aluminium and three-sheet stacks, on dies that the calibration has not seen."""
    while True:
        yield _sample_recipe(rng, _sample_alloy(rng, 2.5), _sample_alloy(rng, 3.5))
        yield _sample_recipe(rng, _sample_steel(rng), _sample_alloy(rng, 2.0), _sample_alloy(rng, 3.5))
        yield _sample_recipe(rng, _sample_alloy(rng, 2.0), _sample_steel(rng), _sample_alloy(rng, 3.5))


def _is_predicted_sound(recipe: Recipe, predictor: spr.Predictor) -> bool:
    try:
        result = predictor.predict(recipe.joint)
    except spr.OutOfRangeError:
        return False
    return not result.defects and sum(result.risks.values()) < MAX_RISK and result.peak_force_kn < MAX_FORCE_KN


def select_recipes(plant: Plant, test_groups: Sequence[str]) -> dict[str, dict[int, Recipe]]:
    """Return each group's recipes by joint number. The test joints are the first that the model predicts to be sound.

    A joint keeps its number whichever others a model rejects, so a new model needs few new simulations.
    """
    predictor = spr.Predictor()
    near, far, other = (np.random.default_rng([plant.seed, stream]) for stream in range(3))
    generators = {
        "near": generate_near_recipes(plant.cut, near),
        "far": generate_far_recipes(far),
        "other": generate_other_recipes(other),
    }
    groups = {"cut": dict(enumerate(recipe for recipe in plant.cut for _ in range(REPEATS)))}
    for group in test_groups:
        numbered = enumerate(generators[group], SEEDS_PER_GROUP * GROUPS.index(group))
        sound = ((number, recipe) for number, recipe in numbered if _is_predicted_sound(recipe, predictor))
        groups[group] = dict(itertools.islice(sound, TEST_JOINT_COUNTS[group]))
    return groups


def _save_tilted_mask(side: Side, seed: int, path: Path) -> None:
    section = spr.Section.from_sides([side])
    tilt = np.random.default_rng(seed).uniform(-MAX_TILT_DEGREES, MAX_TILT_DEGREES)
    tilted = np.array(Image.fromarray(np.pad(section.mask, ((50, 50), (0, 0)))).rotate(tilt))[:, 50:-50]
    spr.save_mask(replace(section, make_mask=tilted.view), path)


def _get_mask_path(directory: Path, number: int) -> Path:
    return directory / f"section-{number:05d}.png"


def _get_force_path(directory: Path, number: int) -> Path:
    return directory / f"force-{number:05d}.txt"


def _simulate_section(plant: Plant, directory: Path, numbered: tuple[int, Recipe]) -> None:
    number, recipe = numbered
    site = [plant.site.get(name, 0.0) for name in NOISES]
    conditions, head_mm = convert_noise_to_conditions(site + sample_repeat_noise(1, [plant.seed, number])[0])
    formed = simulate(
        plant.apply_true_tools(recipe.joint).with_head_height(head_mm), conditions, ACCURACIES[plant.accuracy]
    )
    _save_tilted_mask(formed.side, number, _get_mask_path(directory, number))
    write_atomically(_get_force_path(directory, number), f"{plant.gun_gain * formed.peak_force_kn:.1f}")


def simulate_plant(plant: Plant, directory: Path, workers: int | None, test_groups: Sequence[str]) -> None:
    """Write the masks, and a table for each group. Sections in `directory` are not simulated again."""
    directory.mkdir(parents=True, exist_ok=True)
    groups = select_recipes(plant, test_groups)
    numbered = [pair for recipes in groups.values() for pair in recipes.items()]
    missing = [(number, recipe) for number, recipe in numbered if not _get_force_path(directory, number).exists()]
    list(map_unordered(partial(_simulate_section, plant, directory), missing, workers))
    for group, recipes in groups.items():
        rows = [
            [_get_mask_path(directory, number).name, *recipe, 0, float(_get_force_path(directory, number).read_text())]
            for number, recipe in recipes.items()
        ]
        write_table(directory / f"{group}.csv", [["file", *Recipe._fields, "head_height_mm", "peak_force_kn"], *rows])
