"""Built-in grades against published values, and parsing of grade names. docs/materials.md lists the sources."""

import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spr_runtime.errors import InputError
from spr_runtime.recipe.materials.grades import MATERIALS, MaterialIndex, find_material
from spr_runtime.recipe.materials.material import Material

UNBOUNDED = 3000


def get_properties(name):
    material = find_material(name)
    return material.modulus_gpa, material.poisson, material.yield_mpa, material.uts_mpa, material.ductility


@pytest.mark.parametrize(
    ("name", "yield_range", "uts_range"),
    [
        ("DC01", (0, 280), (270, 410)),
        ("GMW2M-ST-S-HR3", (180, 260), (270, 380)),
        ("AL5-STD", (110, 160), (255, UNBOUNDED)),
        ("VDA 239-200 AL5-IIC", (85, 130), (200, UNBOUNDED)),
        ("Al6016-T4", (85, 130), (205, 240)),
        ("DX58D", (120, 155), (260, 310)),
        ("HC340LA", (340, 420), (410, 510)),
        ("HR420LA", (420, UNBOUNDED), (480, 600)),
        ("CR330Y590T-DP", (330, UNBOUNDED), (590, 700)),
        ("CR440Y780T-DH", (440, 550), (780, 900)),
        ("CR590Y980T-DP", (590, UNBOUNDED), (980, 1130)),
        ("CR700Y980T-DP", (700, UNBOUNDED), (980, UNBOUNDED)),
        ("HR660Y760T-CP", (660, 820), (760, 960)),
        ("HDT760C", (660, 830), (760, UNBOUNDED)),
        ("22MnB5", (1000, 1250), (1300, 1650)),
        ("EN AW-5754 H22", (130, UNBOUNDED), (220, 270)),
        ("Al5754", (130, UNBOUNDED), (220, 270)),
        ("EN AW-5754 H24", (160, UNBOUNDED), (240, 280)),
        ("EN AW-5454 H111", (85, UNBOUNDED), (215, 275)),
        ("AlSi7Mg0.3-F", (90, 150), (180, 240)),
        ("EN AC-42100 T6", (210, 280), (250, 340)),
    ],
)
def test_grade_strengths_are_in_published_range(name, yield_range, uts_range):
    material = find_material(name)
    assert yield_range[0] <= material.yield_mpa <= yield_range[1]
    assert uts_range[0] <= material.uts_mpa <= uts_range[1]


@pytest.mark.parametrize(
    ("name", "grade"),
    [
        ("GMW2M-ST-S-CR3-AL-T1M-120", "DC04"),
        ("GMW2M-ST-S-HR1-HD60G60G-Z", "DD11"),
        ("AL6-OUT", "Al6016-T4"),
        ("VDA239-200 AL6-HEM-T4-TZ-E", "Al6014-T4"),
    ],
)
def test_car_maker_name_is_read_as_grade(name, grade):
    assert get_properties(name) == get_properties(grade)


@pytest.mark.parametrize(("name", "grade"), [("AL6-OUT", "Al6016-T4"), ("AL5-STD", "Al5182-O")])
def test_source_of_vda_name_states_assumed_alloy(name, grade):
    assert find_material(name).source.startswith(f"as {grade}; the alloy is assumed")


def test_vda_name_in_other_temper_is_rejected():
    with pytest.raises(InputError):
        find_material("AL6-OUT-T6")


@pytest.mark.parametrize(
    ("name", "yield_mpa", "uts_mpa"),
    [
        ("5052-O", 90, 195),
        ("5052-H32", 195, 230),
        ("5052-H34", 215, 260),
        ("5083-O", 145, 290),
        ("5083-H116", 230, 315),
        ("6061-T4", 145, 240),
        ("6061-T651", 275, 310),
        ("6063-T5", 145, 185),
        ("6063-T6", 215, 240),
        ("2024-T3", 345, 485),
        ("7075-T6", 503, 572),
        ("7075-T73", 434, 503),
        ("A380-F", 160, 320),
    ],
)
def test_alloy_strengths_match_tabulated_values(name, yield_mpa, uts_mpa):
    assert get_properties(name)[2:4] == pytest.approx((yield_mpa, uts_mpa), rel=0.04)


RELEASED = """SPRC440 310 455, SPFC590DP 380 615, GI780DP 500 820, SGAFC980Y 700 1020, DC01 200 330, DC04 170 305,
    DX54D 165 300, HC220B 245 355, HC260LA 295 385, HC340LA 375 455, HC420LA 465 535, DP500 330 530, DP600 380 630,
    DP800 500 830, DP1000 720 1030, Al5052 180 232, Al5754 175 245, Al5083 235 325, Al5182-O 135 280, Al5754-O 105 220,
    Al6014-T4 105 205, Al6016-T4 120 230, Al6111-T4 160 285, Al6061-T6 275 310, Al6082-T6 280 325"""


