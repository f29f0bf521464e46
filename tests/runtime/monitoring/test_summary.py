import numpy as np
import pytest

from spr_runtime.monitoring.summary import BUCKET_COUNT, DownsampledSeries


def test_downsampled_series_preserves_means_and_extremes():
    values = np.random.default_rng(0).normal(size=8 * BUCKET_COUNT)
    series = DownsampledSeries(["a"])
    for number, value in enumerate(values, 1):
        series.add_joint(np.array([value]), is_held=number == 1000)
    centres, minima, means, maxima = series.compute_statistics("a")
    buckets = values.reshape(BUCKET_COUNT, 8)
    assert np.allclose([minima, means, maxima], [buckets.min(axis=1), buckets.mean(axis=1), buckets.max(axis=1)])
    assert centres[0] == 4.5 and series.held_positions == pytest.approx([1000], abs=4)
