"""The commands that train, export and score a model."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from spr_runtime.cli import batch, common
from spr_runtime.cli.printing import print_line
from spr_runtime.errors import InputError
from spr_runtime.model.loader import resolve_model_directory
from spr_train.cli.options import ConfigOption, CorpusOption, KindOption, OutputDirectoryOption, PresetOption


def _get_scored_split(cross_validate: bool) -> str:
    return "training" if cross_validate else "validation"


def train(
    out: OutputDirectoryOption,
    corpus: CorpusOption = Path("data"),
    model: KindOption = None,
    preset: PresetOption = None,
    config: ConfigOption = None,
    start: Annotated[str | None, typer.Option("--from", metavar="MODEL", help="Start from an exported model.")] = None,
    until: Annotated[int | None, typer.Option(min=1, metavar="SAMPLES", help="Stop here; run again to resume.")] = None,
    device: common.DeviceOption = common.DeviceName.auto,
) -> None:
    """Train a generator against its discriminator, or resume the run in the output directory."""
    from spr_train.training import loop
    from spr_train.training.checkpoint import CHECKPOINT_FILE, Progress, load_checkpoint
    from spr_train.training.settings import resolve_settings
    from spr_train.training.tuning import format_tuning_report

    base = resolve_model_directory(start) if start else None
    settings = resolve_settings(model.value if model else None, preset, config, base)
    if (out / CHECKPOINT_FILE).exists() and not (
        preset or config
    ):  # the defaults may have changed since the run started
        stored = load_checkpoint(out)[0].settings
        settings = stored if model is None or model.value == stored.kind else settings
    with batch.show_progress("Training", settings.steps) as advance:

        def show_step(state: Progress, step: int) -> None:
            advance(step, f"(error {state.curves[-1]['error_mm']:.4f} mm)" if state.curves else "")

        def show_locator_progress(fraction: float) -> None:
            advance(0, f"(locator: {fraction:.0%})")

        state = loop.train_model(
            settings, corpus, out, base, device.value, until or math.inf, show_step, show_locator_progress
        )
    print_line(f"Trained on {state.trained_on}{f', and tuned on {state.tuned_on}' if state.tuned_on else ''}.")
    split = _get_scored_split(settings.cross_validate)
    print_line(
        f"Best {split} error {state.best_metrics['error_mm']:.4f} mm, at step {state.best_step} of {state.step}."
    )
    if base and state.tuned_on:
        print_line(format_tuning_report(out, base))


def search(
    out: OutputDirectoryOption,
    corpus: CorpusOption = Path("data"),
    model: KindOption = None,
    preset: PresetOption = None,
    config: ConfigOption = None,
    trials: Annotated[int, typer.Option(min=1, max=10_000)] = 20,
    device: common.DeviceOption = common.DeviceName.auto,
) -> None:
    """Search at random for the learning rate, weight decay and adversarial weight, or resume the search."""
    from spr_train.training.search import BEST_FILE, run_random_search
    from spr_train.training.settings import resolve_settings

    settings = resolve_settings(model.value if model else None, preset, config, None)
    with batch.show_progress("Searching", trials) as advance:
        error = run_random_search(settings, corpus, out, trials, device.value, advance)
    print_line(f"Best validation error {error:.4f} mm. Train with --config {out / BEST_FILE}")


def export(
    run: Annotated[Path, typer.Argument(help="The directory of a training run.")],
    out: OutputDirectoryOption,
    corpus: Annotated[Path | None, typer.Option(metavar="FOLDER", help="The run's corpus, if it has moved.")] = None,
) -> None:
    """Write a run's best generator as ONNX with its card, if onnxruntime agrees with torch."""
    from spr_train.export.writer import export_model
    from spr_train.training.finishing import MAX_MISS_RATE

    card = export_model(run, out, corpus)
    split = _get_scored_split(card.training["cross_validate"])
    print_line(f"Wrote {out}, trained on {card.trained_on}. Mean errors on its {split} joints:")
    for name, error in card.errors.items():
        print_line(f"  {name:20} {error:.3f}")
    if card.missed_defects is not None:
        note = (
            ""
            if card.missed_defects <= MAX_MISS_RATE
            else f": no risk threshold reaches the target of {MAX_MISS_RATE:.1%}"
        )
        print_line(f"It classifies {card.missed_defects:.1%} of the failed joints as sound{note}.")


def evaluate(
    model: common.ModelName = "scalar",
    corpus: CorpusOption = Path("data"),
    report: Annotated[Path | None, typer.Option(metavar="F.html", help="Write a page with plots.")] = None,
    picture: Annotated[
        Path | None, typer.Option(metavar="F.png", help="Draw each test stack beside three noise draws.")
    ] = None,
    baselines: Annotated[bool, typer.Option(help="Compare with the nearest joint and a Gaussian process.")] = True,
    design_version: Annotated[
        int | None, typer.Option(min=1, help="Test only on the runs of this design version. 2 has the extended tools.")
    ] = None,
    device: common.DeviceOption = common.DeviceName.auto,
    as_json: common.AsJson = False,
) -> None:
    """Score an exported model on the corpus's test split."""
    batch.check_outputs({"--report": report, "--picture": picture}, [], model=model, suffixes={"--picture": (".png",)})
    from spr_runtime import Predictor
    from spr_runtime.output.drawing.png import render_png
    from spr_runtime.storage import write_atomically
    from spr_train.corpus.store import has_imported_sections, read_corpus
    from spr_train.evaluation.noise_draws import build_noise_draws_scene
    from spr_train.evaluation.report import format_text_report, write_html_report
    from spr_train.evaluation.scoring import SCORED_SPLITS, evaluate_model

    predictor = Predictor(model, device.value)
    runs = read_corpus(corpus, None if baselines or has_imported_sections(corpus) else SCORED_SPLITS)
    runs = [run for run in runs if run.split != "test" or design_version in (None, run.design_version)]
    evaluation = evaluate_model(predictor, runs, baselines)
    sections = evaluation.sections
    noise_draws = build_noise_draws_scene(predictor, sections) if sections and (picture or report) else None
    if picture:
        if noise_draws is None:
            text = f"--picture needs imported sections or the paper's stacks, and {corpus} has neither"
            raise InputError(text, "no_sections_to_draw", corpus=str(corpus))
        write_atomically(picture, render_png(noise_draws))
    if report:
        write_html_report(evaluation, report, noise_draws)
    print_line(json.dumps(asdict(evaluation.scores)) if as_json else format_text_report(evaluation))