def test_released_grades_keep_their_values():
    for name, yield_mpa, uts_mpa in map(str.split, RELEASED.split(",")):
        elastic = (70, 0.33) if name.startswith("Al") else (210, 0.3)
        assert get_properties(name)[:4] == (*elastic, float(yield_mpa), float(uts_mpa))
    assert all("fits temper H" in MATERIALS[name].source for name in ("Al5052", "Al5754", "Al5083"))


ALIASES = {
    "DC04": "dc 04; DC04+ZE75/75 APC; DC04-B-m; CR3-GI50/50-U; SPCE-SD; JAC270E; 1.0338; DC04 EN 10130; St14",
    "DX54D": "DX54D+Z100MBO; DX54D + ZF 100; EN 10346 DX54D+Z140-M-B-O; DX54D+AS120",
    "HC220B": "HX220BD+Z100; JSC340H; BH220; CR220BH-EG47/47-E",
    "HC260Y": "HX260YD+Z; CR260IF; IF260",
    "HC340LA": "HX340LAD+Z100; CR340LA; HSLA 340; HSLA350/450; ZStE340; GMW3032M-ST-S-CR340LA-HD60G60G-U; 340XF",
    "HC420LA": "S420MC; QStE420TM; HR420LA-UC; VDA 239-100 CR420LA-GI40/40-U",
    "SPRC440": "JSC440W; SAPH440; SGARC440; SPFC440",
    "DP600": "DP590; DP 600 GI; HCT590X+Z100; HCT600X; CR330Y590T-DP-GI; JSC590Y; HC340/590DP; DP350/600; GA590DP",
    "DP800": "DP780; HCT780X+ZF; CR440Y780T-DP; CR780T/420Y-DP; SPFC780Y; Docol 800DP; DP780 (GA)",
    "DP1000": "DP980; CR590Y980T-DP; HCT980X; JAC980Y-45/45; SPFC980; DP980LY",
    "DP1180": "DP1200; JSC1180Y; CR820Y1180T-DP",
    "TRIP690": "TRIP700; HCT690T; CR400Y690T-TR; TRIP 400/700",
    "CP1000": "CP980; HCT980C; CR780Y980T-CP; CP-K 1000",
    "MS1500": "CR1220Y1500T-MS; Docol 1500M; MS1470",
    "PHS500": "Ductibor 500; CR500T-LA",
    "PHS1000": "Ductibor 1000-AS; MBW1000",
    "22MnB5": "Usibor 1500; USIBOR\N{REGISTERED SIGN} 1500P; 22MnB5+AS150; PHS1500; CR1500T-MB-AS60/60; PHS950Y1300T; "
    "HPF1470; 1500 MPa PHS; 22MnB5 AlSi coated; MBW 1500+AS; 22MnB5 (hardened); HC950/1300HS; 1.5528",
    "34MnB5": "Usibor 2000; CR1900T-MB",
    "Al5754-O": "AA5754-O; 5754-0; EN AW-5754 H111; AlMg3 O/H111; EN AW-5754 [Al Mg3] H111; AA5754\N{EN DASH}O",
    "Al5754-H32": "5754-H22; AlMg3 H22; Aluminium 5754 H12",
    "Al5083-O": "AA5083-H111; AlMg4,5Mn0,7 H111; A5083P-O",
    "Al6005-T6": "EN AW-6005A T6; AW6005A-T6 extrusion; A6N01S-T6",
    "Al6016-T4": "AA6016-T4; 6016 T4P; AA6016 (T4); EN AW-6016 T43",
    "Al6082-T6": "EN AW-6082 T6; AlSi1MgMn T6; AlMgSi1-T651",
    "Al7075-T6": "7075-T651; AlZn5,5MgCu T6",
    "AlSi10MnMg-T7": "EN AC-43500 T7; EN AC-AlSi10MnMg-T7; Silafont-36 T7; Aural-2 T7; AlSi10MnMg T7 HPDC",
    "AlSi7MnMg-F": "AlSi7MnMg F; C611-F; AlSi7MnMg as cast",
}


@pytest.mark.parametrize(
    ("grade", "name"), [(grade, name) for grade, names in ALIASES.items() for name in names.split("; ")]
)
def test_find_material_resolves_alias(grade, name):
    assert get_properties(name) == get_properties(grade)
    assert find_material(str(find_material(name))) == find_material(name)


