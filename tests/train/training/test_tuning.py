"""Tuning on a synthetic plant whose true values are known."""

import contextlib
import io
import re
import shutil
import sys
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image
from runtime.helpers import read_card, write_card
from runtime.lab.plant import (
    COLUMNS,
    JOINTS,
    LENGTHS,
    SITE,
    STACKS,
    UNCALIBRATED,
    build_stack_joint,
    simulate_lab_rows,
    write_rows,
)

import spr_runtime as spr
from spr_runtime.calibration.records import MeasuredJoint
from spr_runtime.calibration.tuned import build_tuned_calibration, read_tuned_calibration
from spr_runtime.model.features import build_condition
from spr_runtime.section.geometry import measure_sides
from spr_train import cli
from spr_train.corpus.store import read_corpus
from spr_train.training.tuning import fit_plant_spec

EXTRA_STACKS = [(steel, 1.0, "Al5052", bottom) for steel in ("DC04", "HC340LA") for bottom in (2.1, 2.5)]
FAILED_STACK = ("DP600", 1.3, "Al5083", 2.0)
SECTIONED_STACKS = [*STACKS, *EXTRA_STACKS, FAILED_STACK]
THREE_SHEETS = build_stack_joint(("DC04", 0.8, "Al5754", 2.5, "C5.3x6.5H4", "10x1.8"), middle=spr.Sheet("Al5754", 1.2))
LIMITS = spr.Limits(min_interlock_mm=0.1)

pytestmark = pytest.mark.slow


class CommandResult(NamedTuple):
    status: int
    text: str


