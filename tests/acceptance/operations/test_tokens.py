"""End users' JWTs, and the issuer's rotation of its keys."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest

from harness import call
from harness.operations import ADD, WHOAMI, bearer, refusal, tool_names


def config(issuer, **settings):
    keys = [{"name": "backend", "key": "backend-key", "tenant": "acme"}]
    tools = {"add": ADD, "whoami": WHOAMI, "staff_only": ADD}
    return {"auth": {"keys": keys, "jwt": issuer.settings(**settings)}, "tools": tools}


def status(server, token):
    return server.http.get("/v1/tools", headers=bearer(token)).status_code


@pytest.fixture(scope="module")
def server(serve_module, module_issuer):
    context = {"user_id": "sub", "tier": "billing.tier", "role": "https://app.example/role"}
    return serve_module(config(module_issuer, tools=["add", "whoami"], context=context))


@pytest.fixture
def ann(module_issuer):
    return bearer(module_issuer.token())


@pytest.mark.parametrize("algorithm", ["RS256", "ES256", "EdDSA"])
def test_the_usual_algorithms_are_accepted(server, module_issuer, algorithm):
    module_issuer.publish(algorithm, algorithm)
    assert tool_names(server, bearer(module_issuer.token(key=algorithm))) == {"add", "whoami"}


def test_context_comes_from_plain_nested_and_url_named_claims(server, module_issuer):
    token = module_issuer.token(billing={"tier": 2}, unlisted="x", **{"https://app.example/role": "buyer"})
    context = json.loads(server.run(call("whoami"), headers=bearer(token))["content"])
    assert context == {"user_id": "ann", "tier": 2, "role": "buyer"}


def test_the_audience_may_be_one_of_several(server, module_issuer):
    assert status(server, module_issuer.token(aud=["other", module_issuer.AUDIENCE])) == 200


@pytest.mark.parametrize(
    ("claims", "reason"),
    [
        ({"exp": 1_000_000_000}, "expired"),
        ({"nbf": 4_000_000_000}, "not valid yet"),
        ({"iss": "https://other.example"}, "issuer"),
        ({"aud": "other"}, "audience"),
        ({"exp": None}, "`exp`"),
        ({"iss": None}, "`iss`"),
        ({"aud": None}, "`aud`"),
        ({"sub": None}, "`sub`"),
        ({"sub": ""}, "`sub`"),
        ({"org": None}, "`org`"),
        ({"org": ["acme", "globex"]}, "`org`"),
    ],
)
def test_a_token_with_a_bad_claim_is_401_and_says_which(server, module_issuer, claims, reason):
    response = server.http.get("/v1/tools", headers=bearer(module_issuer.token(**claims)))
    assert refusal(response) == (401, "unauthorized")
    assert reason in response.json()["detail"]


def test_a_token_that_the_issuer_did_not_sign_is_401(server, module_issuer):
    module_issuer.make_key("unpublished")
    claims, header = module_issuer.claims(), {"kid": "first"}
    head, _, signature = module_issuer.token().split(".")
    tokens = [
        module_issuer.token(key="unpublished", kid="first"),
        jwt.encode(claims, None, "none", header),
        jwt.encode(claims, "s" * 32, "HS256", header),
        ".".join([head, module_issuer.token(sub="bob").split(".")[1], signature]),
    ]
    assert [status(server, token) for token in tokens] == [401] * 4


def test_a_token_has_only_execute_whatever_it_claims(server, module_issuer):
    token = module_issuer.token(scope="admin approve", scopes=["admin"])
    assert refusal(server.http.get("/metrics", headers=bearer(token))) == (403, "forbidden")


def test_an_end_user_cannot_send_what_only_a_backend_may(server, ann):
    forged = {"user_id": "bob"}
    responses = [
        server.post_calls(call("whoami"), context=forged, headers=ann),
        server.post_calls(call("whoami"), headers=ann | {"Toolyard-Context": json.dumps(forged)}),
        server.post_calls(call("whoami"), state={"is_admin": True}, headers=ann),
        server.post_calls(call("whoami"), headers=ann | {"Toolyard-User": "bob"}),
    ]
    assert [refusal(response) for response in responses] == [(403, "forbidden")] * 4


def test_each_user_has_a_space_which_a_key_of_the_tenant_reaches_by_name(server, module_issuer):
    for user, turns in (("carl", 1), ("zoë", 2)):
        for _ in range(turns):
            server.execute(call("whoami"), thread="chat", headers=bearer(module_issuer.token(sub=user)))

    def read(**header):
        return server.http.get("/v1/threads/chat", headers=bearer("backend-key", **header))

    assert read(Toolyard_User="carl").json()["version"] == 1
    assert read(Toolyard_User="zoë".encode()).json()["version"] == 2
    assert refusal(read()) == (404, "not_found")


def test_idempotency_keys_belong_to_one_user_of_one_tenant(server, module_issuer):
    asked = call("whoami")

    def batch_id(**claims):
        return server.execute(asked, headers=bearer(module_issuer.token(**claims), Idempotency_Key="k"))["id"]

    assert batch_id() == batch_id(jti="renewed")
    assert len({batch_id(), batch_id(sub="bob"), batch_id(org="globex")}) == 3


def test_a_new_key_works_at_once_and_the_one_it_replaces_stops(serve, issuer):
    server = serve(config(issuer))
    assert [status(server, issuer.token()) for _ in range(5)] == [200] * 5
    assert len(issuer.requests) == 1

    issuer.publish("second")
    assert [status(server, issuer.token(key=key)) for key in ("second", "first")] == [200, 200]
    issuer.publish("third")
    issuer.published.remove("first")
    assert [status(server, issuer.token(key=key)) for key in ("third", "second", "first")] == [200, 200, 401]


def test_unknown_key_ids_make_at_most_one_fetch_a_second(serve, issuer):
    server, began = serve(config(issuer)), time.monotonic()
    tokens = [issuer.token(kid=f"unknown-{number}") for number in range(40)]
    with ThreadPoolExecutor(len(tokens)) as pool:
        assert set(pool.map(lambda token: status(server, token), tokens)) == {401}
    assert len(issuer.requests) <= 1 + time.monotonic() - began


def test_known_keys_outlast_an_outage_of_the_issuer(serve, issuer):
    server = serve(config(issuer))
    assert status(server, issuer.token()) == 200
    issuer.is_down = True
    assert status(server, issuer.token(kid="unknown")) != 200
    assert len(issuer.requests) == 2
    assert status(server, issuer.token()) == 200


def test_an_issuer_that_is_down_at_the_start_stops_only_tokens_and_only_until_it_is_back(serve, issuer):
    issuer.is_down = True
    server = serve(config(issuer))
    assert status(server, "backend-key") == 200
    assert status(server, issuer.token()) == 503
    issuer.is_down = False
    assert status(server, issuer.token()) == 200
