import contextlib

import pytest

from harness.durability import Upstream, unique


@pytest.fixture(scope="module")
def upstream():
    with contextlib.closing(Upstream()) as running:
        yield running


@pytest.fixture
def name():
    """That of a thread, or of an effect at the upstream."""
    return unique()
