import pytest

import spr_runtime as spr
from spr_runtime.text_values import parse_number_series


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[1.5, 2, -3]", [1.5, 2, -3]),
        ("1,5, 2,5", [1.5, 2.5]),
        ("1;2;", [1, 2]),
        ("10,20,30", [10, 20, 30]),
        ("1,5\n2\t3", [1.5, 2, 3]),
        ("\N{MINUS SIGN}1\N{NO-BREAK SPACE}2", [-1, 2]),
        ("-", []),
    ],
)
def test_parse_number_series_accepts_common_separators(text, expected):
    assert parse_number_series(text).tolist() == expected


def test_parse_number_series_rejects_missing_value():
    with pytest.raises(spr.InputError, match="value 2"):
        parse_number_series("1;;3")
