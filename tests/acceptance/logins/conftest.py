import contextlib

import pytest

from harness.logins import Calendar, Provider, Site
from harness.logins.site import config
from harness.operations import Mock


@pytest.fixture(scope="session")
def running_provider(tmp_path_factory):
    with contextlib.closing(Provider(tmp_path_factory.mktemp("issuer"))) as running:
        yield running


@pytest.fixture
def provider(running_provider):
    running_provider.reset()
    return running_provider


@pytest.fixture
def calendar(provider):
    with contextlib.closing(Calendar(provider)) as running:
        yield running


@pytest.fixture(scope="session")
def return_url():
    with Mock(lambda _: (200, "Welcome back.")) as application:
        yield f"{application.url}/connected"


@pytest.fixture
def open_site(serve, provider, calendar, return_url):
    """Starts a server, and registers it with the issuer. The other keywords are sections of its config."""
    servers = []

    def start(oauth=None, tools=None, *, database=None, env=None, folder=None, **sections):
        settings = config(provider.url, calendar.url, return_url, oauth, tools, **sections)
        site = Site(serve, settings, database=database, env=env, folder=folder)
        servers.append(site.server)
        provider.register(*servers)
        return site

    return start


@pytest.fixture
def site(open_site):
    return open_site()


@pytest.fixture
def stored_site(open_site, database):
    """Once on each kind of storage."""
    return open_site(database=database)
