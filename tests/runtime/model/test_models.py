"""The shipped files, and the rejection of any model that does not match its card."""

import copy
import random
import re

import pytest
from runtime.helpers import JOINT, read_card, replace_network, write_card

import spr_runtime as spr
from spr_runtime.model import network
from spr_runtime.model.card import Card
from spr_runtime.model.loader import MEASURES_FILE, MODEL_FILE, read_model

ODD_VALUES = [None, True, -1, 0, 3, 1e308, 10**400, float("nan"), "", "x", [], [1], {}, {"a": 1}]


def get_load_error(model):
    with pytest.raises(spr.ModelError) as caught:
        spr.Predictor(model, device="cpu")
    assert str(model) in str(caught.value)
    return str(caught.value)


def test_shipped_models_reproduce_stored_cases(each_predictor):
    assert max(map(each_predictor.check_case, each_predictor.card.cases)) < network.CASE_TOLERANCE / 4


@pytest.mark.slow
@pytest.mark.parametrize("file", [MODEL_FILE, MEASURES_FILE])
def test_shipped_files_are_portable(each_predictor, file):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("torch")
    from spr_train.export.onnx_file import FOLDED_KEY, OPERATORS

    card = each_predictor.card
    content = (each_predictor.directory / file).read_bytes()
    model = onnx.load_from_string(content)
    graph = model.graph
    draws = file == MODEL_FILE
    inputs = ["condition", "noise"] + ["picture"] * (draws and card.kind == "image")
    direct = ["half_width", "risk", "measures", "calibrated_half_width"]
    outputs = ["logits", "probabilities", *direct, "force_curve"] if draws else direct
    assert (model.ir_version, [(opset.domain, opset.version) for opset in model.opset_import]) == (8, [("", 18)])
    assert {node.op_type for node in graph.node} <= OPERATORS
    assert ([value.name for value in graph.input], [value.name for value in graph.output]) == (inputs, outputs)
    assert all(value.type.tensor_type.shape.dim[0].dim_param for value in (*graph.input, *graph.output))
    assert {tensor.data_type for tensor in graph.initializer} <= {onnx.TensorProto.FLOAT, onnx.TensorProto.INT64}
    assert not any(tensor.external_data for tensor in graph.initializer)
    assert not any(item.metadata_props for item in (graph, *graph.node, *graph.value_info, *graph.initializer))
    assert [entry.key for entry in model.metadata_props] == [FOLDED_KEY] * draws
    assert not re.search(rb"site-packages|[/\\]\w{3,}\.py", content + card.to_json().encode())


def test_model_loads_from_directory_or_file_path(model_directory, predictor):
    for path in (model_directory, str(model_directory / "model.onnx"), model_directory / "card.json"):
        assert spr.Predictor(path, device="cpu").predict(JOINT) == predictor.predict(JOINT)


@pytest.mark.parametrize("model", ["nothing", "x" * 5000, "a\0b", None, 3, __file__], ids=range(6))
def test_invalid_model_argument_raises(model):
    with pytest.raises(spr.ModelError, match="model"):
        spr.Predictor(model)


