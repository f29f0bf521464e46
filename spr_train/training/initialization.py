"""The start of a run: its input ranges and layout, and a generator with everything but the decoder fitted."""

import math
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from spr_runtime.errors import InputError
from spr_runtime.model.card import Card
from spr_runtime.model.features import compute_features
from spr_runtime.model.noises import UNEXPLAINED_NOISES
from spr_runtime.quantities import FORCE_CURVE, TENSION_STRENGTH
from spr_runtime.recipe.fitting import GOOD_FIT_MM
from spr_runtime.section.outlines import Grid
from spr_train.corpus.examples import Run, describe_runs, get_basis, tabulate_facts
from spr_train.networks.base import Generator
from spr_train.networks.derived_features import DERIVED_FEATURES
from spr_train.networks.generators import ImageGenerator
from spr_train.networks.spec import DEFAULT_SPEC, SETTING_QUANTITIES, read_model_spec
from spr_train.training.checkpoint import Progress
from spr_train.training.corpus_loading import DEVIATION, TrainingCorpus
from spr_train.training.data import LocatorDataset
from spr_train.training.locator_fit import FractionCallback, initialize_locator, train_locator
from spr_train.training.locator_snapshot import LocatorSnapshot
from spr_train.training.pull_fit import list_failure_modes
from spr_train.training.scatter_fit import RepeatPairs, find_repeat_pairs, find_repeated_sections, fit_scatter
from spr_train.training.section_domain import derive_section_domain
from spr_train.training.settings import Settings
from spr_train.training.tensor_groups import Weights
from spr_train.training.tuning import fit_plant_spec

IMAGE_DEVIATION_PERCENTILE = 98


def create_progress(
    settings: Settings, corpus_directory: Path, corpus: TrainingCorpus, base: Card | None, base_directory: Path | None
) -> Progress:
    """Return the state at step 0. A run from scratch takes its corpus's ranges, and any other those of `base`."""
    corpus.check_splits()
    if settings.cross_validate and (base or settings.size != "compact" or not corpus.is_imported):
        text = "the preset sections (cross_validate) is only for a compact model from scratch, on imported sections"
        raise InputError(text, "cross_validation_unsupported")
    runs = [run for run in corpus.runs if run.split == "train"]
    description = describe_runs(runs)
    fields = {"settings": settings, "corpus": str(corpus_directory.resolve()), "fingerprint": corpus.fingerprint}
    if base is None or base_directory is None:
        basis = get_basis(runs)
        if basis != "simulation" and settings.noise == "stored":
            text = "these settings need the hidden conditions of each joint, which measured sections do not have"
            raise InputError(text, "base_model_required", advice="take the preset sections, or give `start_from`")
        origin = {"basis": basis, "trained_on": description}
        return Progress.model_validate(fields | _derive_input_domain(settings, corpus) | origin)

    progress = Progress.model_validate(
        fields
        | {
            "layout": read_model_spec(base),
            "ranges": base.ranges,
            "most_outline_miss_mm": base.most_outline_miss_mm,
            "basis": base.basis,
            "trained_on": base.trained_on,
            "started_from": base.sha256,
            "base_folder": str(base_directory.resolve()),
        }
    )
    if base.trained_on == description and base.tuned_on is None:  # more training on the same corpus is not tuning
        return progress
    for example in corpus.train + corpus.validation:
        base.input_domain.check(example.joint)
    tuned_on = "; then ".join(filter(None, [base.tuned_on, description]))
    return progress.model_copy(update={"tuned_on": tuned_on, "layout": fit_plant_spec(runs, base_directory)})


