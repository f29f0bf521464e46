"""Limits in the columns of a table of joints, and the table of a company standard."""

from pathlib import Path

import pytest

import spr_runtime as spr
from spr_runtime.quantities import LIMITS

DATA_DIRECTORY = Path(__file__).parent / "data"
STANDARD = """bottom_metal,rivet_diameter_mm,bottom_from_mm,bottom_to_mm,min_interlock_mm,min_thickness_mm,note
aluminium,3.35,,,0.08,,small rivets
any,,,,0.1,0.2,
aluminium,,,,0.15,,
any,,,2.0,,0.15,
any,,2.0,,,0.3,
"""


def upload_row(cells):
    cells = {"top_material": "DP600", "top_mm": 1.2, "bottom_material": "Al5754", "bottom_mm": 2} | cells
    return spr.Upload("t.csv", f"{';'.join(cells)}\n{';'.join(map(str, cells.values()))}\n".encode())


def read_row(cells, **options):
    return spr.read_joints(upload_row(cells), **options)[0]


def read_standard(text):
    return spr.read_standard(spr.Upload("standard.csv", text.encode()))


@pytest.mark.parametrize("name", LIMITS)
def test_each_limit_is_a_column(name):
    assert read_row({name: "0,25"}).limits == {name: 0.25}
    assert read_row({name: ""}).limits == {}


@pytest.mark.parametrize("heading", ["Min. interlock (mm)", "Interlock min", "MINIMUM INTERLOCK", "minInterlock"])
def test_limit_heading_may_be_spelled_freely(heading):
    assert read_row({heading: 0.4}).limits == {"min_interlock_mm": 0.4}


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        *((heading, 0.3) for heading in ("Interlock limit", "Required interlock", "Interlock LSL", "Interlock target")),
        *((heading, 0.3) for heading in ("Min undercut", "Mindesthinterschnitt", "Min remaining thickness", "Spec")),
        *((heading, 0.3) for heading in ("Interlock >=", "Min interlock (in)", "max_interlock_mm", "Max damage")),
        ("Interlock", ">= 0.3"),
        ("Interlock mini", 0.3),
        ("max_cavity_mm2", 2),
        ("Gun capacity (kN)", 60),
        ("Max force", 60),
        ("Max tension strength", 3),
        ("Min fatigue strength", 3),
    ],
)
def test_heading_that_looks_like_limit_is_rejected(heading, cell):
    with pytest.raises(spr.InputError, match="looks like a limit"):
        read_row({heading: cell})
    assert read_row({heading: cell}, columns={heading: None}).limits == {}
    if cell == 0.3 and "(in)" not in heading:
        assert read_row({heading: cell}, columns={heading: "min_interlock_mm"}).limits == {"min_interlock_mm": 0.3}


@pytest.mark.parametrize("heading", ["Interlock left", "Measured min thickness", "Min flange width", "Spec number"])
def test_measure_or_metadata_is_not_a_limit(heading):
    assert read_row({heading: 16}).limits == {}


@pytest.mark.parametrize("cell", ["tbd", 900, -0.1])
def test_invalid_limit_invalidates_its_row(cell):
    row = read_row({"min_interlock_mm": cell})
    assert row.joint is None and "min_interlock_mm" in row.error


def test_min_thickness_beside_measures_is_a_measure():
    measures = {"interlock_mm": 0.5, "min_thickness_mm": 0.6}
    assert read_row(measures).limits == {}
    assert read_row(measures | {"min_thickness_limit_mm": 0.2}).limits == {"min_thickness_mm": 0.2}
    with pytest.raises(spr.InputError, match="may be a limit or a measured value"):
        read_row(measures | {"min_interlock_mm": 0.3})
    with pytest.raises(spr.InputError, match="may be a limit or a measured value"):
        read_row({"min_thickness_mm": 0.1}, measured=True)


@pytest.mark.parametrize(("measures", "is_lab_table"), [({}, True), ({"Interlock left": 0.3}, False)])
def test_freely_spelled_limit_is_ambiguous_beside_measures(measures, is_lab_table):
    with pytest.raises(spr.InputError, match=r"'Interlock min' may be a limit or a measured value"):
        read_row(measures | {"Interlock min": 0.05}, measured=is_lab_table)
    for heading, columns in (("min_interlock_mm", None), ("Interlock min", {"Interlock min": "min_interlock_mm"})):
        row = read_row(measures | {heading: 0.05}, measured=is_lab_table, columns=columns)
        assert row.limits == {"min_interlock_mm": 0.05}
    assert read_row(measures | {"measured_interlock_mm": 0.05}, measured=is_lab_table).limits == {}


def test_incomplete_row_with_hash_id_is_invalid_and_not_a_comment():
    rows = spr.read_joints(DATA_DIRECTORY / "hash_ids.xlsx")
    assert [(row.id, row.error) for row in rows] == [("#1", None), ("#2", "bottom_mm is empty"), ("#3", None)]
    text = "id,top_material,top_mm,bottom_material,bottom_mm\n#A2,DC04,1\n# 3,DC04,1,Al5754,\n# rev 2, draft\n"
    assert [row.id for row in spr.read_joints(spr.Upload("t.csv", text.encode()))] == ["#A2", "# 3"]


@pytest.mark.parametrize(
    ("bottom", "rivet", "expected"),
    [
        (("DC04", 1.5), "C5.3x5H4", (0.1, 0.15)),
        (("Al5754", 2.5), "C5.3x5H4", (0.15, 0.3)),
        (("Al5754", 1.5), "C3.35x4H4", (0.08, 0.15)),
        (("DC04", 2.0), "C3.35x4H4", (0.1, 0.3)),
    ],
)
def test_standard_applies_most_specific_and_then_strictest_rule(bottom, rivet, expected):
    header, *rules = STANDARD.splitlines()
    joint = spr.Joint(spr.Sheet("DC04", 1), spr.Sheet(*bottom), rivet)
    for ordered_rules in (rules, rules[::-1]):
        limits = spr.Limits(standard=read_standard("\n".join([header, *ordered_rules]))).resolve_for(joint)
        assert (limits.min_interlock_mm, limits.min_thickness_mm) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bottom_metal,min_interlock_mm\nbrass,0.1", "line 2: bottom_metal must be"),
        ("bottom_metal,min_interlock_mm\nsteel,", "gives no limit"),
        ("bottom_metal,top_metal,min_interlock_mm\nsteel,steel,0.1", "'top_metal' would be ignored"),
        ("bottom_metal,stack_from_mm,stack_to_mm,min_interlock_mm\nany,4,3,0.1", "range of stack is empty"),
    ],
)
def test_invalid_standard_is_rejected(text, message):
    with pytest.raises(spr.InputError, match=message):
        read_standard(text)


def test_rivet_table_has_head_dimensions():
    text = b"name,diameter_mm,length_mm,hardness,head_rim_mm,head_cone_mm\nR,5.3,5,H4,0.55,0.5\n"
    rivet = spr.read_rivets(spr.Upload("r.csv", text))["R"]
    assert (rivet.head_rim_mm, rivet.head_cone_mm) == (0.55, 0.5)
