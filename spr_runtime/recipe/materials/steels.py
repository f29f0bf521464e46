"""Built-in sheet steels by family and strength class, and parsing of their names.

Patterns match normalized names: lower case, without spaces or dashes.
"""

import re
from itertools import pairwise

from spr_runtime.recipe.materials.material import TYPICAL_SOURCE, Material

MODULUS_GPA = 210.0
POISSON = 0.30
CLASS_TOLERANCE = 0.03  # relative: DP780 is read as DP800, and 1470 as 1500
CLASS_STEP_MPA = 5

# Typical yield and tensile strength in MPa. SPRC440, SPFC590DP, GI780DP and SGAFC980Y are those of Kim et al. 2021.
_STRENGTHS = {
    "DC01": (200, 330),
    "DC03": (185, 320),
    "DC04": (170, 305),
    "DC05": (155, 295),
    "DC06": (145, 290),
    "DX51D": (270, 360),
    "DX52D": (230, 335),
    "DX53D": (185, 320),
    "DX54D": (165, 300),
    "DX56D": (150, 295),
    "DD11": (250, 360),
    "DD13": (230, 340),
    "HC160Y": (185, 325),
    "HC180Y": (205, 355),
    "HC220Y": (245, 375),
    "HC260Y": (285, 405),
    "HC300Y": (325, 430),
    "HC180B": (205, 320),
    "HC220B": (245, 355),
    "HC260B": (285, 395),
    "HC300B": (325, 430),
    "HC340B": (365, 470),
    "CR210LA": (245, 355),
    "HC260LA": (295, 385),
    "HC300LA": (335, 420),
    "HC340LA": (375, 455),
    "HC380LA": (420, 495),
    "HC420LA": (465, 535),
    "HC460LA": (510, 580),
    "HC500LA": (550, 620),
    "S700MC": (750, 820),
    "S235JR": (290, 410),
    "S275JR": (330, 460),
    "S355JR": (400, 530),
    "SAPH310": (210, 335),
    "SPRC340": (220, 360),
    "SPRC390": (270, 410),
    "SPRC440": (310, 455),
    "JSC590R": (470, 620),
    "JSH780R": (700, 820),
    "SPFC590DP": (380, 615),
    "GI780DP": (500, 820),
    "SGAFC980Y": (700, 1020),
    "DP450": (300, 490),
    "DP500": (330, 530),
    "DP600": (380, 630),
    "DP800": (500, 830),
    "DP1000": (720, 1030),
    "DP1180": (900, 1230),
    "TRIP590": (410, 630),
    "TRIP690": (450, 730),
    "TRIP780": (500, 830),
    "TRIP980": (700, 1030),
    "TRIP1180": (950, 1230),
    "FB450": (360, 490),
    "FB590": (510, 630),
    "FB780": (680, 830),
    "CP600": (420, 650),
    "CP800": (680, 830),
    "CP1000": (850, 1040),
    "CP1200": (1000, 1240),
    "MS900": (780, 980),
    "MS1100": (950, 1180),
    "MS1300": (1150, 1390),
    "MS1500": (1320, 1580),
    "MS1700": (1480, 1780),
    "PHS450": (370, 520),
    "PHS500": (400, 580),
    "PHS1000": (850, 1080),
    "22MnB5": (1100, 1500),
    "34MnB5": (1350, 1920),
}
STEELS = {
    name: Material(MODULUS_GPA, POISSON, uts_mpa, yield_mpa, name, TYPICAL_SOURCE)
    for name, (yield_mpa, uts_mpa) in _STRENGTHS.items()
}

FAMILIES: dict[str, dict[int, str]] = {
    # Families whose class is the minimum yield strength.
    "interstitial-free": {160: "HC160Y", 180: "HC180Y", 220: "HC220Y", 260: "HC260Y", 300: "HC300Y"},
    "bake-hardening": {180: "HC180B", 220: "HC220B", 260: "HC260B", 300: "HC300B", 340: "HC340B"},
    "micro-alloyed": {210: "CR210LA"} | {mpa: f"HC{mpa}LA" for mpa in range(260, 501, 40)} | {700: "S700MC"},
    "structural": {235: "S235JR", 275: "S275JR", 355: "S355JR"},
    # Families whose class is the minimum tensile strength.
    "high-strength": {310: "SAPH310", 340: "SPRC340", 390: "SPRC390", 440: "SPRC440", 590: "JSC590R", 780: "JSH780R"},
    "dual-phase": {450: "DP450", 500: "DP500", 600: "DP600", 800: "DP800", 1000: "DP1000", 1180: "DP1180"},
    "TRIP": {590: "TRIP590", 690: "TRIP690", 780: "TRIP780", 980: "TRIP980", 1180: "TRIP1180"},
    "ferritic-bainitic": {450: "FB450", 590: "FB590", 780: "FB780"},
    "complex-phase": {600: "CP600", 760: "CP800", 800: "CP800", 1000: "CP1000", 1200: "CP1200"},
    "martensitic": {900: "MS900", 1100: "MS1100", 1300: "MS1300", 1500: "MS1500", 1700: "MS1700"},
    # Some suppliers name a press-hardened steel by its minimum tensile strength, others by its typical one.
    "press-hardened": {450: "PHS450", 500: "PHS500", 1000: "PHS1000"}
    | {1300: "22MnB5", 1500: "22MnB5", 1800: "34MnB5", 2000: "34MnB5"},
}
"""For each family, the representative grade of each strength class in MPa, in ascending order."""