def test_find_material_keeps_alias_and_names_grade_in_source():
    material = find_material("HX340LAD+Z100")
    assert material.name == "HX340LAD+Z100" and material.source.startswith("as HC340LA")


def test_find_material_interpolates_unlisted_strength_class():
    material = find_material("S550MC")
    assert 550 < material.yield_mpa < 650 and "between HC500LA and S700MC" in material.source


@pytest.mark.parametrize("name", ["AA5182", "AlMg3", "5754", "EN AW-6016", "Castasil-37"])
def test_alloy_without_temper_has_no_yield_strength(name):
    assert find_material(name).yield_mpa is None


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("AA6082", r"depends on its temper; add one of T4 .*T6 \(325 MPa\)"),
        ("7075", "depends on its temper"),
        ("AlSi10MnMg", "depends on its temper"),
        ("AA5182-H19", "but not in H19"),
        ("DP60", r"did you mean DP600\?"),
        ("HC340LX+Z100", r"did you mean HC340LA\?"),
        ("22MnV5", r"did you mean 22MnB5\?"),
        ("x" * 100_000, "at most 100 characters"),
    ],
    ids=lambda text: text[:20],
)
def test_find_material_error_names_cause(name, message):
    with pytest.raises(InputError, match=message):
        find_material(name)


@pytest.mark.parametrize(
    "name",
    [
        *("27MnB5", "DP6000", "DP300", "DP605X", "HC34LA", "Al5745", "AA6083-T6", "CR980Y590T-DP", "AZ31", ""),
        *(
            "DC01+C590",
            "22MnB5+A",
            "22MnB5 (annealed)",
            "1.4301",
        ),  # a suffix that changes the strength is not a coating
    ],
)
def test_find_material_never_returns_or_suggests_another_strength_class(name):
    with pytest.raises(InputError, match="unknown material") as raised:
        find_material(name)
    assert raised.value.reason.code == "unknown_material"


def test_custom_material_takes_precedence_with_or_without_coating():
    custom = Material(210, 0.3, 655, name="DP600")
    assert find_material("dp 600", {"DP600": custom}) is custom
    assert find_material("DP600+Z100", {"DP600": custom}) is custom


def test_find_material_suggests_custom_material():
    with pytest.raises(InputError, match="did you mean Ours"):
        find_material("Outs", {"Ours": Material(70, 0.33, 200, name="Ours")})


def test_suggestions_are_fast_with_many_custom_materials():
    index = MaterialIndex({f"Coil {n}": Material(210, 0.3, 600, name=f"Coil {n}") for n in range(2000)})
    start = time.process_time()
    for n in range(2000):
        with pytest.raises(InputError, match=f"did you mean Coil {n}"):
            find_material(f"Coyl {n}", index)
    assert time.process_time() - start < 3


def test_estimated_ductility_is_close_to_listed_fracture_strain():
    for name in ("Al5754-O", "Al6016-T4", "Al6082-T6", "Al7075-T6"):
        material = MATERIALS[name]
        estimate = Material(70, 0.33, material.uts_mpa, material.yield_mpa).ductility
        assert estimate == pytest.approx(material.fracture_strain, abs=0.06)
    assert MATERIALS["22MnB5"].ductility == pytest.approx(0.45, abs=0.03)


NAME_FRAGMENTS = [
    "CR",
    "HC",
    "DP",
    "LA",
    "Y",
    "T",
    "/",
    "-",
    "+Z",
    " ",
    "AA",
    "000",
    "330",
    "590",
    "1500",
    "5754",
    "MS",
    "(",
]


@pytest.mark.slow
@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(NAME_FRAGMENTS), max_size=6).map("".join) | st.text(max_size=12))
def test_find_material_returns_material_or_raises_input_error(name):
    try:
        assert 130 <= find_material(name).uts_mpa <= 2000
    except InputError as error:
        assert repr(name) in str(error)


@pytest.mark.parametrize(
    ("name", "grade"),
    [
        ("HCT590X (DP600)", "DP600"),
        ("1.0338 (DC04)", "DC04"),
        ("Steel DP600 hot-dip galvanized", "DP600"),
        ("DP600/GI", "DP600"),
        ("DP600 zinc coated", "DP600"),
        ("S355J2+N", "S355JR"),
        ("GD-AlSi10MnMg-T7 cast", "AlSi10MnMg-T7"),
        ("AlSi7MnMg as cast", "AlSi7MnMg-F"),
    ],
)
def test_find_material_ignores_second_designation_and_affixes(name, grade):
    assert get_properties(name) == get_properties(grade)


def test_find_material_rejects_contradicting_designations():
    with pytest.raises(InputError, match="unknown material"):
        find_material("DP600 (DP980)")
