"""Reports of an evaluation: plain text, and a self-contained HTML page."""

import base64
import io
import math
import operator
from importlib import resources
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.figure import Figure

from spr_runtime.output.drawing.figures import build_comparison_scene
from spr_runtime.output.drawing.scene import Scene
from spr_runtime.output.drawing.svg import render_svg
from spr_runtime.quantities import QUANTITIES
from spr_runtime.storage import write_atomically
from spr_train.evaluation.accuracy import ACCURACY_MEASURES, MEAN, AccuracyTable, ByMeasure
from spr_train.evaluation.scoring import RELATIVE_FORCE_ERROR, Evaluation, ModelScores
from spr_train.metrics import (
    CLEAR_INTERLOCK_MM,
    QUANTITY_NAMES,
    SCORED_LENGTHS,
    tabulate_ground_truth,
    tabulate_outcomes,
)

WORST_SECTION_COUNT = 8
PLOTS_PER_ROW = 3


def _format_rows(scores: ModelScores) -> dict[str, list[str]]:
    """Return the table's cells by row title, with one cell for each of QUANTITY_NAMES."""
    rows = {f"mean error: {method}": (errors, ".3f") for method, errors in scores.errors.items()}
    for family, errors in scores.families.items():
        force = f", force {errors[RELATIVE_FORCE_ERROR]:.1%}" if RELATIVE_FORCE_ERROR in errors else ""
        rows[f"nominal: {family} ({errors['joints']}{force})"] = (errors, ".3f")
    rows |= {
        "90% interval: coverage from the recipe alone": (scores.coverage_told_nothing, ".1%"),
        "90% interval: coverage with known frictions": (scores.coverage, ".1%"),
        "90% interval: mean width with known frictions": (scores.mean_width, ".3f"),
        "90% interval: coverage without yield strengths": (scores.coverage_without_yield, ".1%"),
        "90% interval: mean width without yield strengths": (scores.mean_width_without_yield, ".3f"),
        "spread of samples over that of repeats": (scores.spread_ratio, ".2f"),
        "spread of samples over that of repeats, hidden conditions only": (scores.explained_spread_ratio, ".2f"),
        "mean difference between direct and contour measures": (scores.direct_against_drawn, ".3f"),
    }
    return {
        title: [format(values[name], format_spec) if name in values else "-" for name in QUANTITY_NAMES]
        for title, (values, format_spec) in rows.items()
        if values
    }


def _format_remarks(evaluation: Evaluation) -> list[str]:
    scores = evaluation.scores
    remarks = [
        f"Tested on {scores.tested_on}: {scores.joints} half sections, of which {scores.sound_joints} are sound."
    ]
    if scores.out_of_range:
        remarks.append(f"Excluded as outside the model's ranges: {scores.out_of_range} half sections")
    remarks.append(f"Sound joints predicted as defective, from the recipe alone: {scores.false_alarms:.1%}")
    if scores.sound_joints < scores.joints:
        remarks += [
            f"Defective joints predicted as sound, from the recipe alone: {scores.called_sound:.1%}",
            f"Defective joints predicted as sound with an interlock above {CLEAR_INTERLOCK_MM} mm, with known "
            f"frictions: {scores.missed_defects:.1%}",
        ]
    if strength := scores.strength:
        remarks += [
            f"Tension strength from {source}, on {strength.joints} simulated pull tests at a grip radius of "
            f"{strength.grip_radius_mm:g} mm: mean error {errors.error_kn:.2f} kN or {errors.relative_error:.1%} "
            f"({errors.clear_interlock_relative_error:.1%} on the {strength.clear_interlock_joints} with an interlock "
            f"above {CLEAR_INTERLOCK_MM} mm), failure mode right {errors.failure_mode_accuracy:.1%}"
            for source, errors in {"the model": strength.model, "a closed form": strength.closed_form}.items()
        ]
    trends = [] if evaluation.is_imported else scores.trends
    return remarks + [f"{'Followed' if one.followed else 'NOT followed'}: {one.claim} {one.means}" for one in trends]


def _format_training(scores: ModelScores) -> str:
    tuning = f", and tuned on {scores.tuned_on}" if scores.tuned_on else ""
    return f"The model {scores.model} was trained on {scores.trained_on}{tuning}."