_JFS_270 = "(j[sae]c|spc|scga)270"
_ALIAS_PATTERNS = {
    "DC01": rf"dc01|cr1|s[pe]cc|st12|fep01|1\.0330|{_JFS_270}c?|mild(steel)?|lowcarbon(steel)?",
    "DC03": rf"dc03|cr2|s[pe]cd|(rr)?st13|fep03|1\.0347|{_JFS_270}d",
    "DC04": rf"dc04|cr3|s[pe]ce|st14|fep04|1\.0338|{_JFS_270}e|dds|ddq",
    "DC05": rf"dc05|cr4|s[pe]cf|st15|fep05|1\.0312|{_JFS_270}f|edds|eddq",
    "DC06": rf"dc0[67]|cr5|s[pe]cg|fep06|1\.0873|{_JFS_270}g|if(steel)?",
    "DX51D": "d[xc]51d?|sga?cc",
    "DX52D": "d[xc]52d?|sgcd1",
    "DX53D": "d[xc]53d?|sgcd2|sga?cd",
    "DX54D": "d[xc]54d?|sgcd3|sgace",
    "DX56D": "d[xc]5[678]d?|sgcd4",
    "DD11": "dd1[12]|hr[01]|sph[cd](po?)?|j[sa]h270[cd]",
    "DD13": "dd1[34]|hr[23]|sph[ef]|j[sa]h270e",
    "HC220B": "(j[sae]c|spfc)340h|(sprc|sgarc)340bh",
    "PHS500": "6mn[36]",
    "PHS1000": "8mn(cr)?b[37]",
    "22MnB5": r"22mnb5|20mnb[58]|22mnb8|22mnsib95|1\.5528|usibor|phs|boron(steel)?",
    "34MnB5": "3[47]mnb[45]",
}

_CLASS = r"(\d{3,4})"
_JIS = "(?:j[sae][ch]|spf[ch]|sgaf[ch]|sgarc|sprc|saph|sp[ch]|scga)"
_ROLLED = "(?:[ch]r|h[cxd]?)"
_FAMILY_PATTERNS = (
    ("interstitial-free", rf"{_ROLLED}{_CLASS}(?:yd?|if|pd?|i)|if{_CLASS}|{_CLASS}if"),
    ("bake-hardening", rf"{_ROLLED}?{_CLASS}(?:b[dh2]?)|bh{_CLASS}|b{_CLASS}h[12]"),
    ("micro-alloyed", rf"{_ROLLED}?{_CLASS}(?:la[ds]?|mc|xl?f)|s{_CLASS}(?:mc|gd)|(?:hsla|zste|qste){_CLASS}(?:tm)?"),
    ("micro-alloyed", rf"b{_CLASS}la"),
    ("structural", rf"s{_CLASS}(?:j[r02])?(?:\+(?:n|ar))?"),
    ("dual-phase", rf"(?:[ch]r)?d[ph][kw]?{_CLASS}(?:t|[lh]y)?|h[cd]t{_CLASS}x[dgh]?|(?:[ch]r)?{_CLASS}t?d[ph]"),
    ("dual-phase", rf"{_JIS}{_CLASS}(?:y[lh]?|dp|du)|{_JIS}(780|980|1180)"),
    ("TRIP", rf"(?:trip|tr|qp|tbf){_CLASS}|hct{_CLASS}t|{_CLASS}(?:trip|tr|qp)|{_JIS}{_CLASS}tr?"),
    ("ferritic-bainitic", rf"fbw?{_CLASS}|hdt{_CLASS}f|{_CLASS}fb|{_JIS}{_CLASS}f?b"),
    ("complex-phase", rf"(?:[ch]r)?cp[kw]?{_CLASS}|h[cd]t{_CLASS}c|{_CLASS}cp|{_JIS}{_CLASS}cp"),
    ("martensitic", rf"(?:msw?|mart|martinsite){_CLASS}|hdt{_CLASS}m|{_CLASS}ms?"),
    ("press-hardened", rf"(?:usibor|ductibor|phs(?:ultraform)?|pqs|hp?f|mbw|sabc|boron){_CLASS}(?:p|[pm]s)?"),
    ("press-hardened", rf"[ch]r{_CLASS}t(?:mb|ps|la)(?:[di]s)?|b?{_CLASS}(?:phs|hs|hp?f)"),
    ("high-strength", rf"{_JIS}{_CLASS}[wpre]?"),
)

