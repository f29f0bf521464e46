import pytest
from runtime.monitoring.simulated import get_example_monitor, list_shift_joints, reset_state


@pytest.fixture
def monitor(predictor):
    return reset_state(get_example_monitor(predictor))


@pytest.fixture(scope="package")
def reference(predictor):
    return get_example_monitor(predictor).reference


@pytest.fixture(scope="package")
def typical_joint(predictor):
    """The good joint of the recipe `rail` that is nearest to the taught ones."""
    monitor = get_example_monitor(predictor)
    joint = min(list_shift_joints("rail"), key=lambda joint: monitor.judge(joint).departure)
    reset_state(monitor)
    return joint
