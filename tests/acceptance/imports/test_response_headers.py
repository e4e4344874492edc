"""Headers of a response that the model and templates see."""

import pytest
from starlette.responses import Response

from harness import call
from harness.imports import JSON, document, paths

LINK = '</pages?page=2>; rel="next"'
LINE = f"[link: {LINK}]"
ASKS = {"response_headers": ["Link"]}


def tool(http=None, **options):
    return {"description": "List.", "http": {"source": "api", "path": "/pages", **(http or {})}, **options}


@pytest.fixture(scope="module")
def server(api, imported_module):
    beside = {
        "sources": {"paged": {"kind": "http", "base_url": api.url, **ASKS}},
        "toolkits": {
            "asking_toolkit": {
                "kind": "openapi",
                "source": "api",
                "spec": "api.json",
                "prefix": "toolkit_",
                **ASKS,
            },
            "asking_source": {"kind": "openapi", "source": "paged", "spec": "api.json", "prefix": "source_"},
        },
        "state": {"channels": {"next": {}}},
        "tools": {
            "unasked": tool(),
            "on_source": tool({"source": "paged"}),
            "on_tool": tool(**ASKS),
            "on_http": tool(ASKS),
            "everywhere": tool(
                {"source": "paged", "response_headers": ["link", "x-absent"]}, response_headers=["x-left"]
            ),
            "cut": tool(ASKS, max_result_chars=100),
            "worded": tool(ASKS, content="Next: {{ headers.link }}"),
            "kept": tool(ASKS, artifact="{{ headers.link }}", update={"next": "{{ headers.link }}"}),
            "routed": tool({"response_headers": ["X-Left"]}, goto="agent_{{ headers['x-left'] }}"),
            "scripted": {
                "description": "Ask.",
                "uses": ["on_http"],
                "script": "return rt.call('on_http', {})",
            },
        },
    }
    return imported_module(document(paths("get", pages={})), overrides={"pages": ASKS}, beside=beside)


@pytest.fixture(autouse=True)
def answer(api):
    def answer(body="[1]", status=200):
        api.answers["/pages"] = Response(body, status, {"Link": LINK, "X-Left": "9"}, JSON)
        return api.answers["/pages"]

    answer()
    return answer


def lines(server, name):
    return [line for line in server.run(call(name))["content"].splitlines() if line]


@pytest.mark.parametrize(
    "name", ["on_source", "on_tool", "on_http", "pages", "toolkit_pages", "source_pages"]
)
def test_a_header_that_is_asked_for_follows_the_content(server, name):
    assert lines(server, name) == ["[1]", LINE]


def test_no_header_is_shown_unasked(server):
    assert lines(server, "unasked") == ["[1]"]


def test_the_lists_add_up_and_an_absent_header_has_no_line(server):
    assert sorted(lines(server, "everywhere")) == ["[1]", LINE, "[x-left: 9]"]


def test_a_repeated_header_has_all_its_values(server, answer):
    answer().headers.append("Link", "</last>")
    assert lines(server, "on_http")[-1] == f"[link: {LINK}, </last>]"


def test_the_line_survives_truncation(server, answer):
    answer("x" * 5000)
    *_, cut, last = lines(server, "cut")
    assert "truncated" in cut and last == LINE


def test_the_line_follows_an_error(server, answer):
    answer("x" * 5000, 403)
    entry = server.run(call("on_http"))
    assert entry["status"] == "error" and LINE in entry["content"]


def test_a_content_template_takes_the_place_of_the_lines(server):
    assert lines(server, "worded") == [f"Next: {LINK}"]


def test_the_other_templates_see_the_headers(server, thread):
    answer = server.execute(call("kept"), thread=thread)
    assert answer["messages"][0]["artifact"] == LINK
    assert server.http.get(f"/v1/threads/{thread}").json()["state"]["next"] == LINK
    assert server.execute(call("routed"))["goto"] == ["agent_9"]


def test_a_script_gets_only_the_result(server):
    assert lines(server, "scripted") == ["[1]"]
