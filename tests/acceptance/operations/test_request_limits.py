"""`server.rate_limit`: a token bucket for each caller."""

import time

from harness import wait_for
from harness.operations import ADD, bearer, metric, refusal, tool_names

KEYS = [{"name": name, "key": name, "scopes": ["execute", "admin"]} for name in ("one", "two")]


def config(limit, **auth):
    return {"server": {"rate_limit": limit}, "auth": {"keys": KEYS, **auth}, "tools": {"add": ADD}}


def statuses(server, headers, count):
    return [server.http.get("/v1/tools", headers=headers).status_code for _ in range(count)]


def test_past_its_burst_a_caller_gets_429_and_the_others_do_not(serve, issuer):
    server = serve(config({"calls": 1, "per": "1h", "burst": 3}, jwt=issuer.settings()))
    for credential in ("one", issuer.token(sub="ann"), issuer.token(sub="bob")):
        assert statuses(server, bearer(credential), 4) == [200, 200, 200, 429]

    response = server.http.get("/v1/tools", headers=bearer("one"))
    assert refusal(response) == (429, "rate_limited")
    assert 3000 < int(response.headers["retry-after"]) <= 3600
    assert "server.rate_limit" in response.json()["detail"]
    assert metric(server, "toolyard_limit_hits_total", bearer("two"), limit="server.rate_limit") == 4
    assert server.http.get("/readyz", headers=bearer("one")).status_code == 200


def test_a_new_token_a_user_header_or_a_reload_gives_no_new_bucket(serve, issuer):
    settings = config({"calls": 1, "per": "1h"}, jwt=issuer.settings())
    server = serve(settings)
    assert statuses(server, bearer("one"), 1) == statuses(server, bearer(issuer.token()), 1) == [200]

    server.write_config(settings | {"tools": {"sum": ADD}})
    wait_for(lambda: "reloaded the config" in server.log)
    assert tool_names(server, bearer("two")) == {"sum"}
    assert statuses(server, bearer("one", Toolyard_User="bob"), 1) == [429]
    assert statuses(server, bearer(issuer.token(jti="renewed")), 1) == [429]


def test_waiting_as_long_as_retry_after_says_is_enough(serve):
    server = serve(config({"calls": 1, "per": "1500ms"}))
    responses = (server.http.get("/v1/tools", headers=bearer("one")) for _ in range(100))
    refused = next(response for response in responses if response.status_code == 429)
    time.sleep(int(refused.headers["retry-after"]))
    assert statuses(server, bearer("one"), 1) == [200]
