"""Listing and revoking connections, and who may reach which."""

import pytest

from harness import call
from harness.durability.waiting import body, waits
from harness.logins import link_of
from harness.operations import Issuer, bearer, refusal

ACME, GLOBEX = bearer("acme"), bearer("globex")
FORBIDDEN, NOT_FOUND = (403, "forbidden"), (404, "not_found")
ANNS = "/v1/connections/calendar/ann"


@pytest.fixture
def issuer():
    with Issuer() as running:
        yield running


@pytest.fixture
def guarded(open_site, issuer, database):
    keys = [{"name": tenant, "key": tenant, "tenant": tenant} for tenant in ("acme", "globex")]
    return open_site(database=database, auth={"keys": keys, "jwt": issuer.settings(context={})})


def test_deleting_a_connection_revokes_its_tokens_at_the_issuer(stored_site, provider):
    site = stored_site
    site.log_in()
    tokens = provider.issued("access_token") + provider.issued("refresh_token")
    assert [provider.describe(token)["owner"] for token in tokens] == ["ann", "ann"]
    site.log_in("bob")

    assert site.http.delete(ANNS).status_code == 204
    assert [provider.describe(token) for token in tokens] == [None, None]
    assert refusal(site.http.delete(ANNS)) == NOT_FOUND
    assert link_of(site.waits())
    assert (site.connected(), site.run(user="bob")["content"]) == (["bob"], "bob")


def test_a_connection_is_erased_even_if_its_issuer_is_down(site, provider):
    site.log_in()
    with provider.failing():
        assert site.http.delete(ANNS).status_code == 204
    assert site.connected() == []


def test_connections_are_listed_by_user_and_in_pages(stored_site):
    site = stored_site
    for user in ("cy", "ann", "bob"):
        site.log_in(user)
    first = body(site.http.get("/v1/connections?limit=2"), 200)
    assert [each["user"] for each in first["connections"]] == ["ann", "bob"]
    assert first["connections"][0].keys() == {"source", "user", "scopes", "created_at", "updated_at"}
    assert (site.connected(cursor=first["next_cursor"]), site.connected(user="bob")) == (["cy"], ["bob"])


def test_a_link_needs_a_user_and_a_source_that_users_log_in_to(site):
    assert refusal(site.http.post("/v1/connections", json={"source": "calendar"}))[1] == "invalid_request"
    assert refusal(site.http.post("/v1/connections", json={"source": "other", "user": "ann"})) == NOT_FOUND


def test_a_tenant_reaches_only_its_own_connections(guarded):
    code = guarded.come_back(guarded.link(headers=ACME), "ann-of-acme")["code"]
    assert refusal(guarded.confirm(code, headers=GLOBEX)) == NOT_FOUND
    body(guarded.confirm(code, headers=ACME), 200)

    assert guarded.connected(GLOBEX) == []
    assert refusal(guarded.http.delete(ANNS, headers=GLOBEX)) == NOT_FOUND
    guarded.log_in(link=link_of(guarded.waits(headers=GLOBEX)), account="ann-of-globex", headers=GLOBEX)
    assert [guarded.run(headers=key)["content"] for key in (ACME, GLOBEX)] == ["ann-of-acme", "ann-of-globex"]


@pytest.mark.parametrize("credential", ["jwt", "header"])
def test_an_end_user_reaches_only_their_own_connections(guarded, issuer, credential):
    bob = bearer(issuer.token(sub="bob")) if credential == "jwt" else bearer("acme", Toolyard_User="bob")
    http, for_ann = guarded.http, {"source": "calendar", "user": "ann"}
    guarded.log_in(headers=ACME)
    code = guarded.come_back(guarded.link(headers=ACME), "bob")["code"]
    assert refusal(http.get("/v1/connections?user=ann", headers=bob)) == FORBIDDEN
    assert refusal(http.post("/v1/connections", json=for_ann, headers=bob)) == FORBIDDEN
    assert refusal(http.delete(ANNS, headers=bob)) == FORBIDDEN
    assert refusal(guarded.confirm(code, "ann", bob)) == FORBIDDEN
    assert guarded.connected(bob) == []

    code = guarded.come_back(link_of(waits(guarded.server, call("whoami"), headers=bob)), "bob")["code"]
    assert body(http.post("/v1/connections/confirm", json={"code": code}, headers=bob), 200)["user"] == "bob"
    assert guarded.server.run(call("whoami"), headers=bob)["content"] == "bob"
    assert (guarded.connected(bob), guarded.connected(ACME)) == (["bob"], ["ann", "bob"])
    assert guarded.run(headers=ACME)["content"] == "ann"


def test_with_a_jwt_the_user_is_its_subject_whatever_the_template_gives(open_site, issuer):
    site = open_site(auth={"jwt": issuer.settings(context={"user_id": "nickname"})})
    site.log_in(headers=bearer(issuer.token()))
    bob = bearer(issuer.token(sub="bob", nickname="ann"))
    assert link_of(waits(site.server, call("whoami"), headers=bob))


def test_a_call_that_names_no_user_is_denied(site):
    site.log_in()
    entry = site.server.run(call("whoami"))
    assert (entry["error"]["code"], "context.user_id" in entry["content"]) == ("denied", True)
