"""Predictions, their errors and their records. No test depends on a model's exact values."""

import gc
import json
import pickle
import re
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from runtime.helpers import FORMAT_1, JOINT, ROOT, build_varied_joints, replace_network

import spr_runtime as spr
from spr_runtime.calibration.corrections import UniformCorrection
from spr_runtime.model import decoding
from spr_runtime.model.features import compute_features
from spr_runtime.model.input_domain import InputDomain
from spr_runtime.model.pipeline import Model
from spr_runtime.model.session import Session
from spr_runtime.output.makers import ModelMaker
from spr_runtime.output.report import joints_report
from spr_runtime.quantities import MEASURES
from spr_runtime.rows import predict_rows

CORRECTION = UniformCorrection("plant", {"rivet_friction": 4.0}, {"interlock_mm": 0.05}, dict.fromkeys(MEASURES, 2.0))


def test_predict_returns_measures_intervals_and_section(each_predictor):
    result = each_predictor.predict(JOINT)
    assert (result.basis, result.joint, result.seed) == ("simulation", JOINT, None)
    low, high = result.interval("head_height_mm")
    assert low < result.geometry.head_height_mm < high
    section = result.section
    assert spr.measure(section).geometry.head_height_mm == result.geometry.head_height_mm
    assert "mask" not in vars(section) and "probabilities" not in vars(section)
    assert section.mask.dtype == np.uint8 and set(np.unique(section.mask)) == {0, 1, 2, 3}
    assert section.probabilities.shape == (4, *section.mask.shape)
    np.testing.assert_allclose(section.probabilities.sum(axis=0), 1, atol=1e-5)
    with pytest.raises(spr.InputError, match="interlock_mm"):
        result.interval("interlock")


def test_force_band_ends_at_the_set_force(predictor):
    by_height = predictor.predict(JOINT)
    by_force = predictor.predict(replace(JOINT, force_kn=by_height.peak_force_kn))
    assert max(by_height.force_band[1].force_kn) > 1.02 * by_height.peak_force_kn
    assert max(by_force.force_band[1].force_kn) == pytest.approx(by_height.peak_force_kn, rel=0.01)


def test_lower_set_force_leaves_the_head_higher(predictor):
    joint = replace(JOINT, force_kn=predictor.predict(JOINT).peak_force_kn - 10)
    assert predictor.predict(joint).geometry.head_height_mm > predictor.predict(JOINT).geometry.head_height_mm


def test_set_forces_give_the_same_results_alone_and_in_a_batch(each_predictor):
    by_height = each_predictor.predict_many(build_varied_joints(30))
    joints = [replace(result.joint, head_height_mm=None, force_kn=result.peak_force_kn) for result in by_height]
    assert each_predictor.predict_many(joints) == list(map(each_predictor.predict, joints))


def test_try_predict_many_returns_errors_in_order(predictor):
    joints = [replace(JOINT, force_kn=140), JOINT, replace(JOINT, clamp_kn=30), replace(JOINT, force_kn=50)]
    too_hard, flush, clamped, set_to_force = predictor.try_predict_many(joints)
    assert (too_hard.reason.code, too_hard.subject) == ("force_out_of_range", "force_kn")
    assert (clamped.reason.code, clamped.reason.values["value"]) == ("out_of_range", 30)
    assert [flush, set_to_force] == predictor.predict_many(joints[1::2])


def test_results_are_identical_alone_in_a_batch_and_across_threads(each_predictor):
    joints = build_varied_joints(35)
    single_results = [each_predictor.predict(joint) for joint in joints]
    threaded = spr.Predictor(each_predictor.directory, "cpu", threads=3)
    assert len({result.geometry for result in single_results}) == len(joints)
    assert each_predictor.predict_many(iter(joints)) == single_results
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(each_predictor.predict, joints * 2)) == single_results * 2
        assert list(pool.map(threaded.predict_many, [joints] * 3)) == [single_results] * 3
    assert threaded.predict_many([]) == threaded.predict_many([], noise=[]) == []


