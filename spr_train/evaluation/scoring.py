"""The scores of an exported model on a corpus. All predictions come from its ONNX files, through `Predictor`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from spr_runtime import InputError, Joint, OutOfRangeError, Predictor, Result, SectionError, measure
from spr_runtime.array_types import Floats
from spr_runtime.model.features import build_condition
from spr_runtime.model.noises import NOISES, Noise, sample_repeat_noise
from spr_runtime.quantities import BUTTON_MEASURES, MEASURES, PEAK_FORCE
from spr_runtime.recipe.fitting import replace_with_fitted_tools
from spr_train.corpus.design import build_paper_joints
from spr_train.corpus.examples import IMPORTED, Example, Run, describe_runs, get_split_examples
from spr_train.evaluation.accuracy import AccuracyTable, score_accuracy
from spr_train.evaluation.baselines import predict_baselines
from spr_train.evaluation.families import FAMILIES, TOOL_KINDS, has_drawn_tools
from spr_train.evaluation.strength import StrengthScores, score_strength
from spr_train.evaluation.trends import Trend, evaluate_paper_trends
from spr_train.metrics import (
    CLEAR_INTERLOCK_MM,
    QUANTITY_NAMES,
    compute_mean_errors,
    compute_rate,
    tabulate_ground_truth,
    tabulate_outcomes,
)
from spr_train.training.trials import remove_yield_strengths

SAMPLES_PER_RECIPE = 64
RELATIVE_FORCE_ERROR = "peak_force_share"
SCORED_SPLITS = ("test", "scatter", "paper")
"""The splits of a corpus that `evaluate_model` needs without the baselines."""

ByQuantity = dict[str, float]

_ABSENT_VALUES = np.array([np.nan if name in BUTTON_MEASURES else 0.0 for name in QUANTITY_NAMES])


@dataclass(frozen=True)
class ModelScores:
    """The field names, and the keys of `errors` and `families`, are keys of `spr-train evaluate --json`."""

    model: str
    sha256: str
    basis: str
    trained_on: str
    tuned_on: str | None
    tested_on: str
    joints: int
    sound_joints: int
    out_of_range: int
    errors: dict[str, ByQuantity]
    """Mean absolute errors, by method."""
    families: dict[str, ByQuantity]
    """Mean absolute errors of all sound joints at nominal conditions, by family and tools, with the count `joints`."""
    called_sound: float
    """The fraction of defective joints that are predicted to be sound from the recipe alone."""
    missed_defects: float
    """The fraction of defective joints that are predicted sound with a clear interlock, given the plant's frictions."""
    false_alarms: float
    """The fraction of sound joints that are predicted to be defective from the recipe alone."""
    coverage_told_nothing: ByQuantity
    """The coverage of the 90% intervals from the recipe alone."""
    coverage: ByQuantity
    """The coverage given the plant's frictions."""
    mean_width: ByQuantity
    coverage_without_yield: ByQuantity
    mean_width_without_yield: ByQuantity
    spread_ratio: ByQuantity
    """The standard deviation of samples divided by that of simulated repeats."""
    explained_spread_ratio: ByQuantity
    """The same from the hidden conditions alone, without the adversarially trained noise."""
    direct_against_drawn: ByQuantity
    """The mean absolute difference between direct and contour measures, on the joints predicted to be sound."""
    strength: StrengthScores | None
    trends: list[Trend]
    accuracy: AccuracyTable | None
    """On the test's imported sections, or else on the paper's stacks if the corpus has them."""


@dataclass(frozen=True)
class Evaluation:
    scores: ModelScores
    examples: list[Example]
    results: list[Result]  # predicted with each example's noise
    sections: list[Run]
    """The runs of the accuracy table, with any that it does not score."""

    @property
    def is_imported(self) -> bool:
        return any(run.made_by == IMPORTED for run in self.sections)


def is_in_domain(predictor: Predictor, joint: Joint) -> bool:
    try:
        predictor.check(joint)
    except OutOfRangeError:
        return False
    return True