def run_command(*arguments):
    """Run `spr-train` without the function-scoped fixtures."""
    output = io.StringIO()
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        patch.setattr(sys, "argv", ["spr-train", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
    return CommandResult(stop.value.code or 0, output.getvalue())


def predict_at_plant(stack):
    return UNCALIBRATED.predict_many([build_stack_joint(stack)], [SITE])[0]


def save_section(stack, tilt, path):
    section = spr.Section.from_sides(predict_at_plant(stack).section.sides, 0.0125)
    mask = section.mask.copy()
    if stack == FAILED_STACK:
        foot_row, foot_column = np.argwhere(mask == 1)[-1]
        mask[foot_row + 1 :, foot_column - 25 : foot_column + 25] = 0
    tilted = np.array(Image.fromarray(np.pad(mask, ((40, 40), (0, 0)))).rotate(tilt))[:, 40:-40]
    spr.save_mask(replace(section, make_mask=tilted.view), path)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("plant")


@pytest.fixture(scope="module")
def imported(directory):
    """Two repeats of each stack, each with its own measured gauge, and two invalid rows."""
    rows = []
    for index, stack in enumerate(SECTIONED_STACKS):
        for tilt, gauge_mm in ((-2, stack[1]), (1.5, stack[1] + 0.01)):
            save_section(stack, tilt, directory / f"{index}_{tilt}.png")
            rows.append(dict(zip(COLUMNS, stack, strict=True)) | {"top_mm": gauge_mm, "file": f"{index}_{tilt}.png"})
    (directory / "copy.png").write_bytes((directory / rows[0]["file"]).read_bytes())
    rows += [rows[0] | {"file": "missing.png"}, rows[2] | {"file": "copy.png"}]
    return run_command("import", write_rows(directory / "sections.csv", rows), "--out", directory / "corpus")


@pytest.fixture(scope="module")
def trained(directory, imported):
    (directory / "short.toml").write_text("samples = 320\nvalidations = 2")
    arguments = ("--corpus", directory / "corpus", "--from", "scalar", "--config", directory / "short.toml")
    return run_command("train", *arguments, "--out", directory / "run")


@pytest.fixture(scope="module")
def tuned(directory, trained):
    assert run_command("export", directory / "run", "--out", directory / "tuned").status == 0
    return spr.Predictor(directory / "tuned", "cpu")


def test_import_splits_sections_by_stack(directory, imported):
    assert imported.status == 2
    assert "line 24: missing.png" in imported.text
    assert re.search("line 25: the section's .* sheet is", imported.text)
    runs = read_corpus(directory / "corpus")
    splits = sorted(split for _, split in {(run.stack, run.split) for run in runs})
    assert splits == ["test"] * 3 + ["train"] * 6 + ["validation"] * 2
    runs_by_name = {run.name: run for run in runs}
    for index, stack in enumerate(SECTIONED_STACKS):
        halves = measure_sides([example.side for example in runs_by_name[f"{index}_-2.png"].examples])
        assert halves.geometry.interlock_mm == pytest.approx(predict_at_plant(stack).geometry.interlock_mm, abs=0.025)


def test_import_skips_failed_and_excluded_rows(tmp_path):
    lab_cells = [
        {},
        {},
        {},
        {},
        {"Result": "NOK"},
        {"Remarks": "button cracked"},
        {"Exclude": "x"},
        {"Result": "so-so"},
    ]
    rows = []
    for index, (stack, cells) in enumerate(zip(SECTIONED_STACKS, lab_cells, strict=False)):
        save_section(stack, 0, tmp_path / f"{index}.png")
        rows.append(dict(zip(COLUMNS, stack, strict=True)) | {"Picture": f"{index}.png"} | cells)
    proud = UNCALIBRATED.predict(JOINTS[0].with_head_height(0.25))
    spr.save_mask(spr.Section.from_sides(proud.section.sides, 0.0125), tmp_path / "0.png")
    result = run_command("import", write_rows(tmp_path / "sections.csv", rows), "--out", tmp_path / "corpus")
    assert (result.status, re.findall(r"error: .*line (\d+)", result.text)) == (2, ["6", "7", "9"])
    runs = {run.name: run for run in read_corpus(tmp_path / "corpus")}
    assert sorted(runs) == ["0.png", "1.png", "2.png", "3.png"]
    assert runs["0.png"].examples[0].joint.head_height_mm == pytest.approx(proud.geometry.head_height_mm, abs=0.03)


def test_tuning_halves_held_out_error(trained, tuned):
    rows = [line.split()[1:] for line in trained.text.splitlines() if line.strip().startswith(LENGTHS)]
    before, after = np.array(rows, float).sum(axis=0)
    assert (trained.status, after < before / 2) == (0, True)
    assert tuned.card.tuned_on == "12 simulated joints (imported) of 6 recipes"
    assert (tuned.card.ranges, tuned.provenance.calibration) == (UNCALIBRATED.card.ranges, None)


def test_tuned_friction_transfers_to_unseen_joints_and_forces(tuned):
    true = UNCALIBRATED.predict_many([THREE_SHEETS], [SITE])[0]
    for name in ("interlock_mm", "peak_force_kn"):
        before, after = (abs(one.predict(THREE_SHEETS).value(name) - true.value(name)) for one in (UNCALIBRATED, tuned))
        assert after < before / 3

    slender = build_stack_joint(("DP800", 1.5, "Al5754", 2.5, "C5.3x6.5H4", "10x1.8"))
    assert UNCALIBRATED.predict(slender).defects == ()
    assert tuned.predict(slender).defects == UNCALIBRATED.predict_many([slender], [SITE])[0].defects == ("buckled",)


def test_force_interval_grows_with_length_error():
    def compute_force_factor(offset_mm):
        rows = []
        for joint in JOINTS:
            measured = {name: UNCALIBRATED.predict(joint).value(name) + offset_mm for name in LENGTHS}
            rows.append(MeasuredJoint(joint=joint.as_dict(), measured=measured, line=0))
        return (
            build_tuned_calibration(rows[:2], rows[2:], UNCALIBRATED.model, UNCALIBRATED.model)
            .spreads["peak_force_kn"]
            .near
        )

    assert compute_force_factor(0) == 1
    assert compute_force_factor(0.4) == pytest.approx(2 * compute_force_factor(0.2))


def test_second_tuning_does_not_count_friction_twice(directory, tuned):
    retuned = fit_plant_spec(read_corpus(directory / "corpus"), tuned.directory)
    assert retuned.site["rivet_friction"] == pytest.approx(SITE["rivet_friction"], abs=1)


def test_tuned_intervals_widen_to_uncalibrated_with_distance(tuned):
    def compute_width_ratio(joint):
        tuned_widths, base_widths = (predictor.predict(joint).half_widths for predictor in (tuned, UNCALIBRATED))
        return np.mean([tuned_widths[name] / base_widths[name] for name in LENGTHS])

    farther = build_stack_joint(("DP800", 1.0, "Al5754", 3.0, "C5.3x6.5H5", "10x1.8"))
    assert compute_width_ratio(JOINTS[2]) < min(1, compute_width_ratio(farther))
    assert compute_width_ratio(THREE_SHEETS) >= 1

    card = tuned.card
    inputs = np.float32([build_condition(THREE_SHEETS, card.inputs)]), np.zeros((1, len(card.noise)), np.float32)
    uncalibrated = dict(zip(card.intervals, tuned.model.network.run_measures(*inputs)["half_width"][0], strict=True))
    for name in LENGTHS:
        assert tuned.predict(THREE_SHEETS).half_widths[name] >= uncalibrated[name] - 1e-6


def test_recipe_that_failed_at_plant_is_not_ok_with_reason(tuned):
    assert LIMITS.check(UNCALIBRATED.predict(build_stack_joint(FAILED_STACK))).verdict == "OK"
    assessment = LIMITS.check(tuned.predict(build_stack_joint(FAILED_STACK)))
    assert assessment.verdict == "NOT_OK"
    assert re.search(r"failed at the plant: 2 of 2 .*breakthrough; 10_-2.png, 10_1.5.png", " ".join(assessment.reasons))
    similar = build_stack_joint(("DP800", 1.3, "Al5083", 2.0))
    assert "like this one failed" in tuned.predict(similar).plant_failure.reason
    assert tuned.screen([similar, JOINTS[0]], [(similar.rivet, similar.die)]).failed.tolist() == [[True], [False]]


def test_plant_failure_survives_calibration_and_second_tuning(tuned, tmp_path):
    table = write_rows(tmp_path / "lab.csv", simulate_lab_rows(offsets=(0.2, 0, 0, 0)))
    spr.calibrate(table, tuned, accept_implausible=True).save(tmp_path / "site.json")
    calibrated = spr.Predictor(tuned.directory, "cpu", calibration=tmp_path / "site.json")
    assert calibrated.predict(build_stack_joint(FAILED_STACK)).plant_failure.conclusive
    sound = [row for row in read_tuned_calibration(tuned.model).joints if not row.failures]
    retuned = build_tuned_calibration(sound[:4], sound[4:8], tuned.model, tuned.model)
    assert [row.id for row in retuned.joints if row.failures] == ["10_-2.png", "10_1.5.png"]


def test_card_with_invalid_plant_data_is_rejected(tuned, tmp_path):
    copy = shutil.copytree(tuned.directory, tmp_path / "copy")
    write_card(copy, read_card(copy) | {"plant": {"joints": "none"}})
    with pytest.raises(spr.ModelError, match=r"card\.json is not valid: plant"):
        spr.Predictor(copy)
