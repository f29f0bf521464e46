import pytest

STACK = "--top DP800:1.3 --bottom Al5182-O:1.4"
LIMITS = "--min-interlock 0.2 --min-thickness 0.15"


@pytest.mark.slow
def test_design_is_ok_by_name_from_drawing_and_from_plan(command, tmp_path):
    design = command(f"optimize {STACK} {LIMITS} --rivet C5.3x5.5H5 --json --dxf die.dxf --out plan.csv").json
    named = command(f"predict {STACK} {LIMITS} --json --rivet", design["rivet"], "--die", design["die"]).json
    (tmp_path / "dies.csv").write_text("name,outline\ndesigned,die.dxf\n")
    drawn = command(f"predict {STACK} {LIMITS} --json --dies dies.csv --die designed --rivet C5.3x5.5H5").json
    (planned,) = command(f"predict plan.csv {LIMITS} --json").json["joints"]
    assert design["rivet"] == "C5.3x5.5H5" and named["verdict"] == drawn["verdict"] == planned["verdict"] == "OK"
    assert planned["geometry"] == named["geometry"] == design["stacks"][0]["geometry"]
    assert drawn["geometry"]["interlock_mm"] == pytest.approx(named["geometry"]["interlock_mm"], abs=0.01)


@pytest.mark.slow
def test_no_file_is_written_without_passing_design(command, tmp_path):
    result = command(f"optimize --top Al5754:2 --bottom 22MnB5:1.2 {LIMITS} --rivet C5.3x5.0H6 --dxf die.dxf")
    assert result.status == 1 and "No design" in result.out and "reverse the stack" in result.out
    assert not (tmp_path / "die.dxf").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (STACK, "--min-interlock"),
        (f"{STACK} {LIMITS} --die 9x1.8", "designs the die"),
        (f"{STACK} {LIMITS} --dxf die.step", "must end in .dxf"),
    ],
)
def test_optimize_rejects_invalid_options(command, arguments, cause):
    result = command(f"optimize {arguments}")
    assert result.status == 2 and cause in result.err
