import pytest
from runtime.service.helpers import JOINT
from runtime.service.station_helpers import GOOD_JOINT

import spr_runtime as spr
from spr_runtime.limits import ASSUMED_LIMITS, LIMITS
from spr_runtime.recipe.standard import Rule, Standard
from spr_runtime.service.bodies import WrittenLimits
from spr_runtime.service.errors import RequestError
from spr_runtime.service.plant_limits import tighten_limits
from spr_runtime.service.station_routes import _resolve_request_limits
from spr_runtime.written import WrittenJoint

RECIPE = WrittenJoint(**JOINT).joint()
PLANT_LIMITS = spr.Limits(min_interlock_mm=0.2)
STANDARD_LIMITS = spr.Limits(standard=Standard("plant.csv", (Rule({"min_interlock_mm": 0.4}, False, {}),)))


def tighten(plant_limits, recipe, **requested):
    return tighten_limits(plant_limits and plant_limits.resolve_for(recipe), recipe, requested)


@pytest.mark.parametrize("name", LIMITS)
def test_each_limit_can_be_tightened_only(name):
    limit = sum(LIMITS[name].plausible_range) / 2
    step = 0.01 if name == LIMITS[name].min_limit_name else -0.01
    plant_limits = spr.Limits(**{name: limit})
    for value, expected in ((limit + step, limit + step), (limit, limit)):
        assert tighten(plant_limits, RECIPE, **{name: value}).explicit_values == {name: expected}
    with pytest.raises(RequestError, match="looser"):
        tighten(plant_limits, RECIPE, **{name: limit - step})


@pytest.mark.parametrize(("name", "limit"), ASSUMED_LIMITS.items())
def test_assumed_limit_can_be_tightened_only(name, limit):
    assert getattr(tighten(PLANT_LIMITS, RECIPE, **{name: limit / 2}), name) == limit / 2
    with pytest.raises(RequestError, match="looser"):
        tighten(PLANT_LIMITS, RECIPE, **{name: limit + 0.01})


@pytest.mark.parametrize(
    ("plant_limits", "recipe", "name"),
    [
        (STANDARD_LIMITS, RECIPE, "min_interlock_mm"),
        (PLANT_LIMITS, WrittenJoint(**JOINT, force_kn=50).joint(), "max_head_height_mm"),
        (PLANT_LIMITS, WrittenJoint(top="Al5754:2", bottom="22MnB5:1.2").joint(), "max_button_damage"),
    ],
    ids=["standard", "head_gap_allowance", "hard_steel"],
)
def test_new_limit_that_passes_more_joints_is_refused(plant_limits, recipe, name):
    with pytest.raises(RequestError) as error_info:
        tighten(plant_limits, recipe, **{name: 0.3})
    assert (error_info.value.status, error_info.value.field) == (403, f"limits.{name}")


def test_new_limit_keeps_standard():
    tightened = tighten(STANDARD_LIMITS, RECIPE, max_head_height_mm=0.3).resolve_for(RECIPE)
    assert tightened.explicit_values == {"min_interlock_mm": 0.4, "max_head_height_mm": 0.3}


def test_request_is_compared_with_own_limits_of_recipe(reference, predictor):
    recipes = {"rail": reference.recipes["rail"].model_copy(update={"limits": {"min_interlock_mm": 0.2}})}
    monitor = spr.Monitor(
        reference.model_copy(update={"recipes": recipes}), spr.Limits(min_interlock_mm=0.3), predictor
    )
    joint = spr.SetJoint(**GOOD_JOINT)

    def get_applied_limit(requested_mm):
        limits = _resolve_request_limits(monitor, joint, WrittenLimits(min_interlock_mm=requested_mm))
        return monitor.judge(joint, limits).record()["limits"]["min_interlock_mm"]

    assert [get_applied_limit(requested_mm) for requested_mm in (None, 0.25, 0.3)] == [0.2, 0.25, 0.3]
    with pytest.raises(RequestError, match="looser"):
        get_applied_limit(0.1)