def _derive_input_domain(settings: Settings, corpus: TrainingCorpus) -> dict[str, object]:
    """Return the fields of `Progress` that hold the layout and the limits of the inputs."""
    max_deviation_mm = GOOD_FIT_MM
    deviations_mm = corpus.get_values(corpus.train, [DEVIATION])[:, 0]
    if corpus.is_imported:  # a model accepts the tools of its own sections
        max_deviation_mm = max(max_deviation_mm, math.ceil(100 * deviations_mm.max()) / 100)
    elif DEFAULT_SPEC.adapt_to_model(settings.kind, settings.size).departures and deviations_mm.any():
        covered_mm = np.percentile(deviations_mm[deviations_mm > 0], IMAGE_DEVIATION_PERCENTILE, method="higher")
        max_deviation_mm = max(max_deviation_mm, math.ceil(100 * covered_mm) / 100)
    train = list(compress(corpus.train, deviations_mm <= max_deviation_mm))

    outputs = list(compress(SETTING_QUANTITIES, np.isfinite(tabulate_facts(train, SETTING_QUANTITIES)).any(axis=0)))
    if any(example.forces_kn is not None for example in train):
        outputs.append(FORCE_CURVE)
    if failure_modes := list_failure_modes(train):
        outputs.append(TENSION_STRENGTH)
    with_most_sheets = max(train, key=lambda example: len(example.joint.sheets))
    ranges = corpus.compute_ranges(train)
    layout = DEFAULT_SPEC.restrict_to_corpus(
        [*ranges, *compute_features(with_most_sheets.joint)], outputs
    ).adapt_to_model(settings.kind, settings.size)
    has_scatter = bool(_find_repeats(corpus, settings))
    changes = {
        # With drafts alone, the locator would have no data for a production run, which is what it predicts.
        "knows_drafts": len({example.is_draft for example in train}) == 2,
        "failure_modes": failure_modes,
        "noise": (*layout.noise, *UNEXPLAINED_NOISES) if has_scatter else layout.noise,
        "balances": DERIVED_FEATURES if settings.size == "compact" else (),
    }
    layout = layout.model_copy(update=changes)
    if corpus.is_imported:
        _check_grid(corpus.runs, layout.grid)
        ranges, ignored_inputs = derive_section_domain(ranges)
        layout = layout.restrict_to_sections(ignored_inputs)
    return {"layout": layout, "ranges": ranges, "most_outline_miss_mm": max_deviation_mm}


def _check_grid(runs: Sequence[Run], grid: Grid) -> None:
    """Raise `InputError` for a section that is too high or too deep for a decoder's `grid`."""
    bottom_mm = grid.top_mm - grid.height * grid.pixel_mm
    for run in runs:
        scale = run.examples[0].joint.rivet.scale
        z_mm = np.concatenate([example.side.collect_points()[:, 1] for example in run.examples if example.side])
        if z_mm.min() < scale * bottom_mm or z_mm.max() > scale * grid.top_mm:
            text = (
                f"{run.name} reaches from {z_mm.min():.2f} to {z_mm.max():.2f} mm above the die's face, and a model "
                f"draws {scale * bottom_mm:.2f} to {scale * grid.top_mm:.2f} mm; leave that section out"
            )
            raise InputError(text, "section_outside_grid", section=run.name)


def _find_repeats(corpus: TrainingCorpus, settings: Settings) -> RepeatPairs:
    """Return the pairs of repeats to which the locator's scatter is fitted."""
    if corpus.is_imported and settings.size == "compact":
        return find_repeated_sections(corpus.runs)
    return find_repeat_pairs(corpus.runs) if settings.noise == "stored" else []


def prepare_features(generator: Generator, data: LocatorDataset, weights: Weights) -> Tensor:
    """Load `weights`, or without any fit the feature scaling. Return the features, shape (examples, features)."""
    if weights:
        state = generator.state_dict()
        if any(name not in weights or weights[name].shape != value.shape for name, value in state.items()):
            text = "the model to start from has another kind or size than these settings give"
            raise InputError(text, "base_model_size_mismatch")
        generator.load_state_dict({name: weights[name] for name in state})
    else:
        if isinstance(generator, ImageGenerator):
            generator.fit_bottleneck(data.iterate_inputs())
        if (balances := generator.balances) is not None:
            balances.fit_standardization(
                balances(data.condition, data.noise, generator.scaling.get_rivet_scale(data.condition))
            )
    return torch.cat([generator.compute_features(**inputs) for inputs in data.iterate_inputs()])


def initialize_generator(
    generator: Generator,
    settings: Settings,
    corpus: TrainingCorpus,
    data: LocatorDataset,
    weights: Weights,
    on_progress: FractionCallback,
    snapshot: LocatorSnapshot,
) -> None:
    """Fit everything but the decoder. With `weights` to start from, only the locator is trained further."""
    features = prepare_features(generator, data, weights)
    on_progress(0)
    if not weights:
        initialize_locator(generator.locator, features, data.labels, settings)
    train_locator(
        generator.locator, features, data.labels, settings, settings.locator_steps, on_progress, snapshot=snapshot
    )
    if generator.scatter is not None and not weights:
        fit_scatter(generator, _find_repeats(corpus, settings), settings.scatter_steps)
