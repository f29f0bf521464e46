"""Detection of a curve that repeats an earlier joint's, as from a sensor buffer that was not refreshed."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Iterable
from typing import NamedTuple, Self

from spr_runtime.array_types import Floats
from spr_runtime.errors import Reason
from spr_runtime.monitoring.set_joint import SetJoint, get_gauge_readings

CURVE_REPEATED = "curve_repeated"
INDEXED_CURVE_COUNT = 10_000  # in memory, over all recipes
STORED_CURVE_COUNT = 8  # in the state of each recipe
MAX_ID_LENGTH = 80
DIGEST_BYTES = 8


class CurveFingerprint(NamedTuple):
    curve_digest: str
    joint_digest: str
    """Of the id, the recipe id and the gauge readings. It is empty for a joint that could not be compared."""
    joint_id: str

    @classmethod
    def from_joint(cls, joint: SetJoint, forces: Floats, is_comparable: bool) -> Self:
        identity = ascii((joint.id, joint.joint, get_gauge_readings(joint).tolist())).encode()
        printable_id = joint.id[:MAX_ID_LENGTH].encode(errors="replace").decode()
        return cls(_hash_bytes(forces.tobytes()), _hash_bytes(identity) if is_comparable else "", printable_id)

    def is_same_joint(self, later: Self) -> bool:
        """Without an id, a joint that is judged again cannot be told from a frozen record."""
        return self.joint_id == later.joint_id != "" and self.joint_digest in ("", later.joint_digest)


class CurveIndex:
    """The most recent curves of a line. It spans all recipes, because one gun can set several. Thread-safe."""

    def __init__(self) -> None:
        self._fingerprints: OrderedDict[str, CurveFingerprint] = OrderedDict()
        self._lock = threading.Lock()

    def add_fingerprints(self, fingerprints: Iterable[CurveFingerprint]) -> None:
        for fingerprint in fingerprints:
            self._add_fingerprint(fingerprint)

    def detect_repeat(self, fingerprint: CurveFingerprint) -> Reason | None:
        """Add `fingerprint`. Return a reason if another joint had its curve."""
        first = self._add_fingerprint(fingerprint)
        if first is None or first.is_same_joint(fingerprint):
            return None
        earlier = f"the joint {first.joint_id}" if first.joint_id else "an earlier joint"
        text = f"the force curve repeats that of {earlier}: the sensor's buffer may not have been refreshed"
        return Reason(CURVE_REPEATED, text, {"first_id": first.joint_id})

    def _add_fingerprint(self, fingerprint: CurveFingerprint) -> CurveFingerprint | None:
        """Return the first fingerprint of the same curve, or None if the curve is new."""
        with self._lock:
            first = self._fingerprints.pop(fingerprint.curve_digest, None)
            self._fingerprints[fingerprint.curve_digest] = first or fingerprint
            if len(self._fingerprints) > INDEXED_CURVE_COUNT:
                self._fingerprints.popitem(last=False)
        return first


def _hash_bytes(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=DIGEST_BYTES).hexdigest()
