"""The splits of imported sections. They are by stack, so that no repeat or other side of a test joint is trained on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from spr_runtime.calibration.grouping import group_joints
from spr_runtime.calibration.intervals import MIN_STACKS
from spr_runtime.errors import InputError
from spr_runtime.recipe.materials.grades import find_material, normalize_grade_name
from spr_runtime.recipe.materials.material import Material
from spr_train.corpus.examples import Run

NO_HOLD_OUT = "none"
TEST_FRACTION = 1 / 4
VALIDATION_FRACTION = 1 / 6


def split_sections(runs: Sequence[Run], hold_out: Sequence[str] = ()) -> list[Run]:
    """Return `runs` with their splits.

    The test has the stacks with any of the materials `hold_out`, or none for [NO_HOLD_OUT], or by default random ones.
    """
    runs = _merge_repeated_stacks(runs)
    stacks = sorted({run.stack for run in runs})
    _require_stacks(len(stacks), "could be read")
    order = [stacks[index] for index in np.random.default_rng(0).permutation(len(stacks))]
    if not hold_out:
        test = set(order[: round(TEST_FRACTION * len(order))])
    elif [name.casefold() for name in hold_out] == [NO_HOLD_OUT]:
        test = set()
    else:
        test = {stack for name in hold_out for stack in _find_stacks_with(name, runs)}
        _require_stacks(len(stacks) - len(test), f"are left without {' and '.join(hold_out)}")
    remaining = [stack for stack in order if stack not in test]
    validation = remaining[: round(VALIDATION_FRACTION * len(remaining if hold_out else order))]
    splits = dict.fromkeys(test, "test") | dict.fromkeys(validation, "validation")
    return [replace(run, split=splits.get(run.stack, "train")) for run in runs]


def _merge_repeated_stacks(runs: Sequence[Run]) -> list[Run]:
    """Give repeats that differ only in their measured thicknesses the stack name of the first one."""
    stacks = group_joints([run.examples[0].joint for run in runs]).stacks.tolist()
    names: dict[int, str] = {}
    return [replace(run, stack=names.setdefault(stack, run.stack)) for run, stack in zip(runs, stacks, strict=True)]


def _require_stacks(stack_count: int, clause: str) -> None:
    if stack_count < MIN_STACKS:
        raise InputError(
            f"training needs sections of {MIN_STACKS} different stacks, but only {stack_count} {clause}",
            "too_few_section_stacks",
            stack_count=stack_count,
            min_stack_count=MIN_STACKS,
        )


def _find_stacks_with(name: str, runs: Sequence[Run]) -> set[str]:
    """Return the stacks that have the material `name` in any sheet, under any of its names."""
    materials_by_stack = {run.stack: [sheet.material for sheet in run.examples[0].joint.sheets] for run in runs}
    present = [material for materials in materials_by_stack.values() for material in materials]
    named = [material for material in present if normalize_grade_name(str(material)) == normalize_grade_name(name)]
    with suppress(InputError):
        named = named or [find_material(name)]
    expected = set(map(_remove_names, named))
    stacks = {stack for stack, materials in materials_by_stack.items() if expected & set(map(_remove_names, materials))}
    if not stacks:
        names = sorted(set(map(str, present)))
        text = f"no section has the material {name!r} to hold out; the materials are {', '.join(names)}"
        raise InputError(text, "hold_out_material_not_found", material=name, materials=names)
    return stacks


def _remove_names(material: Material) -> Material:
    return replace(material, name="", source="")
