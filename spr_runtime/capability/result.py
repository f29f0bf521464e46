"""The capability of one joint, and of a table of joints."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from spr_runtime.capability.indices import LimitCapability, convert_rate_to_cpk
from spr_runtime.capability.scatter import Scatter
from spr_runtime.errors import Reason
from spr_runtime.limits import Assessment, Limits
from spr_runtime.model.result import Provenance, Result
from spr_runtime.outcome import Interval
from spr_runtime.selection.verification import replace_infinity
from spr_runtime.tables.joints import JointRow

DEFECTS_SUBJECT = "defects"


@dataclass(frozen=True, slots=True, kw_only=True)
class Capability:
    """The capability of one joint. All values are predictions."""

    result: Result = field(repr=False)
    """The nominal joint."""
    assessment: Assessment = field(repr=False)
    """The verdict on the nominal joint."""
    limits: Limits
    scatter: Scatter
    by_quantity: dict[str, LimitCapability]
    """The lowest Cpk first. An assumed limit is included only if the joint is not capable against it."""
    defect_rate: float
    """The fraction of repeats with a predicted defect. It is 1 if the nominal joint has one."""
    defect_rate_interval: Interval
    caveats: tuple[Reason, ...]

    @property
    def cpk(self) -> float:
        """The lowest over the limits, and at most that of a process whose reject rate is `defect_rate`."""
        return min([convert_rate_to_cpk(self.defect_rate), *(each.cpk for each in self.by_quantity.values())])

    @property
    def cpk_interval(self) -> Interval:
        """The range of `cpk` over the model's uncertainty."""
        highest, lowest = map(convert_rate_to_cpk, self.defect_rate_interval)
        lows, highs = zip((lowest, highest), *(each.cpk_interval for each in self.by_quantity.values()), strict=True)
        return min(lows), min(highs)

    @property
    def reject_rate(self) -> float:
        """The fraction of joints that miss any limit or have a defect."""
        return _combine_rates([self.defect_rate, *(each.reject_rate for each in self.by_quantity.values())])

    @property
    def reject_rate_interval(self) -> Interval:
        intervals = (each.reject_rate_interval for each in self.by_quantity.values())
        lows, highs = zip(self.defect_rate_interval, *intervals, strict=True)
        return _combine_rates(lows), _combine_rates(highs)

    @property
    def limited_by(self) -> str:
        """The quantity with the lowest Cpk, or DEFECTS_SUBJECT."""
        lowest = next(iter(self.by_quantity.values()), None)
        return lowest.quantity if lowest and lowest.cpk == self.cpk else DEFECTS_SUBJECT

    @property
    def contributions(self) -> dict[str, float]:
        """Each source's fraction of the variance of the quantity with the lowest Cpk, the largest first."""
        return next((each.contributions for each in self.by_quantity.values()), {})

    def record(self) -> dict[str, Any]:
        """Return the capability and its provenance, in JSON types."""
        return {
            "cpk": replace_infinity(self.cpk),
            "cpk_interval": list(map(replace_infinity, self.cpk_interval)),
            "reject_rate": self.reject_rate,
            "reject_rate_interval": list(self.reject_rate_interval),
            "limited_by": self.limited_by,
            "contributions": self.contributions,
            "quantities": {name: each.as_dict() for name, each in self.by_quantity.items()},
            "defect_rate": self.defect_rate,
            "verdict": self.assessment.verdict.value,
            "reasons": list(self.assessment.reasons),
            "caveats": [caveat.text for caveat in self.caveats],
            "limits": dict(self.limits.explicit_values),
            "scatter": self.scatter.to_strings(),
            "joint": self.result.joint.as_dict(),
            **self.result.provenance.as_dict(),
        }


def _combine_rates(rates: Iterable[float]) -> float:
    """Return the probability of any of several independent events, without rounding a small one to 0."""
    logarithms = [math.log1p(-rate) if rate < 1 else -math.inf for rate in rates]
    return abs(math.expm1(sum(logarithms)))


@dataclass(frozen=True, slots=True, kw_only=True)
class PlanCapability:
    """The capability of several joints, by id. Each id is in either `joints` or `errors`."""

    joints: dict[str, Capability]
    errors: dict[str, Reason]
    limits: Limits | None
    """The limits that all joints share, unless they have their own."""
    scatter: Scatter
    caveats: tuple[Reason, ...]
    """Those that concern no single joint."""
    provenance: Provenance = field(repr=False)
    rows: Mapping[str, JointRow] = field(repr=False)
    """The rows of the table, if the joints came from one."""

    @property
    def ranked_ids(self) -> list[str]:
        """The ids of `joints`, the lowest Cpk first."""
        return sorted(self.joints, key=lambda key: self.joints[key].cpk)

    @property
    def cpk(self) -> float | None:
        """The lowest of all joints. It is None if any joint has an error, since its Cpk may be lower."""
        return None if self.errors else min((each.cpk for each in self.joints.values()), default=None)

    def record(self) -> dict[str, Any]:
        """Return the capabilities and their provenance, in JSON types."""
        records = {key: {"error": None} | each.record() for key, each in self.joints.items()}
        records |= {key: {"error": reason.text, "cpk": None} for key, reason in self.errors.items()}
        return {
            "cpk": None if self.cpk is None else replace_infinity(self.cpk),
            "joints": [{"id": key} | records[key] for key in self.rows or records],
            "scatter": self.scatter.to_strings(),
            "caveats": [caveat.text for caveat in self.caveats],
            **self.provenance.as_dict(),
        }
