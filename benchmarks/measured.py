"""Compare the models and the simulator with measured data, which is given by path.

python benchmarks/measured.py force RECORDS.csv --blocks 1-15 82-96
python benchmarks/measured.py section UNDERSIDE.csv UPPER_SURFACE.csv --top 22MnB5:1.1 --bottom AlSi10MnMg-T7:3 ...

`force` fits an unknown recipe to the mean curve of one setting, and predicts the peak force of the other settings.
`section` simulates a joint on a die with the measured button's outline, and compares the bottom sheet's upper surface.
Both need the extra train.
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from scipy.optimize import differential_evolution

import spr_runtime as spr
from spr_runtime.array_types import Floats
from spr_runtime.section.anatomy import find_pieces
from spr_runtime.section.curves import as_points
from spr_runtime.written import WrittenJoint
from spr_train.forming.accuracy import ACCURACIES
from spr_train.forming.riveting import Conditions, simulate

CURVE_FRACTIONS = np.linspace(0.05, 1, 40)  # of the travel, at which curves are compared
OUT_OF_RANGE_COST_KN = 100.0
HEAD_HEIGHT_RANGE_MM = (-0.5, 0.5)
UNKNOWNS = {
    "top_fraction": (0.15, 0.6),
    "top_strength_fraction": (0.0, 1.0),
    "bottom_uts_mpa": (150.0, 400.0),
    "yield_ratio": (0.45, 0.9),
    "die_diameter_mm": (8.5, 11.5),
    "die_depth_mm": (1.0, 2.3),
    "pip_fraction": (0.0, 0.95),
    "hardness_class": (1.51, 6.49),
    "clamp_kn": (2.0, 14.0),
}
TOP_METALS = {"steel": (210.0, 0.3, (280.0, 1200.0)), "aluminium": (70.0, 0.33, (150.0, 400.0))}
"""The modulus in GPa, Poisson's ratio and the range of the tensile strength in MPa."""


class Setting(NamedTuple):
    """The means over the records of one rivet length and head height."""

    label: str
    stack_mm: float
    rivet_length_mm: float
    head_height_mm: float
    peak_force_kn: float
    curve_kn: Floats


def resample_curve(forces_kn: Sequence[float] | Floats, strokes_mm: Sequence[float] | Floats) -> Floats:
    return np.interp(CURVE_FRACTIONS * strokes_mm[-1], strokes_mm, forces_kn)


def read_settings(path: Path, ids: range) -> list[Setting]:
    """Group the records with `ids` by their label and their rivet length, to the nearest half millimetre."""
    groups = defaultdict(list)
    with path.open(encoding="utf-8-sig", newline="") as file:
        records = [record for record in csv.DictReader(file) if int(record["id"]) in ids]
    longest_mm = np.median([float(record["rivet_length_mm"]) for record in records if record["label"] == "nominal"])
    for record in records:
        forces_kn = float(record["force_scale_kn"]) * np.array(record["force_curve"].split(), float)
        forces_kn = forces_kn[: forces_kn.argmax() + 1]
        gauges = [float(record[name]) for name in Setting._fields[1:-1]]
        shortening_mm = round(2 * (longest_mm - gauges[1])) / 2
        label = record["label"] + (f" by {shortening_mm:g} mm" if shortening_mm else "")
        groups[label].append([*gauges, *resample_curve(forces_kn, np.arange(len(forces_kn)))])
    means = {label: np.mean(rows, axis=0) for label, rows in groups.items()}
    return [Setting(label, *mean[:4], mean[4:]) for label, mean in means.items()]


def build_joint(parameters: Floats, top_metal: str, setting: Setting) -> spr.Joint:
    values = dict(zip(UNKNOWNS, parameters.tolist(), strict=True))
    modulus_gpa, poisson, uts_range_mpa = TOP_METALS[top_metal]
    top_uts_mpa = float(np.interp(values["top_strength_fraction"], (0, 1), uts_range_mpa))
    top = spr.Material(modulus_gpa, poisson, top_uts_mpa, values["yield_ratio"] * top_uts_mpa)
    bottom = spr.Material(70, 0.33, values["bottom_uts_mpa"], values["yield_ratio"] * values["bottom_uts_mpa"])
    top_mm = values["top_fraction"] * setting.stack_mm
    return spr.Joint(
        spr.Sheet(top, top_mm),
        spr.Sheet(bottom, setting.stack_mm - top_mm),
        spr.Rivet(length_mm=setting.rivet_length_mm, hardness=f"H{round(values['hardness_class'])}"),
        spr.Die(values["die_diameter_mm"], values["die_depth_mm"], values["pip_fraction"] * values["die_depth_mm"]),
        float(np.clip(setting.head_height_mm, *HEAD_HEIGHT_RANGE_MM)),
        clamp_kn=values["clamp_kn"],
    )