def test_corrupt_or_truncated_graph_raises(model_directory):
    path, rng = model_directory / "model.onnx", random.Random(0)
    original = path.read_bytes()
    flipped = [bytearray(original) for _ in range(8)]
    for content in flipped:
        content[rng.randrange(len(original))] ^= 1 << rng.randrange(8)
    for content in (*flipped, original[:-1], original[: len(original) // 2], b"", original + b"\0"):
        path.write_bytes(content)
        assert "damaged, cut short or another model" in get_load_error(model_directory)


def test_hashed_bytes_are_the_loaded_bytes(model_directory, predictor, monkeypatch):
    def read_then_corrupt(path):
        read = read_model(path)
        (path / "model.onnx").write_bytes(b"corrupt")
        return read

    monkeypatch.setattr(network, "read_model", read_then_corrupt)
    assert spr.Predictor(model_directory, device="cpu").predict(JOINT) == predictor.predict(JOINT)


@pytest.mark.parametrize("name", ["model.onnx", "card.json"])
def test_missing_file_error_names_it(model_directory, name):
    (model_directory / name).unlink()
    assert name in get_load_error(model_directory)


def test_foreign_graph_with_valid_hash_raises(model_directory, predictor):
    replace_network(model_directory, b"not a network")
    assert "cannot load" in get_load_error(model_directory)
    parser = pytest.importorskip("onnx.parser")
    header = '<ir_version: 8, opset_import: ["" : 18]> foreign '
    other_names = "(float[1] x) => (float[1] y) { y = Relu(x) }"
    card = predictor.card
    noise = f"float[N,{len(card.noise)}]"
    outputs = ", ".join(f"{noise} {name}" for name in card.output_shapes)
    nodes = " ".join(f"{name} = Relu(noise)" for name in card.output_shapes)
    other_shapes = f"(float[N,{len(card.inputs)}] condition, {noise} noise) => ({outputs}) {{ {nodes} }}"
    for graph, cause in ((other_names, "cannot (load|run)"), (other_shapes, "output logits has shape")):
        replace_network(model_directory, parser.parse_model(header + graph).SerializeToString())
        assert re.search(cause, get_load_error(model_directory))


def test_stored_case_mismatch_raises(model_directory):
    card = read_card(model_directory)
    card["cases"][0]["probe"][5] += 1
    write_card(model_directory, card)
    assert "stored case" in get_load_error(model_directory)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 4, "new_field": 1}, "newer format version 4"),
        ({"format_version": 0}, "format version 0"),
        ({"format": "spr-calibration"}, "not a file of the format spr-model"),
        ({"basis": "measurement"}, "basis"),
        ({"inputs": ["top_thickness_mm"]}, "inputs"),
        ({"noise": ["moon_phase"] * 9}, "moon_phase, which this release does not know"),
        ({"ranges": {}}, "no range"),
        ({"kind": "image"}, "picture"),
        ({"grid": {"height": 144, "width": 112, "pixel_mm": -1, "top_mm": 6}}, "no model draws"),
        ({"cases": []}, "cases"),
    ],
)
def test_inconsistent_card_raises(model_directory, changes, cause):
    write_card(model_directory, read_card(model_directory) | changes)
    assert cause in get_load_error(model_directory)


@pytest.mark.slow
def test_corrupt_card_raises_or_loads_unchanged(model_directory, predictor):
    path, rng = model_directory / "card.json", random.Random(1)
    original, error_count = path.read_bytes(), 0
    for _ in range(300):
        offset = rng.randrange(len(original))
        flipped = bytes([original[offset] ^ 1 << rng.randrange(8)])
        path.write_bytes(
            original[:offset] + rng.choice([b"", original[offset + 1 :], flipped + original[offset + 1 :], b"[" * 5000])
        )
        try:
            assert Card.load(path).model_dump() == predictor.card.model_dump()
        except spr.ModelError as error:
            assert str(path) in str(error)
            error_count += 1
    assert error_count > 200


def test_card_loads_with_crlf_and_byte_order_mark(model_directory, predictor):
    (model_directory / "card.json").write_text(predictor.card.to_json(), encoding="utf-8-sig", newline="\r\n")
    assert Card.load(model_directory / "card.json").model_dump() == predictor.card.model_dump()


@pytest.mark.slow
def test_fuzzed_card_loads_or_raises_model_error(model_directory):
    original, rng, error_count = read_card(model_directory), random.Random(2), 0
    original["cases"] = original["cases"][:1]
    for _ in range(150):
        value = card = copy.deepcopy(original)
        while isinstance(value, dict | list) and (value is card or rng.random() < 0.8):
            parent, key = value, rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
            value = parent[key]
        parent[key] = rng.choice(ODD_VALUES)
        if rng.random() < 0.2:
            del parent[key]
        write_card(model_directory, card)
        try:
            assert spr.Predictor(model_directory, device="cpu").card.sha256 == original["sha256"]
        except spr.ModelError as error:
            assert str(model_directory) in str(error)
            error_count += 1
    assert error_count > 75
