"""Every operation of the live OpenAPI spec, tried by everyone who should not get through.

An operation that is missing from RULES fails the walk, so a new route cannot be forgotten.
"""

from typing import NamedTuple

import pytest

from harness import call
from harness.logins import KEY, query
from harness.operations import Mock, bearer, refusal

SCOPES = ("execute", "approve", "admin", "metrics")
# It is in everything that the owner has, so it must be in no answer to anybody else.
MARK = "owners-own"


class Rule(NamedTuple):
    scopes: str
    """Any one of them will do."""
    stranger: int
    """The status for another space. A write or a list succeeds, in the stranger's own."""
    request: dict | None = None
    backends_only: bool = False
    other_user: int | None = None
    """The status for another user of the same tenant, if it is not the stranger's."""


BATCH = {"json": {"tool_calls": [call("peek")]}, "headers": {"Idempotency-Key": "shared"}}
ITEM = {"params": {"namespace": "notes", "key": "item"}}
LOGIN = {"source": "linked", "user": "ann"}
# Its URL is the secret: see durability/test_durable_scripts.py.
ITS_OWN_CREDENTIAL = {"POST /v1/callbacks/{token}"}
OPEN_TO_ALL = {"GET /healthz", "GET /readyz"}
RULES = {
    "POST /v1/execute": Rule("execute", 200, BATCH),
    "GET /v1/tools": Rule("execute approve admin", 200),
    "POST /v1/tool-search": Rule("execute approve admin", 200, {"json": {"query": "own"}}),
    "GET /v1/tools/{name}": Rule("execute approve admin", 404),
    "POST /v1/tools/{name}": Rule("execute", 404, {"json": {}}),
    "PUT /v1/tools/{name}": Rule("admin", 201, {"json": {"description": "Mine.", "content": "mine"}}),
    "DELETE /v1/tools/{name}": Rule("admin", 404),
    "POST /v1/tools/peek": Rule("execute", 200, {"json": {}, "headers": {"Toolyard-Thread": "t"}}),
    "POST /v1/tools/gated": Rule("execute", 202, {"json": {"note": "mine"}}),
    "POST /v1/tools/read_file": Rule(
        "execute", 200, {"json": {"file_path": "file"}, "headers": {"Toolyard-Thread": "t"}}
    ),
    "GET /v1/threads": Rule("execute", 200),
    "GET /v1/threads/{id}": Rule("execute", 404),
    "DELETE /v1/threads/{id}": Rule("execute", 404),
    "POST /v1/threads/{id}/execute": Rule("execute", 200, BATCH),
    "PATCH /v1/threads/{id}/state": Rule("execute", 200, {"json": {"update": {"a": 1}}}, backends_only=True),
    "GET /v1/threads/{id}/messages": Rule("execute", 404),
    "POST /v1/threads/{id}/messages": Rule(
        "execute", 200, {"json": {"messages": [{"role": "user", "content": "Hello."}]}}
    ),
    "GET /v1/threads/{id}/history": Rule("execute", 404),
    "POST /v1/threads/{id}/prompt": Rule("execute", 404, {"json": {}}),
    "POST /v1/threads/{id}/preview": Rule("execute", 200, {"json": {"name": "any"}}),
    "GET /v1/threads/{id}/files": Rule("execute", 404),
    "GET /v1/threads/{id}/files/{source}": Rule("execute", 404),
    "GET /v1/threads/{id}/files/{source}/{path}": Rule("execute", 404),
    "PUT /v1/threads/{id}/files/{source}/{path}": Rule("execute", 200, {"content": "mine"}),
    "DELETE /v1/threads/{id}/files/{source}/{path}": Rule("execute", 404),
    "GET /v1/batches": Rule("execute approve", 200),
    "GET /v1/batches/{id}": Rule("execute approve", 404),
    "POST /v1/batches/{id}/decisions": Rule(
        "approve", 404, {"json": {"decisions": [{"index": 0, "type": "approve"}]}}
    ),
    "POST /v1/batches/{id}/answers": Rule(
        "execute", 404, {"json": {"answers": [{"id": "w_0", "result": 1}]}}
    ),
    "POST /v1/batches/{id}/cancel": Rule("execute", 404),
    "GET /v1/store/items": Rule("execute", 404, ITEM, backends_only=True),
    "PUT /v1/store/items": Rule(
        "execute", 200, {"json": {"namespace": ["notes"], "key": "item", "value": {}}}, backends_only=True
    ),
    "DELETE /v1/store/items": Rule("execute", 404, ITEM, backends_only=True),
    "POST /v1/store/search": Rule("execute", 200, {"json": {"namespace": []}}, backends_only=True),
    "POST /v1/store/namespaces": Rule("execute", 200, {"json": {}}, backends_only=True),
    "GET /v1/connections": Rule("execute", 200),
    "POST /v1/connections": Rule("execute", 200, {"json": LOGIN}, other_user=403),
    "POST /v1/connections/confirm": Rule("execute", 404, other_user=403),
    "DELETE /v1/connections/{source}/{user}": Rule("execute", 404, other_user=403),
    "GET /v1/calls": Rule("execute approve", 200),
    "GET /v1/calls/stats": Rule(
        "execute approve", 200, {"params": {"since": "2020-01-01", "until": "2999-01-01"}}
    ),
    "DELETE /v1/users/{user}": Rule("admin", 204, {"params": {"namespace": MARK}}),
    "GET /v1/once": Rule("admin", 200),
    "DELETE /v1/once/{id}": Rule("admin", 404),
    "GET /metrics": Rule("admin metrics", 200),
}
OF_ALL_TENANTS = {"GET /metrics"}
# A tenant's own tools are for all of its users.
SHARED_BY_USERS = {"POST /v1/tool-search", "GET /v1/tools", "GET /v1/tools/{name}", "POST /v1/tools/{name}"}


