"""Export of a run to a model directory. The ONNX files and their card are written only if they agree with torch."""

import hashlib
import secrets
import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from spr_runtime.errors import InputError
from spr_runtime.model.card import Card, Case, compute_probe
from spr_runtime.model.loader import CARD_FILE, MEASURES_FILE, MODEL_FILE, MODEL_FILES
from spr_runtime.model.session import import_onnxruntime
from spr_runtime.predictor import Predictor
from spr_runtime.storage import create_directory, write_atomically
from spr_train.corpus.examples import Example
from spr_train.corpus.store import read_corpus
from spr_train.export.onnx_file import ExportError, convert_to_onnx
from spr_train.forming.pull_results import DEFAULT_GRIP_RADIUS_MM
from spr_train.networks.base import GeneratorInputs
from spr_train.networks.inference import DirectNetwork, InferenceNetwork
from spr_train.training.checkpoint import Progress, load_checkpoint
from spr_train.training.data import encode_examples
from spr_train.training.finishing import FinishedModel, finish_run
from spr_train.training.tuning import build_plant_calibration

CASE_COUNT = 3
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-3, 2e-3


def export_model(run: Path, output_directory: Path, corpus_directory: Path | None = None) -> Card:
    """Finish `run` and export it to `output_directory`. Give `corpus_directory` if the corpus has moved."""
    directory = output_directory.resolve()
    if directory.exists() and (directory.is_file() or {path.name for path in directory.iterdir()} - set(MODEL_FILES)):
        text = f"{directory} holds more than a model, and export replaces the whole directory; choose another"
        raise InputError(text, "output_not_model_directory", directory=str(directory))
    base_directory = load_checkpoint(run)[0].base_folder
    if base_directory and Path(base_directory) == directory:
        text = f"{directory} holds the model that this run started from, which export reads; choose another"
        raise InputError(text, "output_is_base_model", directory=str(directory))
    model = finish_run(run, corpus_directory)
    examples = _select_case_examples(model.validation)
    inputs = encode_examples(examples, model.progress.layout)
    files = _convert_networks(model.network, inputs)
    card = _build_card(directory.name, model, files, _build_cases(model.network, examples, inputs))
    add_plant = partial(_add_plant_data, progress=model.progress, corpus_directory=corpus_directory)
    return _install_model(card, files, directory, add_plant)


def _convert_networks(network: InferenceNetwork, inputs: GeneratorInputs) -> dict[str, bytes]:
    """Return the content of each ONNX file by its name."""
    files = {MODEL_FILE: convert_to_onnx(network, inputs)}
    _check_agreement(files[MODEL_FILE], network, inputs)
    if network.generator.spec.measures:
        vector_inputs = {name: inputs[name] for name in ("condition", "noise")}
        files[MEASURES_FILE] = convert_to_onnx(DirectNetwork(network), vector_inputs)
        _check_agreement(files[MEASURES_FILE], DirectNetwork(network), vector_inputs)
    return files


def _check_agreement(content: bytes, network: InferenceNetwork | DirectNetwork, inputs: GeneratorInputs) -> None:
    """Raise `ExportError` unless onnxruntime gives torch's outputs, for a batch of one and for all of `inputs`."""
    ort = import_onnxruntime()
    options = ort.SessionOptions()
    options.log_severity_level = 3
    session = ort.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    for batch in ({name: value[:1] for name, value in inputs.items()}, inputs):
        with torch.no_grad():
            expected_outputs = [output.numpy() for output in network(**batch)]
        actual_outputs = session.run(None, {name: value.numpy() for name, value in batch.items()})
        for name, expected, actual in zip(network.output_names, expected_outputs, actual_outputs, strict=True):
            if expected.shape != actual.shape or not np.allclose(
                actual, expected, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE
            ):
                text = f"onnxruntime and torch disagree on {name}; nothing was written"
                raise ExportError(text, "export_mismatch", output=name)


