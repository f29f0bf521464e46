"""The names of the values that format 1 of models, records, calibrations and corpora stored by position."""

NOISE = (
    "rivet_friction",
    "sheet_friction",
    "tool_friction",
    "upper_strength",
    "bottom_strength",
    "upper_thickness",
    "bottom_thickness",
    "rivet_hardness",
    "head_height_mm",
)
MEASURES = (
    "interlock_mm",
    "effective_length_mm",
    "bottom_thickness_mm",
    "min_thickness_mm",
    "head_height_mm",
    "cavity_mm2",
)
DEFECTS = ("not_pierced", "no_interlock", "breakthrough")
CLASSES = ("background", "rivet", "top", "bottom")
CHANNELS = ("modulus", "poisson", "uts", "yield_ratio", "top", "bottom", "rivet", "die", "head")
PICTURE_FRAME = {"radius_mm": 7.0, "bottom_mm": -2.4, "top_mm": 12.4}
