"""A Toolyard whose source `calendar` needs a login, and what its application does."""

import copy

from ..durability.waiting import body, comes_to, kinds, waits
from ..server import call, wait_for
from .issuer import SECRET, consent, query

KEY = "the-first-encryption-key"


def tool(method, **options):
    http = {"source": "calendar", "method": method, "path": "/{{ args.name }}"}
    params = {"name": {"type": "string", "default": "me"}}
    return {"description": f"{method} the named thing.", "params": params, "http": http} | options


def config(issuer_url, service_url, return_url, oauth=None, tools=None, **sections):
    """A key of `oauth` that is `None` is left out."""
    oauth = {
        "authorize_url": f"{issuer_url}/auth",
        "token_url": f"{issuer_url}/token",
        "revocation_url": f"{issuer_url}/token/revocation",
        "client_id": "toolyard",
        "client_secret": SECRET,
        "scopes": ["events", "offline_access"],
        "user": "{{ context.user_id }}",
        "return_url": return_url,
    } | (oauth or {})
    oauth = {name: value for name, value in oauth.items() if value is not None}
    return {
        "storage": {"encryption_keys": [KEY]},
        "sources": {"calendar": {"kind": "http", "base_url": service_url, "oauth": oauth}},
        "tools": {"whoami": tool("GET"), "book": tool("POST")} | (tools or {}),
    } | sections


def link_of(batch):
    assert kinds(batch)[:1] == ["authorization"], batch
    return batch["pending"][0]["url"]


class Site:
    def __init__(self, serve, settings, **options):
        # `public_url` holds the port, which is known once a server has started.
        self.server = serve({"tools": {}}, **options)
        self.http = self.server.http
        self.settings = {"server": {"public_url": self.server.url}} | copy.deepcopy(settings)
        self.restart()

    @property
    def oauth(self):
        return self.settings["sources"]["calendar"]["oauth"]

    def restart(self, keys=None):
        """With whatever has been changed in `settings`."""
        if keys is not None:
            self.settings["storage"]["encryption_keys"] = keys
        self.server.kill()
        self.server.write_config(self.settings)
        self.server.start()

    def run(self, name="whoami", user="ann", args=None, **options):
        return self.server.run(call(name, **args or {}), context={"user_id": user}, **options)

    def waits(self, *names, user="ann", **options):
        calls = [call(name) for name in names or ["whoami"]]
        return waits(self.server, *calls, context={"user_id": user}, **options)

    def results(self, batch):
        return [message["content"] for message in comes_to(self.server, batch)["messages"]]

    def news(self, batch):
        """The batch, once it waits for something else or has finished."""
        known = ",".join(pending["id"] for pending in batch["pending"])

        def changed():
            now = self.http.get(f"/v1/batches/{batch['id']}", params={"wait": "5s", "pending": known}).json()
            is_new = now["status"] == "waiting" and now["pending"] != batch["pending"]
            return (is_new or now["status"] in ("completed", "cancelled")) and now

        return wait_for(changed)

    def link(self, user="ann", headers=None, source="calendar"):
        request = {"source": source, "user": user}
        return body(self.http.post("/v1/connections", json=request, headers=headers), 200)["url"]

    def come_back(self, link, account="ann", answer="allow"):
        """The query with which the browser comes to `return_url`."""
        response = self.http.get(consent(link, account, answer))
        assert response.is_redirect, response.text
        return query(response.headers["location"])

    def confirm(self, code, user="ann", headers=None):
        return self.http.post("/v1/connections/confirm", json={"code": code, "user": user}, headers=headers)

    def log_in(self, user="ann", link=None, account=None, headers=None):
        code = self.come_back(link or self.link(user, headers), account or user)["code"]
        return body(self.confirm(code, user, headers), 200)

    def connected(self, headers=None, **params):
        listed = body(self.http.get("/v1/connections", params=params, headers=headers), 200)
        return [connection["user"] for connection in listed["connections"]]
