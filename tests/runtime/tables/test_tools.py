from pathlib import Path

import ezdxf
import pytest

import spr_runtime as spr
from spr_runtime.recipe.profiles import build_rivet_outline
from spr_runtime.tables.points import read_points
from spr_runtime.tables.writer import write_table

EXAMPLES = Path(__file__).parents[3] / "examples"
CAVITY = ((0, -1.5), (4.25, -1.5), (4.5, 0), (8, 0))
RIVET = ((0, 3.8), (1.6, 3.6), (1.6, 1), (2.4, 0), (2.65, 0), (2.65, 3.9), (3.9, 4.7), (3.9, 5), (0, 5))


def create_upload(text):
    return spr.Upload("t.csv", text.encode())


def test_read_joints_resolves_part_numbers():
    rivets = spr.read_rivets(
        create_upload("Part no.;Rivet length;Shank Ø [mm];Hardness;Bore\nK50742A;7;5,3;480 HV;3,1")
    )
    dies = spr.read_dies(create_upload("Die,Diameter,Depth (mm),Pip height,Wall angle [°]\nDZ 090 2000,9,2,,10°"))
    (row,) = spr.read_joints(Path(__file__).parent / "data" / "part_numbers.csv", rivets=rivets, dies=dies)
    assert row.joint.rivet == spr.Rivet(length_mm=7, bore_mm=3.1, name="K50742A")
    assert row.joint.die == spr.Die(9, 2, wall_deg=10, name="DZ 090 2000")


@pytest.mark.parametrize("name", ["R\N{EN DASH}50", "\N{FULLWIDTH LATIN CAPITAL LETTER R}-50"])
def test_catalogue_finds_part_number_with_typographic_characters(name):
    rivets = spr.read_rivets(create_upload(f"name,length_mm,diameter_mm,hardness\n{name},6,5.3,H4"))
    assert spr.Catalogue(rivets=rivets).get_rivet(name).name == name


def test_example_tables_are_readable():
    assert spr.read_rivets(EXAMPLES / "rivets.csv")["R-5555-6"].style == "HD"
    assert spr.read_dies(EXAMPLES / "dies.csv")["D-1118-B"].wall_deg == 35
    assert spr.read_materials(EXAMPLES / "materials.csv")["Our-DP600"].fracture_strain == 0.9


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (spr.read_rivets, "name,length_mm,hardness\nC5.3x6H4,6,H4", "line 2: give diameter_mm, or an outline"),
        (spr.read_rivets, "name,length_mm,diameter_mm\nA,6,5.3", "no column hardness"),
        (spr.read_rivets, "name,length_mm,diameter_mm,hardness\nA,6,5.3,500", "hardness must be one of H0"),
        (spr.read_rivets, "name,length_mm,diameter_mm,hardness,Bohrung\nA,6,5.3,H4,3", "'Bohrung' would be ignored"),
        (spr.read_dies, "name,diameter_mm,depth_mm\nA,9,", "line 2: give depth_mm"),
        (spr.read_dies, "name,diameter_mm,depth_mm\nA 1,9,2\na1,9,1", "line 3: the die 'a1' is also on line 2"),
        (spr.read_dies, "name,diameter_mm,depth_mm,Shape\nA,9,2,cone", "'Shape' would be ignored"),
        (spr.read_dies, "name,outline\nA,a.csv", "an uploaded table cannot"),
    ],
)
def test_tool_readers_reject_incomplete_or_ambiguous_tool(read, text, message):
    with pytest.raises(spr.InputError, match=message):
        read(create_upload(text))


