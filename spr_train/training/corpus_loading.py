"""Parallel loading of a corpus's training and validation splits, with the tool fits and input values of each joint.

This module does not import torch, so that its worker processes start quickly.
"""

import gc
import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spr_runtime.array_types import Floats
from spr_runtime.errors import InputError
from spr_runtime.model import migrations
from spr_runtime.model.features import FEATURE_NAMES, HEAD, SCALE_EXPONENTS, compute_features
from spr_runtime.model.input_domain import measure_outline_error
from spr_runtime.quantities import BUTTON_DAMAGE, DEFECTS, PEAK_FORCE
from spr_runtime.recipe.fitting import ToolFits, cache_fits, collect_fits
from spr_runtime.storage import write_atomically
from spr_train.corpus.examples import IMPORTED, Example, Run, get_split_examples, tabulate_facts
from spr_train.corpus.landmarks import LANDMARKS
from spr_train.corpus.parts import read_part
from spr_train.corpus.recipes import HEAD_HEIGHT_MM
from spr_train.corpus.store import list_parts, read_corpus
from spr_train.networks.spec import FORMAT_1_SPEC
from spr_train.training.section_domain import round_range
from spr_train.workers import WorkerPool, resolve_worker_count

SPLITS = ("train", "validation")
INDEX_FILE = "corpus-index.json"
MIN_PARALLEL_BYTES = 1_000_000  # a smaller corpus is prepared in less time than workers take to start
MAX_WORKERS = 32  # each holds its own copy of torch
SCALE, DEVIATION = "rivet_scale", "outline_deviation_mm"
COLUMNS = {name: index for index, name in enumerate([*sorted(FEATURE_NAMES), SCALE, DEVIATION])}
FINGERPRINT_FACTS = (*migrations.MEASURES, "head_gap_mm", PEAK_FORCE, BUTTON_DAMAGE, "stroke_mm", *LANDMARKS, *DEFECTS)


class Part(NamedTuple):
    """The runs of one corpus file, and what is computed from each of their examples alone."""

    name: str
    runs: list[Run]
    fits: ToolFits
    values: Floats
    """Shape (examples, COLUMNS), with NaN for an input that a joint does not have."""


def prepare_part(name: str, runs: list[Run]) -> Part:
    examples = [example for run in runs for example in run.examples]
    fits = collect_fits(run.examples[0].joint for run in runs if run.examples)
    values = np.full((len(examples), len(COLUMNS)), np.nan)
    columns_by_names: dict[tuple[str, ...], np.ndarray] = {}
    for row, example in zip(values, examples, strict=True):
        example.necks  # noqa: B018 (caches them, so that the workers measure them in parallel)
        rivet, die = example.joint.rivet, example.joint.die
        has_outline = rivet.outline or die.outline
        deviation_mm = max(measure_outline_error(tool, rivet.scale) for tool in (rivet, die)) if has_outline else 0.0
        named = compute_features(example.joint) | {SCALE: rivet.scale, DEVIATION: deviation_mm}
        if (names := tuple(named)) not in columns_by_names:
            columns_by_names[names] = np.array([COLUMNS[name] for name in names])
        row[columns_by_names[names]] = list(named.values())
    return Part(name, runs, fits, values)


