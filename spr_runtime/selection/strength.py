"""The caveat on a joint that has no limit on its strength, and may be weaker than its user expects."""

from spr_runtime.limits import Limits
from spr_runtime.model.result import Result
from spr_runtime.quantities import QUANTITIES, TENSION_STRENGTH
from spr_runtime.selection.candidates import SMALL_SHANK_THRESHOLD_MM, Pair

MUCH_STRONGER_RATIO = 1.5
SCREENED_STRONGER_RATIO = 1.25  # lower, since the screening compares the lower ends of intervals


def describe_weak_joint(chosen: Result, limits: Limits, alternative: Result | None) -> str:
    """Return a caveat if `alternative` is much stronger than `chosen`, or if `chosen` has a small rivet."""
    if limits.min_tension_strength_kn is not None:
        return ""
    chosen_kn = chosen.tension_strength_kn
    advice = "if the joint carries load, " + ("give it a minimum strength" if chosen_kn else "test its strength")
    alternative_kn = alternative and alternative.tension_strength_kn
    if alternative and chosen_kn and alternative_kn and alternative_kn >= MUCH_STRONGER_RATIO * chosen_kn:
        chosen_text, alternative_text = map(QUANTITIES[TENSION_STRENGTH].format_value, (chosen_kn, alternative_kn))
        pair = Pair(alternative.joint.rivet, alternative.joint.die)
        comparison = f"{chosen_text} kN, but {pair} also passes and gives {alternative_text} kN"
        return f"The tension strength is {comparison}: {advice}."
    if (shank_mm := chosen.joint.rivet.diameter_mm) < SMALL_SHANK_THRESHOLD_MM:
        return f"A rivet of {shank_mm:g} mm gives a much weaker joint than one of the usual size: {advice}."
    return ""
