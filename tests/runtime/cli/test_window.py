import pytest
from PIL import Image

STACK = "--top DP600:1.2 --bottom Al5754:2.0 --min-interlock 0.3 --min-thickness 0.3"


@pytest.mark.slow
def test_window_cells_have_verdict_of_predict(command):
    result = command(f"window {STACK} --x rivet_length=4:6:1 --y die_depth=1.4:2.2:0.4 --json --picture w.png")
    cells = result.json["cells"]
    assert (result.status, len(cells)) == (0, 9) and 0 < result.json["ok_cells"] < 9
    for cell in cells:
        predicted = command(f"predict {STACK} --rivet {cell['rivet']} --die {cell['die']} --json").json
        assert cell["verdict"] == predicted["verdict"]
    with Image.open("w.png") as picture:
        assert picture.format == "PNG"


def test_window_text_shows_grid_and_basis(command):
    out = command(f"window {STACK} --x head_height --y rivet_hardness --tolerance 0").out
    assert all(part in out for part in ("rivet_hardness_hv", "  OK", "nominal thicknesses only", "not a measurement"))


def test_window_requires_limits(command):
    assert "--min-interlock" in command("window --top DP600:1.2 --bottom Al5754:2.0").err


def test_window_rejects_stack_out_of_range(command):
    result = command("window --top DP600:7 --bottom Al5754:2.0 --min-interlock 0.2")
    assert result.status == 2 and "top_thickness_mm is 7" in result.err and "spr-train simulate" in result.err
