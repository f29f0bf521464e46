"""Capability indices against textbook values of the normal distribution."""

import math
from statistics import NormalDist

import numpy as np
import pytest

from spr_runtime.capability.indices import (
    assess_samples,
    compute_contributions,
    compute_index,
    compute_model_half_width,
    convert_rate_to_cpk,
)

QUANTILES = np.array([NormalDist().inv_cdf((index + 0.5) / 400) for index in range(400)])
SAMPLES = 0.5 + 0.02 * QUANTILES / QUANTILES.std()


@pytest.mark.parametrize(
    ("bounds", "cpk", "reject_ppm"),
    [
        ((0.42, math.inf), 4 / 3, 31.7),
        ((-math.inf, 0.6), 5 / 3, 0.287),
        ((0.42, 0.58), 4 / 3, 63.3),
        ((0.5, 9), 0, 5e5),
    ],
)
def test_compute_index_matches_normal_table(bounds, cpk, reject_ppm):
    assert compute_index(SAMPLES, bounds) == pytest.approx((cpk, reject_ppm / 1e6), rel=0.01, abs=1e-9)


def test_compute_index_counts_tail_of_skewed_samples():
    assert compute_index(np.array([0.0] * 98 + [1.0] * 2), (-math.inf, 0.9)).reject_rate == 0.02


@pytest.mark.parametrize(("maximum", "expected"), [(0.1, (math.inf, 0)), (0.09, (0, 1))])
def test_compute_index_accepts_constant_samples(maximum, expected):
    assert compute_index(np.full(7, 0.1), (-math.inf, maximum)) == expected


def test_convert_rate_to_cpk_inverts_normal_tail():
    assert list(map(convert_rate_to_cpk, (0, 0.00135, 1))) == pytest.approx([math.inf, 1, 0], abs=1e-4)


def test_model_uncertainty_changes_only_the_intervals():
    capability = assess_samples("interlock_mm", SAMPLES, (0.38, math.inf), 0.06, {})
    assert (capability.cpk, capability.process_std) == pytest.approx((2, 0.02))
    assert capability.cpk_interval == pytest.approx((1, 3))
    assert capability.reject_rate_interval[1] == pytest.approx(0.00135, abs=0.0013)


def test_cpk_interval_includes_centred_process():
    assert assess_samples("head_height_mm", SAMPLES, (0.45, 0.57), 0.1, {}).cpk_interval[1] == pytest.approx(1)


def test_model_half_width_excludes_reference_scatter():
    assert compute_model_half_width(0.05, 0.03 / 1.645) == pytest.approx(0.04, rel=1e-3)
    assert compute_model_half_width(0.05, 1.0) > 0


def test_compute_contributions_splits_variance_by_source():
    draws = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]], float)
    contributions = compute_contributions(draws @ [1, 2, 3], draws[:, :2], ["small", "large"])
    assert list(contributions) == ["unexplained", "large", "small"]
    assert list(contributions.values()) == pytest.approx([9 / 14, 4 / 14, 1 / 14])