_FAMILY_CODE_PATTERNS = {
    "dual-phase": "d[ph]d?",
    "TRIP": "trip|trd?|qpd?|ra",
    "ferritic-bainitic": "fb",
    "complex-phase": "cpd?|ch|mp",
    "martensitic": "ms",
    "press-hardened": "phs|pqs|hf|hs|(?:mb|ps)(?:[di]s)?",
}
_YIELD_CLASS_FAMILIES = {"hsla": "micro-alloyed", "bh": "bake-hardening", "if": "interstitial-free"}
_YIELD_AND_UTS_PATTERNS = (
    rf"(?P<before>[a-z]*)(?P<yield>{_CLASS})(?:y/?|/)(?P<uts>{_CLASS})t?(?P<after>[a-z]*)",  # CR330Y590T-DP, DP350/600
    rf"(?P<before>[a-z]*)(?P<uts>{_CLASS})t/?(?P<yield>{_CLASS})y(?P<after>[a-z]*)",  # CR780T/420Y-DP
)


def parse_steel_name(key: str) -> Material | None:
    """Return the steel for `key`, a normalized name without its coating, or None if it names no known steel."""
    for name, pattern in _ALIAS_PATTERNS.items():
        if re.fullmatch(pattern, key):
            return STEELS[name]
    for pattern in _YIELD_AND_UTS_PATTERNS:
        if match := re.fullmatch(pattern, key):
            return _parse_yield_and_uts(match)
    for family, pattern in _FAMILY_PATTERNS:
        if match := re.fullmatch(pattern, key):
            return _find_by_class(family, int(next(filter(None, match.groups()))))
    return None


def _parse_yield_and_uts(match: re.Match[str]) -> Material | None:
    family_code = re.sub("^(?:[ch]r|h[cxd])", "", match["before"]) + match["after"]
    if family_code in _YIELD_CLASS_FAMILIES:
        return _find_by_class(_YIELD_CLASS_FAMILIES[family_code], int(match["yield"]))
    for family, pattern in _FAMILY_CODE_PATTERNS.items():
        if re.fullmatch(pattern, family_code):
            return _find_by_strengths(family, int(match["yield"]), int(match["uts"]))
    return None


def _find_by_class(family: str, class_mpa: int) -> Material | None:
    """Return the grade of `family` in class `class_mpa`, interpolated if it is not listed. None if out of range."""
    grades = FAMILIES[family]
    if class_mpa % CLASS_STEP_MPA:
        return None
    nearest_mpa = min(grades, key=lambda listed_mpa: abs(listed_mpa - class_mpa))
    if abs(nearest_mpa - class_mpa) <= CLASS_TOLERANCE * nearest_mpa:
        return STEELS[grades[nearest_mpa]]
    for lower, upper in pairwise(grades):
        if lower < class_mpa < upper:
            return _interpolate_grades(grades[lower], grades[upper], (class_mpa - lower) / (upper - lower))
    return None


def _find_by_strengths(family: str, min_yield_mpa: int, min_uts_mpa: int) -> Material | None:
    """Return the grade in class `min_uts_mpa`, with its yield strength adjusted if it contradicts `min_yield_mpa`."""
    grade = _find_by_class(family, min_uts_mpa)
    if grade is None or not 0.4 <= min_yield_mpa / min_uts_mpa <= 0.95:
        return None
    grade_yield_mpa = grade.yield_ratio * grade.uts_mpa
    if family == "press-hardened" or 1.05 <= grade_yield_mpa / min_yield_mpa <= 1.25:
        return grade
    margin_mpa = min(0.13 * min_yield_mpa, 80)  # to about the middle of the range that standards allow
    yield_mpa = min(min_yield_mpa + margin_mpa, 0.95 * grade.uts_mpa)
    return _create_steel(yield_mpa, grade.uts_mpa, f"{family} steel, with the yield strength of its name")


def _interpolate_grades(weaker: str, stronger: str, fraction: float) -> Material:
    if weaker == stronger:
        return STEELS[weaker]
    pairs = zip(_STRENGTHS[weaker], _STRENGTHS[stronger], strict=True)
    yield_mpa, uts_mpa = (low + fraction * (high - low) for low, high in pairs)
    return _create_steel(yield_mpa, uts_mpa, f"between {weaker} and {stronger}")


def _create_steel(yield_mpa: float, uts_mpa: float, origin: str) -> Material:
    """Return an unnamed steel, with both strengths rounded to 5 MPa."""
    source = f"{origin}; {TYPICAL_SOURCE}"
    return Material(MODULUS_GPA, POISSON, 5 * round(uts_mpa / 5), 5 * round(yield_mpa / 5), "", source)
