"""Built-in aluminium alloys by temper, and parsing of their names.

Patterns match normalized names: lower case, without spaces or dashes.
"""

import re
from dataclasses import replace

from spr_runtime.errors import InputError
from spr_runtime.recipe.materials.material import TYPICAL_SOURCE, Material

MODULUS_GPA = 70.0
POISSON = 0.33

Properties = tuple[float, float, float | None]
"""Typical yield and tensile strength in MPa, and the fracture strain (None: `Material.ductility` estimates it)."""

_PROPERTIES: dict[str, dict[str, Properties]] = {
    "Al3003": {"H14": (145, 155, 0.9)},
    "Al5005": {"H32": (115, 140, 1.0), "H34": (140, 160, 0.9)},
    "Al5052": {"O": (90, 195, 1.0), "H32": (190, 230, 0.85), "H34": (215, 260, 0.7)},
    "Al5083": {"O": (145, 295, 0.6), "H32": (235, 325, 0.5)},
    "Al5182": {"O": (135, 280, 0.75)},
    "Al5251": {"O": (80, 180, 1.0), "H32": (160, 210, 0.85)},
    "Al5454": {"O": (115, 250, 0.8), "H32": (205, 275, 0.65)},
    "Al5754": {"O": (105, 220, 0.9), "H32": (175, 245, 0.8), "H34": (205, 265, 0.65)},
    "Al6005": {"T4": (110, 200, None), "T5": (235, 265, None), "T6": (245, 280, None)},
    "Al6008": {"T6": (240, 270, None), "T7": (215, 245, 0.6)},
    "Al6013": {"T4": (185, 315, None), "T6": (340, 380, None)},
    "Al6014": {"T4": (105, 205, None), "T6": (220, 265, None), "T7": (205, 235, 0.6)},
    "Al6016": {"T4": (120, 230, 0.75), "T6": (220, 280, None)},
    "Al6022": {"T4": (130, 240, None)},
    "Al6060": {"T4": (80, 160, None), "T5": (150, 190, None), "T6": (180, 210, None), "T66": (200, 230, None)},
    "Al6061": {"T4": (145, 240, None), "T6": (275, 310, None)},
    "Al6063": {"T4": (90, 170, None), "T5": (145, 185, None), "T6": (215, 240, None), "T66": (225, 255, None)},
    "Al6082": {"T4": (160, 255, None), "T5": (255, 290, None), "T6": (280, 325, 0.4)},
    "Al6111": {"T4": (160, 285, None), "T6": (290, 345, None)},
    "Al6181": {"T4": (130, 245, None)},
    "Al6451": {"T4": (135, 250, None)},
    "Al2024": {"T3": (345, 485, None), "T4": (325, 470, None)},
    "Al7003": {"T5": (290, 340, None), "T6": (320, 370, None)},
    "Al7020": {"T6": (320, 375, None)},
    "Al7075": {"O": (105, 230, 0.5), "T6": (505, 570, 0.2), "T73": (435, 505, None), "T76": (460, 530, None)},
    # Castings fracture at a far lower strain than wrought alloys of the same strength.
    "AlSi10MnMg": {"F": (135, 275, 0.15), "T5": (190, 300, 0.12), "T6": (230, 300, 0.2), "T7": (135, 215, 0.3)},
    "AlSi7MnMg": {"F": (120, 250, 0.25), "T5": (145, 255, 0.2), "T7": (125, 200, 0.35)},
    "AlSi9Mn": {"F": (125, 270, 0.25)},
    "AlMg5Si2Mn": {"F": (170, 310, 0.25)},
    "AlMg4Fe2": {"F": (125, 255, 0.3)},
    "AlSi7Mg0.3": {"F": (110, 200, 0.1), "T6": (220, 290, 0.12)},
    "AlSi9Cu3": {"F": (160, 310, 0.05)},
}

DEFAULT_TEMPERS = (
    dict.fromkeys(("Al5052", "Al5083", "Al5182", "Al5251", "Al5454", "Al5754"), "O")
    | dict.fromkeys(("Al6014", "Al6016", "Al6022", "Al6111", "Al6181", "Al6451"), "T4")
    | dict.fromkeys(("AlSi7MnMg", "AlSi9Mn", "AlMg5Si2Mn", "AlMg4Fe2", "AlSi9Cu3"), "F")
)
"""The temper in which each alloy is normally riveted, for the alloys that have one."""

# The alloys of Kim et al. 2021, and the temper that matches their values.
_KIM_2021_ALLOYS: dict[str, tuple[Properties, str]] = {
    "Al5052": ((180, 232, 0.85), "H32"),
    "Al5754": ((175, 245, 0.9), "H22"),
    "Al5083": ((235, 325, 0.5), "H32"),
}


def _create_alloy(name: str, properties: Properties, source: str) -> Material:
    yield_mpa, uts_mpa, fracture_strain = properties
    return Material(MODULUS_GPA, POISSON, uts_mpa, yield_mpa, name, source, fracture_strain)


ALLOYS_BY_TEMPER = {
    alloy: {
        temper: _create_alloy(f"{alloy}-{temper}", properties, TYPICAL_SOURCE) for temper, properties in tempers.items()
    }
    for alloy, tempers in _PROPERTIES.items()
}
ALLOYS = {
    name: _create_alloy(name, properties, f"fits temper {temper}; {TYPICAL_SOURCE}")
    for name, (properties, temper) in _KIM_2021_ALLOYS.items()
} | {material.name: material for tempers in ALLOYS_BY_TEMPER.values() for material in tempers.values()}

