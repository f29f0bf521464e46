"""Preprocessing of a recorded force curve: conversion to kN, validation, and removal of the return and the dwell.

A dwell is the part of a recording during which the punch holds its peak force. Its samples are not travel.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.errors import InputError, Reason
from spr_runtime.monitoring.set_joint import SetJoint, read_series
from spr_runtime.monitoring.travel import resolve_travel
from spr_runtime.quantities import PEAK_FORCE, QUANTITIES

# Validation. The "rise" of a curve is the difference between its peak and its initial or lowest force.
MIN_CURVE_VALUES = 12
MIN_RISE_KN = 0.5
MAX_FORCE_KN = QUANTITIES[PEAK_FORCE].plausible_range[1]
UNKNOWN_STEP_MM = 0.02  # for a curve without travel, until its recipe is known
MAX_ROUGHNESS = 0.15  # median absolute second difference / rise
MAX_PEAK_RATIO = 1.3  # controller's peak / curve's peak: the first may include the clamp, or lie between two samples
MIN_PEAK_RATIO = 0.6  # the curve alone may include the clamp

# Detection of the punch's return, in fractions of the rise.
UNLOADED_FRACTION = 0.25  # a curve that ends below this includes the return or padding
LOADED_FRACTION = 0.5
RECOVERY_FRACTION = 0.1  # a force that recovers by this much dropped because something gave way, not by unloading

# Detection of clipping.
MIN_CLIPPED_VALUES = 3
MIN_CLIPPED_MM = 0.03
FULL_SCALE_COUNTS = (1023, 4095, 16_383, 32_767, 65_535)

# Detection of a dwell.
PEAK_BAND_FRACTION = 0.007  # of the rise: a force within this band of the peak has reached it
SLOPE_BAND_COUNT = 3  # bands of that height below the peak band, over which the final slope is measured
MIN_DWELL_MM = 0.01
MIN_DWELL_STEPS = 0.5
MIN_HELD_FRACTION = 0.95  # of the peak: a force that drops lower was not held
STORED_DWELL_FRACTION = 0.25  # of the samples before a dwell: this many dwell samples suffice to detect it
MAX_SINK_FRACTION = 0.06  # of the samples: the force may sink over this many last ones
MAX_SINK_DEPTH = 0.07  # relative
PEAK_NOISE_FACTOR = 1.5  # noise raises the maximum of a constant force by this many median second differences


class Curve(NamedTuple):
    """Forces in kN, shape (values,), at equal steps of travel."""

    forces_kn: Floats
    step_mm: float

    @property
    def travel_mm(self) -> Floats:
        return self.step_mm * np.arange(len(self.forces_kn), dtype=np.float64)

    @property
    def peak_kn(self) -> float:
        return float(self.forces_kn.max())

    def downsample(self, max_values: int) -> "Curve":
        """Return a curve of at most `max_values` box-filtered samples, with the same first and last force."""
        count = len(self.forces_kn)
        if count <= max_values:
            return self
        stride = (count - 1) / (max_values - 1)
        centres = stride * np.arange(1, max_values - 1)
        sums = np.concatenate([[0], np.cumsum(self.forces_kn)])
        edges = np.arange(count + 1) - 0.5
        means = (np.interp(centres + stride / 2, edges, sums) - np.interp(centres - stride / 2, edges, sums)) / stride
        return Curve(np.concatenate([self.forces_kn[:1], means, self.forces_kn[-1:]]), stride * self.step_mm)


class Recording(NamedTuple):
    """A preprocessed curve. One with an `error` cannot be judged, but may still have a `curve` to display."""

    curve: Curve | None
    error: Reason | None
    has_travel: bool = True
    """If False, the curve's step is an assumed one."""
    values: Floats = np.empty(0)
    """The forces as they were recorded."""

    @property
    def peak_kn(self) -> float | None:
        """The curve's peak. With an `error` it is a lower bound of the joint's peak force."""
        return self.curve.peak_kn if self.curve else None


def preprocess_curve(joint: SetJoint, assumed_step_mm: float | None = None) -> Recording:
    """Return the curve of `joint` in kN up to the end of the stroke, or the reason why it cannot be used.

    `assumed_step_mm` is that of a recipe that was taught without travel, and replaces the joint's own step.
    """
    try:
        values = read_series(joint.force_curve, "the force curve")
        if not len(values):
            raise InputError("the force curve is empty", "curve_empty")
        forces_kn = _convert_to_kn(values, joint.force_scale_kn)
        _require_smooth(forces_kn)
        _require_positive(forces_kn)
        forces_kn, step_mm = resolve_travel(joint, forces_kn)
    except InputError as error:
        return Recording(None, error.reason)
    curve = Curve(_remove_unloading(forces_kn), assumed_step_mm or step_mm or UNKNOWN_STEP_MM)
    is_saturated = joint.force_scale_kn is not None and values.max() in FULL_SCALE_COUNTS
    curve_error = _find_curve_error(curve, is_saturated) or _find_peak_error(curve, joint.peak_force_kn)
    return Recording(curve, curve_error, step_mm is not None, values)