def _select_case_examples(validation: Sequence[Example]) -> list[Example]:
    """Return evenly spaced examples, with parametric tools if possible, so that replaying them needs no fitting."""
    parametric = [one for one in validation if not (one.joint.rivet.outline or one.joint.die.outline)] or validation
    return [parametric[index * len(parametric) // CASE_COUNT] for index in range(CASE_COUNT)]


def _build_cases(network: InferenceNetwork, examples: Sequence[Example], inputs: GeneratorInputs) -> list[Case]:
    with torch.no_grad():
        outputs = dict(zip(network.output_names, network(**inputs), strict=True))
    stored_names = ("condition", "noise", "half_width", "risk", "measures")
    tables = {name: value.numpy() for name, value in (inputs | outputs).items() if name in stored_names}
    tables["probe"] = np.array([compute_probe(logits.contiguous().numpy()) for logits in outputs["logits"]])
    return [
        Case(
            joint=example.joint.as_dict(),
            **{name: [float(f"{value:.7g}") for value in table[index].tolist()] for name, table in tables.items()},
        )
        for index, example in enumerate(examples)
    ]


def _build_card(name: str, model: FinishedModel, files: dict[str, bytes], cases: list[Case]) -> Card:
    progress = model.progress
    layout = progress.layout
    hashes = {file: hashlib.sha256(content).hexdigest() for file, content in files.items()}
    return Card(
        name=name,
        kind=progress.settings.kind,
        sha256=hashes[MODEL_FILE],
        measures_sha256=hashes.get(MEASURES_FILE),
        basis=progress.basis,
        trained_on=progress.trained_on,
        tuned_on=progress.tuned_on,
        grid=layout.grid,
        picture=layout.picture,
        inputs=list(layout.inputs),
        noise=list(layout.noise),
        classes=list(layout.classes),
        intervals=list(layout.intervals),
        defects=list(layout.defects),
        measures=list(layout.measures),
        curve_points=layout.curve_points,
        failure_modes=list(layout.failure_modes),
        grip_radius_mm=DEFAULT_GRIP_RADIUS_MM if layout.failure_modes else None,
        ranges=progress.ranges,
        most_outline_miss_mm=progress.most_outline_miss_mm,
        defect_above_risk=model.defect_above_risk,
        errors={name: round(error, 4) for name, error in model.errors.items()},
        missed_defects=model.miss_rate and round(model.miss_rate, 4),
        training=progress.settings.model_dump(mode="json") | {"layout": layout.model_dump(mode="json")},
        cases=cases,
    )


def _add_plant_data(card: Card, model_directory: Path, progress: Progress, corpus_directory: Path | None) -> Card:
    """Add the plant's sections to a tuned model's card. They are scored with the exported model."""
    if progress.tuned_on is None or progress.base_folder is None:
        return card
    runs = read_corpus(corpus_directory or Path(progress.corpus))
    plant = build_plant_calibration(runs, model_directory, Path(progress.base_folder))
    return card.model_copy(update={"plant": plant and plant.model_dump(mode="json")})


def _install_model(
    card: Card, files: dict[str, bytes], directory: Path, complete_card: Callable[[Card, Path], Card]
) -> Card:
    """Replace the whole `directory`, so that a new network never has an old card. Return the completed card."""
    # tempfile's directories are private, and on Windows the model would keep those permissions.
    staging = directory.with_name(f".export-{secrets.token_hex(8)}")
    backup = staging.with_suffix(".old")
    create_directory(staging)
    try:
        for name, content in files.items():
            write_atomically(staging / name, content)
        card.save(staging / CARD_FILE)
        card = complete_card(card, staging)
        card.save(staging / CARD_FILE)
        Predictor(staging, device="cpu")
        if directory.exists():
            directory.rename(backup)
        staging.rename(directory)
        shutil.rmtree(backup, ignore_errors=True)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return card
