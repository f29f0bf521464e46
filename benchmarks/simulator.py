"""Slow verification of the forming simulator: convergence, published trends and completion rate.

python benchmarks/simulator.py [convergence] [trends] [hard_steel] [finishing]
"""

import itertools
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import shapely

from spr_runtime import Joint, SprError
from spr_runtime.recipe.joint import Sheet
from spr_runtime.recipe.materials.material import Material
from spr_runtime.section.outlines import Side
from spr_train.corpus.design import (
    Point,
    Round,
    build_paper_joints,
    build_points,
    convert_noise_to_conditions,
    generate_candidates,
    sample_unsteered_points,
)
from spr_train.evaluation.trends import compute_grade_means, evaluate_paper_trends
from spr_train.forming.accuracy import ACCURACIES, Accuracy
from spr_train.forming.riveting import Conditions, Formed, Riveting, simulate
from spr_train.forming.verification_cases import verify_flat_punch, verify_upsetting

PRODUCTION = ACCURACIES["production"]
REFERENCE_JOINT = Joint(Sheet("SPFC590DP", 1.2), Sheet("Al5754", 2.0))
PRESS_HARDENED = Material(210, 0.3, uts_mpa=1470, yield_mpa=1100)
CASTING = Sheet(Material(72, 0.33, uts_mpa=220, yield_mpa=140, fracture_strain=0.3), 3.0)
HARD_STACKS = [
    Joint(Sheet(PRESS_HARDENED, 1.0), CASTING, "HD5.5x5.5H6", "11x1.8"),
    Joint(Sheet(PRESS_HARDENED, 1.4), CASTING, "HD5.5x6.0H6", "11x1.8"),
    Joint(Sheet("DC04", 0.7), CASTING, "HD5.5x6.5H6", "11x2.0", middle=Sheet(PRESS_HARDENED, 1.2)),
    Joint(Sheet("SPFC590DP", 1.0), CASTING, "HD5.5x7.0H6", "11x2.0", middle=Sheet(PRESS_HARDENED, 1.4)),
]
NAMED_JOINTS = [REFERENCE_JOINT, replace(REFERENCE_JOINT, top=Sheet("SGAFC980Y", 1.2)), *HARD_STACKS[1:3]]
SEED = 101
COMPARED_JOINT_COUNT = 20
MAX_COMPARED_RADIUS_MM = 7.0  # from the axis, at the reference shank
CURVE_END_MM = 0.6
FINISHING_RUNS = {"draft": 500, "production": 100}
TARGETS = {
    "outlines against fine, mean, mm": 0.015,
    "the same, 95th percentile, mm": 0.04,
    "interlock against fine, mm": 0.04,
    "interlock against a slow punch, mm": 0.03,
    "peak force against a slow punch, %": 3,
    "fall of the force at the end, %": 2,
    "head height against that asked, mm": 0.02,
    "volume drift, mm3": 0.5,
    "CPU seconds": 5,
}


def simulate_in_parallel(
    joints: list[Joint], accuracy: Accuracy = PRODUCTION, conditions: list[Conditions] | None = None
) -> list[Formed]:
    with ProcessPoolExecutor() as pool:
        return list(pool.map(simulate, joints, conditions or [None] * len(joints), [accuracy] * len(joints)))


def compute_outline_distances(first: Side, second: Side, scale: float) -> np.ndarray:
    """Return the distances in mm from points 0.05 mm apart on each outline to its counterpart, in both directions."""
    window = shapely.box(1e-6, -10, scale * MAX_COMPARED_RADIUS_MM, 20)
    distances = []
    for part in zip(first.get_parts().values(), second.get_parts().values(), strict=True):
        lines = [shapely.MultiLineString([[*ring, ring[0]] for ring in rings]) & window for rings in part]
        for line, other in (lines, lines[::-1]):
            points = shapely.line_interpolate_point(line, np.arange(0, line.length, 0.05))
            distances.append(shapely.distance(points, other))
    return np.concatenate(distances)


def get_interlock_mm(formed: Formed) -> float:
    return formed.geometry.interlock_mm or 0.0


def compute_force_drop_percent(formed: Formed) -> float:
    """Return the largest relative drop of the force over the last CURVE_END_MM of stroke."""
    strokes_mm, forces_kn = map(np.array, formed.force_curve)
    end_kn = forces_kn[strokes_mm > formed.stroke_mm - CURVE_END_MM]
    return 100 * float((1 - end_kn / np.maximum.accumulate(end_kn)).max())


def generate_defect_free_joints() -> Iterator[Joint]:
    """Yield the joints of the corpus design that have no defect in a draft run with a flush head."""
    round_ = Round("convergence", COMPARED_JOINT_COUNT)
    for candidate in generate_candidates(round_, SEED):
        joint = build_points(round_, candidate)[0].joint.with_head_height(0.0)
        (formed,) = Riveting(joint, Conditions(), ACCURACIES["draft"]).land([0.0], tolerance_mm=0.1)
        if not formed.defects and not formed.ended_early:
            yield joint


def compute_metrics(result: Formed, finer: Formed, slower: Formed) -> list[float]:
    """Return the convergence metrics of `result`, in the order of TARGETS."""
    distances_mm = compute_outline_distances(result.side, finer.side, result.joint.rivet.scale)
    return [
        distances_mm.mean(),
        np.percentile(distances_mm, 95),
        abs(get_interlock_mm(result) - get_interlock_mm(finer)),
        abs(get_interlock_mm(result) - get_interlock_mm(slower)),
        100 * abs(result.peak_force_kn / slower.peak_force_kn - 1),
        compute_force_drop_percent(result),
        abs(result.head_mm - result.joint.head_height_mm),
        result.volume_drift_mm3,
        result.cpu_seconds,
    ]