def label_noise(rows: Iterable[Noise]) -> list[dict[str, float]]:
    """Convert rows of hidden conditions, in the order of NOISES, to dicts by name."""
    return [dict(zip(NOISES, row.tolist(), strict=True)) for row in rows]


def _predict_with_noise(
    predictor: Predictor, joints: Sequence[Joint], noises: Sequence[Noise], nominal_results: Sequence[Result]
) -> list[Result]:
    """Predict each joint with its noise. Most test joints have zero noise, and reuse `nominal_results`."""
    indices = [index for index, noise in enumerate(noises) if noise.any()]
    results = predictor.predict_many([joints[i] for i in indices], label_noise(noises[i] for i in indices))
    results_by_index = dict(zip(indices, results, strict=True))
    return [results_by_index.get(index, result) for index, result in enumerate(nominal_results)]


def _has_modelled_defect(result: Result) -> bool:
    """Return whether `result` has a defect that its model was trained on."""
    return any(defect in result.risks for defect in result.defects)


def _compute_coverage(results: Sequence[Result], true: Floats) -> tuple[ByQuantity, ByQuantity]:
    """Return each interval's coverage and mean width, over the joints that are predicted to be sound."""
    coverage, mean_width = {}, {}
    for name, true_values in zip(QUANTITY_NAMES, true.T, strict=True):
        intervals = [None if _has_modelled_defect(result) else result.interval(name) for result in results]
        low, high = np.array([interval or (np.nan, np.nan) for interval in intervals]).reshape(-1, 2).T
        if (is_valid := np.isfinite(low + true_values)).any():
            coverage[name] = float(((low <= true_values) & (true_values <= high))[is_valid].mean())
            mean_width[name] = float((high - low)[is_valid].mean())
    return coverage, mean_width


def _tabulate_despite_defects(results: Sequence[Result]) -> Floats:
    """Return shape (joints, QUANTITIES). A defective result's measures come from its section, or are 0 if absent.

    A button that is broken through has no size, and stays NaN.
    """
    values = tabulate_outcomes(results).values
    for row, result in zip(values, results, strict=True):
        if result.defects:
            try:
                measured = tabulate_outcomes([measure(result.section)]).values[0]
            except SectionError:
                measured = _ABSENT_VALUES
            row[: len(MEASURES)] = np.where(np.isnan(measured), _ABSENT_VALUES, measured)[: len(MEASURES)]
    return values


def _summarize_errors(predicted: Floats, true: Floats) -> ByQuantity:
    """Return the mean absolute errors, the mean relative error of the peak force, and the joint count."""
    errors = compute_mean_errors(predicted, true)
    if PEAK_FORCE in errors:
        column = QUANTITY_NAMES.index(PEAK_FORCE)
        errors[RELATIVE_FORCE_ERROR] = float(np.abs(predicted[:, column] / true[:, column] - 1).mean())
    return errors | {"joints": len(true)}


def _compute_family_errors(examples: Sequence[Example], predicted: Floats, true: Floats) -> dict[str, ByQuantity]:
    is_nominal = np.array([not example.noise.any() for example in examples], bool)
    joints = [example.joint for example in examples]
    errors = {}
    for family, is_in_family in FAMILIES.items():
        for tool_kind, has_tool_kind in TOOL_KINDS.items():
            mask = is_nominal & np.array([is_in_family(joint) and has_tool_kind(joint) for joint in joints], bool)
            if mask.any():
                errors[f"{family}, {tool_kind}"] = _summarize_errors(predicted[mask], true[mask])
    return errors


def _compute_fitted_tool_errors(predictor: Predictor, examples: Sequence[Example]) -> dict[str, ByQuantity]:
    """Return the errors when drawn tools are replaced by their fitted dimensions, however large the fit's residual."""
    fitted = [
        replace(example, joint=replace_with_fitted_tools(example.joint))
        for example in examples
        if has_drawn_tools(example.joint) and example.is_sound and not example.noise.any()
    ]
    fitted = [example for example in fitted if is_in_domain(predictor, example.joint)]
    if not fitted:
        return {}
    predicted = _tabulate_despite_defects(predictor.predict_many(example.joint for example in fitted))
    return {"all, drawn tools given as dimensions": _summarize_errors(predicted, tabulate_ground_truth(fitted).values)}


