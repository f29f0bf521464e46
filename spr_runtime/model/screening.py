"""Vectorised prediction of many pairs of rivet and die on many stacks."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Bools, Floats, Indices
from spr_runtime.model.batch_prediction import predict_batch
from spr_runtime.model.correction import CorrectedBatch
from spr_runtime.model.pair_encoding import EncodedStacks, JointEncoder, Pairs
from spr_runtime.model.pipeline import Model, require_results
from spr_runtime.model.postprocessing import compute_interval, detect_defect_signs
from spr_runtime.quantities import MEASURES, PEAK_FORCE, QUANTITIES
from spr_runtime.recipe.joint import Joint
from spr_runtime.threads import map_on_threads

MIN_BATCH_SIZE = 1024  # smaller batches spend much of their time in Python, which holds the GIL
MIN_THREADED_FILL_SIZE = 100_000


@dataclass(frozen=True)
class Screening:
    """Arrays of one shape, which is (stacks, pairs) from `Predictor.screen`.

    The dicts have an array for each of QUANTITIES, with NaN where there is no value. That of a quantity which the
    model lacks is read-only, and takes no memory.
    """

    in_range: Bools
    failed: Bools
    """Whether a defect is predicted, or similar joints failed at the plant."""
    risk: Floats
    """The sum of the probabilities of all defects."""
    values: dict[str, Floats]
    low: dict[str, Floats]
    """The lower end of the 90% interval."""
    high: dict[str, Floats]

    @staticmethod
    def create_empty(shape: tuple[int, ...], names: Collection[str] = QUANTITIES, thread_count: int = 1) -> "Screening":
        """Return a screening in which no joint is in range. Only the arrays of the quantities `names` are writable."""
        risk = np.empty(shape)
        absent = dict.fromkeys(QUANTITIES, np.broadcast_to(np.nan, shape))
        values, low, high = (absent | {name: np.empty(shape) for name in names} for _ in range(3))
        # The first write to new memory causes page faults, which threads can take in parallel.
        arrays = [risk, *(table[name] for table in (values, low, high) for name in names)]
        thread_count = thread_count if risk.size >= MIN_THREADED_FILL_SIZE else 1
        map_on_threads(lambda array: np.copyto(array, np.nan), arrays, thread_count)
        return Screening(np.zeros(shape, np.bool_), np.zeros(shape, np.bool_), risk, values, low, high)


def has_direct_measures(model: Model) -> bool:
    """Return whether the model has a network that gives the measures without decoding a section."""
    return bool(model.card.measures)


class _Batch(NamedTuple):
    """Joints that are evaluated together. Either all or none of them are set to a force."""

    flat_indices: Indices
    """Into the arrays of the screening."""
    force_controlled: bool


class Screener:
    """Screens any number of stacks with the same pairs, which it encodes only once."""

    def __init__(self, model: Model, pairs: Pairs, thread_count: int) -> None:
        self._model = model
        self._pairs = pairs
        self._thread_count = thread_count
        self.encoder = JointEncoder(model, pairs)

    def screen(self, stacks: Sequence[Joint]) -> Screening:
        """Screen every pair on every stack. The arrays have the shape (stacks, pairs)."""
        stack_indices = np.arange(len(stacks))[:, None]
        return self.screen_joints(self.encoder.encode_stacks(stacks), stack_indices, np.arange(len(self._pairs)))

    def screen_joints(self, stacks: EncodedStacks, stack_indices: Indices, pair_indices: Indices) -> Screening:
        """Screen the given combinations. The index arrays are broadcast to the shape of the result."""
        in_range = self.encoder.is_in_range(stacks, stack_indices, pair_indices)
        direct = has_direct_measures(self._model)
        names = {*self._model.card.measures, *(() if direct else MEASURES), *self._model.provenance.strength_bases}
        screening = Screening.create_empty(in_range.shape, names, self._thread_count)
        fill = self._fill_from_measures if direct else self._fill_from_sections

        def run_batch(batch: _Batch) -> None:
            positions = np.unravel_index(batch.flat_indices, in_range.shape)
            batch_stacks = np.broadcast_to(stack_indices, in_range.shape)[positions]
            batch_pairs = np.broadcast_to(pair_indices, in_range.shape)[positions]
            fill(screening, batch, stacks, batch_stacks, batch_pairs)

        batch_size = max(self._model.network.direct_batch_size, MIN_BATCH_SIZE) if direct else 1
        batches = _split_batches(in_range, np.isfinite(stacks.forces_kn[stack_indices]), batch_size)
        map_on_threads(run_batch, list(batches), self._thread_count)
        return screening

    def _fill_from_sections(
        self, screening: Screening, batch: _Batch, stacks: EncodedStacks, stack_indices: Indices, pair_indices: Indices
    ) -> None:
        """Decode and measure the section of a batch's single joint."""
        stack = stacks.joints[stack_indices.item()]
        rivet, die = self._pairs[pair_indices.item()]
        joint = Joint(sheets=stack.sheets, rivet=rivet, die=die, setting=stack.setting)
        encoded = self._model.encode_joints([joint], [self._model.nominal_noise])
        if encoded[0].violation:
            return
        (result,) = require_results(self._model.predict_encoded(encoded))
        index = batch.flat_indices.item()
        screening.in_range.flat[index] = True
        screening.failed.flat[index] = bool(result.defects or result.plant_failure)
        screening.risk.flat[index] = sum(result.risks.values())
        for name in QUANTITIES:
            if (value := result.value(name)) is not None:
                screening.values[name].flat[index] = value
            if interval := result.interval(name):
                screening.low[name].flat[index], screening.high[name].flat[index] = interval

    def _fill_from_measures(
        self, screening: Screening, batch: _Batch, stacks: EncodedStacks, stack_indices: Indices, pair_indices: Indices
    ) -> None:
        outputs, plant_failures = self._predict_batch(stacks, stack_indices, pair_indices, batch.force_controlled)
        values, half_widths, _, risks, reachable = outputs
        signs = detect_defect_signs(
            values["min_thickness_mm"],
            values["interlock_mm"],
            np.sum(list(risks.values()), axis=0),
            self._model.card.defect_above_risk,
            self.encoder.scales[pair_indices],
        )
        failed = np.any(signs, axis=0)
        for row, failure in plant_failures.items():
            failed[row] = True
            for defect, risk in failure.apply_to_risks(
                {defect: column[row] for defect, column in risks.items()}
            ).items():
                risks.setdefault(defect, np.zeros(len(failed)))[row] = risk

        kept = slice(None) if reachable.all() else reachable  # a slice needs no copy
        indices = batch.flat_indices[kept]
        screening.in_range.ravel()[indices] = True
        screening.failed.ravel()[indices] = failed[kept]
        screening.risk.ravel()[indices] = np.sum(list(risks.values()), axis=0)[kept]
        for name, value in values.items():
            low, high = compute_interval(name, value, half_widths[name], risks)
            screening.values[name].ravel()[indices] = value[kept]
            screening.low[name].ravel()[indices] = low[kept]
            screening.high[name].ravel()[indices] = high[kept]

    def _predict_batch(
        self, stacks: EncodedStacks, stack_indices: Indices, pair_indices: Indices, force_controlled: bool
    ) -> CorrectedBatch:
        model = self._model
        correction = model.correction
        conditions = self.encoder.build_conditions(stacks, stack_indices, pair_indices)
        noise = model.add_site_noise([model.nominal_noise])
        forces_kn = stacks.forces_kn[stack_indices] if force_controlled else None
        if correction is None:
            return CorrectedBatch(predict_batch(model.network, conditions, noise, forces_kn), {})
        recipes = self.encoder.build_recipes(stacks, stack_indices, pair_indices)
        model_forces_kn = correction.adjust_forces_kn(recipes) if force_controlled else None
        corrected = correction.correct_batch(recipes, predict_batch(model.network, conditions, noise, model_forces_kn))
        if forces_kn is not None:  # exactly the set force, since it may equal the limit
            corrected.outputs.values[PEAK_FORCE] = forces_kn
        return corrected


def _split_batches(in_range: Bools, is_force_controlled: Bools, batch_size: int) -> Iterator[_Batch]:
    for force_controlled in (False, True):
        flat_indices = np.flatnonzero(in_range & (is_force_controlled == force_controlled))
        # The search for a set force evaluates each joint at several head heights, which takes more memory.
        size = max(batch_size // 4, 1) if force_controlled else batch_size
        for start in range(0, len(flat_indices), size):
            yield _Batch(flat_indices[start : start + size], force_controlled)
