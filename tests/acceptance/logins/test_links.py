"""Links, callbacks and codes: each is good once, and none that fails costs a stored token."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from harness import wait_for
from harness.durability.waiting import body
from harness.logins import consent, link_of, query
from harness.logins.site import tool
from harness.logins.storage import sql
from harness.operations import refusal

NOT_FOUND = (404, "not_found")


def test_a_link_leads_to_the_issuer_with_pkce_and_the_configured_params(open_site, provider):
    site = open_site({"params": {"access_type": "offline"}}, server={"public_url": "https://tools.test"})
    link = site.link()
    assert link.startswith("https://tools.test/oauth/start/")
    response = site.http.get(httpx.URL(link).path)
    assert response.headers["location"].startswith(f"{provider.url}/auth?")
    assert response.headers["cache-control"] == "no-store"
    asked = query(response.headers["location"])
    assert asked.pop("state")
    assert len(asked.pop("code_challenge")) == 43
    assert asked == {
        "response_type": "code",
        "client_id": "toolyard",
        "code_challenge_method": "S256",
        "redirect_uri": "https://tools.test/oauth/callback",
        "scope": "events offline_access",
        "access_type": "offline",
        "prompt": "consent",
    }


def test_a_link_is_used_up_by_its_callback_and_not_by_being_opened(stored_site, provider):
    site, link = stored_site, stored_site.link()
    assert site.http.get(link).is_redirect
    callback = consent(link, "ann")
    with ThreadPoolExecutor(8) as pool:
        answers = sorted(pool.map(site.http.get, [callback] * 8), key=lambda answer: answer.status_code)
    assert [answer.status_code for answer in answers] == [303] + [404] * 7
    assert len(provider.grants("authorization_code")) == 1
    assert refusal(site.http.get(link)) == NOT_FOUND

    code = query(answers[0].headers["location"])["code"]
    body(site.confirm(code), 200)
    assert refusal(site.confirm(code)) == NOT_FOUND
    assert site.run()["content"] == "ann"


def test_a_wrong_state_uses_up_nothing_and_changes_no_token(site):
    site.log_in(account="first")
    callback = httpx.URL(consent(site.link(), "second"))
    assert refusal(site.http.get(callback.copy_set_param("state", "wrong"))) == NOT_FOUND
    for name in ("state", "code"):
        assert refusal(site.http.get(callback.copy_remove_param(name)))[1] == "invalid_request"
    assert site.run()["content"] == "first"

    body(site.confirm(query(site.http.get(callback).headers["location"])["code"]), 200)
    assert site.run()["content"] == "second"


def test_a_refused_or_forwarded_link_changes_no_token(site):
    site.log_in()
    assert site.come_back(site.link(), answer="refuse")["error"] == "access_denied"
    assert refusal(site.confirm(site.come_back(site.link(), "bob")["code"], "bob")) == (403, "forbidden")
    assert site.run()["content"] == "ann"


def test_a_code_that_the_issuer_will_not_exchange_leads_to_a_new_link(site):
    batch = site.waits()
    callback = httpx.URL(consent(link_of(batch), "ann")).copy_set_param("code", "wrong")
    assert query(site.http.get(callback).headers["location"])["error"] == "login_failed"
    wait_for(lambda: "invalid_grant" in site.server.log)
    site.log_in(link=link_of(site.news(batch)))
    assert site.results(batch) == ["ann"]


def test_one_consent_lets_all_of_that_users_calls_go_on_and_closes_their_links(stored_site):
    site = stored_site
    first, second, bobs = site.waits("whoami", "book"), site.waits(), site.waits(user="bob")
    site.log_in()
    assert (site.results(first), site.results(second)) == (["ann", "ann"], ["ann"])
    assert refusal(site.http.get(link_of(second))) == NOT_FOUND
    assert link_of(site.http.get(f"/v1/batches/{bobs['id']}").json()) == link_of(bobs)


def test_a_call_that_nobody_consents_to_times_out_with_its_link(open_site):
    site = open_site(tools={"whoami": tool("GET", expires="1s")})
    batch = site.waits()
    assert site.news(batch)["calls"][0]["error"]["code"] == "timeout"
    wait_for(lambda: site.http.get(link_of(batch)).status_code == 404)


def test_a_wait_survives_a_restart_at_each_step(stored_site):
    site, batch = stored_site, stored_site.waits("book")
    site.restart()
    callback = consent(link_of(batch), "ann")
    site.restart()
    code = query(site.http.get(callback).headers["location"])["code"]
    site.restart()
    body(site.confirm(code), 200)
    assert site.results(batch) == ["ann"]


def test_a_call_whose_consent_was_never_confirmed_gets_a_new_link(open_site, database):
    site = open_site(database=database)
    batch = site.waits()
    site.come_back(link_of(batch))
    # Ten minutes pass.
    sql(database, "update toolyard_errands set due_at = due_at - 600000")

    assert link_of(site.news(batch)) != link_of(batch)
    site.log_in()
    assert site.results(batch) == ["ann"]


@pytest.mark.parametrize(
    ("oauth", "client"),
    [
        ({"client_auth": "body"}, {"token_endpoint_auth_method": "client_secret_post"}),
        (
            {"client_secret": None},
            {
                "token_endpoint_auth_method": "none",
                "client_secret": None,
                "grant_types": ["authorization_code", "refresh_token"],
            },
        ),
    ],
    ids=["secret in the body", "public client"],
)
def test_other_kinds_of_client_log_in_refresh_and_revoke(open_site, provider, oauth, client):
    site = open_site(oauth)
    provider.register(site.server, **client)
    site.log_in()
    provider.forget("access_token")
    assert site.run()["content"] == "ann"
    assert site.http.delete("/v1/connections/calendar/ann").status_code == 204
    assert provider.describe(provider.issued("refresh_token")[-1]) is None
    assert not any(request["hasBasicAuth"] for request in provider.requests())
