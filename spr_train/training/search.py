"""Random search over the hyperparameters that the paper searched, and the adversarial weight."""

import json
import math
from collections.abc import Callable
from pathlib import Path

import optuna

from spr_runtime.model.session import Device
from spr_runtime.storage import create_directory, write_atomically
from spr_train.training.checkpoint import CHECKPOINT_FILE
from spr_train.training.loop import DivergedError, train_model
from spr_train.training.settings import Settings

BEST_FILE = "best.toml"
SHARED_RUN = "start"
SEARCHED_SETTINGS = ("learning_rate", "weight_decay", "adversarial_weight")
SEARCH_FACTOR = 10.0  # each is sampled log-uniformly within this factor of its setting


def run_random_search(
    settings: Settings,
    corpus_directory: Path,
    output_directory: Path,
    trial_count: int,
    device: Device,
    on_trial: Callable[[int], None],
) -> float:
    """Train `trial_count` runs, write the best one's settings to BEST_FILE, and return its validation error in mm.

    The samples follow from the seed and each run keeps its checkpoint, so a second call resumes the search.
    """
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(settings.seed))
    centres = {name: getattr(settings, name) for name in SEARCHED_SETTINGS if getattr(settings, name)}

    def run_trial(trial: optuna.Trial) -> float:
        sampled = {
            name: trial.suggest_float(name, centre / SEARCH_FACTOR, centre * SEARCH_FACTOR, log=True)
            for name, centre in centres.items()
        }
        run = output_directory / f"trial-{trial.number:03d}"
        if not (run / CHECKPOINT_FILE).exists():  # no searched setting affects the locator, so all trials share one
            train_model(settings, corpus_directory, output_directory / SHARED_RUN, device=device, until_samples=0)
            create_directory(run)
            write_atomically(run / CHECKPOINT_FILE, (output_directory / SHARED_RUN / CHECKPOINT_FILE).read_bytes())
        try:
            progress = train_model(settings.model_copy(update=sampled), corpus_directory, run, device=device)
            return progress.best_metrics["error_mm"]
        except DivergedError:
            return math.inf
        finally:
            on_trial(trial.number + 1)

    for _ in range(trial_count):
        trial = study.ask()
        study.tell(trial, run_trial(trial))
    if math.isinf(study.best_value):
        raise DivergedError("every trial diverged; lower the learning_rate", "search_diverged", trials=trial_count)
    best = settings.model_dump(mode="json") | study.best_params
    text = "".join(f"{name} = {json.dumps(value)}\n" for name, value in best.items())
    write_atomically(output_directory / BEST_FILE, text)
    return study.best_value
