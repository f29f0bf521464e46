"""Simulation of a design round by round, locally or on a cluster. Each run is written as soon as it finishes."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.errors import InputError
from spr_runtime.model.features import FEATURE_NAMES, compute_features, scale_to_reference_shank
from spr_runtime.recipe.joint import Joint
from spr_train.corpus import store
from spr_train.corpus.design import Candidate, Point, Round, build_points, format_run_prefix, generate_candidates
from spr_train.corpus.examples import Run
from spr_train.corpus.simulation import simulate_point
from spr_train.forming.riveting import format_solver_name
from spr_train.workers import map_unordered

# A part holds about ten CPU minutes of runs.
RUNS_PER_PART = {"test": 1000, "draft": 500, "production": 125, "fine": 20}

MAX_FORCE_KN = 100.0  # at the reference shank; well above the force of any gun
ALWAYS_ACCEPT_PROBABILITY = 0.3  # a recipe that is this likely to be usable is always accepted
MIN_ACCEPTANCE_PROBABILITY = 0.08  # so that a model still sees recipes that fail
BATCH_SIZE = 1000
# Constant in design version 1 apart from rounding errors, on which the classifier could split.
VERSION_2_FEATURES = {"rivet_head_rim_mm", "rivet_head_cone_mm", "die_pip_rise_mm"}


def run_campaign(
    rounds: Sequence[Round],
    directory: Path,
    seed: int = 0,
    extra_points: Sequence[Point] = (),
    workers: int | None = None,
    scheduler: str | None = None,
    on_progress: Callable[[int], None] = lambda run_count: None,
) -> list[Run]:
    """Simulate the points of `rounds`, then `extra_points`, that `directory` lacks. Return all its runs.

    `on_progress` receives the number of stored runs.
    """
    with store.lock_for_writing(directory):
        stored_runs = store.read_runs(directory)
        _require_same_solver(directory, stored_runs, rounds)
        on_progress(len(stored_runs))
        try:
            for points in _generate_batches(rounds, extra_points, seed, stored_runs):
                for count, run in enumerate(map_unordered(simulate_point, points, workers, scheduler), 1):
                    store.add_run(directory, run)
                    stored_runs.append(run)
                    on_progress(len(stored_runs))
                    if count % RUNS_PER_PART[points[0].accuracy] == 0:
                        store.compact_runs(directory)
                store.compact_runs(directory)
        finally:
            store.compact_runs(directory)
    return stored_runs


def _require_same_solver(directory: Path, stored_runs: Sequence[Run], rounds: Sequence[Round]) -> None:
    expected = {format_solver_name(round_.accuracy) for round_ in rounds}
    if unexpected := {run.made_by for run in stored_runs} - expected:
        raise InputError(
            f"{directory} holds runs of {min(unexpected)!r}, not {min(expected)!r}; choose another directory",
            "corpus_solver_mismatch",
            directory=str(directory),
            actual=min(unexpected),
            expected=min(expected),
        )


def _generate_batches(
    rounds: Sequence[Round], extra_points: Sequence[Point], seed: int, stored_runs: list[Run]
) -> Iterator[list[Point]]:
    """Yield the pending points of each round, then those of `extra_points`.

    The caller appends to `stored_runs` between batches, so that steering can use the results of the earlier rounds.
    """
    for index, round_ in enumerate(rounds):
        earlier_prefixes = tuple(format_run_prefix(earlier_round, seed) for earlier_round in rounds[:index])
        earlier_runs = [run for run in stored_runs if run.name.startswith(earlier_prefixes)]
        if points := _list_pending_points(round_, seed, stored_runs, earlier_runs):
            yield points
    names = {run.name for run in stored_runs}
    if points := [point for point in extra_points if point.name not in names]:
        yield points


def _list_pending_points(round_: Round, seed: int, stored_runs: Sequence[Run], earlier_runs: list[Run]) -> list[Point]:
    round_runs = [run for run in stored_runs if run.name.startswith(format_run_prefix(round_, seed))]
    run_counts = Counter(run.stack for run in round_runs)
    finished_stacks = {stack for stack, count in run_counts.items() if count == round_.repeat_count}
    if len(finished_stacks) >= round_.recipe_count:
        return []
    accepted = generate_candidates(round_, seed)
    if round_.is_steered:
        accepted = steer_candidates(
            accepted,
            sorted(earlier_runs, key=lambda run: run.name),
            sound_only=round_.repeat_count > 1,
            design_version=round_.design_version,
        )
    # Finished recipes count even if steering would select slightly different ones on this machine.
    pending = islice(
        (candidate for candidate in accepted if candidate.name not in finished_stacks),
        round_.recipe_count - len(finished_stacks),
    )
    names = {run.name for run in round_runs}
    return [point for candidate in pending for point in build_points(round_, candidate) if point.name not in names]


def _is_usable(run: Run) -> bool:
    """Return whether any head height of `run` gives a sound joint below MAX_FORCE_KN."""
    max_force_kn = MAX_FORCE_KN * run.examples[0].joint.rivet.scale ** 2
    return any(example.is_sound and example.get_fact("peak_force_kn") < max_force_kn for example in run.examples)


def _build_features(joints: Sequence[Joint], design_version: int) -> Floats:
    """Return the classifier's inputs at the reference shank, shape (joints, features)."""
    names = sorted(FEATURE_NAMES - {"head_height_mm"} - (VERSION_2_FEATURES if design_version == 1 else set()))
    rows = [scale_to_reference_shank(compute_features(joint), joint.rivet.scale) for joint in joints]
    for row in rows:
        row["die_pip_mm"] = min(row["die_pip_mm"], row["die_depth_mm"])  # die_pip_rise_mm holds the rest
    return np.array([[row.get(name, 0.0) for name in names] for row in rows])


def steer_candidates(
    candidates: Iterator[Candidate], earlier_runs: Sequence[Run], sound_only: bool = False, design_version: int = 1
) -> Iterator[Candidate]:
    """Yield the candidates that a classifier fitted to `earlier_runs` predicts to be usable, and a few others."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    training_runs = [run for run in earlier_runs if run.split == "train" and run.examples]
    training_runs = [
        run for run in training_runs if not (run.examples[0].joint.rivet.outline or run.examples[0].joint.die.outline)
    ]
    classifier = HistGradientBoostingClassifier(max_iter=300, learning_rate=0.06, random_state=0)
    classifier.fit(
        _build_features([run.examples[0].joint for run in training_runs], design_version),
        list(map(_is_usable, training_runs)),
    )
    while batch := list(islice(candidates, BATCH_SIZE)):
        features = _build_features([candidate.joint for candidate in batch], design_version)
        usable_probabilities = classifier.predict_proba(features)[:, 1]
        acceptance = (
            usable_probabilities**4
            if sound_only
            else np.maximum(usable_probabilities / ALWAYS_ACCEPT_PROBABILITY, MIN_ACCEPTANCE_PROBABILITY)
        )
        for candidate, probability in zip(batch, acceptance.tolist(), strict=True):
            if candidate.sampler.draw_bool(probability):
                yield candidate
