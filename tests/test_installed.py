"""The wheel in fresh virtual environments, used from another directory as the README describes."""

import importlib.metadata
import json
import os
import re
import shlex
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from PIL import Image
from runtime.helpers import JOINT, ROOT
from runtime.lab.plant import UNCALIBRATED, simulate_lab_rows, write_rows

import spr_runtime as spr

pytestmark = pytest.mark.slow

README = (ROOT / "README.md").read_text(encoding="utf-8")
ENV = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}  # which could name the sources
MAX_CORE_MB = 220
CORE_SCRIPT = """
import json, sys
import spr_runtime as spr

joint = spr.Joint(spr.Sheet("SPFC590DP", 1.2), spr.Sheet("Al5754", 2.0))
limits = spr.Limits(min_interlock_mm=0.2)
output = {}
for model in ("scalar", "image"):
    result = spr.Predictor(model).predict(joint)
    section = result.section
    output[model] = [spr.measure(section).geometry.interlock_mm, int(section.mask.max()), limits.check(result).verdict]
output["calibrated"] = spr.Predictor(calibration=sys.argv[1]).predict(joint).geometry.interlock_mm
judgement = spr.Monitor(sys.argv[2], limits).judge(spr.SetJoint(**json.loads(sys.argv[3])))
output["monitor"] = judgement.record()["geometry"]
print(json.dumps(output))
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", directory, ROOT], check=True)
    return next(directory.glob("*.whl"))


def install_packages(directory, *requirements):
    """Create a virtual environment without pip, install into it, and return its scripts directory."""
    venv.create(directory, symlinks=sys.platform != "win32")
    scripts = directory / ("Scripts" if sys.platform == "win32" else "bin")
    run_pip(scripts, "install", "-q", *requirements)
    return scripts


def run_pip(scripts, *arguments):
    command = [sys.executable, "-m", "pip", "--python", scripts / "python", *arguments]
    return subprocess.run(command, env=ENV, stdout=subprocess.PIPE, text=True, check=True).stdout


def list_packages(scripts):
    return {package["name"].lower() for package in json.loads(run_pip(scripts, "list", "--format=json"))}


@pytest.fixture(scope="module")
def core_scripts(wheel, tmp_path_factory):
    return install_packages(tmp_path_factory.mktemp("core"), wheel, "onnxruntime")


@pytest.fixture(scope="module")
def scripts(wheel, tmp_path_factory):
    return install_packages(tmp_path_factory.mktemp("cpu"), f"{wheel}[cpu]")


def run_program(scripts, directory, program, *arguments):
    return subprocess.run(
        [scripts / program, *arguments], cwd=directory, env=ENV, capture_output=True, text=True, check=True
    ).stdout


def test_core_requires_three_libraries(wheel):
    (distribution,) = importlib.metadata.distributions(path=[str(wheel)])
    required = {re.match(r"\w+", each)[0] for each in distribution.requires if "extra ==" not in each}
    assert required == {"contourpy", "numpy", "pydantic"}
    assert not [each for each in distribution.requires if each.startswith("spr")]  # which an index would resolve


def test_core_installation_is_small(core_scripts):
    assert not list_packages(core_scripts) & {"typer", "rich", "pillow", "jinja2", "openpyxl", "ezdxf"}
    files = [path for path in core_scripts.parent.rglob("*") if path.is_file() and not path.is_symlink()]
    assert sum(path.stat().st_size for path in files) < MAX_CORE_MB * 1e6


def test_core_predicts_measures_calibrates_and_monitors(core_scripts, tmp_path):
    calibration, reference = tmp_path / "site.json", tmp_path / "line.json"
    spr.calibrate(write_rows(tmp_path / "measured.csv", simulate_lab_rows()), UNCALIBRATED).save(calibration)
    good = ROOT / "examples" / "line" / "simulated_good.csv"
    spr.teach(good, good.with_name("joints.csv")).save(reference)
    set_joint = next(iter(spr.read_set_joints(good))).joint
    readings = json.dumps(set_joint.as_dict())

    output = json.loads(
        run_program(core_scripts, tmp_path, "python", "-c", CORE_SCRIPT, calibration, reference, readings)
    )
    for model in ("scalar", "image"):
        assert output[model] == [pytest.approx(spr.Predictor(model).predict(JOINT).geometry.interlock_mm), 3, "OK"]
    calibrated = spr.Predictor(calibration=calibration).predict(JOINT)
    assert output["calibrated"] == pytest.approx(calibrated.geometry.interlock_mm)
    judgement = spr.Monitor(reference, spr.Limits(min_interlock_mm=0.2)).judge(set_joint)
    assert output["monitor"] == pytest.approx(judgement.record()["geometry"])


def test_core_names_the_extra_for_every_other_public_name(core_scripts, tmp_path):
    code = """
