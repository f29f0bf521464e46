"""One file of a corpus: xz-compressed JSON, written atomically and never modified. docs/corpus.md has the format.

Records are stored as columns, which places similar values together and compresses to a third of the size.
"""

import json
import lzma
import math
from collections.abc import Container, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from spr_runtime.errors import InputError
from spr_runtime.model import migrations
from spr_runtime.model.noises import NOISES, Noise
from spr_runtime.quantities import DEFECTS, TENSION_STRENGTH, FailureMode
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.outline import NormalizedOutline
from spr_runtime.storage import read_format_version, write_atomically
from spr_train.corpus.examples import FACTS, Example, Run, pack_facts
from spr_train.corpus.landmarks import LANDMARKS
from spr_train.corpus.outlines import UNIT_MM, decode_side, encode_side
from spr_train.forming.pull_results import PullSummary

Record = dict[str, Any]
Columns = dict[str, list[Any]]

FORMAT = "spr-corpus"
FORMAT_VERSION = 3
PATH_SEPARATOR = "/"
SUFFIX = ".json.xz"
RUN_FIELDS = ("name", "stack", "split", "basis", "made_by", "error", "design_version", "pull_test_error")

FORCE_UNIT_KN = 0.1
PULL_TEST_UNITS = {"tension_strength_kn": 0.005, "displacement_at_peak_mm": 0.02, "grip_radius_mm": 0.01}
FORMAT_1_OUTLINE_UNIT_MM = 0.001
FACT_UNITS = (
    dict.fromkeys(FACTS, 0.002)
    | dict.fromkeys(LANDMARKS, 0.004)
    | dict.fromkeys(DEFECTS, 1.0)
    | {"button_diameter_mm": 0.008, "button_height_mm": 0.004}
    | {"cavity_mm2": 0.01, "button_damage": 0.005, "stroke_mm": 0.004, "peak_force_kn": 0.05}
)
"""Each fact is stored as an integer multiple of its unit."""


def write_part(path: Path, runs: Sequence[Run]) -> None:
    content = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "units": FACT_UNITS | PULL_TEST_UNITS | {"force_steps": FORCE_UNIT_KN, "outlines": UNIT_MM},
        "runs": convert_to_columns(list(map(_encode_run, runs))),
        "examples": convert_to_columns([_encode_example(example) for run in runs for example in run.examples]),
    }
    text = json.dumps(content, separators=(",", ":"))
    # pb = 0 disables the compressor's assumption of aligned data, which JSON text does not have.
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 6 if len(runs) > 1 else 0, "pb": 0}]
    write_atomically(path, lzma.compress(text.encode(), filters=filters))


def read_part(path: Path, splits: Container[str] | None = None) -> list[Run]:
    """Return the part's runs, or only those of `splits`."""
    try:
        content = json.loads(lzma.decompress(path.read_bytes()))
        version = read_format_version(content, FORMAT, FORMAT_VERSION, "the file")
        if version == 1:
            return [run for run in _decode_format_1(content) if splits is None or run.split in splits]
        return _decode_runs(_migrate_format_2(content) if version == 2 else content, splits)
    except (OSError, lzma.LZMAError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"cannot read the corpus part {path}: {error}", "unreadable_corpus_part", path=str(path), cause=str(error)
        ) from error


def _migrate_format_2(content: dict[str, Any]) -> dict[str, Any]:
    """Add the columns of format 3. Format 2 holds only design version 1, without button measures or pull tests."""
    run_count = len(content["runs"]["name"])
    return content | {
        "runs": content["runs"] | {"design_version": [1] * run_count, "pull_test_error": [""] * run_count}
    }


def _encode_noise(noise: Noise) -> dict[str, float]:
    return dict(zip(NOISES, noise.round(4).tolist(), strict=True))


def _decode_noise(noise: dict[str, float]) -> Noise:
    return np.array([noise.get(name, 0.0) for name in NOISES], float)


def _encode_run(run: Run) -> Record:
    record: Record = {name: getattr(run, name) for name in RUN_FIELDS} | {"examples": len(run.examples)}
    if not run.examples:
        return record
    first = run.examples[0]
    record["joint"] = first.joint.as_dict() | {"head_height_mm": None}
    record["site"] = _encode_noise(first.site)
    record["repeat"] = _encode_noise(first.repeat)
    record["draft"] = first.is_draft
    if first.forces_kn is not None:
        record["force_steps"] = np.diff(np.round(first.forces_kn / FORCE_UNIT_KN).astype(int), prepend=0).tolist()
    return record


