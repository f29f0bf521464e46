"""Conversion of a network to one reproducible ONNX file, and extraction of its weights from that file."""

import base64
import contextlib
import io
import logging
import warnings
from pathlib import Path
from typing import Any

import onnx
import safetensors.torch
import torch
from onnx import numpy_helper
from torch import Tensor

from spr_runtime.errors import SprError
from spr_runtime.model.card import Card
from spr_runtime.model.loader import read_model
from spr_train.networks.inference import DirectNetwork, InferenceNetwork

OPSET, IR_VERSION = 18, 8
FOLDED_KEY = "spr_folded_weights"
# Operators that every supported onnxruntime has for CUDA as well as for the CPU.
OPERATORS = frozenset(
    "Add Concat Conv ConvTranspose DepthToSpace Div Exp Gather Gemm Log MatMul Mul ReduceMax ReduceMean ReduceSum "  # noqa: SIM905
    "Relu Reshape Resize Shape Sigmoid Slice Sqrt Squeeze Sub Transpose Unsqueeze".split()
)


class ExportError(SprError, RuntimeError):
    """The ONNX file would disagree with the torch network, or would not run on every device."""


def convert_to_onnx(network: InferenceNetwork | DirectNetwork, example_inputs: dict[str, Tensor]) -> bytes:
    """Return the file's bytes, which depend only on the weights. `example_inputs` is a batch of two or more."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    batch = torch.export.Dim("batch")
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            network.eval(),
            tuple(example_inputs.values()),
            input_names=list(example_inputs),
            output_names=list(network.output_names),
            dynamic_shapes=[{0: batch}] * len(example_inputs),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    model.ir_version = IR_VERSION
    items: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for item in items:
        del item.metadata_props[:]  # these hold the paths of source files
        item.ClearField("doc_string")
    if isinstance(network, InferenceNetwork):
        # The exporter folds a few small tensors, which tuning needs. As unused initializers they would cause warnings.
        initializers = {tensor.name for tensor in graph.initializer}
        folded = {name: value.contiguous() for name, value in network.state_dict().items() if name not in initializers}
        model.metadata_props.add(key=FOLDED_KEY, value=base64.b64encode(safetensors.torch.save(folded)).decode())
    if unsupported := sorted({node.op_type for node in graph.node} - OPERATORS):
        text = f"the graph has operators that may not run on CUDA: {', '.join(unsupported)}"
        raise ExportError(text, "unsupported_operators", operators=unsupported)
    onnx.checker.check_model(model)
    return bytes(model.SerializeToString())


def read_exported_weights(directory: Path, prefix: str = "generator.") -> tuple[Card, dict[str, Tensor]]:
    """Return an exported model's card, and the weights whose torch names start with `prefix`, without it."""
    card, content = read_model(directory)
    model = onnx.load_from_string(content)
    weights = {tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in model.graph.initializer}
    for entry in model.metadata_props:
        if entry.key == FOLDED_KEY:
            weights |= safetensors.torch.load(base64.b64decode(entry.value))
    return card, {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}