class World:
    """A tenant and one of its users, who each own one of everything."""

    def __init__(self, serve, issuer, database, upstream):
        keys = [{"name": "owner", "key": "owner", "tenant": "acme", "scopes": list(SCOPES)}]
        keys += [{"name": s, "key": f"only-{s}", "tenant": "acme", "scopes": [s]} for s in SCOPES]
        keys += [{"name": "none", "key": "only-nothing", "tenant": "acme", "scopes": []}]
        # A fresh stranger for each operation, since a write leaves it with things of its own.
        keys += [
            {"name": "owner", "key": f"stranger-{n}", "tenant": f"other-{n}", "scopes": list(SCOPES)}
            for n in range(len(RULES))
        ]
        gated = {"description": "Wait.", "params": {"note": "string"}, "approval": True, "content": "ok"}
        oauth = {"authorize_url": upstream, "token_url": upstream, "return_url": upstream, "client_id": "c"}
        config = {
            "server": {"public_url": "https://toolyard.test"},
            "storage": {"encryption_keys": [KEY]},
            "auth": {"keys": keys, "jwt": issuer.settings()},
            "sources": {
                "work": {"kind": "files", "root": "work", "per": "thread"},
                "linked": {"kind": "http", "base_url": upstream, "oauth": oauth},
            },
            "toolkits": {"files": {"kind": "files", "source": "work", "only": ["read_file"]}},
            "tools": {
                "peek": {"description": "Show the state.", "script": "return rt.state"},
                "gated": gated,
            },
        }
        self.server = server = serve(config, database=database)
        self.tenant, self.ann = bearer("owner"), bearer("owner", Toolyard_User="ann")
        self.spec = server.http.get("/openapi.json", headers=self.tenant).json()
        self.batch = {name: self.furnish(getattr(self, name)) for name in ("tenant", "ann")}
        confirmation = {"code": self.consent(), "user": "ann"}
        server.http.post("/v1/connections/confirm", json=confirmation, headers=self.ann).raise_for_status()
        self.confirmation = confirmation | {"code": self.consent()}
        self.once_key = server.http.get("/v1/once", headers=self.tenant).json()["keys"][0]["id"]

    def consent(self):
        """The code that confirms a login of Ann's."""
        http = self.server.http
        link = http.post("/v1/connections", json=LOGIN, headers=self.ann).json()["url"]
        state = query(http.get(link.removeprefix("https://toolyard.test")).headers["location"])["state"]
        landed = http.get("/oauth/callback", params={"state": state, "code": "any"})
        return query(landed.headers["location"])["code"]

    def furnish(self, owner):
        http, keyed = self.server.http, owner | BATCH["headers"]
        for thread in (None, "t"):
            self.server.execute(call("peek"), thread=thread, state={"note": MARK}, headers=keyed)
        item = {"namespace": ["notes"], "key": "item", "value": {"text": MARK}}
        for path, request in [
            ("/v1/threads/t/files/work/file", {"content": MARK}),
            ("/v1/store/items", {"json": item}),
            ("/v1/store/items", {"json": item | {"namespace": [MARK]}}),
            ("/v1/tools/own", {"json": {"description": MARK, "content": MARK}}),
        ]:
            http.put(path, headers=owner, **request).raise_for_status()
        # The statistics and the `once` keys show only a tool's name.
        once = {"description": "Once.", "once": {"key": "k"}, "effect": "write", "content": "ok"}
        http.put(f"/v1/tools/{MARK}", headers=owner, json=once).raise_for_status()
        self.server.execute(call(MARK), headers=owner)
        return self.server.post_calls(call("gated", note=MARK), headers=owner).json()["id"]

    def send(self, operation, caller, owner="tenant"):
        method, template = operation.split()
        own_id = self.batch[owner] if template.startswith("/v1/batches") else "t"
        own_id = self.once_key if template.startswith("/v1/once") else own_id
        source = "linked" if template.startswith("/v1/connections") else "work"
        path = template.format(id=own_id, name="own", source=source, path="file", user="ann")
        request = dict(RULES[operation].request or {})
        if template == "/v1/connections/confirm":
            request["json"] = self.confirmation
        return self.server.http.request(method, path, headers=request.pop("headers", {}) | caller, **request)

    def belongings(self):
        reads = [operation for operation in RULES if operation.startswith("GET /v1")]
        answers = [self.send(read, getattr(self, owner), owner) for owner in self.batch for read in reads]
        return [answer.raise_for_status().text for answer in answers]


