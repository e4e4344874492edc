import contextlib

import pytest

from harness.core import Witness


@pytest.fixture(scope="module")
def witness():
    with contextlib.closing(Witness()) as service:
        yield service


@pytest.fixture
def key(request):
    """A name for this test's requests to the witness."""
    return request.node.name
