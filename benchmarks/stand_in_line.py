"""A simulated stand-in for a riveting line: its recipes, good joints and faults. Nothing here is a measurement.

python benchmarks/stand_in_line.py [DIRECTORY]

The line has other frictions and a blunter rivet tip than the models assume. Each joint is simulated once, at
production accuracy, and cached in DIRECTORY. An interrupted run resumes.
"""

import argparse
import hashlib
import json
import math
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import spr_runtime as spr
from spr_runtime.recipe.rivet import HARDNESS_HV
from spr_runtime.written import WrittenJoint

DEFAULT_CACHE_DIRECTORY = Path("runs/stand-in-line")
GOOD_JOINT_COUNT = 64
TIP_WIDTH_OFFSET_MM = 0.1
FRICTIONS = {"rivet_friction": 0.2, "sheet_friction": 0.26, "tool_friction": 0.17}

# The scatter from joint to joint, as standard deviations. It is an assumption, and is unknown to the monitor.
LOG_STDS = dict.fromkeys(FRICTIONS, 0.2) | {
    "upper_strength": 0.03,
    "bottom_strength": 0.03,
    "upper_thickness": 0.01,
    "bottom_thickness": 0.01,
    "rivet_hardness": 0.015,
}
HEAD_STD_MM = 0.03
LOG_FORCE_STD = 0.01

WRONG_GRADE_STRENGTH_RATIO = 1.4  # or its inverse
MIN_STRENGTH_RATIO = 1.25
SOFT_RIVET_STRENGTHS = (0.45, 0.3)  # relative to the nominal strength, as if the hardening was skipped
TOOL_CHANGE = "tool_change"  # in `fault`: not a fault that must be held, but one that must not be OK past a limit
GOOD_JOINTS_PER_TOOL_CHANGE = 21  # each change is simulated once for this many good joints


def _parse_recipe(sheets: str, rivet: str, die: str, **setting: float | bool) -> spr.Joint:
    top, *middle, bottom = sheets.split()
    return WrittenJoint.read(
        {"top": top, "middle": middle, "bottom": bottom, "rivet": rivet, "die": die, **setting}
    ).joint()


DEVELOPMENT_RECIPES = {
    "rail": _parse_recipe("HC340LA:1.5 AlSi7MnMg-F:3.0", "C5.3x6.0H4", "10.0x1.8"),
    "seat": _parse_recipe("Al5754:1.5 DC04:1.0 Al5754:2.5", "C5.3x7.0H4", "10.0x1.8p1.0", force_kn=48, clamp_kn=6),
    "bumper": _parse_recipe("DP800:1.0 Al5083:2.0", "C5.3x5.0H5", "9.0x1.8p1.0"),
    "hinge": _parse_recipe("Al6016-T4:1.5 Al5754:1.8", "C5.3x5.0H2", "9.0x1.5"),
    "bulkhead": _parse_recipe("22MnB5:1.0 Al6016-T4:2.5", "HD5.5x5.0H6", "10.0x1.6", head_height_mm=0.1, clamp_kn=6),
    "rear-panel": _parse_recipe("DC04:0.8 Al6016-T4:1.5", "C5.3x4.0H2", "9.0x1.5p1.0", adhesive=True),
    "bonnet": _parse_recipe("Al5182-O:1.0 Al5182-O:1.5", "C3.35x3.8H2", "6.5x1.1", clamp_kn=2.5),
    "a-pillar": _parse_recipe(
        "DC04:0.8 22MnB5:1.0 Al6060-T6:3.0", "HD5.5x6.5H6", "10.0x1.5p1.0", force_kn=62, clamp_kn=8
    ),
}
"""The monitor's constants were tuned on these recipes, so the main results do not use them."""

EVALUATION_RECIPES = {
    "b-pillar": _parse_recipe("DP600:1.2 Al5754:2.0", "C5.3x5.0H4", "10.0x1.5p1.0"),
    "boot": _parse_recipe("DC04:0.9 Al5182-O:1.6", "C5.3x4.5H2", "9.0x1.6p1.0", adhesive=True),
    "floor": _parse_recipe("Al5754:2.0 Al5754:2.0", "C5.3x6.0H2", "10.0x1.5", force_kn=45),
    "hatch": _parse_recipe("Al6016-T4:1.0 Al5754:1.4", "C3.35x3.6H2", "6.2x1.1", clamp_kn=2.5),
    "sill": _parse_recipe("22MnB5:1.2 AlSi10MnMg-T7:3.0", "HD5.5x6.0H6", "11.0x1.8", head_height_mm=0.2, clamp_kn=8),
    "roof": _parse_recipe("Al6016-T4:1.2 HC340LA:1.5", "C5.3x4.5H4", "10.0x1.5p1.0"),
    "door-ring": _parse_recipe("Al6111-T4:1.0 Al6111-T4:1.5 Al5754:2.5", "C5.3x7.0H4", "10.0x1.8", adhesive=True),
    "tower": _parse_recipe(
        "HC340LA:1.0 DP600:1.0 AlSi10MnMg-T7:3.0", "C5.3x6.5H4", "11.0x1.8p1.0", head_height_mm=-0.1
    ),
    "frame": _parse_recipe(
        "HC260LA:0.9 22MnB5:1.1 AlSi10MnMg-T7:3.0", "HD5.5x6.5H6", "10.5x1.6", force_kn=64, clamp_kn=8
    ),
    "tunnel": _parse_recipe("DP1000:1.4 Al6082-T6:2.5", "HD5.5x5.5H5", "11.0x1.8", force_kn=58),
}


