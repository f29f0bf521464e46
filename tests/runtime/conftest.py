import shutil

import pytest

import spr_runtime as spr
from spr_runtime.model.loader import SHIPPED_MODELS, resolve_model_directory


@pytest.fixture(scope="session")
def predictor():
    return spr.Predictor(device="cpu")


@pytest.fixture(scope="session", params=SHIPPED_MODELS)
def each_predictor(request):
    return spr.Predictor(request.param, device="cpu")


@pytest.fixture
def model_directory(tmp_path):
    """A copy of the default model, which a test may corrupt."""
    return shutil.copytree(resolve_model_directory("scalar"), tmp_path / "copy")


@pytest.fixture(scope="session")
def extended_predictor(tmp_path_factory):
    """A model with a tension strength, and with intervals for the button."""
    from runtime.extended_model import build_extended_model

    return spr.Predictor(build_extended_model(tmp_path_factory.mktemp("extended")), "cpu")


@pytest.fixture(scope="session")
def release_predictor(tmp_path_factory):
    """A model of release 0.2.0, which has neither."""
    from runtime.extended_model import extract_release_model

    return spr.Predictor(extract_release_model(tmp_path_factory.mktemp("release")), "cpu")
