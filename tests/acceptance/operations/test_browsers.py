"""CORS, and the Host and Origin checks that keep web pages from a server without auth."""

import pytest

from harness import call
from harness.operations import ADD, bearer, refusal

APP = "https://app.example"
CONFIG = {"server": {"cors_origins": [APP], "allowed_hosts": ["tools.internal"]}, "tools": {"add": ADD}}


@pytest.fixture(scope="module")
def open_server(serve_module):
    return serve_module(CONFIG, env={"TOOLYARD_ALLOWED_HOSTS": "one.internal, two.internal"})


@pytest.fixture(scope="module")
def keyed_server(serve_module):
    return serve_module(CONFIG, env={"TOOLYARD_API_KEY": "key"})


def post(server, **headers):
    return server.post_calls(call("add", a=1, b=2), headers=headers)


def preflight(server, origin):
    asked = {"Access-Control-Request-Method": "PUT", "Access-Control-Request-Headers": "authorization"}
    return server.http.options("/v1/store/items", headers={"Origin": origin, **asked})


@pytest.mark.parametrize(
    "host", ["localhost", "LOCALHOST:80", "127.0.0.1:9", "[::1]:8080", "tools.internal:443", "two.internal"]
)
def test_loopback_and_listed_hosts_are_served(open_server, host):
    assert post(open_server, Host=host).status_code == 200


@pytest.mark.parametrize("host", ["other.example", "localhost.other.example", "127.0.0.1.other.example"])
def test_without_auth_a_foreign_host_is_403_even_with_a_matching_origin(open_server, host):
    assert refusal(post(open_server, Host=host)) == (403, "forbidden")
    assert refusal(post(open_server, Host=host, Origin=f"http://{host}")) == (403, "forbidden")


@pytest.mark.parametrize("origin", ["https://other.example", "null", "http://localhost:1", f"{APP}.other"])
def test_without_auth_a_foreign_origin_is_403_and_nothing_runs(open_server, origin):
    for path in ("/v1/threads/t/execute", "/mcp"):
        # A plain-text post is what a page can send with no preflight.
        headers = {"Origin": origin, "Content-Type": "text/plain"}
        response = open_server.http.post(path, content='{"tool_calls": []}', headers=headers)
        assert refusal(response) == (403, "forbidden")
        assert "access-control-allow-origin" not in response.headers
    assert open_server.http.get("/v1/threads/t").status_code == 404


def test_the_servers_own_pages_and_listed_origins_may_call(open_server):
    assert post(open_server, Origin=open_server.url).status_code == 200
    assert post(open_server, Origin=APP).headers["access-control-allow-origin"] == APP


def test_probes_are_answered_under_any_name(open_server):
    for path in ("/healthz", "/readyz"):
        assert open_server.http.get(path, headers={"Host": "pod-7.cluster"}).status_code == 200


def test_a_preflight_from_a_listed_origin_needs_no_credential(keyed_server):
    response = preflight(keyed_server, APP)
    assert response.is_success
    assert response.headers["access-control-allow-origin"] == APP
    assert "PUT" in response.headers["access-control-allow-methods"]
    assert "authorization" in response.headers["access-control-allow-headers"]
    assert "access-control-allow-origin" not in preflight(keyed_server, "https://other.example").headers


def test_a_listed_origin_can_read_a_refusal_and_its_headers(keyed_server):
    response = post(keyed_server, Origin=APP)
    assert refusal(response) == (401, "unauthorized")
    assert response.headers["access-control-allow-origin"] == APP
    assert response.headers["access-control-expose-headers"] == "*"
    assert "origin" in response.headers["vary"].lower()


def test_with_auth_any_host_is_served_and_an_unlisted_origin_gets_no_cors_header(keyed_server):
    response = post(keyed_server, Host="tools.example", Origin="https://other.example", **bearer("key"))
    assert response.status_code == 200
    assert "access-control-allow-origin" not in response.headers
