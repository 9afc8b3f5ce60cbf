import pytest

from fastrec import generate_ratings


@pytest.fixture(scope="session")
def ratings():
    return generate_ratings(120, 60, 2500)