_PREFIX = "(?:alumini?um(?:alloy)?|alu)?(?:(?:en)?a[wcb])?"
_ALLOY_NUMBER = r"(?:aa|al|a)?(\d{4})[abps]?"  # A and B are variants of an alloy; P and S are JIS's sheet and section
_TEMPER = r"(?:temper)?(?P<temper>[o0](?:/?h111)?|h111/o|f|ascast|h\d{2,3}|t\d{1,4}(?:pd?)?)?"

# Designations by composition, by casting number and by trade name.
_ALIAS_PATTERNS = {
    "Al3003": "almn1cu",
    "Al5005": "almg1",
    "Al5052": r"almg2\.5",
    "Al5083": r"almg4\.5mn(?:0\.7)?|3\.3547",
    "Al5182": r"almg4\.5mn0\.4|almg5mn",
    "Al5251": r"almg2(?:mn0\.3)?",
    "Al5454": r"almg3mn|almg2\.7mn",
    "Al5754": r"almg3|3\.3535|ng5754",
    "Al6005": r"alsimg|almgsi0\.7|a?6n01s?",
    "Al6014": r"almg0\.6si0\.6v|ac170(?:px)?",
    "Al6016": r"alsi1\.2mg0\.4|almg0\.4si1\.2|ac120",
    "Al6060": r"almgsi(?:0\.5)?|3\.3206",
    "Al6061": "almg1sicu",
    "Al6063": r"almg0\.7si",
    "Al6082": r"alsi1mgmn|almgsi1|3\.2315",
    "Al6451": "ac600(?:px)?",
    "Al2024": "alcu4mg1|alcumg2",
    "Al7020": r"alzn4\.5mg1",
    "Al7075": r"alzn5\.5mgcu|alznmgcu1\.5|3\.4365",
    "AlSi10MnMg": r"alsi10mnmg|alsi10mgmn|alsi9mgmn|43500|silafont36|aural2|(?:aa?)?365(?:\.0)?",
    "AlSi7MnMg": "alsi7mnmg|alsi7mgmn|aural5|c611",
    "AlSi9Mn": "alsi9mn(?:mozr)?|castasil37",
    "AlMg5Si2Mn": "almg5si2mn|51500|magsimal59",
    "AlMg4Fe2": "almg4fe2|castaduct42",
    "AlSi7Mg0.3": r"alsi7mg(?:0\.3)?|42[01]00|(?:aa?)?356(?:\.[02])?|ac4ch",
    "AlSi9Cu3": r"alsi9cu3(?:fe)?|46000|(?:aa?)?380(?:\.0)?|adc1[02]",
}

# The grades of VDA 239-200 name a use, not an alloy. Each is read as a typical alloy in its delivery temper.
_VDA_PATTERNS = {
    ("Al5182", "O"): "al5(?:std|sto)(?:o|h111|o/h111)?",
    ("Al5754", "O"): "al5iic(?:o|h111|o/h111)?",
    ("Al6016", "T4"): "al6out(?:t4)?",
    ("Al6014", "T4"): "al6hem(?:t4)?",
}
_VDA_SURFACE = "(?:na|tz)?[ue]?"

# Tempers that have the same strengths as a listed temper.
_EQUIVALENT_TEMPERS = {
    "O": "[o0](/?h111)?|h111(/o)?|h112",
    "F": "ascast",
    "H32": "h[12]2|h116|h321",
    "H34": "h[12]4",
    "H14": "h24",
    "T3": "t351[01]?",
    "T4": "t4([0-3]|pd?|51[01]?)",
    "T6": "t6(2|51[01]?)",
    "T73": "t7351[01]?",
    "T76": "t7651[01]?",
}


def parse_alloy_name(key: str) -> Material | None:
    """Return the alloy for the normalized name `key`, or None if it names no built-in alloy.

    Raise `InputError` if the alloy is known, but the temper is not listed or is required and missing.
    """
    if match := re.fullmatch(f"{_PREFIX}{_ALLOY_NUMBER}{_TEMPER}", key):
        alloy = f"Al{match[1]}"
        return _select_temper(alloy, match["temper"]) if alloy in ALLOYS_BY_TEMPER else None
    for (alloy, temper), pattern in _VDA_PATTERNS.items():
        if re.fullmatch(f"{pattern}{_VDA_SURFACE}", key):
            material = ALLOYS_BY_TEMPER[alloy][temper]
            return replace(material, source=f"the alloy is assumed, because the name gives a use; {material.source}")
    for alloy, pattern in _ALIAS_PATTERNS.items():
        if match := re.fullmatch(f"{_PREFIX}(?:{pattern}){_TEMPER}", key):
            return _select_temper(alloy, match["temper"])
    return None


def _select_temper(alloy: str, temper: str | None) -> Material:
    tempers = ALLOYS_BY_TEMPER[alloy]
    if temper is None and alloy in DEFAULT_TEMPERS:
        default = tempers[DEFAULT_TEMPERS[alloy]]
        source = f"no temper, so no yield strength; otherwise as {default}; {TYPICAL_SOURCE}"
        return replace(default, yield_mpa=None, name="", source=source)
    choices = ", ".join(f"{name} ({material.uts_mpa:g} MPa)" for name, material in tempers.items())
    if temper is None:
        text = f"the strength of {alloy} depends on its temper; add one of {choices}"
        raise InputError(text, "missing_temper", alloy=alloy, tempers=list(tempers))
    for name, material in tempers.items():
        if temper.upper() == name or re.fullmatch(_EQUIVALENT_TEMPERS.get(name, ""), temper):
            return material
    text = f"{alloy} is listed in {choices}, but not in {temper.upper()}; define it as a custom material"
    raise InputError(text, "unknown_temper", alloy=alloy, temper=temper.upper(), tempers=list(tempers))
