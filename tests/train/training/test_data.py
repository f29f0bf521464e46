"""The preparation of a corpus, and the datasets built from it."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely
import torch

from spr_runtime.model.features import build_condition, compute_features, scale_to_reference_shank
from spr_runtime.recipe import fitting
from spr_runtime.section.contours import trace_side
from spr_runtime.section.geometry import measure_sides
from spr_train.corpus.parts import read_part, write_part
from spr_train.metrics import compute_mean_errors, tabulate_ground_truth, tabulate_outcomes
from spr_train.networks.blocks import merge_patches, split_into_patches
from spr_train.networks.generators import build_generator
from spr_train.networks.spec import DEFAULT_SPEC, FORMAT_1_SPEC
from spr_train.training import data
from spr_train.training.augmentation import count_warp_centres, sample_warp, warp_example
from spr_train.training.corpus_loading import find_export_parts, hash_corpus_files, load_corpus, save_corpus_index
from spr_train.training.data import CPU, DecoderDataset, LocatorDataset, LocatorLabels, encode_examples
from spr_train.training.gan import compute_cross_entropy
from spr_train.training.initialization import create_progress, prepare_features
from spr_train.training.locator_fit import compute_label_bounds
from spr_train.training.settings import load_settings
from spr_train.training.targets import TARGET_MAX, render_target
from spr_train.training.validation import predict_and_measure
from spr_train.workers import WorkerPool

SETTINGS = load_settings("image", "tiny")


@pytest.fixture(scope="module")
def varied_directory(tmp_path_factory):
    """Two files of runs from across the input domain, some with tool outlines."""
    directory = tmp_path_factory.mktemp("corpus")
    runs = [run for run in read_part(next((Path(__file__).parents[3] / "data").glob("part-042-*"))) if run.examples]
    write_part(directory / "part-0.json.xz", runs[:30])
    write_part(directory / "part-1.json.xz", [replace(run, split="validation") for run in runs[30:36]])
    return directory


@pytest.fixture(scope="module")
def varied_corpus(varied_directory):
    corpus = load_corpus(varied_directory, WorkerPool())
    assert any(example.joint.rivet.outline or example.joint.die.outline for example in corpus.train)
    return corpus


@pytest.fixture(scope="module")
def varied_progress(varied_directory, varied_corpus):
    return create_progress(SETTINGS, varied_directory, varied_corpus, None, None)


def test_corpus_conditions_equal_runtime_conditions(varied_corpus):
    expected = [build_condition(example.joint, DEFAULT_SPEC.inputs) for example in varied_corpus.train]
    assert varied_corpus.get_conditions(varied_corpus.train, DEFAULT_SPEC.inputs).tolist() == expected


def test_corpus_ranges_enclose_inputs_within_a_hundredth(varied_corpus):
    rows = [scale_to_reference_shank(compute_features(one.joint), one.joint.rivet.scale) for one in varied_corpus.train]
    ranges = varied_corpus.compute_ranges(varied_corpus.train)
    assert list(ranges) == list({name: None for row in rows for name in row if not name.endswith("_assumed")})
    del ranges["head_height_mm"]  # clipped to the designed range
    for name, (low, high) in ranges.items():
        values = [row[name] for row in rows if name in row]
        assert (min(values) - low, high - max(values)) == pytest.approx((0.005, 0.005), abs=0.006), name


def test_locator_features_equal_those_of_full_pictures(varied_corpus, varied_progress):
    layout = varied_progress.layout
    generator = build_generator(SETTINGS.sizes, layout, varied_progress.ranges)
    features = prepare_features(
        generator, LocatorDataset(varied_corpus, varied_corpus.train, SETTINGS, layout, CPU), {}
    )
    assert features[:, -layout.departures :].abs().max() > 0.1
    torch.testing.assert_close(features, generator.compute_features(**encode_examples(varied_corpus.train, layout)))


@pytest.mark.slow
def test_worker_processes_give_in_process_results(varied_directory, varied_corpus, varied_progress, monkeypatch):
    layout = varied_progress.layout
    generator = build_generator(SETTINGS.sizes, layout, varied_progress.ranges)
    serial = DecoderDataset(varied_corpus, varied_corpus.train, SETTINGS, layout, CPU, WorkerPool())
    steps = range(0, 150, 50)
    expected_batches = [serial.get_batch(step) for step in steps]
    _, expected_located = predict_and_measure(generator, varied_corpus.train)

    # As on a GPU: the pictures are cached, and the next targets are prefetched.
    monkeypatch.setattr(data, "has_idle_cores", lambda device: True)
    monkeypatch.setattr(data, "get_picture_budget_bytes", lambda device: 1e9)
    monkeypatch.setattr(fitting, "_fit_cache", {})
    monkeypatch.setattr(fitting, "_find_nearest_tool", lambda *_: pytest.fail("the workers' fits were not cached"))
    with WorkerPool(2) as pool:
        corpus = load_corpus(varied_directory, pool)
        parallel = DecoderDataset(corpus, corpus.train, SETTINGS, layout, CPU, pool)
        parallel.prefetch_targets(0)
        batches = [parallel.get_batch(step) for step in steps]
        _, located = predict_and_measure(generator, corpus.train, pool)
    assert corpus.fingerprint == varied_corpus.fingerprint
    torch.testing.assert_close(batches, expected_batches, rtol=0, atol=0, equal_nan=True)
    torch.testing.assert_close(located, expected_located)


def test_corpus_index_is_ignored_once_files_or_fingerprint_differ(small_corpus, tmp_path):
    directory = shutil.copytree(small_corpus, tmp_path / "corpus")
    assert find_export_parts(tmp_path, "abc", directory) is None
    save_corpus_index(tmp_path, "abc", hash_corpus_files(small_corpus), ["part"])
    assert find_export_parts(tmp_path, "abc", directory) == ["part"]
    assert find_export_parts(tmp_path, "other", directory) is None
    (path,) = directory.iterdir()
    path.write_bytes(path.read_bytes()[::-1])
    assert find_export_parts(tmp_path, "abc", directory) is None


def test_render_target_preserves_measures(corpus):
    examples = [one for one in corpus.train if not one.measurement.defects]
    targets = (render_target(one.side, one.measurement.sides[0].ends, DEFAULT_SPEC.grid, 4)[:4] for one in examples)
    traced = tabulate_outcomes(
        measure_sides([trace_side(np.log(target + np.float32(0.2)), DEFAULT_SPEC.grid)]) for target in targets
    )
    errors = compute_mean_errors(traced.values, tabulate_ground_truth(examples).values)
    assert max(errors["interlock_mm"], errors["bottom_thickness_mm"], errors["min_thickness_mm"]) < 0.006
    assert errors["effective_length_mm"] < 0.025


def test_cross_entropy_on_patches_equals_torch(corpus):
    targets = DecoderDataset(corpus, corpus.train[:4], SETTINGS, FORMAT_1_SPEC, CPU, WorkerPool()).get_batch(0).targets
    logits = 3 * torch.randn(8, 4, FORMAT_1_SPEC.grid.height, FORMAT_1_SPEC.grid.width)
    expected = torch.nn.functional.cross_entropy(logits, merge_patches(targets)[:, :4] / TARGET_MAX)
    actual = compute_cross_entropy(split_into_patches(logits), targets, landmark_weight=0)
    assert actual.item() == pytest.approx(expected.item(), rel=1e-5)


def measure_overlap_mm2(side):
    bodies = [shapely.make_valid(shapely.Polygon(ring)) for rings in side.get_parts().values() for ring in rings]
    return sum(body.area for body in bodies) - shapely.union_all(bodies).area


def test_warp_moves_measures_but_not_tool_imprints(sound_examples):
    rng = np.random.default_rng(0)
    changes_mm = []
    for example in sound_examples:
        warped = warp_example(example, sample_warp(count_warp_centres(example), 0.08, rng))
        changes_mm.append(
            [warped.get_fact(name) - example.get_fact(name) for name in ("interlock_mm", "min_thickness_mm")]
        )
        assert warped.is_sound
        for name in ("head_height_mm", "underside_at_0.4_mm", "underside_at_2.4_mm"):
            assert warped.get_fact(name) == pytest.approx(example.get_fact(name), abs=0.01)
        assert measure_overlap_mm2(warped.side) < measure_overlap_mm2(example.side) + 0.01
    assert (np.abs(changes_mm).mean(axis=0) > 0.015).all()
    assert np.abs(changes_mm).max() < 0.5


def test_label_censored_by_defect_has_only_upper_bound():
    values = torch.full((3, len(DEFAULT_SPEC.regression_targets)), torch.nan)
    columns = [DEFAULT_SPEC.regression_targets.index(name) for name in ("interlock_mm", "min_thickness_mm")]
    values[:, columns] = torch.tensor([[0.5, 0.25], [0.0, 0.25], [torch.nan, torch.nan]])
    defects = [(), ("no_interlock",), ("not_pierced", "breakthrough")]
    flags = torch.tensor([[float(name in names) for name in DEFAULT_SPEC.defects] for names in defects])
    lower, upper = compute_label_bounds(LocatorLabels(values, flags, torch.zeros(3, 1)), DEFAULT_SPEC)
    assert lower[:, columns].tolist() == [[0.5, 0.25], [-np.inf, 0.25], [-np.inf, -np.inf]]
    assert upper[:, columns].tolist() == [[0.5, 0.25], [0.0, 0.25], [np.inf, pytest.approx(0.03)]]
