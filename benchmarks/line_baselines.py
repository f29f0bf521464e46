"""Baselines for the monitor: a controller's envelope, and a regression that is trained on the true measures."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import spr_runtime as spr
from spr_runtime.monitoring.baseline import BaselineDistribution
from spr_runtime.monitoring.features import Sample
from spr_runtime.monitoring.force_curve import preprocess_curve
from spr_runtime.monitoring.set_joint import GAUGES, get_gauge_readings

ENVELOPE_POINTS = 100
ENVELOPE_SHRINKAGES = (0.0, 0.3, 1.0)  # at 1 an envelope has the same width along the entire curve
RIDGE_PENALTY = 3.0


class Envelope:
    """A band of standard deviations around the mean of the taught curves, and a window on the stroke's length.

    With `uses_gauges` the three gauges have such windows too. `shrinkage` moves each force's variance towards the mean
    variance. The curves are aligned at their ends. On the development recipes that detected far more faults than
    aligning their starts or scaling them to one length.
    """

    def __init__(self, taught: Sequence[spr.SetJoint], uses_gauges: bool, shrinkage: float) -> None:
        self._uses_gauges = uses_gauges
        median_length = np.median([len(joint.force_curve) for joint in taught])
        self._offsets_from_end = np.linspace(0.92, 0, ENVELOPE_POINTS) * median_length
        features = np.array([self._extract_features(joint) for joint in taught])
        self._mean = features.mean(axis=0)
        variances = features.var(axis=0, ddof=1)
        force_variances = variances[:ENVELOPE_POINTS]
        force_variances += shrinkage * (force_variances.mean() - force_variances)
        self._stds = np.sqrt(np.maximum(variances, 1e-12))

    def _extract_features(self, joint: spr.SetJoint) -> np.ndarray:
        counts = joint.force_curve
        forces = np.interp(len(counts) - 1 - self._offsets_from_end, np.arange(len(counts)), counts)
        return np.array([*forces, len(counts), *(getattr(joint, name) for name in GAUGES if self._uses_gauges)])

    def compute_max_z_score(self, joint: spr.SetJoint) -> float:
        return float(np.max(np.abs(self._extract_features(joint) - self._mean) / self._stds))


def predict_leave_one_out(recipe: spr.Joint, joints: Sequence[spr.SetJoint], measures: np.ndarray) -> np.ndarray:
    """Predict each joint's measures by a ridge regression on the readings and true `measures` of all the others.

    No line cuts so many joints of one recipe. The result estimates how much information the readings contain.
    """
    samples = [Sample(preprocess_curve(joint).curve, get_gauge_readings(joint)) for joint in joints]
    features = BaselineDistribution(recipe, samples, None).features
    regression = make_pipeline(StandardScaler(), Ridge(RIDGE_PENALTY))
    return cross_val_predict(regression, features, measures, cv=LeaveOneOut())