class Case(NamedTuple):
    """A joint to simulate. `joint` has the parts that are actually in the gun, and `fault` is None for a good one."""

    recipe: str
    name: str
    fault: str | None
    joint: spr.Joint
    rivet_strength: float = 1.0


class Run(NamedTuple):
    """A simulated joint, as ideal sensors would record it."""

    recipe: str
    name: str
    fault: str | None
    stack_mm: float
    rivet_length_mm: float
    clamp_kn: float
    values: dict[str, float | None]
    defects: list[str]
    stroke_mm: float
    forces_kn: list[float]
    """At equal steps from 0 to `stroke_mm`."""


def generate_cases(recipe: str, joint: spr.Joint, good_count: int = GOOD_JOINT_COUNT) -> Iterator[Case]:
    for number in range(good_count):
        yield Case(recipe, f"good {number}", None, joint)
    for fault, variants in (
        ("sheet_missing", _remove_top_sheet(joint)),
        ("sheet_extra", {"top sheet doubled": replace(joint, sheets=(joint.top, *joint.sheets))}),
        ("wrong_grade", _vary_grades(joint)),
        ("wrong_rivet", _vary_rivet(joint)),
        ("wrong_die", _vary_die(joint)),
    ):
        yield from (Case(recipe, name, fault, variant) for name, variant in variants.items())
    for strength in SOFT_RIVET_STRENGTHS:
        yield Case(recipe, f"rivet of {strength:.0%} strength", "buckled", joint, strength)
    for name, variant in _change_tools_slightly(joint).items():
        for number in range(good_count // GOOD_JOINTS_PER_TOOL_CHANGE):
            yield Case(recipe, f"{name}, {number}", TOOL_CHANGE, variant)


def _remove_top_sheet(joint: spr.Joint) -> dict[str, spr.Joint]:
    """Simulate a single remaining sheet as two of half its thickness, because the simulator needs two."""
    half = spr.Sheet(joint.bottom.material, joint.bottom.thickness_mm / 2)
    remaining = joint.sheets[1:] if joint.middle else (half, half)
    return {"top sheet missing": replace(joint, sheets=remaining)}


def _vary_grades(joint: spr.Joint) -> dict[str, spr.Joint]:
    variants = {}
    for position, sheet in (("top", joint.top), ("bottom", joint.bottom)):
        for adjective, factor in (("stronger", WRONG_GRADE_STRENGTH_RATIO), ("weaker", 1 / WRONG_GRADE_STRENGTH_RATIO)):
            if grade := _find_wrong_grade(sheet.material, factor):
                variants[f"{adjective} {position} sheet"] = replace(
                    joint, **{position: spr.Sheet(grade, sheet.thickness_mm)}
                )
    return variants


def _find_wrong_grade(material: spr.Material, factor: float) -> spr.Material | None:
    """Return the catalogue grade of the same metal nearest to `factor` times the strength, if it differs enough."""
    same_metal = [other for other in spr.MATERIALS.values() if other.is_steel == material.is_steel]
    nearest = min(same_metal, key=lambda other: abs(math.log(other.uts_mpa / material.uts_mpa / factor)))
    is_distinct = abs(math.log(nearest.uts_mpa / material.uts_mpa)) >= math.log(MIN_STRENGTH_RATIO)
    return nearest if is_distinct else None


def _vary_rivet(joint: spr.Joint) -> dict[str, spr.Joint]:
    rivet = joint.rivet
    classes = list(HARDNESS_HV)
    index = classes.index(rivet.hardness)
    changes = {
        "rivet 0.5 mm longer": {"length_mm": rivet.length_mm + 0.5},
        "rivet 0.5 mm shorter": {"length_mm": rivet.length_mm - 0.5},
        "rivet two hardness classes off": {"hardness": classes[index - 2 if index >= 2 else index + 2]},
        "rivet of the other style": {"style": "HD" if rivet.style == "C" else "C"},
    }
    return {name: replace(joint, rivet=replace(rivet, **change)) for name, change in changes.items()}


def _vary_die(joint: spr.Joint) -> dict[str, spr.Joint]:
    die = joint.die
    scale = joint.rivet.scale
    changes = {
        "die 0.3 mm deeper": {"depth_mm": die.depth_mm + 0.3 * scale},
        "die 0.3 mm shallower": {"depth_mm": die.depth_mm - 0.3 * scale},
        "die 1 mm narrower": {"diameter_mm": die.diameter_mm - scale},
        "die burst 1.5 mm wider": {"diameter_mm": die.diameter_mm + 1.5 * scale},
        "pip broken off, or added": {"pip_mm": 0.0 if die.pip_mm else scale},
    }
    return {name: replace(joint, die=replace(die, **change)) for name, change in changes.items()}


def _change_tools_slightly(joint: spr.Joint) -> dict[str, spr.Joint]:
    rivet, die = joint.rivet, joint.die
    scale = rivet.scale
    blunter = replace(rivet, tip_width_mm=rivet.shape.tip_width_mm + 0.2 * scale)
    return {
        "die 0.15 mm deeper": replace(joint, die=replace(die, depth_mm=die.depth_mm + 0.15 * scale)),
        "tip 0.2 mm blunter": replace(joint, rivet=blunter),
        "bore 0.2 mm smaller": replace(joint, rivet=replace(rivet, bore_mm=rivet.shape.bore_mm - 0.2 * scale)),
    }


def simulate_case(case: Case, accuracy: str = "production") -> Run:
    """Simulate `case`. A run that ends early, such as that of a collapsed rivet, is kept up to that point."""
    from spr_train.forming.accuracy import ACCURACIES
    from spr_train.forming.riveting import Conditions, Riveting

    rng = np.random.default_rng(zlib.crc32(f"{case.recipe}, {case.name}".encode()))
    medians = FRICTIONS | {"rivet_hardness": case.rivet_strength}
    factors = {name: medians.get(name, 1.0) * math.exp(rng.normal(0, std)) for name, std in LOG_STDS.items()}
    nominal = case.joint
    scale = nominal.rivet.scale
    rivet = replace(nominal.rivet, tip_width_mm=nominal.rivet.shape.tip_width_mm + TIP_WIDTH_OFFSET_MM * scale)
    riveting = Riveting(replace(nominal, rivet=rivet), Conditions(**factors), ACCURACIES[accuracy])
    if nominal.force_kn is None:
        formed = next(riveting.land([nominal.head_height_mm + rng.normal(0, HEAD_STD_MM * scale)]))
    else:
        formed = riveting.press_to(nominal.force_kn * math.exp(rng.normal(0, LOG_FORCE_STD)))

    upper_mm = nominal.stack_mm - nominal.bottom.thickness_mm
    stack_mm = upper_mm * factors["upper_thickness"] + nominal.bottom.thickness_mm * factors["bottom_thickness"]
    values = formed.serialize_values()["geometry"] | {"peak_force_kn": formed.peak_force_kn}
    fault = case.fault
    if fault == "buckled" and fault not in formed.defects:
        fault = "wrong_rivet"
    forces_kn = [round(force, 3) for force in formed.force_curve.force_kn]
    gauges = (stack_mm, rivet.length_mm, nominal.clamp_kn)
    return Run(case.recipe, case.name, fault, *gauges, values, list(formed.defects), formed.stroke_mm, forces_kn)


def _compute_cache_key(case: Case) -> str:
    """Return a hash of the design, so that a changed design never loads a stale run."""
    design = (case.recipe, case.name, str(case.joint), case.rivet_strength, FRICTIONS, LOG_STDS, TIP_WIDTH_OFFSET_MM)
    return hashlib.sha256(repr(design).encode()).hexdigest()[:16]


def load_runs(recipes: dict[str, spr.Joint], directory: Path, good_count: int = GOOD_JOINT_COUNT) -> list[Run]:
    """Return all runs of `recipes`. Simulate those that `directory` lacks, and omit those whose simulation fails."""
    directory.mkdir(parents=True, exist_ok=True)
    runs = []
    for recipe, joint in recipes.items():
        for case in generate_cases(recipe, joint, good_count):
            path = directory / f"{recipe}-{_compute_cache_key(case)}.json"
            if not path.exists():
                _simulate_to_file(path, case)
            stored = json.loads(path.read_text())
            if "error" not in stored:
                runs.append(Run(**stored))
    return runs


def _simulate_to_file(path: Path, case: Case) -> None:
    from spr_runtime.storage import write_atomically

    try:
        stored = simulate_case(case)._asdict()
    except spr.SprError as error:
        stored = {"error": str(error)}
        print(f"{case.recipe}, {case.name}: {error}", flush=True)
    write_atomically(path, json.dumps(stored))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path, default=DEFAULT_CACHE_DIRECTORY)
    directory = parser.parse_args().directory
    for recipe, joint in (EVALUATION_RECIPES | DEVELOPMENT_RECIPES).items():
        print(f"{recipe}: {len(load_runs({recipe: joint}, directory))} joints", flush=True)


if __name__ == "__main__":
    main()
