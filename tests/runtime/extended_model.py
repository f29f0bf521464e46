"""A test double: the stored model `scalar-2`, with direct outputs and intervals for the button and the strength.

The new outputs are closed forms, so no test of them depends on a shipped model.
"""

import hashlib
import tarfile

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from runtime.helpers import ROOT, read_card, write_card

from spr_runtime.quantities import BUTTON_MEASURES, TENSION_STRENGTH, FailureMode

NEW_NAMES = (*BUTTON_MEASURES, TENSION_STRENGTH)
HALF_WIDTHS = (0.15, 0.08, 0.3)
GRIP_RADIUS_MM = 11.0


def extract_release_model(directory):
    """Return the directory of `scalar-2`, which has neither a strength nor intervals for the button."""
    with tarfile.open(ROOT / "tests" / "stored" / "scalar-and-checkpoint-2.tar.xz") as file:
        file.extractall(directory, filter="data")
    return directory / "scalar-2"


def build_extended_model(directory):
    model_directory = extract_release_model(directory)
    card = read_card(model_directory)
    weights = _build_weights(card)
    for file_name, key in (("model.onnx", "sha256"), ("measures.onnx", "measures_sha256")):
        path = model_directory / file_name
        model = onnx.load(path)
        _append_outputs(model.graph, weights)
        path.write_bytes(model.SerializeToString())
        card[key] = hashlib.sha256(path.read_bytes()).hexdigest()
    for case in card["cases"]:
        case["measures"] += (np.array(case["condition"] + case["measures"]) @ weights).tolist()
        case["half_width"] += HALF_WIDTHS
    card["measures"] += NEW_NAMES
    card["intervals"] += NEW_NAMES
    write_card(model_directory, card | {"failure_modes": list(FailureMode), "grip_radius_mm": GRIP_RADIUS_MM})
    return model_directory


def _build_weights(card):
    """Return the linear map from the inputs and the measures to NEW_NAMES, shape (inputs + measures, 3)."""
    names = [*card["inputs"], *(f"measured {name}" for name in card["measures"])]
    columns = (
        {"die_diameter_mm": 1.0},
        {"die_depth_mm": 1.0},
        {"bottom_thickness_mm": 1.0, "bottom_uts_mpa": 0.004, "measured interlock_mm": 2.0},
    )
    return np.array([[column.get(name, 0.0) for column in columns] for name in names], np.float32)


def _append_outputs(graph, weights):
    extended = ("measures", "half_width", "calibrated_half_width")
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [f"old_{name}" if name in extended else name for name in names]
    constants = {
        "new_weights": weights,
        "zero_weights": 0 * weights,
        "new_widths": HALF_WIDTHS,
        "mode_probabilities": (1, 0, 0),
    }
    graph.initializer.extend(numpy_helper.from_array(np.float32(value), name) for name, value in constants.items())
    graph.node.extend(
        [
            helper.make_node("Concat", ["condition", "old_measures"], ["regressors"], axis=1),
            helper.make_node("MatMul", ["regressors", "new_weights"], ["new_measures"]),
            helper.make_node("MatMul", ["regressors", "zero_weights"], ["new_zeros"]),
            helper.make_node("Add", ["new_zeros", "new_widths"], ["new_half_width"]),
            helper.make_node("Add", ["new_zeros", "new_widths"], ["new_calibrated_half_width"]),
            helper.make_node("Add", ["new_zeros", "mode_probabilities"], ["failure_mode"]),
            *(helper.make_node("Concat", [f"old_{name}", f"new_{name}"], [name], axis=1) for name in extended),
        ]
    )
    for output in graph.output:
        if output.name in extended:
            output.type.tensor_type.shape.dim[1].dim_value += len(NEW_NAMES)
    graph.output.append(helper.make_tensor_value_info("failure_mode", TensorProto.FLOAT, ["batch", len(FailureMode)]))
