"""Prediction errors against the simulator, for joints as a user would specify them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spr_runtime.array_types import Floats
from spr_runtime.model.noises import sample_repeat_noise
from spr_runtime.quantities import FORCE_CURVE, PROCESS_QUANTITIES
from spr_runtime.recipe.joint import MAX_SHEETS, Joint, Sheet
from spr_train.corpus.design import draw_site_noise
from spr_train.corpus.examples import Example
from spr_train.metrics import QUANTITY_NAMES, OutcomeTable, tabulate_ground_truth
from spr_train.networks.inference import InferenceNetwork
from spr_train.training.data import encode_examples
from spr_train.training.validation import predict_and_measure
from spr_train.workers import WorkerPool

RESAMPLE_COUNT = 4
CURVE_PERCENTILE = 90  # the error of a force curve is this percentile of the errors of its points


class Trial(NamedTuple):
    """Each field has one row for each joint."""

    condition: Tensor
    noise: Tensor
    frictions_hidden: Tensor
    """One column: 1 where the plant's frictions were hidden from the model, and else 0."""
    evidence: Tensor
    error_units: Floats
    predicted: OutcomeTable
    true: OutcomeTable
    errors: Floats
    """Predicted minus true, for the layout's `intervals`, in `error_units`."""


def remove_yield_strengths(joint: Joint, is_removed: Iterable[bool] = (True,) * MAX_SHEETS) -> Joint:
    """Return `joint` without the yield strength of each sheet, from the top down, for which `is_removed` is true."""
    sheets = tuple(
        Sheet(replace(sheet.material, yield_mpa=None), sheet.thickness_mm) if remove else sheet
        for sheet, remove in zip(joint.sheets, is_removed, strict=False)
    )
    return replace(joint, sheets=sheets)


class TrialRunner:
    """Runs trials of `model`. Equal arguments give equal random choices."""

    def __init__(self, model: InferenceNetwork, seed: int, pool: WorkerPool) -> None:
        self.model = model
        self._seed = seed
        self._pool = pool

    def run_trial(
        self, examples: Sequence[Example], hidden_yield_fraction: float = 0, hidden_friction_fraction: float = 0
    ) -> Trial:
        """Predict `examples` without their repeat noise, hiding some yield strengths and some plants' frictions."""
        rng = np.random.default_rng(self._seed)
        queries = [
            replace(
                example,
                joint=remove_yield_strengths(example.joint, rng.random(MAX_SHEETS) < hidden_yield_fraction),
                site=example.site * (rng.random() >= hidden_friction_fraction),
                repeat=0 * example.repeat,
            )
            for example in examples
        ]
        return self._compare_predictions(examples, queries)

    def resample_errors(self, examples: Sequence[Example], trial: Trial, resample_sites: bool = False) -> Floats:
        """Return the errors of `trial` against new repeats of `examples`, shape (RESAMPLE_COUNT, joints, intervals).

        Each keeps the generator's error on the example, and takes new scatter from the generator. With only the stored
        noise, the sampling error of its few hundred values would move every interval by several per cent.
        """
        rng = np.random.default_rng(self._seed)

        def compute_errors(queries: Sequence[Example]) -> Floats:
            other = self._compare_predictions(examples, queries)
            return other.errors * other.error_units / trial.error_units

        def sample_repeats(index: int) -> list[Example]:
            repeats = sample_repeat_noise(len(examples), [self._seed, index])
            return [
                replace(example, site=draw_site_noise(rng) if resample_sites else example.site, repeat=repeat)
                for example, repeat in zip(examples, repeats, strict=True)
            ]

        resampled = np.array([compute_errors(sample_repeats(index)) for index in range(RESAMPLE_COUNT)])
        errors: Floats = trial.errors + compute_errors(examples) - resampled
        intervals = self.model.generator.spec.intervals
        if FORCE_CURVE in intervals:  # its error has no sign, so it cannot be decomposed
            errors[..., intervals.index(FORCE_CURVE)] = trial.errors[:, intervals.index(FORCE_CURVE)]
        return errors

    @torch.no_grad()
    def _compare_predictions(self, examples: Sequence[Example], queries: Sequence[Example]) -> Trial:
        """Compare the predictions for `queries` with the true values of `examples`."""
        layout = self.model.generator.spec
        predicted, located = predict_and_measure(self.model.generator, queries, self._pool)
        inputs = encode_examples(queries, layout.model_copy(update={"picture": None}))
        outputs = self.model.compute_direct_outputs(inputs["condition"], inputs["noise"], located)

        true = tabulate_ground_truth(examples).restrict_defects(layout.defects)
        for name in PROCESS_QUANTITIES.keys() & layout.measures:
            predicted.values[:, QUANTITY_NAMES.index(name)] = outputs["measures"][
                :, layout.measures.index(name)
            ].numpy()
        differences = dict(zip(QUANTITY_NAMES, (predicted.values - true.values).T, strict=True))
        if layout.curve_points:
            curves_kn = outputs["force_curve"][:, 1].numpy()
            true_curves_kn = np.array([example.resample_force_curve_kn(layout.curve_points) for example in examples])
            relative_errors = np.abs(true_curves_kn[:, 1:] / curves_kn[:, 1:] - 1)
            differences[FORCE_CURVE] = np.percentile(relative_errors, CURVE_PERCENTILE, axis=1)
        units = outputs["error_units"].numpy()
        errors = np.column_stack([differences[name] for name in layout.intervals]) / units
        pairs = zip(examples, queries, strict=True)
        hidden = torch.tensor([[float(example.site.any() and not query.site.any())] for example, query in pairs])
        return Trial(inputs["condition"], inputs["noise"], hidden, located.evidence, units, predicted, true, errors)