def is_plausible_peak(peak_kn: float) -> bool:
    return 0 < peak_kn <= MAX_FORCE_KN


def describe_missing_reading(name: str) -> Reason:
    return Reason("missing_reading", f"{name} is empty or not a number", {"name": name})


def _convert_to_kn(values: Floats, scale_kn: float | None) -> Floats:
    largest_kn = float(np.abs(values).max()) * (scale_kn or 1.0)
    if largest_kn > MAX_FORCE_KN:
        remedy = "check force_scale_kn" if scale_kn else "if it is in counts or in N, give force_scale_kn"
        text = f"the force curve reaches {largest_kn:.4g} kN, above the plausible {MAX_FORCE_KN:g} kN: {remedy}"
        force_kn = largest_kn if math.isfinite(largest_kn) else None
        raise InputError(text, "curve_force_implausible", force_kn=force_kn, force_scale_kn=scale_kn)
    return values * (scale_kn or 1.0)


def _require_smooth(forces_kn: Floats) -> None:
    if len(forces_kn) < MIN_CURVE_VALUES:
        return
    second_differences_kn = np.sort(np.abs(np.diff(forces_kn, 2)))
    median_kn = float(second_differences_kn[len(second_differences_kn) // 2])
    if median_kn > max(MAX_ROUGHNESS * np.ptp(forces_kn), MIN_RISE_KN):
        text = "the force curve is erratic: it is noise, or it has commas both as decimal marks and as separators"
        raise InputError(text, "curve_erratic", median_second_difference_kn=median_kn)


def _require_positive(forces_kn: Floats) -> None:
    if -forces_kn.min() > max(forces_kn.max(), MIN_RISE_KN) and np.median(forces_kn) < 0:
        text = "the force curve is negative: give the punch's force as positive"
        raise InputError(text, "curve_negative", min_force_kn=float(forces_kn.min()))


def _remove_unloading(forces_kn: Floats) -> Floats:
    """Remove the zeros that pad a buffer of fixed length, and the samples of the punch's return."""
    nonzero = np.flatnonzero(forces_kn)
    forces_kn = forces_kn[: nonzero[-1] + 1] if len(nonzero) else forces_kn
    fractions = (forces_kn - forces_kn[0]) / max(forces_kn.max() - forces_kn[0], MIN_RISE_KN)
    if fractions[-1] > UNLOADED_FRACTION or fractions.max() < 1:
        return forces_kn
    last_loaded = int(np.flatnonzero(fractions > LOADED_FRACTION)[-1])
    start = 2 * last_loaded // 3  # the piercing peak, which may be higher, lies before this index
    end = start + int(forces_kn[start:].argmax())
    after_peak = fractions[end : last_loaded + 1]
    recovery = after_peak - np.minimum.accumulate(after_peak)
    if recovery.max() > RECOVERY_FRACTION:
        end += int(recovery.argmax())
    return forces_kn[: end + 1]


def _find_curve_error(curve: Curve, is_saturated: bool) -> Reason | None:
    count = len(curve.forces_kn)
    peak_kn = curve.peak_kn
    if count < MIN_CURVE_VALUES:
        text = f"the force curve is cut short: it has {count} values; expected at least {MIN_CURVE_VALUES}"
        return Reason("curve_too_short", text, {"value_count": count, "minimum": MIN_CURVE_VALUES})
    if np.ptp(curve.forces_kn) < MIN_RISE_KN:
        return Reason(
            "curve_constant", f"the force curve is empty: it stays at {peak_kn:z.1f} kN", {"peak_kn": peak_kn}
        )
    if is_saturated or _has_flat_top(curve):
        return Reason("curve_clipped", f"the force curve is clipped at {peak_kn:.1f} kN", {"peak_kn": peak_kn})
    return None


def _find_peak_error(curve: Curve, controller_peak_kn: float | None) -> Reason | None:
    if controller_peak_kn is None:
        return None
    values = {"peak_kn": curve.peak_kn, "peak_force_kn": controller_peak_kn}
    if not is_plausible_peak(controller_peak_kn):
        text = f"peak_force_kn must be above 0 and at most {MAX_FORCE_KN:g}, not {controller_peak_kn:g}"
        return Reason("invalid_peak_force", text, values)
    peaks = f"it reaches {curve.peak_kn:.1f} kN, but peak_force_kn is {controller_peak_kn:.1f}"
    if controller_peak_kn > MAX_PEAK_RATIO * curve.peak_kn:
        text = f"the force curve is cut short, or its force_scale_kn is wrong: {peaks}"
        return Reason("curve_below_controller_peak", text, values)
    if controller_peak_kn < MIN_PEAK_RATIO * curve.peak_kn:
        return Reason("curve_above_controller_peak", f"the force curve contradicts the peak force: {peaks}", values)
    return None


def _has_flat_top(curve: Curve) -> bool:
    """Compare the top plateau with the next lower one: quantization makes plateaus too, but of similar length."""
    is_at_peak = curve.forces_kn == curve.peak_kn
    count = int(is_at_peak.sum())
    if count < MIN_CLIPPED_VALUES or count * curve.step_mm < MIN_CLIPPED_MM:
        return False
    lower_kn = curve.forces_kn[~is_at_peak]
    return count > 2 * int((lower_kn == lower_kn.max()).sum())


class _FinalPeak(NamedTuple):
    first_index: int
    """The index at which the force reaches its last peak."""
    steps_per_band: float
    """The inverse slope of the rise to that peak."""
    has_drop: bool
    """Whether the curve ends too far below that peak for a dwell."""


def has_typical_dwell(curves: Sequence[Curve]) -> bool:
    """Return whether most `curves` stay at their peak for longer than their slope explains. One alone may be faulty.

    A short stay can be travel too, with a force that sinks while the punch slows down. It is not a dwell then.
    """
    if np.median([_has_dwell(curve) for curve in curves]) <= 0.5:
        return False
    tail_fractions = [1 - len(remove_dwell(curve).forces_kn) / len(curve.forces_kn) for curve in curves]
    return bool(np.median(tail_fractions) > MAX_SINK_FRACTION / 2)


def has_typical_final_sink(curves: Sequence[Curve]) -> bool:
    return bool(np.mean([curve.forces_kn[-1] < level_final_sink(curve).forces_kn[-1] for curve in curves]) > 0.25)


def level_final_sink(curve: Curve) -> Curve:
    """Raise the last forces to the peak before them, unless they drop so far that something may have given way."""
    forces_kn = curve.forces_kn
    start = len(forces_kn) - math.ceil(MAX_SINK_FRACTION * len(forces_kn)) - 1
    levelled_kn = np.maximum.accumulate(forces_kn[start:])
    raised_kn = np.minimum(levelled_kn, forces_kn[start:] * (1 + MAX_SINK_DEPTH))
    return curve._replace(forces_kn=np.append(forces_kn[:start], raised_kn))


def has_typical_final_drop(curves: Sequence[Curve]) -> bool:
    """Return whether most `curves` end too far below their last peak for a dwell."""
    return bool(np.median([_find_final_peak(curve).has_drop for curve in curves]) > 0.5)


def remove_dwell(curve: Curve) -> Curve:
    """Cut `curve` at its last peak, unless the force drops after it: then something may have given way."""
    peak = _find_final_peak(curve)
    return curve if peak.has_drop else curve._replace(forces_kn=curve.forces_kn[: peak.first_index + 1])


def shorten_dwell(curve: Curve) -> Curve:
    """Limit the dwell's length, so that the stroke keeps enough samples when `curve` is downsampled."""
    count = math.ceil((1 + STORED_DWELL_FRACTION) * len(remove_dwell(curve).forces_kn))
    return curve._replace(forces_kn=curve.forces_kn[: max(count, MIN_CURVE_VALUES)])


def _has_dwell(curve: Curve) -> bool:
    peak_index, steps_per_band, has_drop = _find_final_peak(curve)
    dwell_steps = len(curve.forces_kn) - 1 - peak_index - steps_per_band
    return not has_drop and dwell_steps >= max(MIN_DWELL_STEPS, MIN_DWELL_MM / curve.step_mm, steps_per_band)


def _find_final_peak(curve: Curve) -> _FinalPeak:
    forces_kn = curve.forces_kn
    noise_kn = PEAK_NOISE_FACTOR * float(np.median(np.abs(np.diff(forces_kn, 2))))
    suffix_maxima_kn = np.maximum.accumulate(forces_kn[::-1])[::-1]
    is_low = forces_kn < MIN_HELD_FRACTION * suffix_maxima_kn - 2 * noise_kn
    # The piercing peak may be higher, but the force rises again after it.
    start = int(np.flatnonzero(is_low).max(initial=0))
    peak_kn = suffix_maxima_kn[start]
    band_kn = PEAK_BAND_FRACTION * np.ptp(forces_kn) + noise_kn
    peak_index = start + int(np.argmax(forces_kn[start:] >= peak_kn - band_kn))
    is_below_bands = forces_kn[:peak_index] < peak_kn - (1 + SLOPE_BAND_COUNT) * band_kn
    slope_start = int(np.flatnonzero(is_below_bands).max(initial=-1)) + 1
    has_drop = forces_kn[-1] < MIN_HELD_FRACTION * peak_kn - 2 * noise_kn
    return _FinalPeak(peak_index, (peak_index - slope_start) / SLOPE_BAND_COUNT, bool(has_drop))