def _predict_direct_measures(predictor: Predictor, examples: Sequence[Example]) -> Floats:
    """Return the network's direct measures with each example's noise, shape (joints, QUANTITIES)."""
    card = predictor.card
    conditions = np.array([build_condition(example.joint, card.inputs) for example in examples], np.float32)
    noise = predictor.model.parse_noise(label_noise(example.noise for example in examples), len(examples))
    outputs = predictor.model.network.run_measures(conditions, np.array(noise, np.float32))
    values = np.full((len(examples), len(QUANTITY_NAMES)), np.nan)
    values[:, list(map(QUANTITY_NAMES.index, card.measures))] = outputs["measures"]
    return values


def _compute_spread_ratio(predictor: Predictor, runs: Sequence[Run], noise_names: Sequence[str]) -> ByQuantity:
    """Return the standard deviation of samples over that of simulated repeats, each averaged over sound recipes.

    The samples vary only the noises in `noise_names`.
    """
    card = predictor.card
    repeats_by_recipe: dict[str, list[Example]] = defaultdict(list)
    for run in runs:
        if run.split == "scatter":
            repeats_by_recipe[run.stack] += run.examples
    std_pairs = []
    for seed, repeats in enumerate(repeats_by_recipe.values()):
        true = tabulate_ground_truth(repeats).restrict_defects(card.defects)
        if len(repeats) > 2 and true.is_sound.all() and is_in_domain(predictor, repeats[0].joint):
            noise = [
                {name: value for name, value in zip(card.noise, row, strict=True) if name in noise_names}
                for row in sample_repeat_noise(SAMPLES_PER_RECIPE, seed, card.noise).tolist()
            ]
            results = predictor.predict_many([repeats[0].joint] * SAMPLES_PER_RECIPE, noise)
            samples = tabulate_outcomes(results).restrict_defects(card.defects)
            if samples.is_sound.sum() > 2:
                std_pairs.append([_estimate_std(samples.values[samples.is_sound]), _estimate_std(true.values)])
    stds = np.array(std_pairs).reshape(-1, 2, len(QUANTITY_NAMES)).T
    ratios = {}
    for name, (sampled, simulated) in zip(QUANTITY_NAMES, stds, strict=True):
        if (is_valid := np.isfinite(sampled + simulated)).any():
            ratios[name] = float(sampled[is_valid].mean() / simulated[is_valid].mean())
    return ratios


def _estimate_std(values: Floats) -> Floats:
    # Dividing by n - 1.5 instead of n - 1 removes the bias of the standard deviation of a small normal sample.
    return np.asarray(np.sqrt(values.var(axis=0) * len(values) / (len(values) - 1.5)))


def _predict_trends(predictor: Predictor) -> list[Trend]:
    try:
        table = [[result.geometry for result in predictor.predict_many(joints)] for joints in build_paper_joints()]
    except OutOfRangeError:
        return []
    return evaluate_paper_trends(table)


