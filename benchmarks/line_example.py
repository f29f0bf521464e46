"""Write the simulated tables in examples/line from the stand-in line: python benchmarks/line_example.py [DIRECTORY]"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from line_sensors import SimulatedGun, remove_rivet
from stand_in_line import DEFAULT_CACHE_DIRECTORY, DEVELOPMENT_RECIPES, TOOL_CHANGE, Run, load_runs

from spr_runtime.tables.cells import Cell, round_for_table
from spr_runtime.tables.recipes import build_recipe_cells, list_recipe_columns
from spr_runtime.tables.writer import write_table

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "examples" / "line"
RECIPES = {name: DEVELOPMENT_RECIPES[name] for name in ("rail", "seat")}
TAUGHT_COUNT = 20
STEP_MM = 0.04
READING_COLUMNS = ("joint", "stack_mm", "rivet_length_mm", "head_height_mm", "stroke_step_mm", "force_scale_kn")
TRUE_MEASURES = ("interlock_mm", "min_thickness_mm")


def build_table(runs: Sequence[Run], prefix: str, gun: SimulatedGun, rng: np.random.Generator) -> Iterator[list[Cell]]:
    """Yield the header and the rows, with the simulator's ground truth, which a real line does not have."""
    yield [
        "id",
        *READING_COLUMNS,
        "simulated_as",
        "simulated_fault",
        *(f"simulated_{name}" for name in TRUE_MEASURES),
        "force_curve",
    ]
    for number, run in enumerate(runs, 1):
        joint = gun.record_joint(run, rng, STEP_MM)
        ground_truth = [
            run.name if run.fault else "good",
            run.fault,
            *(round_for_table(run.values.get(name)) for name in TRUE_MEASURES),
        ]
        counts = " ".join(f"{count:.0f}" for count in joint.force_curve)
        yield [f"{prefix}{number:03d}", *(getattr(joint, name) for name in READING_COLUMNS), *ground_truth, counts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path, default=DEFAULT_CACHE_DIRECTORY)
    directory = parser.parse_args().directory
    rng = np.random.default_rng(0)
    gun = SimulatedGun.sample_gun(rng)
    taught = []
    shift = []
    for name, joint in RECIPES.items():
        runs = [run for run in load_runs({name: joint}, directory) if run.fault != TOOL_CHANGE]
        taught += runs[:TAUGHT_COUNT]
        shift += [*runs[TAUGHT_COUNT:], remove_rivet(runs[0])]
    shift = [shift[index] for index in rng.permutation(len(shift))]

    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    columns = list_recipe_columns(RECIPES.values())
    recipes = [[name, *map(build_recipe_cells(joint).get, columns)] for name, joint in RECIPES.items()]
    write_table(OUTPUT_DIRECTORY / "joints.csv", [["id", *columns], *recipes])
    write_table(OUTPUT_DIRECTORY / "simulated_good.csv", build_table(taught, "G", gun, rng))
    write_table(OUTPUT_DIRECTORY / "simulated_shift.csv", build_table(shift, "S", gun, rng))


if __name__ == "__main__":
    main()
