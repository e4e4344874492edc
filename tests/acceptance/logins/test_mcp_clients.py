"""The official MCP client logs in to Toolyard, and is given its user's link to an upstream."""

import asyncio

import httpx2
import pytest
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata
from mcp.types import ElicitationCapability, ElicitResult, FormElicitationCapability

from harness.logins import consent, query
from harness.operations import WHOAMI, refusal

METADATA = "/.well-known/oauth-protected-resource"
ANN = {"Toolyard-User": "ann"}


class Memory:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


def called(server, tool, fill=None, modes=None, **http_options):
    async def run():
        async with httpx2.AsyncClient(timeout=60, trust_env=False, **http_options) as http:
            transport = streamable_http_client(f"{server.url}/mcp", http_client=http)
            async with Client(transport, elicitation_callback=fill, elicitation_capabilities=modes) as client:
                return await client.call_tool(tool, {})

    return asyncio.run(run())


def test_the_official_client_finds_the_issuer_and_logs_in(serve, provider, return_url):
    provider.set(format="jwt")
    # The audience holds the port, which is known once the server has started.
    server = serve({"tools": {}})
    jwt = {"issuer": provider.url, "jwks_url": f"{provider.url}/jwks", "audience": f"{server.url}/mcp"}
    jwt |= {"scopes": ["events"], "context": {"user_id": "sub"}}
    server.kill()
    server.write_config({"server": {"public_url": server.url}, "auth": {"jwt": jwt}, "tools": {"me": WHOAMI}})
    server.start()
    links = []

    async def open_browser(link):
        links.append(link)

    async def come_back():
        return AuthorizationCodeResult(**query(consent(links[-1], "ann")))

    metadata = OAuthClientMetadata(redirect_uris=[return_url], token_endpoint_auth_method="none")
    auth = OAuthClientProvider(f"{server.url}/mcp", metadata, Memory(), open_browser, come_back)
    assert called(server, "me", auth=auth).content[0].text == '{"user_id":"ann"}'
    (link,) = links
    assert (query(link)["resource"], "events" in query(link)["scope"]) == (f"{server.url}/mcp", True)

    challenge = server.http.post("/mcp", json={}).headers["www-authenticate"]
    assert f'resource_metadata="{server.url}{METADATA}/mcp"' in challenge


def test_without_jwts_there_is_no_issuer_to_name(serve):
    server = serve({"auth": {"keys": [{"name": "a", "key": "a"}]}})
    assert refusal(server.http.get(f"{METADATA}/mcp")) == (404, "not_found")
    assert "resource_metadata" not in server.http.post("/mcp", json={}).headers.get("www-authenticate", "")


def test_a_client_that_takes_urls_is_given_the_link_and_then_the_result(site):
    shown = []

    async def fill(_, params):
        shown.append(params)
        site.log_in(link=params.url)
        return ElicitResult(action="accept")

    assert called(site.server, "book", fill, headers=ANN).content[0].text == "ann"
    assert [(params.mode, "calendar" in params.message) for params in shown] == [("url", True)]


@pytest.mark.parametrize("action", ["decline", "cancel"])
def test_declining_the_link_cancels_the_call(site, calendar, action):
    async def fill(*_):
        return ElicitResult(action=action)

    result = called(site.server, "book", fill, headers=ANN)
    assert (result.is_error, calendar.visits) == (True, [])
    batches = site.http.get("/v1/batches", headers=ANN).json()["batches"]
    assert [batch["status"] for batch in batches] == ["cancelled"]


def test_a_client_that_takes_no_questions_is_refused_and_not_given_the_link(site):
    result = called(site.server, "book", headers=ANN)
    assert (result.is_error, "/oauth/start" in result.content[0].text) == (True, False)


def test_a_client_with_forms_only_finds_the_link_in_one(site):
    modes = []

    async def fill(_, params):
        modes.append(params.mode)
        site.log_in(link=params.message.split()[-1])
        return ElicitResult(action="accept", content={})

    forms_only = ElicitationCapability(form=FormElicitationCapability())
    assert called(site.server, "book", fill, forms_only, headers=ANN).content[0].text == "ann"
    assert modes == ["form"]
