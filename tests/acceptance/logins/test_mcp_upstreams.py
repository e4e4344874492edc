"""Toolyard logs in to a server on the official MCP SDK, knowing only its URL."""

import json

import httpx
import pytest

from harness import wait_for
from harness.logins import KEY, Site, consent, link_of, query
from harness.logins.issuer import SECRET
from harness.logins.tracker import tracker
from harness.operations import tool_names


@pytest.fixture
def tracker_url(provider):
    with tracker(provider) as url:
        yield url


@pytest.fixture
def open_tracker(serve, provider, tracker_url, return_url):
    def start(oauth=None, **options):
        oauth = oauth or {"user": "{{ context.user_id }}", "return_url": return_url}
        settings = {
            "storage": {"encryption_keys": [KEY]},
            "sources": {"tracker": {"kind": "mcp", "url": tracker_url, "oauth": oauth}},
            "toolkits": {"issues": {"kind": "mcp", "source": "tracker"}},
        }
        return Site(serve, settings, **options)

    return start


def log_in(site, user="ann"):
    site.log_in(user, site.link(user, source="tracker"))
    wait_for(lambda: "whoami" in tool_names(site.server))


def test_tools_appear_after_the_first_login_and_a_second_user_is_asked(open_tracker, provider, tracker_url):
    site = open_tracker()
    assert tool_names(site.server) == set()
    log_in(site)
    assert site.run()["content"] == "ann"

    batch = site.waits(user="bob")
    assert batch["pending"][0]["source"] == "tracker"
    site.log_in("bob", link_of(batch))
    assert (site.results(batch), site.run()["content"]) == (["bob"], "ann")
    (registration,) = provider.requests("/reg")
    assert registration["form"]["redirect_uris"] == [f"{site.server.url}/oauth/callback"]
    assert {request["form"]["resource"] for request in provider.requests()} == {tracker_url}


def test_a_registered_client_refreshes_and_revokes_after_a_restart(open_tracker, provider):
    site = open_tracker()
    log_in(site)
    site.restart()
    wait_for(lambda: "whoami" in tool_names(site.server))
    assert site.run("file_issue")["content"] == "issue 1"
    provider.forget("access_token")
    assert (site.run("file_issue")["content"], provider.refreshes()) == ("issue 2", [200])

    assert site.http.delete("/v1/connections/tracker/ann").status_code == 204
    assert provider.describe(provider.issued("refresh_token")[-1]) is None
    assert len(provider.requests("/reg")) == 1


def test_tools_are_listed_although_the_first_users_token_is_dead(open_tracker, provider):
    provider.set(refreshes=False)
    site = open_tracker()
    log_in(site)
    provider.forget("access_token")
    log_in(site, "bob")
    site.restart()
    wait_for(lambda: "whoami" in tool_names(site.server))


def test_a_code_that_names_another_issuer_is_not_exchanged(open_tracker, provider):
    site = open_tracker()
    callback = httpx.URL(consent(site.link(source="tracker"), "ann"))
    landed = site.http.get(callback.copy_set_param("iss", f"{provider.url}/other")).headers["location"]
    assert (query(landed)["error"], provider.requests()) == ("login_failed", [])


def test_a_token_that_the_server_repeats_is_hidden(open_tracker, provider):
    site = open_tracker(env={"RUST_LOG": "debug"})
    log_in(site)
    said = [json.dumps(site.run("echo", args={"fails": fails})) for fails in (False, True)]
    assert ["[hidden]" in each for each in said] == [True, True]
    site.server.stop()
    assert provider.issued("access_token")[0] not in "".join(said) + site.server.log


def test_the_services_own_login_is_discovered_too(open_tracker, provider):
    only_its_own = {"grant_types": ["client_credentials"], "response_types": []}
    provider.register(**only_its_own, token_endpoint_auth_method="client_secret_post")
    site = open_tracker({"client_id": "toolyard", "client_secret": SECRET})
    wait_for(lambda: "whoami" in tool_names(site.server))
    assert site.run()["content"] == "toolyard"
    provider.forget("access_token")
    assert site.run("file_issue")["content"] == "issue 1"
