"""Helpers for the runtime's tests."""

import hashlib
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import spr_runtime as spr
from spr_runtime.storage import compute_checksum

ROOT = Path(__file__).parents[2]
FORMAT_1 = ROOT / "tests" / "stored" / "scalar-1"
"""A model for steel on aluminium with typical 5.3 mm tools, which gives no force."""
JOINT = spr.Joint(spr.Sheet("SPFC590DP", 1.2), spr.Sheet("Al5754", 2.0))
PRELUDE = """
import spr_runtime as spr
joint = spr.Joint(spr.Sheet("SPFC590DP", 1.2), spr.Sheet("Al5754", 2.0))
"""


def build_varied_joints(count, seed=0):
    rng, joints = random.Random(seed), []
    for _ in range(count):
        top = spr.Sheet(rng.choice(["SPRC440", "GI780DP", "SGAFC980Y"]), rng.uniform(0.8, 1.6))
        bottom = spr.Sheet(rng.choice(["Al5052", "Al5083"]), rng.uniform(1.5, 3.0))
        rivet = spr.Rivet(length_mm=round(top.thickness_mm + bottom.thickness_mm + rng.uniform(1.7, 2.3), 1))
        joints.append(spr.Joint(top, bottom, rivet, rng.choice(["9.0x1.8p1.0", "10x1.5"]), rng.uniform(-0.2, 0.3)))
    return joints


def read_card(directory):
    content = json.loads((directory / "card.json").read_text())
    del content["checksum"]
    return content


def write_card(directory, content):
    """Write a card with a valid checksum, whatever its content."""
    (directory / "card.json").write_text(json.dumps(content | {"checksum": compute_checksum(content)}))


def replace_network(directory, content):
    (directory / "model.onnx").write_bytes(content)
    write_card(directory, read_card(directory) | {"sha256": hashlib.sha256(content).hexdigest()})


def run_python(*arguments, env=None, cwd=None):
    """Run a fresh interpreter that must succeed with empty standard error, and return its standard output."""
    search_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    env = (os.environ if env is None else env) | {"PYTHONPATH": search_path}
    process = subprocess.run(
        [sys.executable, *arguments], env=env, cwd=cwd, capture_output=True, text=True, timeout=120
    )
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout
