"""The interface through which a calibration changes predictions. `spr_runtime.calibration` implements it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from spr_runtime.array_types import Floats
from spr_runtime.model.batch_prediction import BatchOutputs
from spr_runtime.model.outputs import NetworkOutputs
from spr_runtime.model.postprocessing import Risks
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.materials.cracking import CrackEvidence
from spr_runtime.recipe.rivet import Rivet
from spr_runtime.section.measurement import Measurement
from spr_runtime.section.outlines import Side

FORCE_KEY = "force_kn"
RecipeColumns = Mapping[str, Floats]
"""The inputs of a batch before any correction: each feature and FORCE, with NaN where a joint has none."""


class MeasuredSide(NamedTuple):
    """A predicted joint's outlines and their measurement."""

    side: Side
    measurement: Measurement


class PlantFailure(NamedTuple):
    """Evidence that similar joints failed when they were sectioned at the plant."""

    reason: str
    conclusive: bool
    """Whether it was the same recipe, and too often to be chance."""
    risks: tuple[tuple[str, float], ...]
    """The fraction of those joints that had each defect."""

    def apply_to_risks(self, risks: Risks) -> dict[str, float]:
        """Return the model's `risks`, each raised to at least the plant's."""
        return dict(risks) | {defect: max(rate, risks.get(defect, 0.0)) for defect, rate in self.risks}


class StrengthTests(NamedTuple):
    """The tests to which a calibration fitted a strength."""

    stack_count: int
    are_simulated: bool
    grip_radius_mm: float | None
    """That of the tension tests, if the lab gave it."""
    has_brittle_sheet: bool = False
    """Whether a tested joint has one."""

    def describe_basis(self) -> str:
        source = "simulated tests" if self.are_simulated else "the plant's tests"
        return f"calibrated to {source} of {self.stack_count} stack{'s' * (self.stack_count != 1)}"


class CorrectedJoint(NamedTuple):
    measured_side: MeasuredSide
    outputs: NetworkOutputs
    """Its `half_widths` are those of the result."""
    failure: PlantFailure | None = None


class CorrectedBatch(NamedTuple):
    outputs: BatchOutputs
    """Its `half_widths` are those of the screening."""
    failures: Mapping[int, PlantFailure]
    """By row index."""


@dataclass(frozen=True, eq=False)
class Correction:
    """The correction for a plant of which only the hidden conditions are known. `site` is added to the noise."""

    name: str | None
    """The calibration's name."""
    site: Mapping[str, float]
    crack_evidence: tuple[CrackEvidence, ...] = field(default=(), kw_only=True)
    strength_tests: Mapping[str, StrengthTests] = field(default_factory=dict, kw_only=True)

    def adjust_joint(self, joint: Joint) -> Joint:
        """Return the joint that the network is given."""
        return joint

    def adjust_tools(self, rivet: Rivet, die: Die) -> tuple[Rivet, Die]:
        """Return the tools that the network is given."""
        return rivet, die

    def adjust_forces_kn(self, recipes: RecipeColumns) -> Floats:
        """Return the forces that the network is given, for a batch of joints that are set to a force."""
        return recipes[FORCE_KEY]

    def correct_batch(self, recipes: RecipeColumns, figures: BatchOutputs) -> CorrectedBatch:
        """As `correct_joint`, for a batch of joints without sections."""
        return CorrectedBatch(figures._replace(half_widths=figures.calibrated_half_widths), {})

    def correct_joint(self, joint: Joint, drawing: MeasuredSide, numbers: NetworkOutputs) -> CorrectedJoint:
        return CorrectedJoint(drawing, numbers._replace(half_widths=numbers.calibrated_half_widths))

    def correct_outlines(self, joint: Joint, side: Side) -> Side:
        """Return the outlines that `correct_joint` makes of the network's."""
        return side
