import json
import pickle

import pytest
from runtime.helpers import run_python
from runtime.monitoring.simulated import GOOD_ROWS, GOOD_TABLE, RECIPES, get_example_monitor

import spr_runtime as spr

CORE_SCRIPT = """
import json, pickle, sys
from pathlib import Path
import spr_runtime as spr
joints, recipes = pickle.loads(Path(sys.argv[1]).read_bytes())
predictor = spr.Predictor(device="cpu")
monitor = spr.Monitor(spr.teach(joints, recipes, predictor), spr.Limits(min_interlock_mm=0.1), predictor)
monitor.replay(monitor.judge(joints[0]).to_json()).drawn()
print(json.dumps(list(sys.modules)))
"""


@pytest.mark.slow
def test_teach_reads_upload(predictor):
    reference = spr.teach(spr.Upload("good.csv", GOOD_TABLE.read_bytes()), RECIPES, predictor)
    assert reference.source == "good.csv" and reference.recipes == get_example_monitor(predictor).reference.recipes


@pytest.mark.parametrize(
    ("good", "recipes", "code"),
    [
        (5, RECIPES, "invalid_set_joints_argument"),
        (("rail", 4.5), RECIPES, "invalid_set_joints_argument"),
        ([], {"rail": "text"}, "invalid_recipes_argument"),
        ([], RECIPES, "no_recipe_taught"),
    ],
)
def test_teach_rejects_invalid_argument(predictor, good, recipes, code):
    with pytest.raises(spr.InputError) as raised:
        spr.teach(good, recipes, predictor)
    assert raised.value.reason.code == code


@pytest.mark.slow
def test_teach_and_monitor_import_only_core_for_objects(tmp_path):
    (tmp_path / "arguments.pickle").write_bytes(pickle.dumps((tuple(row.joint for row in GOOD_ROWS), RECIPES)))
    modules = set(json.loads(run_python("-c", CORE_SCRIPT, tmp_path / "arguments.pickle")))
    assert "spr_runtime.monitoring.monitor" in modules
    assert not modules & {f"spr_runtime.{name}" for name in ("tables", "text", "output", "section_io")}
    assert not modules & {"typer", "rich", "PIL", "jinja2", "openpyxl", "charset_normalizer", "ezdxf"}