def fit_recipe(predictor: spr.Predictor, setting: Setting, seed: int) -> tuple[float, Floats, str]:
    """Return the RMS error in kN, the parameters and the top metal of the recipe that fits `setting`'s curve best."""

    def compute_cost(parameters: Floats, top_metal: str) -> float:
        try:
            result = predictor.predict(build_joint(parameters, top_metal, setting))
        except spr.InputError:
            return OUT_OF_RANGE_COST_KN
        strokes_mm, forces_kn = result.force_curve
        # The controller measures the punch and the clamp together.
        errors_kn = resample_curve(forces_kn, strokes_mm) + result.joint.clamp_kn - setting.curve_kn
        return float(np.sqrt(np.mean(errors_kn**2)))

    fits = []
    for top_metal in TOP_METALS:
        bounds = list(UNKNOWNS.values())
        fit = differential_evolution(compute_cost, bounds, (top_metal,), maxiter=30, popsize=6, polish=False, rng=seed)
        fits.append((fit.fun, fit.x, top_metal))
    return min(fits, key=lambda fit: fit[0])


def compare_forces(options: argparse.Namespace) -> None:
    predictor = spr.Predictor(options.model, "cpu")
    errors, baseline_errors = [], []
    for block in options.blocks:
        first, last = map(int, block.split("-"))
        settings = read_settings(options.records, range(first, last + 1))
        (fitted,) = [setting for setting in settings if setting.label == "nominal"]
        for seed in range(options.seeds):
            rms_kn, parameters, top_metal = fit_recipe(predictor, fitted, seed)
            print(f"records {block}, seed {seed}: fitted {top_metal} on aluminium to {rms_kn:.2f} kN")
            for setting in settings:
                if setting is fitted:
                    continue
                joint = build_joint(parameters, top_metal, setting)
                predicted_kn = predictor.predict(joint).peak_force_kn + joint.clamp_kn
                errors.append(abs(predicted_kn / setting.peak_force_kn - 1))
                baseline_errors.append(abs(fitted.peak_force_kn / setting.peak_force_kn - 1))
                print(f"  {setting.label:24} measured {setting.peak_force_kn:.1f} kN, predicted {predicted_kn:.1f} kN")
    for name, values in (("the model", errors), ("the fitted setting's own peak", baseline_errors)):
        print(f"error of {name}: mean {np.mean(values):.1%}, largest {np.max(values):.1%}")


def compare_section(options: argparse.Namespace) -> None:
    underside, measured = (np.loadtxt(path, delimiter=",", skiprows=1)[:, :2] for path in options.outlines)
    for rivet in options.rivets:
        fields = {"top": options.top, "bottom": options.bottom, "rivet": rivet, "clamp_kn": options.clamp}
        joint = WrittenJoint.read(fields | {"head_height_mm": options.head_height}).joint()
        joint = replace(joint, die=spr.Die(outline=underside.tolist()))
        conditions = (
            Conditions() if options.rivet_friction is None else Conditions(rivet_friction=options.rivet_friction)
        )
        formed = simulate(joint, conditions, ACCURACIES[options.accuracy])
        sheet = find_pieces(formed.side.bottom, joint.rivet.shape.head_diameter_mm / 2)[0]
        # The simulator's z = 0 is the die's face, as in the measured outlines.
        distances_mm = shapely.distance(shapely.points(measured), shapely.LineString(as_points(sheet.upper)))
        geometry = formed.geometry
        print(
            f"{rivet}: mean distance {distances_mm.mean():.2f} mm, simulated interlock {geometry.interlock_mm:.2f} mm, "
            f"minimum thickness {geometry.min_thickness_mm:.2f} mm, defects {formed.defects}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    force = commands.add_parser("force")
    force.set_defaults(run=compare_forces)
    columns = "id, label, stack_mm, rivet_length_mm, head_height_mm, peak_force_kn, force_scale_kn and force_curve"
    force.add_argument("records", type=Path, help=f"CSV with {columns}; the label nominal marks the fitted setting")
    force.add_argument("--blocks", nargs="+", required=True, metavar="FIRST-LAST", help="ids of records of one stack")
    force.add_argument("--model", default="scalar")
    force.add_argument("--seeds", type=int, default=3, help="independent fits of each block")
    section = commands.add_parser("section")
    section.set_defaults(run=compare_section)
    section.add_argument("outlines", type=Path, nargs=2, help="CSV of r_mm and z_mm: the underside, the upper surface")
    section.add_argument("--top", required=True)
    section.add_argument("--bottom", required=True)
    section.add_argument("--rivets", nargs="+", required=True)
    section.add_argument("--head-height", type=float, default=0.0)
    section.add_argument("--clamp", type=float, default=8.0)
    section.add_argument("--rivet-friction", type=float)
    section.add_argument("--accuracy", default="draft", choices=ACCURACIES)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
