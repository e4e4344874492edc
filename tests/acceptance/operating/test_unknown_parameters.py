"""A mistyped query parameter is named: in a header on the older routes, and in a 422 on the newer."""

import pytest

from harness import call
from harness.durability import problem

WARNING = "Toolyard-Warning"


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module({"tools": {"hello": {"description": "Greet.", "content": "Hello."}}})


def test_an_older_route_answers_as_before_and_suggests_the_right_name(server):
    server.execute(call("hello"), thread="t")
    response = server.http.get("/v1/batches?staus=waiting")
    assert response.json() == server.http.get("/v1/batches").json()
    assert response.headers[WARNING] == "Unknown query parameter `staus`. Did you mean `status`?"
    ran = server.http.post("/v1/tools/hello?x=1", json={})
    assert (ran.json()["content"], "`x`" in ran.headers[WARNING]) == ("Hello.", True)


@pytest.mark.parametrize(
    "path",
    [
        "/v1/batches?status=waiting&thread=t&users=all&limit=1",
        "/v1/batches/b_0?wait=1ms&pending=w_1",
        "/v1/threads?order=updated&prefix=t",
        "/v1/threads/t?version=1",
        "/v1/threads/t/messages?format=openai&limit=1",
        "/v1/threads/t/files/work/a/b?limit=1",
        "/v1/tools?format=openai&tag=a&strict=true&thread=t&toolset=x",
        "/v1/store/items?namespace=a&namespace=b&key=k",
        "/v1/tools?",
        "/healthz?probe=1",
    ],
)
def test_parameters_that_a_route_takes_bring_no_warning(server, path):
    assert WARNING not in server.http.get(path).headers


def test_a_file_route_warns_too(server):
    assert "`limt`" in server.http.get("/v1/threads/t/files/work/a/b?limt=1").headers.get(WARNING, "")


def test_odd_names_and_many_names_make_a_short_plain_header(server):
    params = {"a\r\nb": "1", "田中": "1", "x" * 2000: "1"} | {f"p{n}": "1" for n in range(200)}
    response = server.http.get("/v1/threads", params=params)
    warning = response.headers[WARNING]
    assert (response.status_code, warning.isascii(), len(warning) < 1000) == (200, True, True)
    assert "`a%0D%0Ab`" in warning


@pytest.mark.parametrize(
    "operation",
    [
        "GET /v1/calls",
        "GET /v1/calls/stats",
        "GET /v1/once",
        "DELETE /v1/once/0",
        "DELETE /v1/users/ann",
        "GET /v1/connections",
    ],
)
def test_a_newer_route_refuses_it(server, operation):
    response = server.http.request(*operation.split(), params={"colour": "red"})
    assert "`colour`" in problem(response, 422, "invalid_request")["detail"]
