"""A service that records requests, and servers that import a document of it."""

import uuid

import pytest

from harness.imports import importing, recording, write


@pytest.fixture(scope="module")
def api():
    with recording() as service:
        yield service


@pytest.fixture
def thread():
    return uuid.uuid4().hex


def _importer(serve, api, new_folder):
    def start(spec, *, beside=None, **options):
        """`beside` has the rest of the config, and `options` are the toolkit's."""
        folder, config = new_folder(), importing(api, **options)
        write(folder, {"api.json": spec})
        for key, more in (beside or {}).items():
            config[key] = config.get(key, {}) | more
        return serve(config, folder=folder)

    return start


@pytest.fixture
def imported(serve, api, tmp_path):
    return _importer(serve, api, lambda: tmp_path)


@pytest.fixture(scope="module")
def imported_module(serve_module, api, tmp_path_factory):
    return _importer(serve_module, api, lambda: tmp_path_factory.mktemp("imported"))
