"""The two networks that are exported to ONNX: the complete one, and the one without the decoder."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from spr_runtime.model.network import DIRECT_OUTPUTS
from spr_runtime.quantities import PEAK_FORCE
from spr_train.networks.base import Generator
from spr_train.networks.locator import LocatorOutput
from spr_train.networks.pull_head import PullHead
from spr_train.networks.readout import Readout
from spr_train.networks.uncertainty import UncertaintyHead


class InferenceNetwork(nn.Module):
    """A generator with its heads and its readout, which computes all outputs of model.onnx."""

    def __init__(self, generator: Generator, uncertainty: UncertaintyHead) -> None:
        super().__init__()
        self.generator = generator
        self.uncertainty = uncertainty
        self.pull_head = PullHead(generator.spec) if generator.spec.failure_modes else None
        self.readout = Readout(generator.spec)

    @property
    def output_names(self) -> Sequence[str]:
        names = ["logits", "probabilities", "half_width", "risk"]
        if self.generator.spec.measures:
            names += ["measures", "calibrated_half_width"]
        if self.generator.spec.curve_points:
            names.append("force_curve")
        if self.pull_head:
            names.append("failure_mode")
        return names

    def compute_direct_outputs(
        self, condition: Tensor, noise: Tensor, locator_output: LocatorOutput
    ) -> dict[str, Tensor]:
        """Return the outputs that need no decoder by name, and the "error_units" of the widths."""
        scale = self.generator.scaling.get_rivet_scale(condition)
        targets = locator_output.regression_targets
        strength_kn, failure_mode = self.pull_head(locator_output) if self.pull_head else (None, None)
        measures = self.readout.decode_measures(targets, condition, noise, scale, strength_kn)
        units = self.readout.compute_error_units(measures, scale)
        widths, calibrated_widths, risk = self.uncertainty(condition, noise, locator_output.evidence)
        outputs = {"half_width": widths * units, "risk": risk, "error_units": units}
        outputs["calibrated_half_width"] = calibrated_widths * units
        if failure_mode is not None:
            outputs["failure_mode"] = failure_mode
        if measures:
            outputs["measures"] = torch.cat(list(measures.values()), dim=1)
        if self.generator.spec.curve_points:
            outputs["force_curve"] = self.readout.decode_force_curve(targets, condition, scale, measures[PEAK_FORCE])
        return outputs

    def forward(self, condition: Tensor, noise: Tensor, picture: Tensor | None = None) -> tuple[Tensor, ...]:
        logits, locator_output = self.generator(condition, noise, picture)
        # onnxruntime's Softmax over channels is five times slower than this.
        odds = (logits - logits.amax(1, keepdim=True)).exp()
        outputs = {"logits": logits, "probabilities": odds / odds.sum(1, keepdim=True)}
        outputs |= self.compute_direct_outputs(condition, noise, locator_output)
        return tuple(outputs[name] for name in self.output_names)


class DirectNetwork(nn.Module):
    """An `InferenceNetwork` without its decoder, which computes the outputs of measures.onnx."""

    output_names: Sequence[str] = DIRECT_OUTPUTS

    def __init__(self, network: InferenceNetwork) -> None:
        super().__init__()
        self.whole = network

    def forward(self, condition: Tensor, noise: Tensor) -> tuple[Tensor, ...]:
        generator = self.whole.generator
        locator_output = generator.run_locator(generator.compute_features(condition, noise), noise)
        outputs = self.whole.compute_direct_outputs(condition, noise, locator_output)
        return tuple(outputs[name] for name in self.output_names)
