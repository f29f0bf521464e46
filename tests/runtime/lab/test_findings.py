"""Reading a lab's results, defects and remarks."""

import re

import pytest
from runtime.helpers import ROOT
from runtime.lab.plant import FIRST_STACK, write_rows

import spr_runtime as spr
from spr_runtime.lab.results import DEFECT_VALUES, REJECTED, RESULT_VALUES, LabResultReader


def read_failures(directory, cells, results=None, columns=None):
    [row] = spr.read_joints(write_rows(directory / "lab.csv", [FIRST_STACK | cells]), columns=columns, measured=True)
    reader = LabResultReader(row.header, results)
    reader.require_result(row)
    return reader.read_failures(row)


def read_error(directory, cells, results=None):
    with pytest.raises(spr.InputError) as raised:
        read_failures(directory, cells, results)
    return raised.value.reason


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"Result": "ok"}, []),
        ({"Result": ""}, []),
        ({"Result": "N/A"}, []),
        ({"Ergebnis": "i. O."}, []),
        ({"Ergebnis": "niO"}, [REJECTED]),
        ({"Bewertung": "nicht in Ordnung"}, [REJECTED]),
        ({"Status": "Fail"}, [REJECTED]),
        ({"Pass/Fail": "NG"}, [REJECTED]),
        ({"Sample status": "NO-GO"}, [REJECTED]),
        ({"Result": "OK", "Operator": "NOK"}, [REJECTED]),
        ({"Operator": "Ng"}, []),
        ({"defects": "not_pierced buckled"}, ["not_pierced", "buckled"]),
        ({"Defect": "Crack, no interlock; crack"}, ["crack", "no_interlock"]),
        ({"Defect": "none"}, []),
        ({"Defect": "0"}, []),
        ({"Result": "NOK", "Defects": "breakthrough"}, ["breakthrough"]),
        ({"Result": "OK", "Defects": "crack"}, ["crack"]),
        ({"Result": "OK", "Remarks": "zero cracks"}, []),
        ({"Result": "NOK", "Remarks": "button split"}, [REJECTED]),
        ({"Defects": "crack", "Remarks": "button split"}, ["crack"]),
        ({"Remarks": "-"}, []),
        ({"Specimen label": "crack trial 2"}, []),
        ({"Verdict": "OK", "Reasons": "", "Remarks": "zero cracks"}, []),
        ({"Verdict": "NOK", "Reasons": "button cracked"}, [REJECTED]),
        ({"verdict": "NOT_OK", "reasons": "interlock_mm 0.1 is past the minimum 0.2"}, []),
    ],
)
def test_fixed_values_are_read(tmp_path, cells, expected):
    assert read_failures(tmp_path, cells) == expected


@pytest.mark.parametrize(
    ("heading", "value", "code"),
    [
        ("Result", "defective", "invalid_result"),
        ("Result", "KO", "invalid_result"),
        ("Result", "OK, hairline crack", "invalid_result"),
        ("Result", "OK?", "invalid_result"),
        ("Result", "NOK button crack", "invalid_result"),
        ("Evaluation", "defective", "invalid_result"),
        ("Résultat", "KO", "invalid_result"),
        ("判定", "不合格", "invalid_result"),
        ("OK?", "no", "invalid_result"),
        ("Defects", "slug missing", "invalid_defect"),
        ("Defects", "no crack", "invalid_defect"),
        ("n.i.O.", "x", "invalid_defect"),
        ("Remarks", "button split", "remark_without_result"),
        ("Remarks", "zero cracks", "remark_without_result"),
        ("Description", "button split", "remark_without_result"),
        ("Final decision", "rework", "remark_without_result"),
        ("Lab comment", "OK", "remark_without_result"),
        ("Specimen condition", "button cracked", "remark_without_result"),
        ("Number of cracks", "3", "remark_without_result"),
        ("Crack free", "no", "remark_without_result"),
        ("Breakthrough", "x", "remark_without_result"),
    ],
)
def test_other_text_raises_until_column_is_passed_through(tmp_path, heading, value, code):
    reason = read_error(tmp_path, {heading: value})
    assert (reason.code, reason.values["heading"], reason.values["value"]) == (code, heading, value)
    assert read_failures(tmp_path, {heading: value}, columns={heading: None}) == []


@pytest.mark.parametrize("cells", [{"Result": ""}, {"Defects": "none"}, {"verdict": "OK", "reasons": ""}])
def test_only_lab_result_resolves_remark(tmp_path, cells):
    assert read_error(tmp_path, cells | {"Remarks": "button split"}).code == "remark_without_result"


@pytest.mark.parametrize(("value", "expected"), [("k.o.", [REJECTED]), ("Bon", []), ("-1", [REJECTED]), ("1", [])])
def test_result_values_can_be_extended(tmp_path, value, expected):
    results = {"KO": "NOK", "bon": "ok", "1": "OK", "-1": "NOK"}
    assert read_failures(tmp_path, {"Result": value, "Remarks": "button split"}, results) == expected


@pytest.mark.parametrize("results", [{"KO": "bad"}, {"KO": None}, {"": "OK"}, {1: "OK"}, ["KO"]])
def test_invalid_result_mapping_raises(tmp_path, results):
    assert read_error(tmp_path, {"Result": "OK"}, results).code == "invalid_result_mapping"


def test_documented_value_cannot_be_inverted(tmp_path):
    assert read_error(tmp_path, {"Result": "OK"}, {"nok": "OK"}).code == "conflicting_result_mapping"


def test_documentation_lists_every_value():
    documented = set(re.findall("`([^`\n]+)`", (ROOT / "docs" / "calibration.md").read_text(encoding="utf-8")))
    assert {*RESULT_VALUES["OK"], *RESULT_VALUES["NOK"], *DEFECT_VALUES} <= documented
