"""Baseline regressors, which predict the measures directly from the inputs, without a section."""

import warnings
from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy.spatial import KDTree
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from spr_runtime.array_types import Floats
from spr_runtime.model.card import Card
from spr_train.corpus.examples import Example
from spr_train.metrics import QUANTITY_NAMES, SCORED_LENGTHS, tabulate_ground_truth
from spr_train.networks.scaling import InputScaler
from spr_train.networks.spec import read_model_spec
from spr_train.training.data import encode_examples

MAX_HYPERPARAMETER_SAMPLES, MAX_FIT_SAMPLES = 600, 8000  # a Gaussian process costs O(samples ** 3)


def _compute_features(examples: Sequence[Example], card: Card) -> Floats:
    """Return the normalized quantities and frictions, as the scalar generator computes them."""
    spec = read_model_spec(card).model_copy(update={"picture": None})
    inputs = encode_examples(examples, spec)
    scaler = InputScaler(spec, card.ranges)
    return scaler.apply_noise(scaler(inputs["condition"]), **inputs).double().numpy()


def _predict_gaussian_process(train_features: Floats, targets: Floats, test_features: Floats) -> Floats:
    """Use a Matern 5/2 kernel with one length scale per feature, chosen by the marginal likelihood."""
    order = np.random.default_rng(0).permutation(len(train_features))
    tuning_rows, fit_rows = order[:MAX_HYPERPARAMETER_SAMPLES], order[:MAX_FIT_SAMPLES]
    length_scales = np.full(train_features.shape[1], 4.0)
    kernel = 1.0 * kernels.Matern(length_scales, (0.3, 100), nu=2.5) + kernels.WhiteKernel(0.02)
    # The length scale of an irrelevant feature converges to its upper bound, which causes a warning.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        tuned = GaussianProcessRegressor(kernel, normalize_y=True)
        tuned.fit(train_features[tuning_rows], targets[tuning_rows])
    regressor = GaussianProcessRegressor(tuned.kernel_, optimizer=None, normalize_y=True)
    return np.asarray(regressor.fit(train_features[fit_rows], targets[fit_rows]).predict(test_features))


def predict_baselines(train: Sequence[Example], test: Sequence[Example], card: Card) -> dict[str, Floats]:
    """Fit each baseline to the sound joints of `train`, and return its values for `test`: (joints, QUANTITIES)."""
    truth = tabulate_ground_truth(train).restrict_defects(card.defects)
    is_usable = truth.is_sound & np.isfinite(truth.select_columns(SCORED_LENGTHS)).all(axis=1)
    if not is_usable.any():
        return {}
    train_features = _compute_features(list(compress(train, is_usable)), card)
    targets = truth.values[is_usable]
    test_features = _compute_features(test, card)
    gaussian_process = np.full((len(test), len(QUANTITY_NAMES)), np.nan)
    for column in map(QUANTITY_NAMES.index, SCORED_LENGTHS):
        gaussian_process[:, column] = _predict_gaussian_process(train_features, targets[:, column], test_features)
    _, nearest_rows = KDTree(train_features).query(test_features)
    return {"nearest training joint": targets[nearest_rows], "Gaussian process": gaussian_process}