@pytest.mark.parametrize(
    "text",
    [
        "r,z\n0,-1.5\n4.25,0",
        "Die 7\nPoint;Y [mm];X [mm]\n1;-1,5;0\n2;0;4,25",
        "x,y,z\n0,-1.5,0\n4.25,0,0",
        "x,y,z\n0,0,-1.5\n4.25,0,0",
        "# from the drawing\n0,-1.5\n4.25,0",
        "0;-1,5\n4,25;0",
        "0\t-1.5\n4.25\t0\n",
    ],
)
def test_read_points_reads_csv_variants(text):
    assert read_points(create_upload(text)) == ((0, -1.5), (4.25, 0))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("r (in),z (in)\n0,-0.06\n0.17,0", "in mm"),
        ("r,z,fillet\n0,-1.5,0\n4.25,0,0.5", "'fillet' would be ignored"),
        ("0,-1.5\n4,25,0", "line 2: a point is two numbers"),
        ("x,y,z\n0,1,2\n1,2,3", "one column of heights"),
    ],
)
def test_read_points_rejects_ambiguous_table(text, message):
    with pytest.raises(spr.InputError, match=message):
        read_points(create_upload(text))


def test_read_dies_resolves_outline_relative_to_table(tmp_path):
    (tmp_path / "drawings").mkdir()
    write_table(tmp_path / "drawings" / "a.xlsx", CAVITY)
    drawing = ezdxf.new(units=4)
    drawing.modelspace().add_lwpolyline(CAVITY)
    drawing.saveas(tmp_path / "b.dxf")
    (tmp_path / "dies.csv").write_text("name,depth_mm,outline\nA,1.5,drawings\\a.xlsx\nB,,b.dxf")
    dies = spr.read_dies(tmp_path / "dies.csv")
    assert dies == {name: spr.Die(outline=CAVITY, name=name) for name in "AB"}
    assert dies.files == (tmp_path / "drawings" / "a.xlsx", tmp_path / "b.dxf")


def test_read_dies_selects_interpretation_of_inverted_half_by_diameter(tmp_path):
    write_table(tmp_path / "inverted.csv", [(8 - r, -z) for r, z in CAVITY])
    (tmp_path / "dies.csv").write_text("name,diameter_mm,outline\nA,9,inverted.csv\nB,,inverted.csv")
    dies = spr.read_dies(tmp_path / "dies.csv")
    assert dies["A"].outline == CAVITY[:-1]
    assert dies.errors["B"].reason.code == "ambiguous_die_outline"


def test_read_rivets_rejects_size_that_contradicts_outline(tmp_path):
    write_table(tmp_path / "a.csv", [("r", "z"), *RIVET])
    table = tmp_path / "rivets.csv"
    table.write_text("name,hardness,length_mm,outline\nA,H6,5,a.csv")
    assert spr.read_rivets(table)["A"] == spr.Rivet(outline=RIVET, hardness="H6", name="A")
    table.write_text("name,hardness,length_mm,outline\nA,H6,6,a.csv")
    with pytest.raises(spr.InputError, match=r"line 2: length_mm is 6, but 5\.00 in the outline a\.csv"):
        spr.read_rivets(table)


@pytest.mark.parametrize(
    ("heading", "cell"), [("Type", "P"), ("Serie", "HD2"), ("Material", "aluminium"), ("ID", "2.9"), ("Innen", "Ø2.9")]
)
def test_read_rivets_rejects_unknown_property(heading, cell):
    with pytest.raises(spr.InputError, match="would be ignored"):
        spr.read_rivets(create_upload(f"name,length_mm,diameter_mm,hardness,{heading}\nA,6,5.3,H4,{cell}"))


def test_read_dies_rejects_unknown_die_type():
    assert spr.read_dies(create_upload("name,diameter_mm,depth_mm,type\nA,9,1.8,flat"))
    with pytest.raises(spr.InputError, match="would be ignored"):
        spr.read_dies(create_upload("name,diameter_mm,depth_mm,type\nA,9,1.8,cone"))


def test_read_rivets_parses_hardness_with_tolerance():
    assert spr.read_rivets(create_upload("name,Length,Shank Ø,Hardness (HV)\nA,6,5.3,555 ± 30"))["A"].hardness == "H6"


