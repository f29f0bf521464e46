"""Steps on static buffers. On a CUDA device they are replayed from a graph."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from spr_train.training.checkpoint import load_checkpoint
from spr_train.training.loop import train_model
from spr_train.training.optimizers import create_optimizers, orthogonalize_matrices, step_optimizers
from spr_train.training.settings import load_settings
from spr_train.training.static_step import WARM_UP_CALLS, CaptureWarning, StaticStep


class RecordedGraph(TorchDispatchMode):
    """A CPU stand-in for a CUDA graph: it repeats the recorded operators on the same memory, without Python code."""

    def __init__(self):
        super().__init__()
        self.calls = []
        self.overwritten = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        assert operator is not torch.ops.aten._local_scalar_dense.default, "a graph cannot copy a value to the host"
        for parameter, argument in zip(operator._schema.arguments, args, strict=False):
            if parameter.alias_info and parameter.alias_info.is_write:
                self.overwritten += [(tensor, tensor.clone()) for tensor in tree_leaves(argument)]
        output = operator(*args, **kwargs or {})
        if operator.namespace == "aten" and not operator.is_view:
            # `data` keeps the memory of a tensor without a reference that would stop autograd from reusing it.
            self.calls.append(
                (operator, *tree_map_only(torch.Tensor, lambda one: one.data, (args, kwargs or {}, output)))
            )
        return output

    @contextmanager
    def capture(self):
        with self:
            yield
        for tensor, original in reversed(self.overwritten):  # a capture runs nothing
            tensor.data.copy_(original)

    @torch.no_grad()
    def replay(self):
        for operator, args, kwargs, recorded in self.calls:
            for target, value in zip(tree_leaves(recorded), tree_leaves(operator(*args, **kwargs)), strict=True):
                if isinstance(target, torch.Tensor):
                    target.copy_(value)


def use_stand_in_graphs(monkeypatch, create_graph):
    initialize = StaticStep.__init__

    def initialize_with_graph(self, *arguments):
        initialize(self, *arguments)
        self._use_graph = True

    monkeypatch.setattr(StaticStep, "__init__", initialize_with_graph)
    monkeypatch.setattr(StaticStep, "_warm_up", StaticStep._run_function)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", create_graph)
    monkeypatch.setattr(torch.cuda, "graph", RecordedGraph.capture)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::spr_train.training.static_step.CaptureWarning")
@pytest.mark.parametrize("kind", ["scalar", "image"])
def test_replayed_training_reaches_weights_of_eager_training(small_corpus, tmp_path, monkeypatch, kind):
    settings = load_settings(kind, "tiny", samples=28, batch=2, locator_steps=7, validations=1, adversarial_from=0.5)
    train_model(settings, small_corpus, tmp_path / "eager", device="cpu")
    graphs = []
    use_stand_in_graphs(monkeypatch, lambda: graphs.append(RecordedGraph()) or graphs[-1])
    train_model(settings, small_corpus, tmp_path / "replayed", device="cpu")
    assert len(graphs) == 3  # the locator, and the decoder without and with the discriminator
    (progress, tensors), (expected_progress, expected) = (
        load_checkpoint(tmp_path / run) for run in ("replayed", "eager")
    )
    torch.testing.assert_close(tensors, expected, rtol=0, atol=0)
    assert progress == expected_progress


def test_failed_capture_continues_with_eager_steps(monkeypatch):
    def fail_capture():
        raise RuntimeError("operation not permitted")

    use_stand_in_graphs(monkeypatch, fail_capture)
    total = torch.zeros(())
    run_step = StaticStep(lambda buffers: {"total": total.add_(buffers["increment"])}, torch.device("cpu"))
    with pytest.warns(CaptureWarning, match="operation not permitted") as warnings:
        totals = [run_step({"increment": 1.0})["total"].item() for _ in range(6)]
    assert (totals, len(warnings)) == ([1, 2, 3, 4, 5, 6], 1)


def test_static_step_applies_each_input_once_and_returns_copies(device):
    total = torch.zeros(2, device=device)
    addresses = set()

    def accumulate(buffers):
        addresses.add((buffers["values"].data_ptr(), buffers["factor"].data_ptr()))
        return {"total": total.add_(buffers["factor"] * buffers["values"])}

    run_step = StaticStep(accumulate, device)
    steps = range(WARM_UP_CALLS + 4)
    outputs = [run_step({"values": torch.tensor([1.0, step]), "factor": float(step)})["total"] for step in steps]
    expected = torch.tensor([[step, step**2] for step in steps]).cumsum(0)
    assert torch.stack(outputs).tolist() == expected.tolist()
    assert len(addresses) == 1


def test_static_step_rejects_changed_shape():
    run_step = StaticStep(dict, torch.device("cpu"))
    run_step({"values": torch.zeros(3)})
    with pytest.raises(ValueError, match=r"values has shape \(1,\); expected \(3,\)"):
        run_step({"values": torch.zeros(1)})


@pytest.mark.slow
def test_optimizers_follow_learning_rate_input(device):
    layer = torch.nn.Linear(4, 4).to(device)
    optimizers = create_optimizers(dict(layer.named_parameters()), 0.1, device)

    def update_layer(buffers):
        layer.zero_grad()
        layer(buffers["inputs"]).square().mean().backward()
        step_optimizers(optimizers, buffers["learning_rate"])
        return {name: value.detach() for name, value in layer.named_parameters()}

    run_step = StaticStep(update_layer, device)
    rates = [0.01] * (WARM_UP_CALLS + 2) + [0.0, 0.01]
    *_, before, frozen, moved = (run_step({"inputs": torch.randn(8, 4), "learning_rate": rate}) for rate in rates)
    for name in ("weight", "bias"):
        assert torch.equal(frozen[name], before[name])
        assert not torch.equal(moved[name], frozen[name])


def test_orthogonalize_matrices_brings_singular_values_near_one():
    matrices = torch.randn(3, 40, 16, generator=torch.manual_seed(0)) * torch.logspace(-1, 0, 16)
    assert torch.linalg.svdvals(orthogonalize_matrices(matrices, torch.float32)).sub(1).abs().max() < 0.35


@pytest.mark.slow
def test_benchmark_finds_graph_and_eager_losses_equal(small_corpus, device):
    script = Path(__file__).parents[3] / "benchmarks" / "training.py"
    options = ["--corpus", small_corpus, "--model", "image", "--preset", "tiny", "--device", device.type]
    result = subprocess.run([sys.executable, script, *options, "--steps", "12"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "decoder and discriminator" in result.stdout
    assert "The losses agree" in result.stdout
