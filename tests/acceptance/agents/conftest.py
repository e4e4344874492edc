import contextlib

import pytest

from harness.agents_approvals import Bank


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def module_database(request, tmp_path_factory):
    """Storage that a module's tests share, once for each kind."""
    if request.param == "sqlite":
        return f"sqlite://{tmp_path_factory.mktemp('storage')}/storage.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(scope="module")
def module_bank():
    with contextlib.closing(Bank()) as bank:
        yield bank


@pytest.fixture
def bank(module_bank):
    module_bank.requests.clear()
    return module_bank