def report_convergence() -> None:
    print(f"Simulated over exact force: upsetting {verify_upsetting():.4f}, flat punch {verify_flat_punch():.4f}")
    joints = list(itertools.islice(itertools.chain(NAMED_JOINTS, generate_defect_free_joints()), COMPARED_JOINT_COUNT))
    draft = simulate_in_parallel(joints, ACCURACIES["draft"])
    production = simulate_in_parallel(joints)
    slow = simulate_in_parallel(joints, PRODUCTION.reduce_speed(4))
    fine = simulate_in_parallel(joints, ACCURACIES["fine"])
    table = np.array(list(map(compute_metrics, production, fine, slow)))
    print(*TARGETS, sep=" | ")
    for row, formed in zip(table, production, strict=True):
        print(*(f"{value:7.3f}" for value in row), formed.joint, *formed.defects)
    for (name, target), column in zip(TARGETS.items(), table.T, strict=True):
        named = column[: len(NAMED_JOINTS)].max()
        summary = f"named worst {named:.3f}, median {np.median(column):.3f}, worst {column.max():.3f}"
        print(f"{name}: target {target}, {summary}, missed by {(column > target).sum()}")
    print(f"{(table > list(TARGETS.values())).any(axis=1).sum()} joints miss a target")
    for name, formed in (("draft", draft), ("fine", fine)):
        difference_mm = np.mean(
            [abs(get_interlock_mm(a) - get_interlock_mm(b)) for a, b in zip(formed, production, strict=True)]
        )
        seconds = np.mean([result.cpu_seconds for result in formed])
        print(f"{name}: {seconds:.2f} CPU s, and interlock {difference_mm:.3f} mm from production's, on average")


def _print_series(title: str, labels: list[object], formed: list[Formed]) -> None:
    print(title)
    for label, result in zip(labels, formed, strict=True):
        min_thickness_mm = result.geometry.min_thickness_mm or 0
        print(
            f"  {label}: interlock {get_interlock_mm(result):.2f}, min thickness {min_thickness_mm:.2f}",
            *result.defects,
        )


def report_trends() -> None:
    table = [[result.geometry for result in simulate_in_parallel(row)] for row in build_paper_joints()]
    for trend in evaluate_paper_trends(table):
        print("agrees " if trend.followed else "DIFFERS", trend.claim, trend.means)
    for metal, measure in (
        ("steel", "interlock_mm"),
        ("aluminium", "interlock_mm"),
        ("aluminium", "effective_length_mm"),
    ):
        print(f"no clear trend was measured: {measure} along the {metal}", compute_grade_means(table, metal, measure))
    dies = ["8.5x1.8p1.0", "9.0x1.8p1.0", "10.0x1.8p1.0", "11.0x1.8p1.0"]
    _print_series(
        "A wider die should give less interlock",
        dies,
        simulate_in_parallel([replace(REFERENCE_JOINT, die=die) for die in dies]),
    )
    frictions = [0.05, 0.1, 0.2, 0.3]
    formed = simulate_in_parallel(
        [REFERENCE_JOINT] * 4, conditions=[Conditions(rivet_friction=friction) for friction in frictions]
    )
    _print_series("Less friction on the rivet should give more interlock", frictions, formed)
    stacks = [(0.7, 0.6), (0.8, 0.9), (1.2, 2.0), (2.0, 2.5), (3.0, 3.0)]
    joints = [Joint(Sheet("SPRC440", top), Sheet("Al5754", bottom)) for top, bottom in stacks]
    _print_series(
        "Thin stacks should break through, and thick stacks should have no interlock",
        stacks,
        simulate_in_parallel(joints),
    )


def report_hard_steel() -> None:
    settings = itertools.product(HARD_STACKS, (4, 8), (0.3, 0.0))
    joints = [replace(joint, clamp_kn=clamp_kn, head_height_mm=head_mm) for joint, clamp_kn, head_mm in settings]
    for formed in simulate_in_parallel(joints):
        print(
            f"{formed.peak_force_kn:.0f} kN, interlock {get_interlock_mm(formed):.2f}: {formed.joint}", *formed.defects
        )


def _run_design_point(point: Point) -> tuple[str, float]:
    """Return how the simulation of `point` ends, and its CPU seconds."""
    conditions, _ = convert_noise_to_conditions(point.site + point.repeat)
    start_cpu_seconds = time.process_time()
    try:
        riveting = Riveting(point.joint, conditions, ACCURACIES[point.accuracy])
        *_, last = riveting.land(point.head_heights_mm, tolerance_mm=0.1 * point.joint.rivet.scale)
    except SprError:
        return "broke down", time.process_time() - start_cpu_seconds
    return str(last.termination_reason or "reached its head heights"), last.cpu_seconds


def report_completion() -> None:
    for accuracy, count in FINISHING_RUNS.items():
        with ProcessPoolExecutor() as pool:
            outcomes, seconds = zip(
                *pool.map(_run_design_point, sample_unsteered_points(count, SEED, accuracy)), strict=True
            )
        print(f"{accuracy}: {np.mean(seconds):.2f} CPU s on average;", dict(Counter(outcomes)))


if __name__ == "__main__":
    parts = {
        "convergence": report_convergence,
        "trends": report_trends,
        "hard_steel": report_hard_steel,
        "finishing": report_completion,
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