def _encode_example(example: Example) -> Record:
    facts = dict(zip(FACTS, example.facts.tolist(), strict=True))
    del facts[TENSION_STRENGTH]  # the pull test holds it
    return {
        "head_height_mm": example.joint.head_height_mm,
        "facts": {name: round(value / FACT_UNITS[name]) for name, value in facts.items() if not math.isnan(value)},
        "outlines": example.side and encode_side(example.side),
        "pull_test": example.pull_test and _encode_pull_test(example.pull_test),
    }


def _encode_pull_test(summary: PullSummary) -> Record:
    counts = {name: round(getattr(summary, name) / unit) for name, unit in PULL_TEST_UNITS.items()}
    return counts | {"failure_mode": summary.failure_mode.value}


def _decode_pull_test(record: Record, units: dict[str, float]) -> PullSummary:
    values = {name: units[name] * record[name] for name in PULL_TEST_UNITS}
    return PullSummary(**values, failure_mode=FailureMode(record["failure_mode"]))


def _decode_runs(content: dict[str, Any], splits: Container[str] | None) -> list[Run]:
    selection = [splits is None or split in splits for split in content["runs"]["split"]]
    if not any(selection):
        return []
    units = content["units"]
    stored_examples = iter(convert_to_records(content["examples"]))
    runs = []
    for record, is_selected in zip(convert_to_records(content["runs"]), selection, strict=True):
        example_records = list(islice(stored_examples, record["examples"]))
        if is_selected:
            examples = _decode_examples(record, example_records, units) if example_records else ()
            runs.append(Run(**{name: record[name] for name in RUN_FIELDS}, examples=examples))
    return runs


def _decode_examples(run: Record, records: list[Record], units: dict[str, float]) -> tuple[Example, ...]:
    for tool in (run["joint"].get("rivet_definition", {}), run["joint"].get("die_definition", {})):
        if "outline" in tool:
            tool["outline"] = NormalizedOutline(tool["outline"])
    recipe = Joint.from_dict(run["joint"] | {"head_height_mm": None})
    site = _decode_noise(run["site"])
    repeat = _decode_noise(run["repeat"])
    forces_kn = units["force_steps"] * np.cumsum(run["force_steps"]) if "force_steps" in run else None
    return tuple(
        Example(
            joint=recipe.with_head_height(record.get("head_height_mm")),
            side=decode_side(record["outlines"], units["outlines"]) if "outlines" in record else None,
            site=site,
            repeat=repeat,
            stored_facts=pack_facts({name: units[name] * count for name, count in record["facts"].items()}),
            forces_kn=forces_kn,
            is_draft=run["draft"],
            pull_test=_decode_pull_test(record["pull_test"], units) if "pull_test" in record else None,
        )
        for record in records
    )


def _decode_format_1(content: dict[str, Any]) -> list[Run]:
    def decode_example(stored: Record) -> Example:
        site, repeat = (
            _decode_noise(dict(zip(migrations.NOISE, stored[key], strict=True))) for key in ("site", "repeat")
        )
        known = pack_facts({"peak_force_kn": stored["peak_force_kn"]})
        side = decode_side(stored["outlines"], FORMAT_1_OUTLINE_UNIT_MM)
        return Example(Joint.from_dict(stored["joint"]), side, site, repeat, known)

    return [Run(**run | {"examples": tuple(map(decode_example, run["examples"]))}) for run in content["runs"]]


def _flatten_record(record: Record, path: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten_record(value, f"{path}{key}{PATH_SEPARATOR}")
        elif value is not None:
            yield f"{path}{key}", value


def convert_to_columns(records: Sequence[Record]) -> Columns:
    """Return a column for each path, such as `joint/top/thickness_mm`, with None where a record lacks the value."""
    flat = [dict(_flatten_record(record)) for record in records]
    paths = dict.fromkeys(path for record in flat for path in record)
    return {path: [record.get(path) for record in flat] for path in paths}


def convert_to_records(columns: Columns) -> list[Record]:
    records: list[Record] = [{} for _ in next(iter(columns.values()), ())]
    for path, values in columns.items():
        *parents, key = path.split(PATH_SEPARATOR)
        for record, value in zip(records, values, strict=True):
            if value is not None:
                for parent in parents:
                    record = record.setdefault(parent, {})
                record[key] = value
    return records
