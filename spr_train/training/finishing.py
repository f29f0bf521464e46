"""The stage between training and export: bias correction, strength, defect risks and prediction intervals."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spr_runtime.array_types import Floats
from spr_runtime.errors import InputError
from spr_runtime.model.features import HEAD
from spr_runtime.model.postprocessing import compute_interval
from spr_runtime.quantities import DEFECTS, QUANTITIES, TENSION_STRENGTH
from spr_train.corpus.examples import Example
from spr_train.export.onnx_file import read_exported_weights
from spr_train.metrics import compute_mean_errors, compute_rate, tabulate_ground_truth
from spr_train.networks.inference import InferenceNetwork
from spr_train.networks.spec import ModelSpec
from spr_train.networks.uncertainty import UncertaintyHead, split_evidence
from spr_train.training.checkpoint import Progress, load_best_generator
from spr_train.training.corpus_loading import TrainingCorpus, create_worker_pool, find_export_parts, load_corpus
from spr_train.training.cross_validation import cross_validate_locator
from spr_train.training.pull_fit import fit_pull_head
from spr_train.training.trials import Trial, TrialRunner
from spr_train.training.validation import measure_predictions

# The uncertainty network learns the cost of missing inputs from joints in which these fractions are hidden.
HIDDEN_YIELD_FRACTION = 0.15  # of the sheets
HIDDEN_FRICTION_FRACTION = 0.5  # of the joints with a plant's own frictions
MAX_ERROR_MODEL_EXAMPLES = 30_000
STEPS_PER_EXAMPLE, BATCH_SIZE = 0.25, 128
COVERAGE = 0.9
DEBIASED_LENGTHS = ("interlock_mm", "effective_length_mm", "bottom_thickness_mm", "min_thickness_mm")
MAX_BIAS_CORRECTION_MM = 0.05
BIAS_ITERATIONS = 2
RISK_THRESHOLDS = np.geomspace(0.5, 0.025, 32).round(3).tolist()
UNCALIBRATED_RISK_THRESHOLD = 0.1  # for sections that are too few to fit one
MIN_HALF_WIDTH = 0.01  # in mm: about one pixel of a labelled section
MAX_MISS_RATE = 0.018  # of the failed joints, so that another sample of them stays under 2%


class FinishedModel(NamedTuple):
    progress: Progress
    network: InferenceNetwork
    defect_above_risk: float
    miss_rate: float | None
    """The fraction of the failed validation joints that are classified as sound, with their frictions hidden."""
    errors: dict[str, float]
    """The mean errors on the sound validation joints, each predicted with its own noise."""
    validation: list[Example]


def select_accurate_examples(train: Sequence[Example]) -> Sequence[Example]:
    """Return the training examples of the heads: those of production runs and pull tests, if there are any."""
    return [example for example in train if example.pull_test or not example.is_draft] or train


def finish_run(run: Path, corpus_directory: Path | None = None) -> FinishedModel:
    """Fit the uncertainty of the best generator of `run`. Give `corpus_directory` if the corpus has moved."""
    progress, generator = load_best_generator(run)
    directory = corpus_directory or Path(progress.corpus)
    with create_worker_pool(directory) as pool:
        part_names = find_export_parts(run, progress.fingerprint, directory)
        corpus = load_corpus(directory, pool, part_names, progress.settings.cross_validate)
        if part_names is None and corpus.fingerprint != progress.fingerprint:
            text = f"the corpus in {directory} is not the one that {run} was trained on"
            raise InputError(text, "corpus_mismatch", corpus=str(directory), run=str(run))
        train, validation = map(progress.select_supported, (corpus.train, corpus.validation))
        torch.manual_seed(progress.settings.seed)
        network = InferenceNetwork(generator, UncertaintyHead(progress.layout, generator.scaling))
        runner = TrialRunner(network, progress.settings.seed, pool)
        miss_rate = None
        if progress.settings.cross_validate:
            risk_threshold = _fit_by_cross_validation(runner, corpus, train, progress)
        elif progress.tuned_on is None:
            risk_threshold, miss_rate = _fit_from_scratch(runner, train, validation)
        else:
            risk_threshold = _fit_after_tuning(runner, validation, progress)
        predicted = measure_predictions(generator, validation, pool)
    true = tabulate_ground_truth(validation).restrict_defects(progress.layout.defects)
    errors = compute_mean_errors(predicted.values[true.is_sound], true.values[true.is_sound])
    return FinishedModel(progress, network, risk_threshold, miss_rate, errors, validation)


def _fit_from_scratch(
    runner: TrialRunner, train: Sequence[Example], validation: Sequence[Example]
) -> tuple[float, float]:
    """Return the risk threshold and its miss rate."""
    uncertainty, layout = runner.model.uncertainty, runner.model.generator.spec
    _correct_bias(runner, validation)
    if runner.model.pull_head:
        fit_pull_head(runner.model.pull_head, runner.model.generator, train)
    friction_fraction = HIDDEN_FRICTION_FRACTION * uncertainty.has_friction_term
    accurate = select_accurate_examples(train)
    accurate = accurate[:: 1 + len(accurate) // MAX_ERROR_MODEL_EXAMPLES]
    _fit_error_model(uncertainty, runner.run_trial(accurate, HIDDEN_YIELD_FRACTION, friction_fraction))
    if runner.model.pull_head:
        # The head is fitted to the same few pull tests, so its errors on them say little about other joints.
        uncertainty.copy_variances(*map(layout.intervals.index, ("interlock_mm", TENSION_STRENGTH)))

    known = runner.run_trial(validation)
    _calibrate_evidence(uncertainty, layout, known)
    hidden = runner.run_trial(validation, hidden_friction_fraction=1) if uncertainty.has_friction_term else known
    risk_threshold, miss_rate = _select_risk_threshold(uncertainty, hidden)
    errors = runner.resample_errors(validation, known)
    if uncertainty.has_friction_term:
        factors = _compute_interval_factors(uncertainty, layout, known, errors, risk_threshold, is_calibrated=True)
        uncertainty.calibrated_factors.copy_(factors)
        errors = runner.resample_errors(validation, hidden, resample_sites=True)
    uncertainty.factors.copy_(_compute_interval_factors(uncertainty, layout, hidden, errors, risk_threshold))
    return risk_threshold, miss_rate


def _fit_by_cross_validation(
    runner: TrialRunner, corpus: TrainingCorpus, examples: Sequence[Example], progress: Progress
) -> float:
    """Give each measure one interval width for all joints, and return the risk threshold.

    The width covers the locator's errors on materials that it has not seen, and the whole generator's on `examples`.
    """
    _correct_bias(runner, examples)
    trial = runner.run_trial(examples)
    fitted_errors = trial.errors[trial.true.is_sound]
    half_widths = np.full(fitted_errors.shape[1], MIN_HALF_WIDTH)
    for errors in (fitted_errors, cross_validate_locator(runner.model, corpus, examples, progress.settings)):
        for column, values in enumerate(np.abs(errors).T):
            if len(known := values[np.isfinite(values)]):
                half_widths[column] = max(half_widths[column], np.quantile(known, COVERAGE, method="higher"))
    if HEAD in progress.layout.ignored_inputs:  # the section has the same head height for any accepted setting
        column = progress.layout.intervals.index(HEAD)
        half_widths[column] += np.ptp(progress.ranges[HEAD]) / 2
    runner.model.uncertainty.set_constant_widths(torch.tensor(half_widths))
    return UNCALIBRATED_RISK_THRESHOLD


def _fit_after_tuning(runner: TrialRunner, validation: Sequence[Example], progress: Progress) -> float:
    """Keep the base model's heads and risk threshold, and only widen the intervals.

    A plant's few sections show how large the errors are, but not where errors or defects occur.
    """
    uncertainty = runner.model.uncertainty
    base_directory = Path(progress.base_folder or "")
    base, weights = read_exported_weights(base_directory, prefix="")
    if base.sha256 != progress.started_from:
        text = f"{progress.base_folder} is no longer the model that this run started from"
        raise InputError(text, "base_model_changed", base_directory=progress.base_folder)
    head_names = [name for name in runner.model.state_dict() if not name.startswith("generator.")]
    runner.model.load_state_dict({name: weights[name] for name in head_names}, strict=False)
    trial = runner.run_trial(validation)
    factors = _compute_interval_factors(uncertainty, progress.layout, trial, trial.errors[None], base.defect_above_risk)
    uncertainty.factors.copy_(torch.maximum(uncertainty.factors, factors))
    return base.defect_above_risk


def _correct_bias(runner: TrialRunner, examples: Sequence[Example]) -> None:
    """Offset the landmarks until the lengths measured on the predicted sections have no median error."""
    layout, offsets = runner.model.generator.spec, runner.model.generator.locator.nudge
    names = [name for name in DEBIASED_LENGTHS if name in layout.landmarks]
    for _ in range(BIAS_ITERATIONS):
        trial = runner.run_trial(examples)
        is_sound = trial.predicted.is_sound & trial.true.is_sound
        for name in names if is_sound.any() else ():
            bias_mm = np.nan_to_num(np.median(trial.errors[is_sound, layout.intervals.index(name)]))
            offsets[layout.landmarks.index(name)] -= float(bias_mm)
        offsets.clamp_(-MAX_BIAS_CORRECTION_MM, MAX_BIAS_CORRECTION_MM)


def _fit_error_model(uncertainty: UncertaintyHead, trial: Trial) -> None:
    """Train the network to predict absolute errors, by a Laplace likelihood."""
    errors = torch.tensor(np.abs(trial.errors), dtype=torch.float32)
    is_known = errors.isfinite()
    errors = errors.nan_to_num(0, 0, 0)
    step_count = max(100, round(STEPS_PER_EXAMPLE * len(errors)))
    optimizer = torch.optim.AdamW(uncertainty.parameters(), weight_decay=0.2, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 8e-3, total_steps=step_count)
    for _ in range(step_count):
        rows = torch.randint(len(errors), (BATCH_SIZE,))
        expected = uncertainty.forward_members(trial.condition[rows], trial.noise[rows], trial.frictions_hidden[rows])
        loss = ((errors[rows] / expected + expected.log()) * is_known[rows]).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()


@torch.no_grad()
def _calibrate_evidence(uncertainty: UncertaintyHead, layout: ModelSpec, trial: Trial) -> None:
    """Fit the risks and the interval widths to the locator's logits and ensemble spread, on held-out joints."""
    from sklearn.linear_model import LogisticRegression  # slow to import, and training does not need it

    logits, spread = split_evidence(trial.evidence)
    looks_sound = trial.predicted.is_sound
    # Platt scaling, on the sections that look sound: only their risk changes a verdict.
    defects = trial.true.defects[looks_sound][:, list(map(DEFECTS.index, layout.defects))]
    if defects.any():
        inputs = torch.stack([logits, spread.expand_as(logits)], dim=-1).numpy()[looks_sound]
        regression = LogisticRegression().fit(inputs.reshape(-1, 2), defects.ravel())
        uncertainty.risk_weights.copy_(torch.tensor([*regression.coef_[0], *regression.intercept_]))

    expected = uncertainty.forward_members(trial.condition, trial.noise, trial.frictions_hidden).mean(0)
    errors = torch.tensor(np.abs(trial.errors)) / expected
    errors[~torch.tensor(looks_sound)] = torch.nan
    exponents = torch.linspace(0, 1, 11)
    growth = torch.where(errors.isnan(), torch.nan, spread ** exponents[:, None, None])
    laplace_cost = (errors / growth).nanmean(1).log() + growth.log().nanmean(1)
    uncertainty.doubt_powers.copy_(exponents[laplace_cost.nan_to_num().argmin(0)])