import spr_runtime as spr
from spr_runtime.recipe.dxf import read_dxf
calls = {name: lambda name=name: getattr(spr, name) for name in spr.__all__}
calls |= {"teach": lambda: spr.teach("good.csv", "joints.csv"), "read_dxf": lambda: read_dxf("die.dxf")}
for name, call in calls.items():
    try:
        call()
    except spr.SprError as error:
        assert isinstance(error, ImportError) and 'pip install ".[tools]"' in str(error), error
        print(name)
"""
    unavailable = set(run_program(core_scripts, tmp_path, "python", "-c", code).split())
    assert unavailable >= {"read_joints", "read_section", "save_picture", "select", "calibrate", "teach", "read_dxf"}
    assert not unavailable & {"Predictor", "Result", "Section", "measure", "Limits", "Monitor", "SetJoint"}


@pytest.mark.parametrize(("command", "extra"), [("spr", "tools"), ("spr-train", "train")])
def test_command_in_core_installation_names_its_extra(core_scripts, tmp_path, command, extra):
    with pytest.raises(subprocess.CalledProcessError) as failure:
        run_program(core_scripts, tmp_path, command, "--help")
    assert failure.value.stderr.startswith("error:")
    assert f"{extra}]" in failure.value.stderr


def test_cpu_extra_installs_no_training_library(scripts):
    installed = list_packages(scripts)
    assert "onnxruntime" in installed
    assert not installed & {"torch", "numba", "scipy", "onnx", "shapely"}


@pytest.mark.parametrize("model", ["scalar", "image"])
def test_readme_command_predicts_and_draws(scripts, tmp_path, model):
    command = shlex.split(re.search(r"spr predict --top .*", README)[0])
    stdout = run_program(scripts, tmp_path, *command, "--model", model)
    result = spr.Predictor(model).predict(JOINT)
    assert float(re.search(r"interlock +(\S+) mm", stdout)[1]) == pytest.approx(result.geometry.interlock_mm, abs=2e-3)
    assert float(re.search(r"peak force +(\S+) kN", stdout)[1]) == pytest.approx(result.peak_force_kn, abs=0.1)
    assert Image.open(tmp_path / "joint.png").width == 1200


def test_readme_python_runs(scripts, tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    interlock_mm = re.match(r"(\S+) \(0\.\d+, 0\.\d+\) \(\)", run_program(scripts, tmp_path, "python", "-c", code))[1]
    assert float(interlock_mm) == pytest.approx(spr.Predictor().predict(JOINT).geometry.interlock_mm, abs=2e-3)


def test_doctor_checks_both_graphs_of_both_models(scripts, tmp_path):
    findings = json.loads(run_program(scripts, tmp_path, "spr", "doctor", "--json"))["findings"]
    checked = [finding["subject"] for finding in findings if "in measures.onnx too" in finding["detail"]]
    assert checked == ["scalar on cpu", "image on cpu"]


def test_report_needs_nothing_outside_the_wheel(scripts, tmp_path):
    (tmp_path / "joints.csv").write_text("top_material,top_mm,bottom_material,bottom_mm\nDP600,1.2,Al5754,2\n")
    run_program(scripts, tmp_path, "spr", "predict", "joints.csv", "--report", "report.html")
    assert "<svg" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_training_without_its_extra_names_it(scripts, tmp_path):
    with pytest.raises(subprocess.CalledProcessError) as failure:
        run_program(scripts, tmp_path, "spr-train", "simulate", "--top", "DP600:1", "--bottom", "Al5754:2")
    assert "train]" in failure.value.stderr
    assert "Traceback" not in failure.value.stderr


def test_pyinstaller_hook_collects_every_file_of_both_models(scripts, tmp_path):
    run_pip(scripts, "install", "-q", "pyinstaller")
    code = (
        "import json, runpy, spr_runtime.freezing as freezing; "
        "print(json.dumps(runpy.run_path(freezing.get_hook_directories()[0] + '/hook-spr_runtime.py')['datas']))"
    )
    sources = {
        target: Path(source) for source, target in json.loads(run_program(scripts, tmp_path, "python", "-c", code))
    }
    for model in ("scalar", "image"):
        directory = sources[f"spr_runtime/models/{model}"]
        assert directory.is_relative_to(scripts.parent)
        assert {file.name for file in directory.iterdir()} == {"card.json", "model.onnx", "measures.onnx"}
