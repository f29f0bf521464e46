"""Parallel simulation of a table of joints. A failed simulation does not affect the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from spr_runtime.errors import InputError, Reason, SprError
from spr_runtime.limits import Assessment
from spr_runtime.output.drawing.scene import Scene
from spr_runtime.output.formatting import ORIGIN_CAPTIONS
from spr_runtime.output.makers import Maker
from spr_runtime.recipe.joint import Joint
from spr_runtime.rows import RowOutcome
from spr_runtime.section.measurement import Measurement
from spr_runtime.section.section import Section
from spr_runtime.tables.joints import JointRow
from spr_runtime.version import __version__
from spr_train.forming.accuracy import ACCURACIES
from spr_train.forming.pull_results import PullResult
from spr_train.forming.riveting import Formed, format_solver_name, simulate
from spr_train.workers import map_isolated

MAX_JOINTS = 10_000
WORKER_TERMINATED = Reason("worker_terminated", "the simulation failed: its worker process was terminated")

Attempt = Formed | Reason
"""The simulated joint, or the reason why it failed."""


@dataclass(frozen=True)
class SolverMaker(Maker[Formed]):
    """Describes simulated joints for tables, reports and pictures."""

    accuracy: str
    grip_radius_mm: float | None = None
    """The grip radius of the pull test, if one was requested."""
    origin = "simulated"
    has_intervals = False

    def describe_basis(self) -> str:
        return f"Simulated by finite elements at {self.accuracy} accuracy: not a measurement."

    def build_provenance_cells(self) -> dict[str, str | None]:
        return {
            "basis": "simulation",
            "model": format_solver_name(self.accuracy),
            "tuned_on": None,
            "calibration": None,
        }

    def describe_provenance(self) -> dict[str, str]:
        return {
            "Solver": format_solver_name(self.accuracy),
            "Basis": ORIGIN_CAPTIONS[self.origin],
            "Software": f"spr {__version__}",
        }

    def build_measured_section(self, outcome: Formed) -> tuple[Section, Measurement]:
        return outcome.section, outcome

    def extend_picture(self, scene: Scene, outcome: Formed) -> None:
        from spr_train.field_picture import append_fields  # matplotlib is slow to import

        append_fields(scene, outcome)

    def serialize_outcome(self, outcome: Formed) -> dict[str, Any]:
        figures = outcome.serialize_values() | {
            "basis": "simulation",
            "joint": outcome.joint.as_dict(),
            "solver": format_solver_name(self.accuracy),
            "cpu_seconds": outcome.cpu_seconds,
            "die_fill": outcome.die_fill,
            "cut_mm3": outcome.cut_mm3,
            "volume_drift_mm3": outcome.volume_drift_mm3,
        }
        if self.grip_radius_mm is None:
            return figures
        return figures | _serialize_pull_test(outcome.pull_test)

    def list_caveats(self, outcome: Formed, assessment: Assessment | None) -> list[str]:
        shortfall = [f"Ended early: {outcome.shortfall}."] if outcome.shortfall else []
        return [*shortfall, *super().list_caveats(outcome, assessment), *self._describe_pull_test(outcome)]

    def _describe_pull_test(self, outcome: Formed) -> list[str]:
        is_skipped = self.grip_radius_mm is not None and outcome.pull_test is None
        return ["The pull test was skipped because the joint has a defect."] if is_skipped else []


def _serialize_pull_test(result: PullResult | None) -> dict[str, Any]:
    """Return the values of `result` that an `Outcome` lacks, in JSON types. Those of a skipped test are None."""
    return {
        "displacement_at_peak_mm": result and result.summary.displacement_at_peak_mm,
        "pull_curve": result and result.curve.as_dict(),
    }


def simulate_rows(
    rows: Sequence[JointRow],
    accuracy: str = "production",
    workers: int | None = None,
    progress: Callable[[], object] = lambda: None,
    grip_radius_mm: float | None = None,
) -> list[RowOutcome[Formed]]:
    """Return a simulated joint or an error for each row. `progress` is called once per distinct joint.

    With `grip_radius_mm`, each joint without a defect also has a pull test.
    """
    attempt_with_grip = partial(try_simulate_joint, grip_radius_mm=grip_radius_mm)
    attempts = simulate_joints(list_distinct_joints(rows), accuracy, workers, progress, attempt_with_grip)
    outcomes: list[RowOutcome[Formed]] = []
    for row in rows:
        if row.joint is None:
            outcomes.append(RowOutcome(row, None, row.error, row.reason))
        elif isinstance(attempt := attempts[row.joint], Formed):
            outcomes.append(RowOutcome(row, attempt, None))
        else:
            outcomes.append(RowOutcome(row, None, attempt.text, attempt))
    return outcomes


def list_distinct_joints(rows: Sequence[JointRow]) -> list[Joint]:
    """Return the valid joints of `rows` without duplicates, so that each is simulated once."""
    return list(dict.fromkeys(row.joint for row in rows if row.joint))


def try_simulate_joint(joint: Joint, accuracy: str, **options: Any) -> Attempt:
    """Return the formed joint without stages and fields, or the error's reason. `options` go to `simulate`."""
    try:
        formed = simulate(joint, accuracy=ACCURACIES[accuracy], **options)
        pull_test = formed.pull_test and replace(formed.pull_test, stages=())
        return replace(formed, stages=(), fields=None, pull_test=pull_test)
    except SprError as error:
        return error.reason
    except Exception as error:  # a numerical failure must not abort the other joints
        return Reason("simulation_failed", f"the simulation failed: {error!r}", {"exception": type(error).__name__})


def simulate_joints(
    joints: Sequence[Joint],
    accuracy: str = "production",
    workers: int | None = None,
    progress: Callable[[], object] = lambda: None,
    attempt: Callable[..., Attempt] = try_simulate_joint,
) -> dict[Joint, Attempt]:
    """Return the result of `attempt` for each joint, computed in `workers` processes."""
    if len(joints) > MAX_JOINTS:
        text = f"{len(joints):,} different joints are too many to simulate: the limit is {MAX_JOINTS:,}"
        raise InputError(text, "too_many_joints", joint_count=len(joints), max_joint_count=MAX_JOINTS)
    if accuracy not in ACCURACIES:
        text = f"accuracy must be one of {', '.join(ACCURACIES)}, not {accuracy!r}"
        raise InputError(text, "unknown_accuracy", accuracy=str(accuracy), choices=list(ACCURACIES))
    attempts: dict[Joint, Attempt] = {}
    for joint, outcome in map_isolated(partial(attempt, accuracy=accuracy), joints, workers):
        attempts[joint] = WORKER_TERMINATED if outcome is None else outcome
        progress()
    return attempts
