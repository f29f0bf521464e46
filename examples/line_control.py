"""Release or hold each rivet that a line sets, and keep a record: python examples/line_control.py > records.jsonl

The tables in line/ stand in for a controller. Their joints are simulated, and no real line has tried the monitor.
"""

import json
from pathlib import Path
from typing import Any

import spr_runtime as spr

TABLE_DIRECTORY = Path(__file__).parent / "line"
LIMITS = spr.Limits(min_interlock_mm=0.3, min_thickness_mm=0.15, min_head_height_mm=-0.3, max_head_height_mm=0.4)


def decide_release(monitor: spr.Monitor, joint: spr.SetJoint) -> dict[str, Any]:
    """Release only a joint that is OK. Invalid readings hold it, as a fault or a measure too near a limit does."""
    judgement = monitor.judge(joint)
    return {
        "id": joint.id,
        "release": judgement.verdict is spr.Verdict.OK,
        "for_the_operator": judgement.reasons,
        "for_maintenance": [str(drift) for drift in judgement.drift],
        "record": judgement.record(),
    }


def main() -> None:
    # Once, at start-up: a damaged model or reference stops the program here. With a calibration, give it here too.
    predictor = spr.Predictor(device="cpu")
    # A plant teaches once, stores the reference with its `save`, and from then on passes that file to the monitor.
    reference = spr.teach(TABLE_DIRECTORY / "simulated_good.csv", TABLE_DIRECTORY / "joints.csv", predictor)
    monitor = spr.Monitor(reference, LIMITS, predictor)
    # A station builds each spr.SetJoint from the data that its controller sends.
    for row in spr.read_set_joints(TABLE_DIRECTORY / "simulated_shift.csv"):
        print(json.dumps(decide_release(monitor, row.joint)))


if __name__ == "__main__":
    main()
