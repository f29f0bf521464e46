"""The commands that create a corpus."""

from pathlib import Path
from typing import Annotated

import typer

from spr_runtime.cli import batch, lab_results, measure, tables
from spr_runtime.cli.printing import print_line
from spr_runtime.errors import InputError
from spr_train.cli.options import AccuracyName, OutputDirectoryOption

MAX_RUNS = 1_000_000


def corpus(
    out: OutputDirectoryOption,
    runs: Annotated[
        int | None,
        typer.Option(min=1, max=MAX_RUNS, help="Simulate only this many random recipes, at one accuracy."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    accuracy: Annotated[
        AccuracyName | None, typer.Option(help="The accuracy of --runs. By default production.")
    ] = None,
    checks: Annotated[bool, typer.Option(help="Add the paper's stacks.")] = True,
    workers: Annotated[int | None, typer.Option(min=1, help="Local processes. By default one for each core.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this dask cluster.")] = None,
) -> None:
    """Simulate the car body corpus, or resume the campaign in the output directory."""
    if accuracy and runs is None:
        raise InputError(
            "--accuracy requires --runs; each round of the full corpus has a fixed accuracy",
            "accuracy_without_runs",
            accuracy=accuracy.value,
        )
    from spr_train.corpus import design
    from spr_train.corpus.campaign import run_campaign

    accuracy_name = (accuracy or AccuracyName.production).value
    rounds = design.BODY if runs is None else design.build_plain_rounds(runs, accuracy_name)
    paper_points = design.build_paper_points(seed, accuracy_name) if checks else []
    run_count = sum(round_.recipe_count * round_.repeat_count for round_ in rounds) + len(paper_points)
    with batch.show_progress("Simulating", run_count) as advance:
        runs_in_corpus = run_campaign(rounds, out, seed, paper_points, workers, scheduler, advance)
    joint_count = sum(len(run.examples) for run in runs_in_corpus)
    failed_count = sum(bool(run.error) for run in runs_in_corpus)
    print_line(
        f"{out} holds {len(runs_in_corpus)} runs with {joint_count} simulated joints; {failed_count} runs failed."
    )
    if pull_test_count := sum(example.pull_test is not None for run in runs_in_corpus for example in run.examples):
        failed_pull_count = sum(bool(run.pull_test_error) for run in runs_in_corpus)
        print_line(f"{pull_test_count} joints have a simulated pull test; {failed_pull_count} pull tests failed.")


def import_(
    table: Annotated[
        Path, typer.Argument(help="A table of joints with a column `file` that names each one's section.")
    ],
    out: OutputDirectoryOption,
    hold_out: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MATERIAL",
            help="Test on the stacks with this material; none for no test. Default: a random quarter of the stacks.",
        ),
    ] = None,
    pixel_mm: measure.PixelSize = None,
    head_diameter: measure.HeadDiameter = None,
    classes: measure.Classes = None,
    materials: tables.MaterialsFile = None,
    rivets: tables.RivetsFile = None,
    dies: tables.DiesFile = None,
    column: tables.MappedColumns = None,
    keep: tables.IgnoredColumns = None,
    result: lab_results.ResultOption = None,
    model: Annotated[str, typer.Option(help="The model to tune.")] = "scalar",
) -> None:
    """Create a corpus from labelled sections, to train or to tune a model on."""
    from spr_runtime import Predictor
    from spr_train.corpus.examples import describe_runs
    from spr_train.corpus.importing import COLUMNS, import_sections

    results = lab_results.parse_result_options(result)
    table_reader = tables.read_user_tables(materials, rivets, dies, column, keep)
    rows = table_reader.read_joints(table, understood=COLUMNS, measured=True)
    predictor = Predictor(model, "cpu")
    runs, row_errors = import_sections(rows, out, predictor, pixel_mm, head_diameter, classes, results, hold_out or ())
    test_stacks = list(dict.fromkeys(run.stack for run in runs if run.split == "test"))
    print_line(f"{out} holds {describe_runs(runs)}.")
    print_line(f"Held out for the test: {', '.join(test_stacks) or 'nothing'}")
    batch.exit_on_errors(row_errors)