@pytest.mark.parametrize("form", ["{} {}", "{},{},0", "{}mm\t0mm\t{}mm", "  {}   {}   0.0"])
def test_read_points_reads_cad_exports(form):
    assert read_points(create_upload("\n".join(form.format(*point) for point in RIVET))) == RIVET


@pytest.mark.parametrize(("cell", "hardness"), [("H0", "H0"), ("h1", "H1"), ("350 HV", "H1")])
def test_read_rivets_accepts_soft_classes(cell, hardness):
    assert (
        spr.read_rivets(create_upload(f"name,length_mm,diameter_mm,hardness\nA,6,5.3,{cell}"))["A"].hardness == hardness
    )


def test_read_dies_skips_invalid_die_and_reports_it_on_use():
    dies = spr.read_dies(create_upload("name,diameter_mm,depth_mm,pip_mm\nA,9,1.8,0\n10.0x1.2,10,1.2,3\nC,11,2,"))
    assert list(dies) == ["A", "C"]
    assert list(dies.errors) == ["10.0x1.2"]
    (note,) = dies.header.notes
    assert (note.code, note.values["name"]) == ("tool_skipped", "10.0x1.2")
    catalogue = spr.Catalogue(dies=dies)
    assert catalogue.get_die("C").depth_mm == 2
    for find_die in (catalogue.get_die, dies.__getitem__):
        with pytest.raises(spr.InputError, match=r"line 3: .*pip"):
            find_die("10.0x1.2")
    with pytest.raises(KeyError):
        dies["D"]


def test_read_dies_notes_sizes_of_each_outline(tmp_path):
    (tmp_path / "a.csv").write_text("r,z\n0,-1\n2,-1.8\n4.5,-1.8\n5,0")
    (tmp_path / "dies.csv").write_text("name,outline\nA,a.csv\nB,absent.dxf")
    sizes, skipped = spr.read_dies(tmp_path / "dies.csv").header.notes
    assert sizes.text == "A, from a.csv: diameter 10.00 mm, depth 1.80 mm, pip 0.80 mm"
    assert skipped.values["cause"]["code"] == "dxf_not_found"


def test_drawing_without_scale_needs_size_in_row_if_it_may_be_enlarged(tmp_path):
    document = ezdxf.new()
    document.modelspace().add_lwpolyline(2 * build_rivet_outline(spr.Rivet.parse("C3.35x4H4")), close=True)
    document.saveas(tmp_path / "a.dxf")
    (tmp_path / "rivets.csv").write_text(
        "name,hardness,diameter_mm,outline\nA,H4,,a.dxf\nB,H4,6.7,a.dxf\nC,H4,3.35,a.dxf\n"
    )
    rivets = spr.read_rivets(tmp_path / "rivets.csv")
    assert (list(rivets), rivets["B"].length_mm) == (["B"], 8)
    assert [error.reason.code for error in rivets.errors.values()] == ["ambiguous_outline_scale", "outline_mismatch"]


@pytest.mark.parametrize("name", ["AlSi10MnMg-T7 lot 4", "EN AC-43500", "Cast node", "Druckguss", "A380", "ADC12"])
def test_casting_does_not_get_fracture_strain_of_wrought_alloy(name):
    table = f"name,modulus_gpa,poisson,uts_mpa,fracture_strain\n{name},70,0.33,215,"
    assert spr.read_materials(create_upload(f"{table}0.3"))[name].ductility == 0.3
    with pytest.raises(spr.InputError, match="is a casting, so give its fracture_strain"):
        spr.read_materials(create_upload(table))
    assert spr.Material(70, 0.33, 215, name=name).ductility == 0.05


def test_wrought_alloy_is_not_taken_for_casting():
    for name in ("AlSi1MgMn", "AlSi1.2Mg0.4", "AlMg4.5Mn", "AA3003", "AC-170", "AC600", "AlMgSi0.5", "Al6082 lot 380"):
        assert not spr.Material(70, 0.33, 215, name=name).is_casting
