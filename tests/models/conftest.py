import pytest
from models import catalog


@pytest.fixture(params=catalog.MODELS)
def name(request):
    return request.param


@pytest.fixture
def unfitted(name):
    return catalog.MODELS[name].clone()


@pytest.fixture
def model(name):
    """Fitted on `catalog.get_training_ratings()`, and shared between tests."""
    return catalog.get_fitted_model(name)
