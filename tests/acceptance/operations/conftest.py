import pytest

from harness.operations import Collector, Issuer


@pytest.fixture
def issuer():
    with Issuer() as running:
        yield running


@pytest.fixture(scope="module")
def module_issuer():
    with Issuer() as running:
        yield running


@pytest.fixture
def collector():
    with Collector() as running:
        yield running