def test_result_memory_is_bounded(predictor):
    joints = build_varied_joints(50)
    predictor.predict(JOINT)
    tracemalloc.start()
    try:
        results = predictor.predict_many(joints)
        assert all(result.section.mask.any() for result in results[:10])
        gc.collect()
        with_results = tracemalloc.get_traced_memory()[0]
        del results
        gc.collect()
        without = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert (with_results - without) / len(joints) < 4500
    assert without < 100_000  # the model's latest outline, and the caches of these tools


def test_sample_scatters_around_nominal_and_is_seeded(predictor):
    repeats = predictor.sample(JOINT, repeats=32, seed=5)
    heads = [result.geometry.head_height_mm for result in repeats]
    assert len(set(heads)) == 32 and min(heads) < predictor.predict(JOINT).geometry.head_height_mm < max(heads)
    assert predictor.sample(JOINT, 4, seed=5) == repeats[:4]
    assert predictor.sample(JOINT, 1, seed=6)[0].geometry != repeats[0].geometry
    assert spr.measure(repeats[3].section).geometry.head_height_mm == heads[3]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda p: spr.Predictor(threads=0), "threads"),
        (lambda p: spr.Predictor(threads=1.5), "threads"),
        (lambda p: spr.Predictor(device="gpu"), "device"),
        (lambda p: p.predict("SPFC590DP:1.2"), "Joint"),
        (lambda p: p.predict_many(JOINT), "list"),
        (lambda p: p.sample(JOINT, repeats=0), "repeats"),
        (lambda p: p.sample(JOINT, seed=-1), "seed"),
        (lambda p: p.sample(JOINT, seed=None), "seed"),
        (lambda p: p.predict_many([JOINT], [{"rivet_friction": float("nan")}]), "noise"),
        (lambda p: p.predict_many([JOINT], [{"head_height_mm": 10}]), "noise"),
        (lambda p: p.predict_many([JOINT] * 2, np.zeros((9, 2))), "noise"),
    ],
)
def test_invalid_argument_error_names_it(predictor, call, cause):
    with pytest.raises(spr.InputError, match=cause):
        call(predictor)


