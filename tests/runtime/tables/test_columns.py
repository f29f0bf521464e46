"""Which columns are read, which pass through, and which are rejected."""

import pytest

import spr_runtime as spr
from spr_runtime.tables.columns import Column

HEADER = "id,top_material,top_mm,bottom_material,bottom_mm"
ROW = "A,DP600,1.2,Al5754,2.0"


def build_joint(**fields):
    return spr.Joint(spr.Sheet("DP600", 1.2), spr.Sheet("Al5754", 2), **fields)


def read_with_column(heading, cell, **options):
    (row,) = spr.read_joints(spr.Upload("t", f'{HEADER},"{heading}"\n{ROW},"{cell}"'.encode()), **options)
    return row


def parse_pairs(text):
    return [tuple(part.strip().split("|")) for part in text.split(";")]


@pytest.mark.parametrize(
    ("heading", "cell"),
    parse_pairs("""
        Kopfendlage|0,25; Überstand|0.25; HH (mm)|1; Head position|0.2; Head height (in)|0.01; Head height tol|0.2;
        Measured head height|0.25; t3|1; Layer 2|steel; Extra|DC04 0.8; Top UTS|800; Stack type|3T; Anvil|A7; L|6;
        SPR|K50742A; Nit|5.3x6; Klasse|H2; Air gap|1; Luft|0.5 mm; F|55 kN; Force (N)|55000; Max force|50; Kleber|ja;
        Produkt|Betamate 1496; comment|C5.3x6.0H4; 板厚|1; Länge|6; SPR no.|12345-A; Fmax|50; Top strength|600;
        Zustand|T4; Sheet spacing (mm)|0.5; Gap|0-1; Gap total|1; Adhesive supplier|Dow; 3T|yes; Mittellage|CFK;
        Aufbau|DP600 1.2 / DC04 0.8 / Al5754 2.0; Setting load|50; Abstand|max. 0.5; N|55000"""),
)
def test_read_joints_rejects_recipe_like_column_unless_passed_through(heading, cell):
    with pytest.raises(spr.InputError, match="would be ignored"):
        read_with_column(heading, cell)
    assert read_with_column(heading, cell, columns={heading: None}).joint == build_joint()


@pytest.mark.parametrize(
    ("heading", "cell"),
    parse_pairs("""Location|Roof rail; Count|48; zone|H2; comment|the die was worn, rivet 6 mm; Interlock (mm)|0.41;
        Remaining bottom thickness|0.3; Top part no.|5Q0 817 111; Top sheet|Roof; Rivet count|4; Rivets|12;
        No. of rivets|12; Cost (EUR)|0.12; Pitch (mm)|40; Seam length|400; X|1.5; Rev|1.1; Rivet supplier|Acme;
        Lap shear (kN)|5.2; Peak force (kN)|55; Reinforcement|yes; Header|yes; Stack|7; pixel_mm|0.01;
        Load case|crash; Cost center|6060; Path|A/B/C; n|3"""),
)
def test_read_joints_passes_unrelated_column_through(heading, cell):
    row = read_with_column(heading, cell)
    assert (row.joint, row.header.unused_indices) == (build_joint(), [5])


@pytest.mark.parametrize(
    ("heading", "cell", "field"),
    [
        ("Height of head [mm]", "0,1", {"head_height_mm": 0.1}),
        ("targetHeadHeight", "0.1 mm", {"head_height_mm": 0.1}),
        ("Setting force [kN]", "55", {"force_kn": 55}),
        ("Blank holder force", "8 kN", {"clamp_kn": 8}),
        ("Adhesive (y/n)", "Y", {"adhesive": True}),
        ("Die no.", "10x1.6", {"die": "10x1.6"}),
    ],
)
def test_read_joints_matches_heading_by_words(heading, cell, field):
    assert read_with_column(heading, cell).joint == build_joint(**field)


@pytest.mark.parametrize(
    ("cells", "adhesive"),
    [
        (["yes", "X", "TRUE", "1", "Betamate 1496", "SikaPower", "DP 490", "epoxy"], True),
        (["", "-", "None", "no", "0", "n/a", "no adhesive", "dry"], False),
        (["?", "tbd", "optional", "0.3", "nee", "no Betamate 1496", "Betamate 1496?", "#N/A", "see 1234"], None),
        (["nein (Betamate 1496)", "dry since 2024", "Betamate removed", "Betamate entfällt", "sans colle 1496"], None),
    ],
)
def test_read_joints_parses_adhesive(cells, adhesive):
    for cell in cells:
        row = read_with_column("adhesive", cell)
        assert (row.joint and row.joint.adhesive) is adhesive, cell


