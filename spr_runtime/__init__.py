"""Predict and measure the cross-section of a self-piercing riveted joint."""

from importlib import import_module
from typing import TYPE_CHECKING

from spr_runtime.errors import DeviceError, InputError, ModelError, OutOfRangeError, SectionError, SprError
from spr_runtime.outcome import ForceCurve, Outcome
from spr_runtime.quantities import Geometry
from spr_runtime.recipe.catalogue import Catalogue
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.joint import Joint, Sheet
from spr_runtime.recipe.materials.grades import MATERIALS
from spr_runtime.recipe.materials.material import Material
from spr_runtime.recipe.rivet import Rivet
from spr_runtime.version import __version__

if TYPE_CHECKING:
    from spr_runtime.capability.analysis import compute_capability, compute_plan_capability
    from spr_runtime.capability.result import Capability, PlanCapability
    from spr_runtime.journal.errors import ConflictError, JournalError
    from spr_runtime.journal.journal import Journal
    from spr_runtime.journal.query import JournalQuery
    from spr_runtime.lab.calibrating import calibrate
    from spr_runtime.lab.inspecting import inspect_sections
    from spr_runtime.limits import Limits, Verdict, override_limits
    from spr_runtime.line_tables.rows import read_set_joints
    from spr_runtime.line_tables.teaching import teach
    from spr_runtime.model.result import Result
    from spr_runtime.monitoring.judgement import Judgement
    from spr_runtime.monitoring.monitor import Monitor
    from spr_runtime.monitoring.reference import Reference
    from spr_runtime.monitoring.set_joint import SetJoint
    from spr_runtime.optimization.optimizer import optimize_tooling
    from spr_runtime.optimization.result import Design
    from spr_runtime.output.cae import save_cae_table
    from spr_runtime.output.die_drawing import save_die
    from spr_runtime.output.pictures import save_mask, save_picture, save_window
    from spr_runtime.output.plan import save_plan
    from spr_runtime.output.report import save_report
    from spr_runtime.predictor import Predictor
    from spr_runtime.section.section import Section, measure
    from spr_runtime.section.sizes import Sizes, measure_sizes
    from spr_runtime.section_io.reader import read_section
    from spr_runtime.selection.planner import select
    from spr_runtime.selection.result import Selection
    from spr_runtime.selection.window import Window, window
    from spr_runtime.tables.joints import read_joints
    from spr_runtime.tables.source import Upload
    from spr_runtime.tables.standard import read_standard
    from spr_runtime.tables.tools import read_dies, read_materials, read_rivets

# These names are imported on first use, so that a process loads only what it needs.
_MODULES = {
    "Limits": "limits",
    "Verdict": "limits",
    "Result": "model.result",
    "Predictor": "predictor",
    "Section": "section.section",
    "measure": "section.section",
    "calibrate": "lab.calibrating",
    "inspect_sections": "lab.inspecting",
    "Journal": "journal.journal",
    "JournalQuery": "journal.query",
    "JournalError": "journal.errors",
    "ConflictError": "journal.errors",
    "Judgement": "monitoring.judgement",
    "Monitor": "monitoring.monitor",
    "Reference": "monitoring.reference",
    "read_set_joints": "line_tables.rows",
    "SetJoint": "monitoring.set_joint",
    "teach": "line_tables.teaching",
    "save_mask": "output.pictures",
    "save_picture": "output.pictures",
    "save_window": "output.pictures",
    "save_plan": "output.plan",
    "save_report": "output.report",
    "read_section": "section_io.reader",
    "Sizes": "section.sizes",
    "measure_sizes": "section.sizes",
    "select": "selection.planner",
    "Selection": "selection.result",
    "Window": "selection.window",
    "window": "selection.window",
    "compute_capability": "capability.analysis",
    "compute_plan_capability": "capability.analysis",
    "Capability": "capability.result",
    "PlanCapability": "capability.result",
    "optimize_tooling": "optimization.optimizer",
    "Design": "optimization.result",
    "save_cae_table": "output.cae",
    "save_die": "output.die_drawing",
    "read_joints": "tables.joints",
    "read_standard": "tables.standard",
    "override_limits": "limits",
    "read_materials": "tables.tools",
    "Upload": "tables.source",
    "read_dies": "tables.tools",
    "read_rivets": "tables.tools",
}

__all__ = [
    "MATERIALS",
    "Capability",
    "Catalogue",
    "ConflictError",
    "Design",
    "DeviceError",
    "Die",
    "ForceCurve",
    "Geometry",
    "InputError",
    "Joint",
    "Journal",
    "JournalError",
    "JournalQuery",
    "Judgement",
    "Limits",
    "Material",
    "ModelError",
    "Monitor",
    "OutOfRangeError",
    "Outcome",
    "PlanCapability",
    "Predictor",
    "Reference",
    "Result",
    "Rivet",
    "Section",
    "SectionError",
    "Selection",
    "SetJoint",
    "Sheet",
    "Sizes",
    "SprError",
    "Upload",
    "Verdict",
    "Window",
    "__version__",
    "calibrate",
    "compute_capability",
    "compute_plan_capability",
    "inspect_sections",
    "measure",
    "measure_sizes",
    "optimize_tooling",
    "override_limits",
    "read_dies",
    "read_joints",
    "read_materials",
    "read_rivets",
    "read_section",
    "read_set_joints",
    "read_standard",
    "save_cae_table",
    "save_die",
    "save_mask",
    "save_picture",
    "save_plan",
    "save_report",
    "save_window",
    "select",
    "teach",
    "window",
]


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})


if not TYPE_CHECKING:  # else a type checker would let any name pass

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        globals()[name] = value
        return value