class TrainingCorpus:
    """The training and validation runs of a corpus, in the order of their names.

    With `cross_validate`, all of them are training runs, and `validation` is the same as `train`.
    """

    def __init__(self, parts: Iterable[Part], cross_validate: bool = False) -> None:
        runs: dict[str, Run] = {}
        tables = []
        self._rows: dict[Example, int] = {}
        self._part_names: dict[Example, str] = {}
        for part in parts:
            cache_fits(part.fits)
            runs |= {run.name: run for run in part.runs}
            tables.append(part.values)
            for run in part.runs:
                for example in run.examples:
                    self._rows[example] = len(self._rows)
                    self._part_names[example] = part.name
        self._values = np.concatenate(tables)
        self.runs = [runs[name] for name in sorted(runs)]
        if cross_validate:
            self.runs = [replace(run, split="train") for run in self.runs]
        self.train = get_split_examples(self.runs, "train")
        self.validation = self.train if cross_validate else get_split_examples(self.runs, "validation")
        self.is_imported = all(run.made_by == IMPORTED for run in self.runs)

    def check_splits(self) -> None:
        if not any(example.side for example in self.train) or not self.validation:
            raise InputError(
                f"the corpus has {len(self.train)} training and {len(self.validation)} validation sections; "
                "it needs both",
                "missing_corpus_split",
                training_count=len(self.train),
                validation_count=len(self.validation),
            )

    def get_values(self, examples: Sequence[Example], names: Iterable[str]) -> Floats:
        """Return shape (examples, names), each in its own unit, with NaN for an input that a joint does not have."""
        return self._values[np.ix_([self._rows[example] for example in examples], [COLUMNS[name] for name in names])]

    def get_conditions(self, examples: Sequence[Example], names: Iterable[str]) -> Floats:
        """Return the networks' `condition` input, shape (examples, names)."""
        values = self.get_values(examples, names)
        values[np.isnan(values)] = 0
        return values

    def get_part_names(self, examples: Iterable[Example]) -> list[str]:
        return sorted({self._part_names[example] for example in examples})

    def compute_ranges(self, examples: Sequence[Example]) -> dict[str, tuple[float, float]]:
        """Return the range of each input over `examples` at the reference shank, widened to hundredths."""
        table = self.get_values(examples, COLUMNS)
        scales = table[:, COLUMNS[SCALE]]
        # The inputs are in order of first appearance, which is the order in which a model checks them.
        first_rows = np.unique(np.isfinite(table).argmax(axis=0))
        names = dict.fromkeys(name for row in first_rows for name in compute_features(examples[row].joint))
        ranges = {}
        for name in names:
            if not name.endswith("_assumed"):
                values = table[:, COLUMNS[name]] / scales ** SCALE_EXPONENTS[name]
                ranges[name] = round_range(np.nanmin(values), np.nanmax(values))
        if self.is_imported:
            return ranges
        # A few runs overshoot their target head height, too few to learn from.
        low, high = np.clip(ranges[HEAD], *HEAD_HEIGHT_MM).tolist()
        return ranges | {HEAD: (low, high)}

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the examples. Checkpoints of every format store it, so its definition must not change."""

        def quantize(values: Floats) -> np.ndarray:
            return np.round(values * 10_000).astype("<i8")

        digest = hashlib.sha256()
        for split, examples in zip(SPLITS, (self.train, self.validation), strict=True):
            noise = np.array([example.noise for example in examples])
            inputs = quantize(np.column_stack([self.get_conditions(examples, FORMAT_1_SPEC.inputs), noise]))
            without_outlines = [example for example in examples if example.side is None]
            facts = iter(quantize(np.nan_to_num(tabulate_facts(without_outlines, FINGERPRINT_FACTS))))
            for example, row in zip(examples, inputs, strict=True):
                if example.side is None:
                    shape = next(facts)
                else:
                    shape = quantize(
                        np.concatenate([ring for rings in example.side.get_parts().values() for ring in rings])
                    )
                digest.update(split.encode() + row.tobytes() + shape.tobytes())
        return digest.hexdigest()


def create_worker_pool(corpus_directory: Path) -> WorkerPool:
    """Return a pool with a worker for each core, or an in-process one if the corpus is small."""
    is_large = sum(path.stat().st_size for path in list_parts(corpus_directory)) >= MIN_PARALLEL_BYTES
    return WorkerPool(min(resolve_worker_count(None), MAX_WORKERS) if is_large else 1)


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """A corpus is millions of objects without reference cycles, which the collector would scan again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _load_part(path: Path) -> Part:
    with pause_garbage_collection():
        return prepare_part(path.name, read_part(path, SPLITS))


def load_corpus(
    directory: Path, pool: WorkerPool, part_names: Collection[str] | None = None, cross_validate: bool = False
) -> TrainingCorpus:
    """Load the corpus in `directory`, or only its files with `part_names`."""
    paths = [path for path in list_parts(directory) if part_names is None or path.name in part_names]
    if not paths:
        read_corpus(directory)  # raises the error for a directory without a corpus
    with pause_garbage_collection():
        return TrainingCorpus(pool.map(_load_part, paths), cross_validate)


def hash_corpus_files(directory: Path) -> str:
    digest = hashlib.sha256()
    for path in list_parts(directory):
        digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def save_corpus_index(run: Path, fingerprint: str, files_sha256: str, part_names: Sequence[str]) -> None:
    """Record that the corpus files with `files_sha256` have `fingerprint`, and which of them export reads."""
    index = {"fingerprint": fingerprint, "files_sha256": files_sha256, "export_parts": part_names}
    write_atomically(run / INDEX_FILE, json.dumps(index, indent=1))


def find_export_parts(run: Path, fingerprint: str, corpus_directory: Path) -> list[str] | None:
    """Return the files that export reads, or None unless the run's index shows that the corpus has `fingerprint`."""
    with suppress(OSError, ValueError, LookupError, TypeError):  # without an index, export reads the whole corpus
        index = json.loads((run / INDEX_FILE).read_bytes())
        if (index["fingerprint"], index["files_sha256"]) == (fingerprint, hash_corpus_files(corpus_directory)):
            return list(index["export_parts"])
    return None
