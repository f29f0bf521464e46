import json
import lzma
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from spr_runtime import InputError
from spr_runtime.section.outlines import Side
from spr_train.corpus.design import sample_unsteered_points
from spr_train.corpus.examples import FACTS, Example, Run, get_split_examples, pack_facts
from spr_train.corpus.outlines import trim_side
from spr_train.corpus.parts import convert_to_columns, convert_to_records, read_part, write_part
from spr_train.corpus.store import read_corpus


@pytest.fixture(scope="module")
def runs():
    angles = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    disc = np.column_stack([3 + np.cos(angles), np.sin(angles)])
    sheet = np.array([(0, -3), (15, -3), (15, -2), (0, -2)], float)
    side = trim_side(Side((disc,), ((sheet,), (sheet - (0, 1),), (sheet - (0, 2),))))
    facts = pack_facts({"interlock_mm": 0.1234, "peak_force_kn": 50.02, "stroke_mm": 0.16, "buckled": 0})
    runs = []
    for point in sample_unsteered_points(30, seed=0):
        first = Example(point.joint, side, point.site, point.repeat, facts, np.array([0, 10, 30.0]), is_draft=True)
        second = replace(first, joint=point.joint.with_head_height(0.2), side=None)
        runs.append(Run(point.name, point.stack, "train", "simulation", "synthetic", (first, second)))
    runs[3] = replace(runs[3], examples=(), error="the solution diverged")
    return runs


def test_part_round_trips_runs_within_six_micrometres(runs, tmp_path):
    write_part(tmp_path / "a.json.xz", runs)
    loaded = read_corpus(tmp_path)
    assert any(run.examples and run.examples[0].joint.rivet.outline for run in runs)
    for run, stored in zip(runs, loaded, strict=True):
        assert (stored.name, stored.error) == (run.name, run.error)
        assert [example.joint for example in stored.examples] == [example.joint for example in run.examples]
    first, second = loaded[0].examples
    assert first.noise == pytest.approx(runs[0].examples[0].noise, abs=1e-4)
    assert (first.get_fact("interlock_mm"), first.get_fact("peak_force_kn")) == pytest.approx((0.124, 50))
    assert np.isnan(second.facts).sum() == len(FACTS) - 4
    assert (second.side, second.is_draft, second.forces_kn.tolist()) == (None, True, [0, 10, 30])
    circle = shapely.Point(3, 0).buffer(1, 256).exterior
    assert shapely.LinearRing(first.side.rivet[0]).hausdorff_distance(circle) < 0.006
    assert [shapely.Polygon(rings[0]).area for rings in first.side.sheets] == pytest.approx([7.4] * 3)


def test_read_corpus_filters_splits(runs, tmp_path):
    mixed = [replace(run, split="test") if index % 3 == 0 else run for index, run in enumerate(runs)]
    write_part(tmp_path / "a.json.xz", mixed[:10])
    write_part(tmp_path / "b.json.xz", mixed[10:12])
    for directory in (tmp_path, Path(__file__).parents[2] / "stored" / "corpus-1"):
        expected = [run for run in read_corpus(directory) if run.split == "test"]
        actual = read_corpus(directory, ["test"])
        assert [run.name for run in actual] == [run.name for run in expected] != []
        assert [example.joint for example in get_split_examples(actual, "test")] == [
            example.joint for example in get_split_examples(expected, "test")
        ]
        assert read_corpus(directory, ["paper"]) == []


def test_read_part_rejects_truncated_or_newer_file(runs, tmp_path):
    path = tmp_path / "a.json.xz"
    write_part(path, runs[:1])
    valid_bytes = path.read_bytes()
    newer = json.loads(lzma.decompress(valid_bytes)) | {"format_version": 4}
    for content, expected_text in (
        (valid_bytes[:-20], "a.json.xz"),
        (lzma.compress(json.dumps(newer).encode()), "upgrade"),
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match=expected_text):
            read_part(path)


LEAF_VALUES = st.integers() | st.lists(st.integers(), max_size=2)
RECORDS = st.fixed_dictionaries(
    {"id": LEAF_VALUES}, optional={"a": st.dictionaries(st.sampled_from("xyz"), LEAF_VALUES, min_size=1)}
)


@settings(max_examples=50, derandomize=True)
@given(st.lists(RECORDS, max_size=5))
def test_records_round_trip_through_columns(records):
    assert convert_to_records(convert_to_columns(records)) == records
