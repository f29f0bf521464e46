"""The stored corpus for a car body."""

import json
import lzma
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from spr_train.corpus.design import BODY, EXTENSION_ROUNDS, build_points, format_run_prefix, generate_candidates
from spr_train.corpus.parts import read_part
from spr_train.corpus.simulation import simulate_point

DATA_DIRECTORY = Path(__file__).parents[3] / "data"
pytestmark = pytest.mark.slow
ROUNDS = {round_.name: round_ for round_ in BODY}


@pytest.fixture(scope="module")
def run_table():
    """The columns of all runs by name. Decoding their examples would take most of a minute."""
    tables = [json.loads(lzma.decompress(path.read_bytes()))["runs"] for path in DATA_DIRECTORY.glob("part-*")]
    return {name: [value for table in tables for value in table[name]] for name in ("name", "error", "made_by")}


def read_round(round_, part_count=None):
    """Return the runs by name from the round's first parts. A part is named after its first run."""
    prefix = format_run_prefix(round_, 0)
    paths = sorted(DATA_DIRECTORY.glob(f"part-*-{prefix}*"))[:part_count]
    return {run.name: run for path in paths for run in read_part(path) if run.name.startswith(prefix)}


def test_stored_runs_rarely_fail(run_table):
    assert np.mean([not error for error in run_table["error"]]) >= 0.998


def test_stored_runs_use_current_solver(run_table):
    assert set(run_table["made_by"]) == {"solver 2, draft", "solver 2, production"}


def test_stored_corpus_size_is_bounded():
    assert sum(path.stat().st_size for path in DATA_DIRECTORY.iterdir()) < 35e6


@pytest.mark.parametrize("round_", BODY, ids=ROUNDS)
def test_stored_round_is_complete(run_table, round_):
    assert (
        sum(name.startswith(format_run_prefix(round_, 0)) for name in run_table["name"])
        == round_.recipe_count * round_.repeat_count
    )


@pytest.mark.parametrize("round_", [round_ for round_ in EXTENSION_ROUNDS if round_.split == "test"])
def test_stored_extension_test_runs_match_design(round_):
    stored = read_round(round_)
    points = [
        build_points(round_, candidate)[0] for candidate in islice(generate_candidates(round_, 0), round_.recipe_count)
    ]
    joints = {point.name: point.joint for point in points}
    for name, run in stored.items():
        assert all(example.joint.with_head_height(0) == joints[name] for example in run.examples)


def test_stored_test_runs_match_design():
    round_ = ROUNDS["test"]
    runs = read_round(round_, 2)
    for candidate in islice(generate_candidates(round_, 0), 200):
        (point,) = build_points(round_, candidate)
        for example in runs[point.name].examples:
            assert example.joint.with_head_height(0) == point.joint


def test_solver_reproduces_stored_joints():
    """A solver that fails this needs a new version, so that a campaign cannot mix two kinds of physics."""
    round_ = ROUNDS["draft0"]
    runs = read_round(round_, 1)
    points = (build_points(round_, candidate)[0] for candidate in generate_candidates(round_, 0))
    sound_points = (point for point in points if runs[point.name].examples[0].is_sound)
    pairs = [(simulate_point(point).examples[0], runs[point.name].examples[0]) for point in islice(sound_points, 8)]
    names = ("interlock_mm", "bottom_thickness_mm")
    errors_mm = [abs(simulated.get_fact(name) - stored.get_fact(name)) for simulated, stored in pairs for name in names]
    # Rounding, and so the mesh, differs between processors. A borderline joint may then have a defect.
    assert np.median(np.nan_to_num(errors_mm, nan=np.inf)) < 0.015
    assert sum(not simulated.is_sound for simulated, _ in pairs) <= 1
