"""The splits of imported sections."""

from collections import Counter
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest

import spr_runtime as spr
from spr_train.corpus.design import build_paper_joints
from spr_train.corpus.examples import IMPORTED, Example, Run, get_basis
from spr_train.corpus.splitting import split_sections


def build_run(joint, repeat=0):
    example = Example(joint, None, np.zeros(9), np.zeros(9))
    stack = " on ".join(map(str, joint.sheets))
    return Run(f"{stack} {repeat}", stack, "train", "measurement", IMPORTED, (example,))


RUNS = [build_run(joint, repeat) for joint in chain(*build_paper_joints()) for repeat in range(3)]


@pytest.mark.parametrize(
    ("hold_out", "materials", "test_count"),
    [
        (["SPFC590DP"], ["SPFC590DP"], 9),
        (["al 5754"], ["Al5754"], 12),
        (["GI780DP", "Al5754"], ["GI780DP", "Al5754"], 18),
        (["None"], [], 0),
    ],
)
def test_hold_out_puts_exactly_the_stacks_with_its_materials_in_the_test(hold_out, materials, test_count):
    runs = split_sections(RUNS, hold_out)
    expected = [run.name for run in RUNS if any(material in run.stack for material in materials)]
    assert [run.name for run in runs if run.split == "test"] == expected
    assert len(expected) == test_count
    assert len({(run.stack, run.split) for run in runs}) == 12


def test_hold_out_includes_the_same_material_under_another_name():
    joint = RUNS[0].examples[0].joint
    renamed = replace(joint, top=spr.Sheet(replace(joint.top.material, name="Coil 7"), 1.5))
    assert split_sections([*RUNS, build_run(renamed)], [joint.top.material.name])[-1].split == "test"


def test_default_split_holds_out_a_quarter_and_a_sixth_of_the_stacks():
    assert Counter(run.split for run in split_sections(RUNS)) == {"train": 21, "validation": 6, "test": 9}


@pytest.mark.parametrize(
    ("hold_out", "expected_text"),
    [
        (["DC04"], "no section has the material 'DC04' to hold out; the materials are Al5052, Al5083"),
        (["SPFC590DP", "none"], "no section has the material 'none'"),
        (["Al5052", "Al5754", "Al5083"], "only 0 are left without Al5052 and Al5754 and Al5083"),
    ],
)
def test_invalid_hold_out_names_its_cause(hold_out, expected_text):
    with pytest.raises(spr.InputError, match=expected_text):
        split_sections(RUNS, hold_out)


def test_basis_names_simulated_and_measured_sections():
    measured, simulated = RUNS[0], replace(RUNS[0], basis="simulation")
    assert [get_basis(runs) for runs in ([simulated], [measured], [measured, simulated])] == [
        "simulation",
        "measured sections",
        "simulated and measured sections",
    ]
