"""Prediction errors for materials that a model has not seen, from locators that are refitted without them."""

import copy
from collections.abc import Sequence
from itertools import compress

import numpy as np
import torch

from spr_runtime.array_types import Bools, Floats
from spr_runtime.calibration.grouping import group_joints
from spr_train.corpus.examples import Example, tabulate_facts
from spr_train.networks.inference import InferenceNetwork
from spr_train.networks.locator import Locator
from spr_train.training.corpus_loading import TrainingCorpus
from spr_train.training.data import CPU, LocatorDataset, encode_examples
from spr_train.training.locator_fit import initialize_locator, train_locator
from spr_train.training.section_domain import derive_section_domain
from spr_train.training.settings import Settings

MAX_FOLDS = 7
MIN_MATERIAL_FOLDS = 3


def build_folds(examples: Sequence[Example]) -> list[Bools]:
    """Return a mask of the held-out examples for each fold: those of one material, or else those of some stacks."""
    materials = [{sheet.material for sheet in example.joint.sheets} for example in examples]
    distinct = dict.fromkeys(sheet.material for example in examples for sheet in example.joint.sheets)
    folds = [np.array([material in stack for stack in materials]) for material in distinct]
    folds = [fold for fold in folds if 2 * fold.sum() <= len(fold)]
    if (count := min(len(folds), MAX_FOLDS)) >= MIN_MATERIAL_FOLDS:
        return [folds[index * len(folds) // count] for index in range(count)]
    labels = group_joints([example.joint for example in examples]).toolings % MAX_FOLDS
    return [fold for label in np.unique(labels) if not (fold := labels == label).all()]


def _is_interpolation(corpus: TrainingCorpus, examples: Sequence[Example], is_held_out: Bools) -> bool:
    """Return whether a model of the other examples would accept those that are held out."""
    accepted = derive_section_domain(corpus.compute_ranges(list(compress(examples, ~is_held_out)))).ranges
    required = corpus.compute_ranges(list(compress(examples, is_held_out)))
    return all(
        name in accepted and accepted[name][0] <= low and high <= accepted[name][1]
        for name, (low, high) in required.items()
    )


def cross_validate_locator(
    network: InferenceNetwork, corpus: TrainingCorpus, examples: Sequence[Example], settings: Settings
) -> Floats:
    """Return the errors of the direct measures on the sound examples of all folds, shape (rows, intervals).

    They are in the units of `Readout.compute_error_units`. A model refuses to extrapolate, so folds that do
    so count only if there are no others.
    """
    layout = network.generator.spec
    generator = copy.deepcopy(network.generator)
    settings = settings.model_copy(update={"locator_members": 1})
    errors = [np.empty((0, len(layout.intervals)))]
    folds = build_folds(examples)
    for is_held_out in [fold for fold in folds if _is_interpolation(corpus, examples, fold)] or folds:
        held_out = [example for example in compress(examples, is_held_out) if example.is_sound]
        if not held_out:
            continue
        data = LocatorDataset(corpus, list(compress(examples, ~is_held_out)), settings, layout, CPU)
        features = generator.compute_features(data.condition, data.noise)
        generator.locator = locator = Locator(layout, settings.locator_members, settings.locator_width)
        initialize_locator(locator, features, data.labels, settings)
        train_locator(locator, features, data.labels, settings, settings.locator_steps)

        inputs = encode_examples(held_out, layout.model_copy(update={"picture": None}))
        with torch.no_grad():
            outputs = network.compute_direct_outputs(
                **inputs, locator_output=locator(generator.compute_features(**inputs))
            )
        predicted = outputs["measures"][:, list(map(layout.measures.index, layout.intervals))].numpy()
        errors.append((predicted - tabulate_facts(held_out, layout.intervals)) / outputs["error_units"].numpy())
    return np.concatenate(errors)
