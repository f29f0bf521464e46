"""Write examples/sections: the paper's 12 stacks with three repeats each, as label images of simulated joints.

python benchmarks/example_sections.py
"""

import csv
from pathlib import Path

import spr_runtime as spr
from spr_train.corpus.store import read_corpus

ROOT = Path(__file__).parents[1]
PIXEL_MM = 0.01


def main() -> None:
    directory = ROOT / "examples" / "sections"
    directory.mkdir(exist_ok=True)
    rows = [["file", "top_material", "top_mm", "bottom_material", "bottom_mm", "rivet", "die"]]
    for run in read_corpus(ROOT / "data", ["paper"]):
        joint, side = run.examples[0].joint, run.examples[0].side
        repeat = int(run.name.rpartition("-")[2]) + 1
        name = f"simulated-{joint.top.material}-{joint.bottom.material}-{repeat}.png"
        spr.save_mask(spr.Section.from_sides([side], PIXEL_MM), directory / name)
        sheets = [str(value) for sheet in joint.sheets for value in (sheet.material, sheet.thickness_mm)]
        rows.append([name, *sheets, str(joint.rivet), str(joint.die)])
    with (directory / "sections.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    main()
