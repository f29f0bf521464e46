"""Tuning on a plant's sections: the fit of its frictions, the held-out errors, and the plant data for the card."""

from collections.abc import Sequence
from pathlib import Path

from spr_runtime.calibration.records import MeasuredJoint
from spr_runtime.calibration.schema import Calibration
from spr_runtime.calibration.tuned import build_tuned_calibration, fit_site_conditions
from spr_runtime.model.network import Network
from spr_runtime.model.noises import NOISES
from spr_runtime.model.pipeline import Model
from spr_runtime.quantities import MEASURES
from spr_runtime.section.geometry import measure_sides
from spr_train.corpus.examples import IMPORTED, Run, get_split_examples
from spr_train.corpus.store import read_corpus
from spr_train.export.onnx_file import read_exported_weights
from spr_train.metrics import SCORED_LENGTHS, compute_mean_errors, tabulate_ground_truth
from spr_train.networks.generators import build_generator
from spr_train.networks.spec import ModelSpec, read_model_spec
from spr_train.training.checkpoint import load_best_generator
from spr_train.training.validation import measure_predictions


def fit_plant_spec(runs: Sequence[Run], base_directory: Path) -> ModelSpec:
    """Return the base model's layout, with the site conditions that best explain the training sections.

    A dozen stacks cannot teach a network how friction affects other joints and their risks, but it knows that already.
    """
    model = Model(Network(base_directory, "cpu"))
    layout = read_model_spec(model.card)
    training_joints = [_measure_run(run) for run in runs if run.made_by == IMPORTED and run.split == "train"]
    if not training_joints or model.card.training.get("noise") == "random":
        return layout
    site = {}
    for name, offset in fit_site_conditions(training_joints, model).items():
        limit = NOISES[name].max_fitted_deviations
        site[name] = round(min(max(layout.site.get(name, 0.0) + offset, -limit), limit), 3)
    return layout.model_copy(update={"site": site})


def compute_held_out_errors(run: Path, base_directory: Path) -> tuple[dict[str, float], dict[str, float]]:
    """Return the mean errors of the base model and of the run's best generator on the test split."""
    progress, generator = load_best_generator(run)
    examples = get_split_examples(read_corpus(Path(progress.corpus), ("test",)), "test")
    if not examples:
        return {}, {}
    true = tabulate_ground_truth(examples).values
    after = compute_mean_errors(measure_predictions(generator, examples).values, true)
    card, weights = read_exported_weights(base_directory)
    untuned = build_generator(progress.settings.sizes, read_model_spec(card), progress.ranges).eval()
    untuned.load_state_dict(generator.state_dict() | weights, strict=False)
    return compute_mean_errors(measure_predictions(untuned, examples).values, true), after


def format_tuning_report(run: Path, base_directory: Path) -> str:
    before, after = compute_held_out_errors(run, base_directory)
    rows = [
        f"  {name:20} {before[name]:.3f}   {after[name]:.3f}"
        for name in SCORED_LENGTHS
        if name in before and name in after
    ]
    if rows and sum(after.get(name, 0) - before[name] for name in SCORED_LENGTHS if name in before) >= 0:
        rows.append("The tuned model is no better there: keep the one that it started from.")
    return "\n".join(["Mean error on the held-out stacks:", f"  {'':20} before  after", *rows]) if rows else ""


def build_plant_calibration(runs: Sequence[Run], tuned_directory: Path, base_directory: Path) -> Calibration | None:
    """Return the plant data for the tuned model's card, or None if neither model has seen a plant's sections."""
    imported = [run for run in runs if run.made_by == IMPORTED]
    training_joints = [_measure_run(run) for run in imported if run.split == "train"]
    held_out_joints = [_measure_run(run) for run in imported if run.split != "train"]
    tuned, base = (Model(Network(directory, "cpu")) for directory in (tuned_directory, base_directory))
    return build_tuned_calibration(training_joints, held_out_joints, tuned, base)


def _measure_run(run: Run) -> MeasuredJoint:
    joint = run.examples[0].joint
    sides = [example.side for example in run.examples if example.side]
    measurement = measure_sides(sides, rivet_length_mm=joint.rivet.length_mm)
    measured = {name: round(value, 4) for name in MEASURES if (value := measurement.value(name)) is not None}
    failures = list(measurement.defects)
    return MeasuredJoint(joint=joint.as_dict(), measured=measured, line=0, id=run.name, failures=failures)
