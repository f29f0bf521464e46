"""Property tests: any file gives either the correct result or an `InputError`."""

import csv
import io

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spr_runtime as spr
from spr_runtime.selection.candidates import read_tooling
from spr_runtime.tables.reader import read_table
from spr_runtime.tables.writer import write_table

pytestmark = pytest.mark.slow
fast_settings = settings(max_examples=40, derandomize=True, deadline=None, database=None)

COLUMNS = ["id", "top_material", "top_mm", "bottom_material", "bottom_mm", "head_height_mm", "note"]
names = st.sampled_from(sorted(spr.MATERIALS))
thicknesses = st.integers(20, 800).map(lambda hundredths: hundredths / 100)
texts = st.text(st.characters(exclude_categories=("Cs", "Cc"), include_characters='\n",;=@'), max_size=12)
recipes = st.tuples(names, thicknesses, names, thicknesses, st.sampled_from([-0.25, 0.0, 0.3]), texts)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@fast_settings
@given(
    st.lists(recipes, min_size=1, max_size=4),
    st.permutations(range(len(COLUMNS))),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
    st.sampled_from([str.upper, str.title, lambda name: name.replace("_", " ")]),
    st.sampled_from([[], [["Stacks; rev. 2"], []]]),
)
def test_read_joints_reads_any_csv_dialect(directory, rows, order, delimiter, decimal_mark, spelling, title):
    lines = [list(map(spelling, COLUMNS))]
    lines += [
        ["A", *(cell if isinstance(cell, str) else str(cell).replace(".", decimal_mark) for cell in row)]
        for row in rows
    ]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(title + [[line[index] for index in order] for line in lines])
    (directory / "t.csv").write_bytes(text.getvalue().encode())
    expected = [spr.Joint(spr.Sheet(*row[:2]), spr.Sheet(*row[2:4]), head_height_mm=row[4]) for row in rows]
    assert [row.joint for row in spr.read_joints(directory / "t.csv")] == expected


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("read", [spr.read_joints, spr.read_materials, read_tooling])
@fast_settings
@given(st.floats(0, 1), st.integers(0, 9), st.binary(max_size=6))
def test_readers_read_or_reject_corrupt_file(directory, suffix, read, fraction, deleted_count, inserted):
    path, intact = directory / f"damaged{suffix}", directory / f"intact{suffix}"
    if not intact.exists():
        header = [*COLUMNS[1:5], "rivet", "die", "name", "modulus_gpa", "poisson", "uts_mpa"]
        write_table(intact, [header, *([["DP600", 1, "Al5754", 2, "5.3x5H4", "9x2", "X", 70, 0.3, 200]])])
    content = intact.read_bytes()
    index = int(fraction * len(content))
    path.write_bytes(content[:index] + inserted + content[index + deleted_count :])
    try:
        result = read(path)
    except spr.InputError as error:
        assert str(error).startswith(path.name)
    else:
        assert result
        assert read is not spr.read_joints or all(bool(row.joint) != bool(row.error) for row in result)


@fast_settings
@given(st.sampled_from(["=", "+A", "-A", "@", "A"]), texts)
def test_write_table_preserves_formula_like_text(directory, start, rest):
    text = start + rest
    for name in ("w.csv", "w.xlsx"):
        write_table(directory / name, [["id", "value"], [text, -0.5]])
        (row,) = read_table(directory / name, ["id", "value"])
        assert (row.cell("id"), row.number("value")) == (text, -0.5)
    assert [cell.data_type for cell in openpyxl.load_workbook(directory / "w.xlsx").active[2]] == ["s", "n"]
    with (directory / "w.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file))[1] == [text if start == "A" else f"'{text}", "-0.5"]
