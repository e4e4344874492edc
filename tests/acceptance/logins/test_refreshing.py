"""A user's token is kept fresh, at an issuer that revokes a login whose refresh token is used twice."""

import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from harness import wait_for
from harness.logins import link_of


def log_in_until_expired(site, provider):
    with provider.announcing(1):
        site.log_in()
    time.sleep(1.1)


def works_again(site):
    """A failed refresh is followed by a short rest."""
    return wait_for(lambda: site.run()["content"] == "ann")


def test_a_fresh_token_is_not_refreshed(site, provider):
    site.log_in()
    assert [site.run()["content"] for _ in range(3)] == ["ann"] * 3
    assert provider.refreshes() == []


def test_a_token_near_its_end_is_refreshed_without_any_call_failing(site, provider, calendar):
    with provider.announcing(2):
        site.log_in()

    def is_refreshed():
        assert site.run()["content"] == "ann"
        return provider.refreshes()

    assert wait_for(is_refreshed) == [200]
    assert set(calendar.statuses()) == {200}
    assert calendar.visits[-1].headers["authorization"] == f"Bearer {provider.issued('access_token')[1]}"


@pytest.mark.parametrize("cause", ["expiry", "401"])
def test_fifty_calls_on_two_replicas_cause_one_refresh(
    open_site, postgres, provider, calendar, tmp_path, cause
):
    database = postgres.new_database()
    sites = [open_site(database=database, folder=tmp_path / name) for name in "ab"]
    if cause == "expiry":
        log_in_until_expired(sites[0], provider)
    else:
        sites[0].log_in()
        provider.forget("access_token")

    def are_all_under_way():
        return len(sites[1].http.get("/v1/batches?status=running&limit=100").json()["batches"]) == 50

    with ThreadPoolExecutor(50) as pool, provider.holding():
        calls = [pool.submit(sites[number % 2].run, "book", thread=f"t{number}") for number in range(50)]
        wait_for(lambda: provider.refreshes() and are_all_under_way())
    assert [each.result()["content"] for each in calls] == ["ann"] * 50
    assert (provider.refreshes(), calendar.statuses("POST").count(200)) == ([200], 50)

    provider.forget("access_token")
    assert (sites[1].run()["content"], provider.refreshes()) == ("ann", [200, 200])


def test_a_write_is_sent_again_after_a_401_with_the_same_idempotency_key(stored_site, provider, calendar):
    stored_site.log_in()
    provider.forget("access_token")
    assert stored_site.run("book")["content"] == "ann"
    assert (calendar.statuses("POST"), provider.refreshes()) == ([401, 200], [200])
    assert len({visit.headers["idempotency-key"] for visit in calendar.visits}) == 1


def test_a_second_401_is_the_calls_error(site, provider, calendar):
    site.log_in()
    calendar.plans["/me"] = (401, {})
    assert "401" in site.run("book")["content"]
    assert (calendar.statuses("POST"), provider.refreshes(), site.connected()) == ([401, 401], [200], ["ann"])


@pytest.mark.parametrize("status", [303, 403, 500])
def test_a_write_is_not_sent_again_after_anything_else(site, provider, calendar, status):
    """The 303 leads to a 401, which says nothing of the write before it."""
    site.log_in()
    calendar.plans = {"/me": (status, {"Location": "/receipt"}), "/receipt": (401, {})}
    assert site.run("book")["status"] == "error"
    assert (calendar.statuses("POST"), provider.refreshes()) == ([status], [])


def test_a_refused_refresh_erases_the_connection_and_asks_again(stored_site, provider, calendar):
    site = stored_site
    site.log_in()
    provider.forget("access_token", "refresh_token")
    batch = site.waits("book")
    assert (provider.refreshes(), site.connected()) == ([400], [])
    site.log_in(link=link_of(batch))
    assert (site.results(batch), calendar.statuses("POST")) == (["ann"], [401, 200])


def test_a_token_that_cannot_be_refreshed_is_asked_for_again(open_site, provider):
    site = open_site({"scopes": ["events"]})
    log_in_until_expired(site, provider)
    assert provider.issued("refresh_token") == []
    batch = site.waits()
    site.log_in(link=link_of(batch))
    assert site.results(batch) == ["ann"]


@pytest.mark.parametrize(
    ("status", "answer"),
    [
        (503, {}),
        (429, {"error": "slow_down"}),
        (404, {}),
        (400, {"error": "temporarily_unavailable"}),
        (200, {"error": "internal_error"}),
        (400, {"error": "invalid_request", "error_description": "client_secret is missing."}),
        (401, {"error": "access_denied", "error_description": "Unauthorized"}),
    ],
    ids=lambda value: value.get("error", "empty") if isinstance(value, dict) else None,
)
def test_a_failure_that_is_not_about_the_users_grant_loses_no_token(site, provider, status, answer):
    site.log_in()
    provider.forget("access_token")
    with provider.failing(status, **answer):
        response = site.http.post("/v1/tools/whoami", json={}, headers={"Toolyard-User": "ann"})
    assert site.connected() == ["ann"]
    assert "The login to `calendar` failed" in response.text
    works_again(site)


def test_a_wrong_client_secret_loses_no_token(site, provider):
    site.log_in()
    provider.forget("access_token")
    right, site.oauth["client_secret"] = site.oauth["client_secret"], "wrong"
    site.restart()
    assert "invalid_client" in site.run()["content"]
    site.oauth["client_secret"] = right
    site.restart()
    works_again(site)


def test_a_refresh_is_stored_even_if_its_call_is_cancelled(site, provider):
    site.log_in()
    provider.forget("access_token")
    with ThreadPoolExecutor(1) as pool, provider.holding():
        running = pool.submit(site.run, thread="t")
        wait_for(provider.refreshes)
        (batch,) = site.http.get("/v1/batches?status=running").json()["batches"]
        site.http.post(f"/v1/batches/{batch['id']}/cancel").raise_for_status()
        assert running.result()["error"]["code"] == "cancelled"
    assert (site.run()["content"], provider.refreshes()) == ("ann", [200])


def test_a_shutdown_waits_for_a_refresh_whose_call_is_gone(site, provider):
    site.log_in()
    provider.forget("access_token")
    with ThreadPoolExecutor(2) as pool, provider.holding():
        running = pool.submit(site.run, thread="t")
        wait_for(provider.refreshes)
        (batch,) = site.http.get("/v1/batches?status=running").json()["batches"]
        site.http.post(f"/v1/batches/{batch['id']}/cancel").raise_for_status()
        running.result()
        # A server that does not wait is gone by the end of this.
        wait([pool.submit(site.server.stop)], timeout=2)
    site.server.start()
    assert (site.run()["content"], provider.refreshes()) == ("ann", [200])
