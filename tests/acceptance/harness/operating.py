"""A tenant with keys of each kind and a neighbour, and short ways to read its history."""

from .durability import pages
from .durability.waiting import body, waiting_config
from .operations import bearer

EVERY_SCOPE = ["execute", "approve", "admin"]
KEYS = [
    {"name": "owner", "key": "owner", "tenant": "acme", "scopes": EVERY_SCOPE},
    {"name": "runner", "key": "runner", "tenant": "acme"},
    {"name": "office", "key": "office", "tenant": "acme", "scopes": ["approve"]},
    {"name": "neighbour", "key": "neighbour", "tenant": "globex", "scopes": EVERY_SCOPE},
]
NAMED = {"name": {"type": "string", "default": ""}}
TOOLS = {
    "fail": {"description": "Fail.", "params": NAMED, "script": "throw new ToolError('Out of stock.')"},
    "job": {
        "description": "Work in the background.",
        "params": NAMED,
        "background": True,
        "script": "return 'Built ' + args.name",
    },
}


def settings(upstream, tools=None, auth=None, **sections):
    auth = {"keys": KEYS, "secret_context": ["token"]} | (auth or {})
    return waiting_config(upstream, TOOLS | (tools or {}), auth=auth, **sections)


def user(name, key="owner"):
    """The headers of a key that acts in an end user's space."""
    return bearer(key) | {"Toolyard-User": name.encode()}


def get(server, path, headers=None, **params):
    return body(server.http.get(path, params=params, headers=headers), 200)


def calls(server, headers=None, **params):
    """The first page."""
    return get(server, "/v1/calls", headers, **params)["calls"]


def every(server, path, **params):
    """The entries of all of a list's pages."""
    field = "keys" if path == "/v1/once" else path.removeprefix("/v1/")
    return [entry for page in pages(server, path, field, **params) for entry in page]


def statistics(server, headers=None, **params):
    """By tool, in the order given."""
    return {tool["name"]: tool for tool in get(server, "/v1/calls/stats", headers, **params)["tools"]}


def send_decisions(server, batch, *decisions, headers=None, **fields):
    request = {"decisions": list(decisions), **fields}
    return server.http.post(f"/v1/batches/{batch['id']}/decisions", json=request, headers=headers)
