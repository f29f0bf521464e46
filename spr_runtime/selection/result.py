"""The result of a selection."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from spr_runtime.errors import Reason
from spr_runtime.limits import ASSUMED_LIMITS, Limits, describe_unchecked_limits
from spr_runtime.model.result import Provenance, Result
from spr_runtime.quantities import LIMITS, PROCESS_QUANTITIES
from spr_runtime.recipe.joint import Joint
from spr_runtime.selection.candidates import Pair
from spr_runtime.selection.rejections import BAD_ROW_CAUSE, Rejection
from spr_runtime.selection.tolerances import Tolerances
from spr_runtime.selection.verification import replace_infinity
from spr_runtime.tables.joints import JointRow

RUNNER_UP_COUNT = 3
COUPON_COUNT = 5


class Candidate(NamedTuple):
    pair: Pair
    margin_mm: float


@dataclass(frozen=True, slots=True)
class Choice:
    """The pair for one stack: the best of those in the plan. Margins are the minimum over the tolerances."""

    pair: Pair
    margin_mm: float
    result: Result
    """The nominal joint, at the chosen head height."""
    limits: Limits = field(compare=False)
    """Those of this stack with this rivet."""
    tolerance_caveat: str
    """Empty, unless a part of the tolerances is outside the model's range and was not checked."""
    crack_caveat: str
    """Empty, unless the button damage is at a level at which buttons may crack."""
    strength_caveat: str
    """Empty, unless the stack has no limit on its strength, and its rivet is small or a much stronger joint passes."""
    runners_up: list[Candidate]
    """The best other pairs. They were screened, but not verified on decoded sections."""
    plan_margins_mm: Mapping[Pair, float] = field(repr=False)
    """The margin of each of the plan's pairs that passes on this stack."""
    rank_pairs: Callable[[], tuple[Candidate, ...]] = field(repr=False, compare=False)

    @property
    def caveats(self) -> list[str]:
        return list(filter(None, (self.tolerance_caveat, self.crack_caveat, self.strength_caveat)))

    @property
    def caveat(self) -> str:
        return " ".join(self.caveats)

    @property
    def ranked(self) -> tuple[Candidate, ...]:
        """Every pair that passes on this stack, the best first. It is computed on each access."""
        return self.rank_pairs()


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection:
    """Stacks are identified by their ids. All values are predictions."""

    tooling: dict[Pair, list[str]]
    """The plan's pairs and the stacks of each, the pair with the most stacks first."""
    have: tuple[Pair, ...]
    """The pairs that the plant already has."""
    proven_smallest: bool
    choices: dict[str, Choice] = field(repr=False)
    rejections: dict[str, Rejection]
    """The stacks that have no pair."""
    limits: Limits | None
    """The limits that all stacks share, unless they have their own."""
    tolerances: Tolerances
    unused_tolerances: list[Reason]
    head_heights_mm: tuple[float, ...]
    """The heights tried on stacks that specify no setting. Empty if the limits give no range."""
    enough_margin_mm: float
    provenance: Provenance = field(repr=False)
    pairs_offered: int
    pairs_tried: int
    """The other pairs are outside the model's range on every stack."""
    rows: Mapping[str, JointRow] = field(repr=False)
    """The rows of the table, if the stacks came from one."""

    @property
    def new_pairs(self) -> list[Pair]:
        """The plan's pairs that need a new gun."""
        return [pair for pair in self.tooling if pair not in self.have]

    @property
    def uncovered(self) -> dict[str, str]:
        """The reason for each stack that has no pair, including those of `bad_rows`."""
        return {stack: rejection.reason.text for stack, rejection in self.rejections.items()}

    @property
    def bad_rows(self) -> dict[str, str]:
        return {
            stack: rejection.reason.text
            for stack, rejection in self.rejections.items()
            if rejection.cause == BAD_ROW_CAUSE
        }

    @property
    def causes(self) -> dict[str, dict[str, list[str]]]:
        """The uncovered stacks by cause, the most common first, and then by reason."""
        grouped: dict[str, dict[str, list[str]]] = {}
        for stack, rejection in self.rejections.items():
            grouped.setdefault(rejection.cause, {}).setdefault(rejection.reason.text, []).append(stack)
        return dict(sorted(grouped.items(), key=lambda item: -sum(map(len, item[1].values()))))

    @property
    def coupons(self) -> list[str]:
        """The stacks to test first: in turn that with the highest damage that may crack, and the smallest margin."""
        choices = self.choices
        by_margin = sorted(choices, key=lambda stack: choices[stack].margin_mm)
        at_risk = [stack for stack in choices if choices[stack].crack_caveat]
        by_damage = sorted(at_risk, key=lambda stack: -(choices[stack].result.button_damage or 0.0))
        stacks_by_recipe: dict[Joint, str] = {}
        for stack in chain.from_iterable(zip_longest(by_damage, by_margin)):
            if stack is not None:
                stacks_by_recipe.setdefault(choices[stack].result.joint, stack)
        return list(stacks_by_recipe.values())[:COUPON_COUNT]

    @property
    def has_stack_limits(self) -> bool:
        """Whether any stack has other limits than `limits`."""
        has_row_limits = any(row.limits for row in self.rows.values())
        return has_row_limits or any(choice.limits != self.limits for choice in self.choices.values())

    @property
    def unchecked(self) -> list[str]:
        """The quantities that the model does not give, so that their assumed limits were not checked."""
        results = [choice.result for choice in self.choices.values()]
        names = [LIMITS[name].name for name in ASSUMED_LIMITS]
        return [name for name in names if any(result.value(name) is None for result in results)]

    @property
    def caveats(self) -> list[str]:
        """Sentences on the requirements that were not checked, on the risk of a cracked button, and on weak joints."""
        stacks_by_caveat: dict[str, list[str]] = {}
        for stack, choice in self.choices.items():
            for caveat in choice.caveats:
                stacks_by_caveat.setdefault(caveat, []).append(str(stack))
        stack_caveats = [f"{', '.join(stacks)}: {caveat}" for caveat, stacks in stacks_by_caveat.items()]
        unused = [reason.text for reason in self.unused_tolerances]
        return [*describe_unchecked_limits(self.unchecked), *unused, *stack_caveats]

    def record(self) -> dict[str, Any]:
        """Return the selection and its provenance, in JSON types."""
        tooling = [pair.as_dict() | {"stacks": stacks} for pair, stacks in self.tooling.items()]
        causes = {cause: [stack for ids in group.values() for stack in ids] for cause, group in self.causes.items()}
        return {
            "tooling": tooling,
            "new_pairs": [pair.as_dict() for pair in self.new_pairs],
            "proven_smallest": self.proven_smallest,
            "uncovered": list(self.uncovered),
            "why_uncovered": self.uncovered,
            "causes": causes,
            "bad_rows": list(self.bad_rows),
            "coupons": self.coupons,
            "stacks": [{"id": stack} | _serialize_choice(choice) for stack, choice in self.choices.items()],
            "limits": self.limits.as_dict() if self.limits else dict.fromkeys(LIMITS),
            "standard": self.limits and self.limits.standard and self.limits.standard.source,
            "unchecked": self.unchecked,
            "caveats": self.caveats,
            "tolerances": self.tolerances.to_strings(),
            "head_heights_mm": list(self.head_heights_mm),
            "enough_margin_mm": self.enough_margin_mm,
            "pairs_offered": self.pairs_offered,
            "pairs_tried": self.pairs_tried,
            **self.provenance.as_dict(),
        }


def _serialize_choice(choice: Choice) -> dict[str, Any]:
    predicted = choice.result.record()
    return {
        **choice.pair.as_dict(),
        "head_height_mm": choice.result.joint.head_height_mm,
        "margin_mm": replace_infinity(choice.margin_mm),
        "limits": dict(choice.limits.explicit_values),
        "caveat": choice.caveat or None,
        **{key: predicted[key] for key in (*PROCESS_QUANTITIES, "geometry", "intervals", "joint")},
        **choice.result.serialize_strength_details(),
        "runners_up": [
            pair.as_dict() | {"margin_mm": replace_infinity(margin_mm)} for pair, margin_mm in choice.runners_up
        ],
    }