@pytest.mark.parametrize("output", ["logits", "half_width", "risk"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_output_raises(predictor, monkeypatch, output, value):
    run = Session.run

    def run_corrupted(self, feeds):
        outputs = run(self, feeds)
        outputs[output].flat[1] = value
        return outputs

    monkeypatch.setattr(Session, "run", run_corrupted)
    with pytest.raises(spr.ModelError, match=r"finite"):
        predictor.predict(JOINT)


def assert_out_of_range_in_every_method(predictor, changes, subject, cause):
    joint = replace(JOINT, **changes)
    record = predictor.predict(JOINT).record() | {"joint": joint.as_dict()}
    calls = {predictor.predict: joint, predictor.sample: joint, predictor.predict_many: [JOINT, joint]}
    for call, argument in (calls | {predictor.replay: record}).items():
        with pytest.raises(spr.OutOfRangeError, match=f"{cause}.*spr-train simulate") as caught:
            call(argument)
        assert pickle.loads(pickle.dumps(caught.value)).subject == subject


@pytest.mark.parametrize(
    ("changes", "subject", "cause"),
    [
        ({"top": spr.Sheet("SPFC590DP", 3)}, "top_thickness_mm", r"is 3, outside the trained .* to 2\.\d+ for steel"),
        ({"top": spr.Sheet("SPFC590DP", 7)}, "top_thickness_mm", r"is 7, outside the trained .* to 2\.\d+ for steel"),
        ({"bottom": spr.Sheet(spr.Material(70, 0.33, 700), 2)}, "bottom_uts_mpa", "is 700.* for aluminium"),
        ({"sheets": [spr.Sheet("Al5754", 3)] * 3}, "stack_mm", "stack_mm is 9"),
        ({"middle": [spr.Sheet("DC01", 0.8)] * 2}, "middle2_thickness_mm", "4 sheets, and takes 3 at most"),
        ({"rivet": "C3x5H4"}, "rivet_diameter_mm", "rivet_diameter_mm is 3,"),
        ({"rivet": "C5.3x7H4"}, "rivet_length_mm", "rivet_length_mm is 7.*stack of 3.2 mm"),
        ({"rivet": spr.Rivet(tip_width_mm=0.9)}, "rivet_tip_width_mm", "is 0.9"),
        ({"rivet": "C3.35x4H4"}, "die_diameter_mm", "is 9.* with a shank of 3.35 mm"),
        ({"die": "13x1.8"}, "die_diameter_mm", "die_diameter_mm is 13"),
        ({"head_height_mm": 1.5}, "head_height_mm", "head_height_mm is 1.5"),
        ({"clamp_kn": 30}, "clamp_kn", "clamp_kn is 30"),
        ({"force_kn": 140}, "force_kn", "force_kn is 140.* kN bring its head from"),
    ],
)
def test_out_of_range_joint_raises_in_every_method(predictor, changes, subject, cause):
    assert_out_of_range_in_every_method(predictor, changes, subject, cause)


@pytest.mark.parametrize(
    ("changes", "subject", "cause"),
    [
        ({"top": spr.Sheet("Al5754", 1.2)}, "top_modulus_gpa", "top_modulus_gpa is 70.*steel on aluminium"),
        ({"middle": spr.Sheet("DC01", 0.8)}, "middle_thickness_mm", "stack of 3 sheets, and takes 2 at most"),
        ({"clamp_kn": 8}, "clamp_kn", "no input for clamp_kn"),
        ({"force_kn": 50}, "force_kn", "no input for force_kn"),
        ({"adhesive": True}, "adhesive", "no input for adhesive"),
        ({"rivet": "HD5.3x5H4"}, "rivet_bore_mm", "no input for the rivet's bore_mm, and knows only 3.3, not 2.8"),
        ({"rivet": spr.Rivet(tip_width_mm=0.4)}, "rivet_tip_width_mm", "tip_width_mm"),
        ({"die": spr.Die(9, 1.8, wall_deg=30)}, "die_wall_deg", "wall_deg"),
        ({"top": spr.Sheet(spr.Material(210, 0.3, 600, fracture_strain=0.3), 1.2)}, "top_fracture_strain", "no input"),
    ],
)
def test_format_1_model_rejects_missing_inputs(changes, subject, cause):
    assert_out_of_range_in_every_method(spr.Predictor(FORMAT_1, "cpu"), changes, subject, cause)


@pytest.mark.parametrize("name", compute_features(JOINT))
def test_input_domain_includes_only_its_bounds(name):
    exact = {key: (value, value) for key, value in compute_features(JOINT).items()}
    InputDomain(frozenset(), exact).check(JOINT)
    for shift in (-0.001, 0.001):
        with pytest.raises(spr.OutOfRangeError, match=re.sub("_steel|_aluminium", "", name)):
            InputDomain(frozenset(), exact | {name: (exact[name][0] + shift,) * 2}).check(JOINT)


def test_part_number_does_not_change_prediction(predictor):
    named = replace(JOINT, rivet=spr.Rivet(name="K50A", bore_mm=3.3), die=spr.Die(9, 1.8, 1.0, name="DZ 090"))
    result = predictor.predict(named)
    assert result.geometry == predictor.predict(JOINT).geometry
    assert result.record()["joint"]["rivet"] == "K50A"
    assert predictor.replay(result.to_json()).joint == named


def test_latest_section_equals_the_one_decoded_again(predictor):
    result = predictor.predict(JOINT)
    latest = result.section
    predictor.predict(replace(JOINT, head_height_mm=0.2))
    np.testing.assert_array_equal(latest.mask, result.section.mask)
    assert result.to_measurement(latest).sides[0].ends == spr.measure(latest).sides[0].ends


def test_report_is_the_same_with_kept_outlines(predictor):
    rows = spr.read_joints(ROOT / "examples" / "stacks.csv")[:20]
    maker = ModelMaker(predictor.provenance)
    expected = joints_report(predict_rows(rows, predictor), maker)
    threaded = spr.Predictor(device="cpu", threads=2)
    assert joints_report(predict_rows(rows, threaded, keep_outlines=True), maker) == expected
    assert expected.count("<article") == expected.count('class="force_band"') > 10


@pytest.mark.parametrize("keep_outlines", [False, True])
def test_predict_rows_isolates_model_error(predictor, monkeypatch, keep_outlines):
    rows = spr.read_joints(ROOT / "examples" / "stacks.csv")[:20]
    expected = predict_rows(rows, predictor)
    failing_joint = next(outcome.row.joint for outcome in expected if outcome.outcome)
    select = decoding.select_joint_classes
    monkeypatch.setattr(
        decoding, "select_joint_classes", lambda logits, joint: select(logits * (joint != failing_joint), joint)
    )
    for before, after in zip(expected, predict_rows(rows, predictor, keep_outlines=keep_outlines), strict=True):
        if before.row.joint == failing_joint:
            assert "drew no usable section" in after.error
        else:
            assert after.error == before.error
            assert (after.outcome and after.outcome.geometry) == (before.outcome and before.outcome.geometry)


def test_replay_reproduces_result(each_predictor):
    custom_joint = replace(JOINT, bottom=spr.Sheet(spr.Material(70, 0.33, 265), 2.0))
    for result in (each_predictor.predict(custom_joint), each_predictor.sample(JOINT, 3, seed=7)[2]):
        record = json.loads(result.to_json())
        assert record == result.record()
        assert (record["model"]["sha256"], record["basis"]) == (each_predictor.card.sha256, "simulation")
        assert record["versions"]["spr"] == spr.__version__ and record["intervals"].keys() >= MEASURES.keys()
        assert each_predictor.replay(record) == each_predictor.replay(result.to_json()) == result
    assert record["seed"] == 7


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model": {"sha256": "0" * 64}}, "made by the model"),
        ({"calibration": "plant"}, "calibration"),
        ({"format_version": 3}, "newer format"),
        ({"seed": "x"}, "seed"),
        ({"noise": [0]}, "noise"),
        ({"joint": {}}, "joint"),
        ({"model": None}, "not the record"),
    ],
)
def test_replay_rejects_mismatched_record(predictor, changes, cause):
    with pytest.raises(spr.InputError, match=cause):
        predictor.replay(predictor.predict(JOINT).record() | changes)