def test_column_map_maps_optional_column():
    row = read_with_column(
        "Head flushness (mm)", "0.25", columns={"head flushness mm": "head_height_mm", "Rm": "uts_mpa"}
    )
    assert row.joint == build_joint(head_height_mm=0.25)
    assert row.defaults == ("rivet", "die", "clamp_kn", "adhesive")


def test_column_map_maps_required_columns():
    table = spr.Upload("t", b"Material 1,t1,Material 2,t2\nDP600,1.2,Al5754,2")
    columns = {"Material 1": "top_material", "t1": "top_mm", "Material 2": "bottom_material", "t2": "bottom_mm"}
    assert spr.read_joints(table, columns=columns)[0].joint == build_joint()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"Proud (in)": "head_height_mm"}, "is in inch"),
        ({"Proud (in)": "head_hieght"}, "cannot be read as 'head_hieght'"),
        ({"Prowd": "head_height_mm"}, "no heading 'Prowd'"),
        (["Proud (in)"], "columns must be a dict"),
    ],
)
def test_column_map_rejects_invalid_entry(columns, message):
    with pytest.raises(spr.InputError, match=message):
        read_with_column("Proud (in)", "0.01", columns=columns)


def test_read_joints_reads_understood_columns():
    row = read_with_column("Gauged rivet", "5.02", understood=[Column("rivet_length_mm", ("gauged rivet",))])
    assert (row.number("rivet_length_mm"), row.header.unused_indices) == (5.02, [])


def test_read_joints_distinguishes_sheet_thickness_from_outcome():
    text = "Top grade,Top thickness,Bottom grade,Bottom thickness{}\nDP600,1.2,Al5754,2{}"
    (row,) = spr.read_joints(spr.Upload("t", text.format("", "").encode()), understood=["bottom_thickness_mm"])
    assert not row.header.has_column("bottom_thickness_mm")
    (row,) = spr.read_joints(spr.Upload("t", text.format(",bottom_thickness_mm", ",0.5").encode()))
    assert (row.joint, row.number("bottom_thickness_mm")) == (build_joint(), 0.5)


def test_read_joints_accepts_measured_force_with_head_height():
    (row,) = spr.read_joints(spr.Upload("t", f"{HEADER},head_height_mm,force\n{ROW},0.1,48".encode()), measured=True)
    assert (row.joint, row.number("force_kn")) == (build_joint(head_height_mm=0.1), 48)


@pytest.mark.parametrize(
    ("heading", "cell", "is_rejected"),
    [("Streckgrenze", 560, True), ("Yield (ksi)", 81, True), ("Density", 7.85, False), ("Supplier", "Acme", False)],
)
def test_read_materials_rejects_unknown_property(heading, cell, is_rejected):
    text = f"name,modulus_gpa,poisson,uts_mpa,fracture_strain,{heading}\nOurs,208,0.3,648,0.8,{cell}"
    table = spr.Upload("m", text.encode())
    if is_rejected:
        with pytest.raises(spr.InputError, match="would be ignored"):
            spr.read_materials(table)
    assert spr.read_materials(table, columns={heading: None} if is_rejected else None)["Ours"].fracture_strain == 0.8


@pytest.mark.parametrize("heading", ["No. of layers", "Plies", "Anzahl Bleche"])
def test_read_joints_checks_sheet_count(heading):
    assert "sheet_count is 3, but the row gives 2 sheets" in read_with_column(heading, "3").error


@pytest.mark.parametrize("line", ["Rivet:,C5.3x6.0H4", "Head height = 0.2", "Project,X,Adhesive,yes"])
def test_read_joints_rejects_recipe_above_header_unless_commented(line):
    with pytest.raises(spr.InputError, match=r"line 1 gives \w+ above the header"):
        spr.read_joints(spr.Upload("t", f"{line}\n\n{HEADER}\n{ROW}".encode()))
    assert spr.read_joints(spr.Upload("t", f"# {line}\n\n{HEADER}\n{ROW}".encode()))[0].joint == build_joint()


@pytest.mark.parametrize("cell", ["500-600", "≥560", "min. 560", "560±20 MPa"])
def test_read_materials_rejects_unknown_property_given_as_range(cell):
    table = f"name,modulus_gpa,poisson,uts_mpa,Streckgrenze\nA,210,0.3,800,{cell}"
    with pytest.raises(spr.InputError, match="would be ignored"):
        spr.read_materials(spr.Upload("t", table.encode()))