@torch.no_grad()
def _predict_risks(uncertainty: UncertaintyHead, trial: Trial) -> Floats:
    return np.asarray(uncertainty(trial.condition, trial.noise, trial.evidence)[-1].numpy())


def _select_risk_threshold(uncertainty: UncertaintyHead, trial: Trial) -> tuple[float, float]:
    """Return the risk above which a section that looks sound is classified as defective, and its miss rate.

    The miss rate exceeds MAX_MISS_RATE if even the lowest threshold does not reach it.
    """
    risk = _predict_risks(uncertainty, trial).sum(axis=1)
    for threshold in RISK_THRESHOLDS:
        miss_rate = compute_rate(trial.predicted.is_sound & (risk <= threshold), ~trial.true.is_sound)
        if miss_rate <= MAX_MISS_RATE:
            break
    return threshold, miss_rate


@torch.no_grad()
def _compute_interval_factors(
    uncertainty: UncertaintyHead,
    layout: ModelSpec,
    trial: Trial,
    errors: Floats,
    risk_threshold: float,
    is_calibrated: bool = False,
) -> Tensor:
    """Return the factors with which the intervals cover COVERAGE of `errors`, shape (repeats, joints, intervals)."""
    factors = (uncertainty.calibrated_factors if is_calibrated else uncertainty.factors).clone()
    widths = uncertainty(trial.condition, trial.noise, trial.evidence)[is_calibrated].numpy() / factors.numpy()
    risks = _predict_risks(uncertainty, trial)
    is_sound = trial.predicted.is_sound & (risks.sum(axis=1) <= risk_threshold)
    for column, name in enumerate(layout.intervals):
        absolute_errors = np.abs(errors[:, is_sound, column])
        if name in QUANTITIES and not QUANTITIES[name].is_signed:
            # An interval that a likely defect extends down to 0 covers every value below the prediction.
            named_risks = [dict(zip(layout.defects, row, strict=True)) for row in risks[is_sound].tolist()]
            reaches_zero = np.array([compute_interval(name, 1.0, 0.0, row)[0] == 0 for row in named_risks], bool)
            absolute_errors[reaches_zero & (errors[:, is_sound, column] > 0)] = 0
        ratios = absolute_errors / widths[is_sound, column]
        if count := np.isfinite(ratios).any(axis=0).sum():
            factors[column] = float(np.nanquantile(ratios, min(1, COVERAGE * (1 + 1 / count))))
    return factors
