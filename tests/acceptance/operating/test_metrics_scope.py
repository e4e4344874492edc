"""A scraper's key. `operations/test_route_walk.py` tries it on every operation of the spec."""

from harness import call
from harness.operations import ADD, bearer, metric, refusal


def test_it_reads_the_metrics_and_learns_nothing_of_the_tools(serve):
    keys = [{"name": "scraper", "key": "scraper", "scopes": ["metrics"]}, {"name": "backend", "key": "b"}]
    server = serve({"auth": {"keys": keys}, "tools": {"add": ADD}}, key="scraper")
    server.execute(call("add", a=1, b=2), headers=bearer("b"))
    assert metric(server, "toolyard_calls_total", tool="add") == 1
    assert refusal(server.http.get("/metrics", headers=bearer("b"))) == (403, "forbidden")
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    for response in (server.http.get("/v1/tools"), server.http.post("/mcp", json=listing)):
        assert refusal(response) == (403, "forbidden")
    assert "/v1/tools/add" in server.http.get("/openapi.json", headers=bearer("b")).json()["paths"]
    assert "/v1/tools/add" not in server.http.get("/openapi.json").json()["paths"]
