"""Inspecting a lab's sections, and calibrating a model to its table of measured joints."""

from spr_runtime.extras import require_extra

require_extra("tools", "inspecting or calibrating")