def _format_accuracy_rows(table: AccuracyTable) -> dict[str, list[str]]:
    """Return the header and the rows by their titles, with a cell for each measure and one for the mean."""

    def format_percents(percents: ByMeasure) -> list[str]:
        return [f"{percents[name]:.1f}%" for name in (*ACCURACY_MEASURES, MEAN)]

    rows = {"true / predicted mm, accuracy": [*(QUANTITIES[name].label for name in ACCURACY_MEASURES), MEAN]}
    for stack in table.stacks:
        lengths = [f"{stack.true_mm[name]:.3f} / {stack.predicted_mm[name]:.3f}  " for name in ACCURACY_MEASURES]
        rows[stack.stack] = list(map(operator.add, [*lengths, ""], format_percents(stack.accuracy_percent)))
    rows["All stacks"] = format_percents(table.accuracy_percent)
    if table.nearest_stack_percent:
        rows["Baseline: nearest training stack"] = format_percents(table.nearest_stack_percent)
    return rows | {"Within the 90% intervals": [*(f"{table.coverage[name]:.0%}" for name in ACCURACY_MEASURES), ""]}


def _format_accuracy_remark(table: AccuracyTable) -> str:
    unscored = f" {table.unscored_count} more have a defect or lack a measure." if table.unscored_count else ""
    return f"Accuracy is 100 x (1 - |error| / truth), on {table.tested_on}.{unscored}"


def _format_table(rows: dict[str, list[str]]) -> list[str]:
    title_width = max(map(len, rows))
    widths = [max(map(len, column)) + 3 for column in zip(*rows.values(), strict=True)]
    return [f"{title:{title_width}}{''.join(map(str.rjust, cells, widths))}".rstrip() for title, cells in rows.items()]


def format_text_report(evaluation: Evaluation) -> str:
    """Return the report. Imported sections have no hidden conditions, so it omits the rows that need those."""
    scores = evaluation.scores
    lines = [_format_training(scores)]
    if not (evaluation.is_imported and scores.accuracy):
        header = {"": [QUANTITIES[name].label[:12] for name in QUANTITY_NAMES]}
        lines += _format_table(header | _format_rows(scores))
    lines += _format_remarks(evaluation)
    if scores.accuracy:
        lines += ["", *_format_table(_format_accuracy_rows(scores.accuracy)), _format_accuracy_remark(scores.accuracy)]
    return "\n".join(lines)


def _encode_data_url(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=110)
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"


def _plot_parity(evaluation: Evaluation) -> Figure:
    """Plot each quantity's predicted values against its true values."""
    predicted = tabulate_outcomes(evaluation.results)
    true = tabulate_ground_truth(evaluation.examples)
    figure = Figure((12, 14), layout="constrained")
    for column, name in enumerate(QUANTITY_NAMES):
        axes = figure.add_subplot(math.ceil(len(QUANTITY_NAMES) / PLOTS_PER_ROW), PLOTS_PER_ROW, column + 1)
        for label, mask, colour in (("sound", true.is_sound, "#1864ab"), ("with a defect", ~true.is_sound, "#c81e1e")):
            points = true.values[mask, column], predicted.values[mask, column]
            axes.plot(*points, ".", markersize=3, color=colour, label=label)
        axes.axline((0, 0), slope=1, color="grey", linewidth=0.7)
        axes.set(title=name, xlabel="true", ylabel="predicted")
    figure.axes[0].legend()
    return figure


def _render_worst_sections(evaluation: Evaluation) -> list[tuple[str, str]]:
    """Return a caption and an SVG for the sound joints with the largest errors. Skip joints without outlines."""
    predicted = tabulate_outcomes(evaluation.results)
    true = tabulate_ground_truth(evaluation.examples)
    errors = np.nan_to_num(np.abs(predicted.select_columns(SCORED_LENGTHS) - true.select_columns(SCORED_LENGTHS)))
    sections: list[tuple[str, str]] = []
    for index in np.argsort(-errors.max(axis=1)):
        example = evaluation.examples[index]
        if example.side is None or not true.is_sound[index]:
            continue
        caption = f"{example.joint}: the error of {SCORED_LENGTHS[errors[index].argmax()]} is {errors[index].max():.2f}"
        predicted_side = evaluation.results[index].section.sides[0]
        sections.append((caption, render_svg(build_comparison_scene(example.side, predicted_side, caption))))
        if len(sections) == WORST_SECTION_COUNT:
            break
    return sections


def write_html_report(evaluation: Evaluation, path: Path, noise_draws: Scene | None = None) -> None:
    accuracy = evaluation.scores.accuracy
    template = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    html = jinja2.Template(template, autoescape=True).render(
        scores=evaluation.scores,
        measures=QUANTITY_NAMES,
        rows=_format_rows(evaluation.scores),
        training=_format_training(evaluation.scores),
        remarks=_format_remarks(evaluation),
        accuracy_rows=accuracy and _format_accuracy_rows(accuracy),
        accuracy_remark=accuracy and _format_accuracy_remark(accuracy),
        noise_draws=noise_draws and render_svg(noise_draws),
        parity_plots=_encode_data_url(_plot_parity(evaluation)),
        worst_sections=_render_worst_sections(evaluation),
    )
    write_atomically(path, html)
