"""The specification of a model: the names of its inputs, regression targets and outputs."""

from collections.abc import Collection
from dataclasses import replace
from typing import Literal, Self

from spr_runtime.model import migrations
from spr_runtime.model.card import Card, ModelKind
from spr_runtime.model.noises import INPUT_NOISES, NOISES
from spr_runtime.model.painting import CHANNELS, Picture
from spr_runtime.quantities import (
    BUTTON_DAMAGE,
    DEFECTS,
    FORCE_CURVE,
    MEASURES,
    PEAK_FORCE,
    PROCESS_QUANTITIES,
    TENSION_STRENGTH,
    FailureMode,
)
from spr_runtime.recipe import die, rivet
from spr_runtime.section.outlines import CLASSES, MIDDLE, Grid
from spr_runtime.storage import StrictModel
from spr_train.corpus.landmarks import NECK_LANDMARKS, NECKS

ArchitectureSize = Literal["compact", "paper"]

PAPER_PIXELS = 256
PAPER_CHANNELS = 3
SETTING_QUANTITIES = (PEAK_FORCE, BUTTON_DAMAGE)


class ModelSpec(StrictModel):
    """Determines the inputs and outputs of all networks. Cards and checkpoints store it under the key "layout"."""

    inputs: tuple[str, ...]
    """The columns of the condition. Those that end in `_assumed` only widen the intervals."""
    noise: tuple[str, ...]
    site: dict[str, float] = {}  # noqa: RUF012 (pydantic copies it)
    """The hidden conditions of the plant that the generator was tuned to. It adds them to its noise."""
    ignored_inputs: tuple[str, ...] = ()
    """The inputs that are checked against their ranges, but have no effect."""
    balances: tuple[str, ...] = ()
    """The derived features, which the network computes from its inputs by fixed formulas."""
    landmarks: tuple[str, ...]
    """The coordinates and lengths that the locator predicts for the decoder."""
    anchors: tuple[str, ...]
    """The points that the decoder receives as feature maps."""
    defects: tuple[str, ...]
    classes: tuple[str, ...]
    measures: tuple[str, ...] = ()
    """The quantities that the network outputs directly, without decoding a section."""
    curve_points: int = 0
    failure_modes: tuple[FailureMode, ...] = ()
    """Those of the pull tests, if `measures` has the tension strength."""
    intervals: tuple[str, ...]
    locator_depth: int = 2
    """The number of residual blocks, of two layers each."""
    knows_drafts: bool = False
    """Whether the locator has an input that marks examples of draft accuracy."""
    grid: Grid
    picture: Picture | None = None
    pictured: tuple[str, ...] = ()
    """The inputs that an image model estimates from its image instead of reading them from the condition."""
    departures: int = 0
    """The number of features that an image model extracts from the departure of drawn tools from their dimensions."""

    @property
    def quantities(self) -> tuple[str, ...]:
        return tuple(name for name in self.inputs if not name.endswith("_assumed"))

    @property
    def assumption_flags(self) -> tuple[str, ...]:
        return tuple(name for name in self.inputs if name.endswith("_assumed"))

    @property
    def frictions(self) -> tuple[str, ...]:
        """The noises that are features themselves, because they perturb no input."""
        return tuple(name for name in self.noise if INPUT_NOISES[name].max_site_deviations)

    @property
    def unexplained_noises(self) -> tuple[str, ...]:
        """The noises that correspond to no hidden condition."""
        return tuple(name for name in self.noise if name not in NOISES)

    @property
    def scaled_count(self) -> int:
        """The number of quantities and frictions."""
        return len(self.quantities) + len(self.frictions)

    @property
    def feature_count(self) -> int:
        """The number of quantities, frictions, derived features and departure features."""
        return self.scaled_count + len(self.balances) + self.departures

    @property
    def curve_targets(self) -> tuple[str, ...]:
        """The points of the force curve after the first, which is 0."""
        return tuple(f"force_at_{point}" for point in range(1, self.curve_points))

    @property
    def process_targets(self) -> tuple[str, ...]:
        """The locator's regression targets other than the landmarks."""
        curve = ("overstroke", *self.curve_targets) if self.curve_points else ()
        return (*(name for name in self.measures if name in SETTING_QUANTITIES), *curve)

    @property
    def regression_targets(self) -> tuple[str, ...]:
        return self.landmarks + self.process_targets

    @property
    def guidance_count(self) -> int:
        """The number of columns of `LocatorOutput.guidance`."""
        return len(self.landmarks) + len(self.defects)

    def restrict_to_corpus(self, inputs: Collection[str], outcomes: Collection[str]) -> Self:
        """Return the part of this spec that can be trained on a corpus with only these `inputs` and `outcomes`."""

        def select_available(names: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(name for name in names if name in outcomes or name not in (*PROCESS_QUANTITIES, FORCE_CURVE))

        changes = {
            "inputs": tuple(name for name in self.inputs if name in inputs),
            "classes": self.classes if "middle_thickness_mm" in inputs else CLASSES[:MIDDLE],
            "measures": select_available(self.measures),
            "intervals": select_available(self.intervals),
            "curve_points": self.curve_points if FORCE_CURVE in outcomes and PEAK_FORCE in outcomes else 0,
        }
        return self.model_copy(update=changes)

    def adapt_to_model(self, kind: ModelKind, size: ArchitectureSize) -> Self:
        """Convert the spec of a compact image model, such as `DEFAULT_SPEC`, to `kind` and `size`."""
        grid, picture = self.grid, self.picture
        assert picture is not None
        changes: dict[str, object] = {}
        if size == "paper":
            pixel_mm = grid.height * grid.pixel_mm / PAPER_PIXELS
            changes["grid"] = Grid(PAPER_PIXELS, PAPER_PIXELS, pixel_mm, grid.top_mm)
            picture = replace(picture, channels=CHANNELS[:PAPER_CHANNELS], height=PAPER_PIXELS, width=PAPER_PIXELS)
        if size == "paper" or kind == "scalar":
            changes |= {"pictured": (), "departures": 0}
        return self.model_copy(update=changes | {"picture": picture if kind == "image" else None})

    def restrict_to_sections(self, ignored_inputs: Collection[str]) -> Self:
        """Return the spec for a few imported sections: no derived features, and the paper's three colours."""
        changes = {
            "ignored_inputs": tuple(name for name in self.inputs if name in ignored_inputs),
            "balances": (),
            "departures": 0,
            "picture": self.picture and replace(self.picture, channels=CHANNELS[:PAPER_CHANNELS]),
        }
        return self.model_copy(update=changes)


def _list_sheet_inputs(sheets: tuple[str, ...], properties: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{sheet}_{name}" for sheet in sheets for name in properties)


_SHEETS = ("top", "middle", "bottom")
_SHEET_PROPERTIES = ("thickness_mm", "uts_mpa", "yield_ratio", "modulus_gpa", "poisson")
_MAIN_TOOL_INPUTS = ("rivet_length_mm", "rivet_hardness_hv", "die_diameter_mm", "die_depth_mm", "die_pip_mm")
# Each length is a target of its own, and each point is relative to the previous one, so that position errors cancel
# out of the measures.
_LEG_LANDMARKS = (
    *("interlock_mm", "effective_length_mm", "bottom_thickness_mm", "cavity_mm2"),
    *("foot_r_mm", "foot_z_mm", "tip_beyond_foot_mm", "tip_above_foot_mm", "lip_above_tip_mm"),
    "cut_edge_beyond_foot_mm",
    *(f"{name}_at_{radius}_mm" for radius in (0.4, 1.1, 1.8, 2.4) for name in ("underside", "thickness")),
)
_LEG_ANCHORS = ("foot", "tip", "lip", "cut_edge", "underside")

DEFAULT_SPEC = ModelSpec(
    inputs=(
        *_list_sheet_inputs(_SHEETS, (*_SHEET_PROPERTIES, "fracture_strain")),
        *("sheet_count", "stack_mm", "rivet_beyond_stack_mm", "rivet_diameter_mm", *_MAIN_TOOL_INPUTS),
        *(f"rivet_{name}" for name in rivet.DIMENSIONS),
        *(f"die_{name}" for name in (*die.DIMENSIONS, "floor_mm", "pip_rise_mm")),
        *("head_height_mm", "clamp_kn", "adhesive"),
        *_list_sheet_inputs(_SHEETS, ("yield_assumed",)),
    ),
    noise=tuple(NOISES),
    landmarks=(
        *_LEG_LANDMARKS,
        *("min_thickness_mm", "thinnest_centre_mm", "thinnest_leg_mm", "thinnest_wall_mm", "button_beside_tip_mm"),
        *("head_gap_mm", "rim_r_mm", "rim_sheet_z_mm", "slug_top_z_mm"),
        *("button_diameter_mm", "button_height_mm"),
        *NECK_LANDMARKS,
    ),
    anchors=(*_LEG_ANCHORS, "under_rim", *(f"{prefix}{neck}_neck" for neck in NECKS for prefix in ("", "across_"))),
    defects=DEFECTS,
    classes=CLASSES[: MIDDLE + 1],
    measures=(*MEASURES, *SETTING_QUANTITIES, TENSION_STRENGTH),
    curve_points=41,
    intervals=(*MEASURES, *SETTING_QUANTITIES, TENSION_STRENGTH, FORCE_CURVE),
    locator_depth=4,
    grid=Grid(height=160, width=96, pixel_mm=0.071, top_mm=8.85),
    picture=Picture(CHANNELS, height=80, width=48, radius_mm=6.816, bottom_mm=-2.55, top_mm=19.45),
    departures=16,
)
"""The spec of a new model."""

_FORMAT_1_QUANTITIES = (*_list_sheet_inputs(("top", "bottom"), _SHEET_PROPERTIES), *_MAIN_TOOL_INPUTS, "head_height_mm")
FORMAT_1_SPEC = ModelSpec(
    inputs=(*_FORMAT_1_QUANTITIES, *_list_sheet_inputs(("top", "bottom"), ("yield_assumed",))),
    noise=migrations.NOISE,
    landmarks=_LEG_LANDMARKS,
    anchors=_LEG_ANCHORS,
    defects=migrations.DEFECTS,
    classes=migrations.CLASSES,
    intervals=migrations.MEASURES,
    grid=Grid(height=144, width=112, pixel_mm=0.0625, top_mm=6.6),
    picture=Picture(migrations.CHANNELS, height=72, width=56, **migrations.PICTURE_FRAME),
    pictured=_FORMAT_1_QUANTITIES,
)
"""The spec of every model and checkpoint of format 1, which does not store one."""


def read_model_spec(card: Card) -> ModelSpec:
    if "layout" in card.training:
        return ModelSpec.model_validate(card.training["layout"])
    return FORMAT_1_SPEC.adapt_to_model(card.kind, card.training["size"])