def evaluate_model(
    predictor: Predictor, runs: Sequence[Run], baselines: bool = True, split: str = "test"
) -> Evaluation:
    """Score the model on `split`, counting only the defects that its card lists.

    Each joint is predicted three times: from the recipe alone (nominal), with the plant's frictions (site), and with
    all of its hidden conditions (full).
    """
    card = predictor.card
    all_examples = get_split_examples(runs, split)
    examples = [example for example in all_examples if is_in_domain(predictor, example.joint)]
    if not examples:
        text = f"the corpus has no {split} joints"
        try:
            for example in all_examples:
                predictor.check(example.joint)
        except OutOfRangeError as error:
            text += f" within the model's ranges: {error.reason.text}"
        raise InputError(text, "no_joints_in_range", split=split, joint_count=len(all_examples))
    joints = [example.joint for example in examples]
    nominal_results = predictor.predict_many(joints)
    site_results = _predict_with_noise(predictor, joints, [example.site for example in examples], nominal_results)
    full_results = _predict_with_noise(predictor, joints, [example.noise for example in examples], nominal_results)
    true = tabulate_ground_truth(examples).restrict_defects(card.defects)
    nominal, site, full = (
        tabulate_outcomes(results).restrict_defects(card.defects)
        for results in (nominal_results, site_results, full_results)
    )

    predictions = {"model": full.values, "model, not knowing the repeat's noise": site.values}
    direct_differences = {}
    if card.measures:
        predictions["the locator alone"] = direct = _predict_direct_measures(predictor, examples)
        is_comparable = full.is_sound & np.array([not has_drawn_tools(joint) for joint in joints])
        direct_differences = compute_mean_errors(direct[is_comparable], full.values[is_comparable])
    if baselines:
        predictions |= predict_baselines(get_split_examples(runs, "train"), examples, card)
    is_scored = true.is_sound & full.is_sound  # the same joints for every method
    errors = {
        method: compute_mean_errors(values[is_scored], true.values[is_scored]) for method, values in predictions.items()
    }
    errors["model, failed joints too"] = compute_mean_errors(full.values, true.values)
    nominal_sound_values = _tabulate_despite_defects(list(compress(nominal_results, true.is_sound)))
    has_noise = np.array([example.noise.any() for example in examples])
    errors["model, told nothing, on all sound joints"] = compute_mean_errors(
        nominal_sound_values[has_noise[true.is_sound]], true.values[true.is_sound & has_noise]
    )
    sound_examples = list(compress(examples, true.is_sound))
    family_errors = _compute_family_errors(sound_examples, nominal_sound_values, true.values[true.is_sound])

    # An interval includes the scatter between repeats, so only joints with noise can test its coverage.
    repeats = list(compress(examples, has_noise))
    repeat_values = true.values[has_noise]
    results_without_yield = predictor.predict_many(
        [remove_yield_strengths(example.joint) for example in repeats], label_noise(example.site for example in repeats)
    )
    nominal_coverage, _ = _compute_coverage(list(compress(nominal_results, has_noise)), repeat_values)
    coverage, mean_width = _compute_coverage(list(compress(site_results, has_noise)), repeat_values)
    coverage_without_yield, mean_width_without_yield = _compute_coverage(results_without_yield, repeat_values)
    is_clearly_sound = site.is_sound & (site.select_columns(["interlock_mm"])[:, 0] > CLEAR_INTERLOCK_MM)
    imported = [run for run in runs if run.made_by == IMPORTED]
    sections = [run for run in imported if run.split == split] or [run for run in runs if run.split == "paper"]
    sections = [run for run in sections if run.examples and is_in_domain(predictor, run.examples[0].joint)]
    scores = ModelScores(
        model=card.name,
        sha256=card.sha256,
        basis=card.basis,
        trained_on=card.trained_on,
        tuned_on=card.tuned_on,
        tested_on=describe_runs([run for run in runs if run.split == split]),
        joints=len(examples),
        sound_joints=len(sound_examples),
        out_of_range=len(all_examples) - len(examples),
        errors=errors,
        families=family_errors | _compute_fitted_tool_errors(predictor, all_examples),
        called_sound=compute_rate(nominal.is_sound, among=~true.is_sound),
        missed_defects=compute_rate(is_clearly_sound, among=~true.is_sound),
        false_alarms=compute_rate(~nominal.is_sound, among=true.is_sound),
        coverage_told_nothing=nominal_coverage,
        coverage=coverage,
        mean_width=mean_width,
        coverage_without_yield=coverage_without_yield,
        mean_width_without_yield=mean_width_without_yield,
        spread_ratio=_compute_spread_ratio(predictor, runs, card.noise),
        explained_spread_ratio=_compute_spread_ratio(predictor, runs, tuple(NOISES)),
        direct_against_drawn=direct_differences,
        strength=score_strength(predictor, examples),
        trends=_predict_trends(predictor),
        accuracy=score_accuracy(predictor, sections, [run for run in imported if run.split != split]),
    )
    return Evaluation(scores, examples, full_results, sections)
