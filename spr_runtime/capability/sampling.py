"""Repeats of one joint under a given scatter, from the network that gives the measures without decoding a section."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Bools, Floats
from spr_runtime.capability.scatter import FRICTION_NOISES, Source
from spr_runtime.model.noises import UNEXPLAINED_NOISES
from spr_runtime.model.pipeline import EncodedJoint, Model
from spr_runtime.model.postprocessing import detect_defect_signs
from spr_runtime.model.result import Result
from spr_runtime.quantities import PEAK_FORCE, TENSION_STRENGTH

SAMPLE_COUNT = 512
REFERENCE_SAMPLE_COUNT = 128
SEED = 0


class Repeats(NamedTuple):
    draws: Floats
    """Shape (repeats, sources), in standard deviations. The columns are exactly uncorrelated."""
    values: dict[str, Floats]
    """Shape (repeats,), for each quantity that the nominal result has."""
    is_defective: Bools


@cache
def _draw_normal(count: int, dimension: int) -> Floats:
    """Return shape (count, dimension), with a mean of exactly 0 and a covariance of exactly the identity.

    The linear part of a response then has no sampling error, so that a few hundred draws suffice.
    """
    half = np.random.default_rng(SEED).standard_normal((count // 2, dimension))
    whitened = np.linalg.qr(half)[0] * np.sqrt(len(half))
    return np.concatenate([whitened, -whitened])


def sample_repeats(
    model: Model, encoded: EncodedJoint, nominal: Result, sources: Sequence[Source], count: int = SAMPLE_COUNT
) -> Repeats:
    """Return `nominal`, the prediction of `encoded`, plus the network's response to each draw of `sources`.

    The model's unexplained noises are drawn too.
    """
    card = model.card
    all_changes = [*(source.changes for source in sources), *({name: 1.0} for name in UNEXPLAINED_NOISES)]
    # The other explained noises duplicate a feature, and the head height even has the same name.
    noise_names = [name if name in (*FRICTION_NOISES, *UNEXPLAINED_NOISES) else "" for name in card.noise]
    input_changes, noise_changes = (
        np.array([[changes.get(name, 0.0) for name in names] for changes in all_changes])
        for names in (card.inputs, noise_names)
    )
    draws = _draw_normal(count, len(all_changes))
    rows = np.concatenate([np.zeros((1, len(all_changes))), draws])  # the first row is the nominal joint
    conditions = (np.asarray(encoded.condition) + rows @ input_changes).astype(np.float32)
    noise = (model.add_site_noise([encoded.noise]) + rows @ noise_changes).astype(np.float32)
    outputs = model.network.run_measures(conditions, noise, ["measures", "risk"])

    measures = outputs["measures"].astype(float)
    responses = dict(zip(card.measures, (measures[1:] - measures[0]).T, strict=True))
    if encoded.solution:  # the gun stops at its force, so each repeat moves along its force curve until it has that
        excess_kn = responses[PEAK_FORCE]
        slopes = encoded.solution.slopes
        responses = {name: response - slopes[name] * excess_kn for name, response in responses.items()}
        responses[PEAK_FORCE] = np.zeros(count)
    for name in responses.keys() & {PEAK_FORCE, TENSION_STRENGTH}:  # a calibration corrects these by a factor
        responses[name] = responses[name] * (nominal.value(name) or 0.0) / measures[0, card.measures.index(name)]
    values = {
        name: value + response for name, response in responses.items() if (value := nominal.value(name)) is not None
    }
    unknown = np.full(count, np.nan)
    signs = detect_defect_signs(
        values.get("min_thickness_mm", unknown),
        values.get("interlock_mm", unknown),
        outputs["risk"][1:].sum(axis=1, dtype=float),
        card.defect_above_risk,
        np.full(count, nominal.joint.rivet.scale),
    )
    return Repeats(draws[:, : len(sources)], values, np.any(signs, axis=0))
