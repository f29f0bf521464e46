"""Rewritten graphs, against the `onnx` package and against onnxruntime on the unchanged file."""

import numpy as np
import pytest
from runtime.helpers import build_varied_joints

from spr_runtime.model.features import encode_inputs
from spr_runtime.model.graph_rewriting import rewrite_graph
from spr_runtime.model.session import Session, import_onnxruntime

onnx = pytest.importorskip("onnx")


def build_shuffle(mode, block_size, last_node="y = Identity(x)"):
    text = f"""<ir_version: 8, opset_import: ["" : 18]>
    shuffle (float[batch,32,3,5] x) => (float[batch,?,?,?] maps, float[?,?,?,?] y) {{
        maps = DepthToSpace<blocksize={block_size}, mode="{mode}">(x)
        {last_node}
    }}"""
    return onnx.parser.parse_model(text).SerializeToString()


def run_unchanged(graph, names, feeds):
    return import_onnxruntime().InferenceSession(graph, providers=["CPUExecutionProvider"]).run(names, feeds)


def test_shipped_model_gives_the_same_values_after_rewriting(each_predictor):
    card = each_predictor.card
    feeds = encode_inputs(build_varied_joints(1), np.ones((1, len(card.noise))), card.inputs, card.picture)
    actual = each_predictor.model.network.session.run(feeds)
    expected = run_unchanged((each_predictor.directory / "model.onnx").read_bytes(), list(actual), feeds)
    for actual_output, expected_output in zip(actual.values(), expected, strict=True):
        np.testing.assert_allclose(actual_output, expected_output, atol=1e-4)


def test_pruning_keeps_the_nodes_that_onnx_extracts(predictor):
    content = (predictor.directory / "model.onnx").read_bytes()
    names = list(predictor.card.output_shapes)
    pruned = onnx.load_from_string(rewrite_graph(content, names, defer_pixel_shuffle=False).content)
    original = onnx.load_from_string(content)
    expected = onnx.utils.Extractor(original).extract_model(["condition", "noise"], names)
    onnx.checker.check_model(pruned)
    assert list(pruned.graph.node) == list(expected.graph.node)
    assert len(pruned.graph.node) < len(original.graph.node)
    assert {output.name for output in pruned.graph.output} == set(names)


@pytest.mark.parametrize(
    ("graph", "is_folded"),
    [
        (build_shuffle("CRD", 4), True),
        (build_shuffle("DCR", 4), False),
        (build_shuffle("CRD", 2), False),
        (build_shuffle("CRD", 4, "y = Relu(maps)"), False),
    ],
    ids=["pixel shuffle", "other mode", "other size", "consumed"],
)
def test_only_a_final_pixel_shuffle_is_deferred(graph, is_folded):
    names = ["maps", "y"]
    feeds = {"x": np.random.default_rng(0).standard_normal((3, 32, 3, 5), np.float32)}
    assert bool(rewrite_graph(graph, names, defer_pixel_shuffle=True).folded_outputs) == is_folded
    actual = Session(graph, names, "cpu", (2,)).run(feeds)
    for name, expected in zip(names, run_unchanged(graph, names, feeds), strict=True):
        np.testing.assert_array_equal(actual[name], expected)


@pytest.mark.parametrize("content", [b"not a network", b"\x3a\x05abc", b"\xff" * 20])
def test_invalid_protobuf_raises(content):
    with pytest.raises(ValueError, match="protobuf"):
        rewrite_graph(content, ["y"], defer_pixel_shuffle=True)
