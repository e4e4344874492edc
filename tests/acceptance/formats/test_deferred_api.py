"""GitHub's whole API behind a search, with each provider's SDK in front of a scripted model."""

import contextlib
import json

import pytest

from harness import npm
from harness.durability import Upstream
from harness.formats import FORMATS, Call, carried, codes, post, response, user


@pytest.fixture(scope="module")
def github():
    with contextlib.closing(Upstream()) as running:
        yield running


@pytest.fixture(scope="module")
def server(serve_module, github):
    spec = npm.file_of("@octokit/openapi@24.0.0", "generated/api.github.com.json")
    toolkits = {
        "github": {"kind": "openapi", "source": "github", "spec": str(spec)},
        "finder": {"kind": "search", "tools": ["github"]},
        "code": {"kind": "code", "tools": ["github"]},
    }
    return serve_module(
        {"sources": {"github": {"kind": "http", "base_url": github.url}}, "toolkits": toolkits}
    )


@pytest.mark.parametrize("format", FORMATS)
def test_an_agent_finds_an_operation_and_calls_it(server, sdks, model, github, format):
    sdk, thread, issue = sdks[format], f"/v1/threads/{format}", {"owner": "o", "repo": format, "title": "T"}
    calls = [
        ("search_tools", {"query": "create an issue"}),
        ("call_tool", {"name": "issues_create", "args": issue}),
    ]
    model.script += [response(sdk.wire, Call(name, name, carried(sdk.wire, args))) for name, args in calls]
    model.script.append(response(sdk.wire, text="Done."))
    post(server, {"messages": [user(format, "Report the bug.")]}, f"{thread}/messages")

    answers, offered = [], []
    for _ in range(3):
        request = post(server, {"format": format}, f"{thread}/prompt")["request"]
        conversation = {"messages", "input", "contents"}
        offered.append(json.dumps({key: value for key, value in request.items() if key not in conversation}))
        answers.append(post(server, sdk.ask(request).dump, f"{thread}/execute"))
    assert [codes(answer) for answer in answers] == [[None], [None], []]
    assert len(offered[0]) < 5000 and "issues_create" not in offered[0]
    assert offered[1].index("call_tool") < offered[1].index('"issues_create"')
    assert (answers[1]["calls"][0]["name"], answers[1]["calls"][0]["via"]) == ("issues_create", "call_tool")
    assert github.count(f"repos/o/{format}/issues") == 1
