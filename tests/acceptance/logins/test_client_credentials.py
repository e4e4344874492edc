"""The service's own login."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_for

OWN = dict.fromkeys(["authorize_url", "revocation_url", "user", "return_url"]) | {"scopes": ["events"]}


@pytest.fixture
def site(open_site):
    """It has no encryption keys."""
    return open_site(OWN, storage={})


def test_one_token_serves_all_calls_and_users(site, provider):
    with ThreadPoolExecutor(10) as pool:
        entries = list(pool.map(lambda number: site.run(user=f"user-{number}"), range(20)))
    assert {entry["content"] for entry in entries} == {"toolyard"}
    (request,) = provider.requests()
    assert request["form"] == {"grant_type": "client_credentials", "scope": "events"}
    assert site.connected() == []


def test_params_go_with_the_request_for_a_token(open_site, provider):
    open_site(OWN | {"params": {"resource": "https://calendar.test/"}}).run()
    assert provider.describe(provider.issued("access_token")[0])["audience"] == "https://calendar.test/"


def test_a_new_token_is_fetched_once_after_a_401(site, provider, calendar):
    site.run()
    provider.forget("access_token")
    assert (site.run("book")["content"], calendar.statuses("POST")) == ("toolyard", [401, 200])

    calendar.plans["/me"] = (401, {})
    assert "401" in site.run("book")["content"]
    assert (calendar.statuses("POST"), len(provider.requests())) == ([401, 200, 401, 401], 3)


def test_a_token_near_its_end_is_replaced_without_any_call_failing(site, provider, calendar):
    with provider.announcing(1):
        site.run()
    wait_for(lambda: site.run() and len(provider.requests()) == 2)
    assert set(calendar.statuses()) == {200}


def test_calls_fail_while_the_issuer_is_down_and_work_afterwards(site, provider, calendar):
    with provider.failing():
        assert (site.run("book")["error"]["code"], calendar.visits) == ("unavailable", [])
    wait_for(lambda: site.run()["content"] == "toolyard")


def test_a_wrong_secret_is_named_and_not_shown(open_site):
    site = open_site(OWN | {"client_secret": "a-mistyped-secret"})
    said = site.run()["content"]
    assert "invalid_client" in said
    assert "a-mistyped-secret" not in said + site.server.log


def test_the_token_is_hidden_in_an_answer_that_repeats_it(site, provider):
    said = site.run(args={"name": "echo"})["content"]
    assert "[hidden]" in said
    assert provider.issued("access_token")[0] not in said