@pytest.fixture
def world(serve, issuer, database):
    with Mock(lambda _: (200, {"access_token": "token", "scope": MARK})) as upstream:
        yield World(serve, issuer, database, upstream.url)


def test_no_route_lets_in_a_caller_with_no_credential_scope_or_ownership(world, issuer):
    in_spec = {f"{method.upper()} {path}" for path, item in world.spec["paths"].items() for method in item}
    assert in_spec == RULES.keys() | OPEN_TO_ALL | ITS_OWN_CREDENTIAL, "give each new route a rule"
    before = world.belongings()

    for number, (operation, rule) in enumerate(RULES.items()):
        for credential in ({}, bearer("wrong"), bearer(issuer.token(exp=1_000_000_000))):
            assert refusal(world.send(operation, credential)) == (401, "unauthorized"), operation
        for scope in {*SCOPES, "nothing"} - set(rule.scopes.split()):
            assert refusal(world.send(operation, bearer(f"only-{scope}"))) == (403, "forbidden"), operation

        for_users = "execute" in rule.scopes and not rule.backends_only
        as_user = rule.stranger if for_users else 403
        strangers = [
            ("tenant", bearer(f"stranger-{number}"), rule.stranger),
            ("ann", bearer(issuer.token(org=f"namesake-{number}")), as_user),
        ]
        if operation not in SHARED_BY_USERS:
            as_other = rule.other_user or as_user
            strangers += [(o, bearer(issuer.token(sub=f"{o}-{number}")), as_other) for o in world.batch]
        for owner, stranger, status in strangers:
            response = world.send(operation, stranger, owner)
            assert response.status_code == status, (operation, owner, response.text)
            assert MARK not in response.text or operation in OF_ALL_TENANTS, (operation, owner)

    assert world.belongings() == before
    for operation in OPEN_TO_ALL:
        assert world.server.http.request(*operation.split()).status_code == 200


def test_the_same_requests_succeed_for_the_owner_with_one_right_scope(world):
    """Otherwise the walk's 404s could come from a mistake in its requests."""
    # Deletions go last, a file before its thread, and a connection before its user.
    for operation in sorted(RULES, key=lambda op: (op.startswith("DELETE"), -len(op))):
        for scope in RULES[operation].scopes.split():
            own_key = {"Idempotency-Key": operation}
            response = world.send(operation, bearer(f"only-{scope}") | own_key)
            assert response.is_success, (operation, scope, response.text)


@pytest.mark.parametrize("path", ["/mcp", "/mcp/support"])
def test_mcp_which_the_spec_leaves_out_needs_a_credential_with_execute(serve, path):
    server = serve({"auth": {"keys": [{"name": "a", "key": "a", "scopes": ["approve", "admin"]}]}})
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    assert refusal(server.http.post(path, json=request)) == (401, "unauthorized")
    assert refusal(server.http.post(path, json=request, headers=bearer("a"))) == (403, "forbidden")