@pytest.mark.parametrize("text", ["", "[]", "{}", "null", "[" * 5000, b"\xff", None], ids=range(7))
def test_replay_rejects_invalid_record(predictor, text):
    with pytest.raises(spr.InputError, match="not the record"):
        predictor.replay(text)


def test_correction_changes_only_later_results():
    predictor = spr.Predictor(device="cpu")
    before, [at_site] = predictor.predict(JOINT), predictor.predict_many([JOINT], [CORRECTION.site])
    logits = before.section.logits
    predictor.model = Model(predictor.model.network, CORRECTION)
    predictor.provenance = predictor.model.provenance
    after = predictor.predict(JOINT)
    assert after.geometry == replace(at_site.geometry, interlock_mm=at_site.geometry.interlock_mm + 0.05)
    assert after.geometry != before.geometry
    assert after.half_widths == {name: (1 + (name in MEASURES)) * width for name, width in at_site.half_widths.items()}
    np.testing.assert_array_equal(after.section.logits, at_site.section.logits)
    np.testing.assert_array_equal(before.section.logits, logits)
    assert predictor.replay(after.record()) == pickle.loads(pickle.dumps(predictor)).predict(JOINT) == after


def test_pickled_results_share_one_network(model_directory):
    result = spr.Predictor(model_directory, "cpu").predict(JOINT)
    first, second = (pickle.loads(pickle.dumps(result)) for _ in range(2))
    assert first == result and first.decode_section.__self__.network is second.decode_section.__self__.network
    np.testing.assert_array_equal(first.section.mask, result.section.mask)


def test_unpickling_rejects_replaced_model(model_directory):
    result = spr.Predictor(model_directory, "cpu").predict(JOINT)
    content = (
        model_directory / "model.onnx"
    ).read_bytes() + b"\x32\x01x"  # a doc string: other bytes, the same network
    replace_network(model_directory, content)
    with pytest.raises(spr.ModelError, match="no longer holds"):
        pickle.loads(pickle.dumps(result))


def test_deleted_predictor_frees_its_network():
    predictor = spr.Predictor(device="cpu")
    predictor.predict(spr.Joint(spr.Sheet("DC04", 0.9), spr.Sheet("Al5754", 2.0), force_kn=40))
    network = weakref.ref(predictor.model.network)
    del predictor
    gc.collect()
    assert network() is None
