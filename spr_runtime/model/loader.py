"""Locating and reading a model: a directory with `model.onnx`, `card.json` and optionally `measures.onnx`."""

import hashlib
import os
from pathlib import Path

from spr_runtime.errors import ModelError
from spr_runtime.model.card import Card
from spr_runtime.storage import StrPath

SHIPPED_MODELS = ("scalar", "image")
MODEL_FILE = "model.onnx"
MEASURES_FILE = "measures.onnx"
CARD_FILE = "card.json"
MODEL_FILES = (MODEL_FILE, MEASURES_FILE, CARD_FILE)


def resolve_model_directory(model: StrPath) -> Path:
    """Return the directory of `model`: a shipped model's name, a model's directory, or one of the files in it."""
    if not isinstance(model, str | os.PathLike):
        raise ModelError(
            f"model is {model!r}; expected {', '.join(SHIPPED_MODELS)} or a path",
            "invalid_model_argument",
            model=repr(model),
        )
    if model in SHIPPED_MODELS:
        package = Path(__file__).parents[1]
        installed = package / "models" / model
        return installed if installed.is_dir() else package.parent / "exported" / model
    path = Path(model).absolute()
    if os.path.isdir(path):  # noqa: PTH112  (pathlib raises for a name that is too long or not readable)
        return path
    if not os.path.exists(path):  # noqa: PTH110
        raise ModelError(
            f"there is no model {str(model)!r}: give {' or '.join(SHIPPED_MODELS)}, or a model's directory",
            "model_not_found",
            model=str(model),
        )
    if path.name not in MODEL_FILES:
        raise ModelError(
            f"{model} is not a model of this package; expected a directory with {MODEL_FILE} and {CARD_FILE}",
            "not_a_model",
            path=str(model),
        )
    return path.parent


def read_model(directory: Path) -> tuple[Card, bytes]:
    """Return the card, and the content of `model.onnx` after checking its hash."""
    if not os.path.exists(directory / CARD_FILE):  # noqa: PTH110
        raise ModelError(
            f"{directory} is not a model of this package: it has no {CARD_FILE}", "not_a_model", path=str(directory)
        )
    card = Card.load(directory / CARD_FILE)
    return card, read_network(directory / MODEL_FILE, card.sha256)


def read_network(path: Path, sha256: str | None) -> bytes:
    """Return the content of an ONNX file. Raise `ModelError` unless its hash is `sha256`."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}", "model_unreadable", path=str(path)) from error
    actual = hashlib.sha256(content).hexdigest()
    if actual != sha256:
        raise ModelError(
            f"{path} is damaged, cut short or another model: its SHA-256 is not the one in {CARD_FILE}",
            "model_hash_mismatch",
            path=str(path),
            actual=actual,
            expected=sha256,
        )
    return content
