"""The contents of a corpus: runs, and the example joints of each run."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.model.card import ModelBasis
from spr_runtime.model.noises import Noise
from spr_runtime.outcome import Outcome
from spr_runtime.quantities import DEFECTS, PEAK_FORCE, SIMULATED_QUANTITIES, TENSION_STRENGTH
from spr_runtime.recipe.joint import Joint
from spr_runtime.section.anatomy import find_pieces
from spr_runtime.section.button import measure_button
from spr_runtime.section.geometry import measure_sides
from spr_runtime.section.measurement import Measurement
from spr_runtime.section.outlines import Side
from spr_train.corpus.landmarks import LANDMARKS, NECK_LANDMARKS, measure_landmarks, measure_necks
from spr_train.forming.pull_results import PullSummary

FACTS = (*SIMULATED_QUANTITIES, "stroke_mm", *LANDMARKS, *DEFECTS)
"""The names of the values that are stored for each joint. A defect is 0 or 1."""
IMPORTED = "imported"
"""The `made_by` of a run that holds a labelled section."""
CURVE_STEP_MM = 0.1  # at the reference shank
_BUTTON_INDEX = FACTS.index("button_height_mm")
_NO_NECKS = np.broadcast_to(np.nan, len(NECK_LANDMARKS))  # read-only, because examples share it


def pack_facts(facts: Mapping[str, float | None]) -> Floats:
    """Return `facts` as an array of shape (FACTS,), with NaN for missing values."""
    return np.array([facts.get(name) for name in FACTS], float)


def _extract_outcome_facts(outcome: Outcome) -> dict[str, float | None]:
    defects = {defect: float(defect in outcome.defects) for defect in DEFECTS}
    return {name: outcome.value(name) for name in SIMULATED_QUANTITIES} | defects


def extract_section_facts(side: Side, measurement: Measurement, scale: float) -> dict[str, float | None]:
    return _extract_outcome_facts(measurement) | measure_landmarks(side, measurement.sides[0].ends, scale)


@dataclass(frozen=True, eq=False)
class Example:
    """One joint at one head height, or one side of a real section. Its noise is `site` + `repeat`."""

    joint: Joint
    side: Side | None
    """The outlines, with z = 0 at the die's face. Most draft runs store none."""
    site: Noise
    repeat: Noise
    stored_facts: Floats | None = None
    """Shape (FACTS,). If the defects are missing, all missing values are measured from `side`."""
    forces_kn: Floats | None = None
    """The run's force at each CURVE_STEP_MM of the stroke, which may extend beyond this joint's stroke."""
    is_draft: bool = False
    pull_test: PullSummary | None = None

    @property
    def noise(self) -> Noise:
        return self.site + self.repeat

    @cached_property
    def measurement(self) -> Measurement:
        assert self.side is not None
        return measure_sides([self.side], rivet_length_mm=self.joint.rivet.length_mm)

    @cached_property
    def facts(self) -> Floats:
        """Shape (FACTS,), at the joint's actual scale."""
        stored = pack_facts({}) if self.stored_facts is None else self.stored_facts
        missing: Mapping[str, float | None] = {}
        if self.side and math.isnan(stored[-1]):
            missing = extract_section_facts(self.side, self.measurement, self.joint.rivet.scale)
        elif self.side and math.isnan(stored[_BUTTON_INDEX]) and not stored[-len(DEFECTS) :].any():
            head_radius_mm = max(ring[:, 0].max() for ring in self.side.rivet)  # format 2 stores no button
            missing = measure_button(find_pieces(self.side.bottom, head_radius_mm)[0], head_radius_mm)
        if self.pull_test:
            missing = {**missing, TENSION_STRENGTH: self.pull_test.tension_strength_kn}
        return np.where(np.isnan(stored), pack_facts(missing), stored) if missing else stored

    @cached_property
    def necks(self) -> Floats:
        """Shape (NECK_LANDMARKS,), at the joint's actual scale. NaN unless the joint is sound and has outlines."""
        if not (self.side and self.is_sound):
            return _NO_NECKS
        necks = measure_necks(self.side, self.joint.rivet.scale)
        return np.array([necks.get(name) for name in NECK_LANDMARKS], float)

    def get_fact(self, name: str) -> float:
        return float(self.facts[FACTS.index(name)])

    @property
    def is_sound(self) -> bool:
        return not self.facts[-len(DEFECTS) :].any()

    def resample_force_curve_kn(self, point_count: int) -> Floats:
        """Return the force in kN at even steps over the full stroke, shape (point_count,), or NaN if it is unknown."""
        stroke_mm = self.get_fact("stroke_mm")
        if self.forces_kn is None or math.isnan(stroke_mm):
            return np.full(point_count, np.nan)
        strokes_mm = self.joint.rivet.scale * CURVE_STEP_MM * np.arange(len(self.forces_kn))
        forces_kn = np.interp(np.linspace(0, stroke_mm, point_count), strokes_mm, self.forces_kn)
        return np.asarray(np.minimum(forces_kn, self.get_fact(PEAK_FORCE)))


@dataclass(frozen=True, eq=False)
class Run:
    """One simulation with its head heights, or one real section with its two sides. A failed run has no examples.

    The examples share their noise and their recipe, except for the head height.
    """

    name: str
    stack: str
    split: str
    basis: str  # "simulation" or "measurement"
    made_by: str  # the solver's version and accuracy, or "imported"
    examples: tuple[Example, ...]
    error: str = ""
    design_version: int = 1
    pull_test_error: str = ""
    """The error of a failed pull test. The formed joints remain valid."""


def tabulate_facts(examples: Sequence[Example], names: Sequence[str]) -> Floats:
    """Return the facts `names` of `examples`, shape (examples, names)."""
    facts = np.array([example.facts for example in examples]).reshape(-1, len(FACTS))
    return facts[:, list(map(FACTS.index, names))]


def get_split_examples(runs: Sequence[Run], split: str) -> list[Example]:
    return [example for run in runs if run.split == split for example in run.examples]


def get_basis(runs: Sequence[Run]) -> ModelBasis:
    """Return the basis of a model that is trained on `runs`."""
    bases = {run.basis for run in runs}
    if len(bases) > 1:
        return "simulated and measured sections"
    return "measured sections" if "measurement" in bases else "simulation"


def describe_runs(runs: Sequence[Run]) -> str:
    """Return a one-line summary of `runs` for a model's card."""
    kinds = {"simulation": "simulated", "measurement": "measured"}
    counts = Counter(f"{kinds[run.basis]} joints ({run.made_by})" for run in runs if run.examples)
    stack_count = len({run.stack for run in runs if run.examples})
    return f"{' and '.join(f'{count} {kind}' for kind, count in counts.items())} of {stack_count} recipes"
