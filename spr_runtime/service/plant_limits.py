"""The limits for a set joint: those of the plant, which a request can only tighten."""

from collections.abc import Mapping
from http import HTTPStatus

from spr_runtime.limits import ASSUMED_LIMITS, LIMITS, Limits
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.materials.cracking import choose_damage_limit
from spr_runtime.service.arguments import apply_overrides
from spr_runtime.service.errors import RequestError


def tighten_limits(plant: Limits | None, recipe: Joint | None, requested: Mapping[str, float]) -> Limits | None:
    """Apply the `requested` limits to those that the `plant` has for `recipe`. Refuse any that pass more joints."""
    if plant is None:
        return apply_overrides(None, requested)
    damage_limit = choose_damage_limit(recipe.bottom.material if recipe else None, plant.max_button_damage)
    plant_values = ASSUMED_LIMITS | plant.explicit_values | {"max_button_damage": damage_limit.maximum}
    for name, value in requested.items():
        limit = plant_values.get(name, value)
        if value < limit if name == LIMITS[name].min_limit_name else value > limit:
            text = f"{name} {value:g} is looser than the service's limit of {limit:g}, which a request can only tighten"
            raise _build_loosening_error(text, name, value, limit)
    tightened = apply_overrides(plant, requested)
    protrusion_mm = (tightened or plant).get_protrusion_range(recipe)[1]
    if protrusion_mm > (plant_protrusion_mm := plant.get_protrusion_range(recipe)[1]):
        text = "for a rivet that is set to a force, max_head_height_mm above 0 raises the limit on the head gap"
        raise _build_loosening_error(text, "max_head_height_mm", protrusion_mm, plant_protrusion_mm)
    return tightened


def _build_loosening_error(text: str, name: str, value: float, limit: float) -> RequestError:
    status = HTTPStatus.FORBIDDEN
    return RequestError(text, "limit_loosened", field=f"limits.{name}", status=status, value=value, limit=limit)
