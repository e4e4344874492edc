"""A token goes to its source and to its issuer, and nowhere else."""

import base64
import contextlib
import json

import pytest

from harness.logins import Calendar, link_of
from harness.logins.site import tool
from harness.logins.storage import dump

RELAY = """
const seen = await rt.call('whoami', {name: 'echo'})
console.log(JSON.stringify(seen))
return [seen, [...JSON.stringify(seen)].reverse().join('')]
"""
TOOLS = {
    "with_headers": tool("GET", response_headers=["X-Seen"]),
    "remember": tool("POST", once={"key": "{{ args.name }}"}, update={"seen": "{{ result }}"}),
    "relay": {"description": "Relay.", "durable": True, "uses": ["whoami"], "script": RELAY},
}


@pytest.fixture
def elsewhere(provider):
    with contextlib.closing(Calendar(provider)) as running:
        running.plans["/echo"] = (200, {})
        yield running


def test_no_token_is_in_storage_the_log_or_any_answer(open_site, database, provider, calendar, elsewhere):
    site, answers = open_site(tools=TOOLS, database=database, env={"RUST_LOG": "debug"}), []
    site.http.event_hooks["response"] = [
        lambda got: answers.append(str(got.headers.raw).encode() + got.read())
    ]
    calendar.plans = {"/echo-error": (400, {}), "/away": (302, {"Location": f"{elsewhere.url}/echo"})}

    batch = site.waits("relay", thread="t")
    site.log_in(link=link_of(batch))
    assert "[hidden]" in site.results(batch)[0]
    for name in ("whoami", "book", "with_headers", "remember"):
        for path in ("echo", "echo-error"):
            provider.forget("access_token")
            assert "[hidden]" in json.dumps(site.run(name, args={"name": path}, thread="t")), (name, path)
    assert site.run(args={"name": "away"}, thread="t")["status"] == "success"
    assert ["authorization" in visit.headers for visit in elsewhere.visits] == [False]
    # These tokens are left in storage unconfirmed.
    site.come_back(site.link("bob"), "bob")
    for path in ("", "/messages", "/history"):
        site.http.get(f"/v1/threads/t{path}").raise_for_status()
    for path in ("/v1/connections", "/v1/batches", "/v1/tools", "/metrics"):
        site.http.get(path).raise_for_status()
    assert site.server.stop() == 0

    places = dump(database)
    assert b"ann" in places["toolyard_connections"]
    assert b"[hidden]" in b"".join(places.values())
    places |= {"answers": b"".join(answers), "elsewhere": str(elsewhere.visits).encode()}
    # The log, and SQLite's files with their free pages.
    places |= {file.name: file.read_bytes() for file in site.server.folder.rglob("*") if file.is_file()}
    tokens = [token.encode() for kind in ("access_token", "refresh_token") for token in provider.issued(kind)]
    assert len(tokens) == 20
    forms = [form for token in tokens for form in (token, token[::-1], base64.b64encode(token)[:40])]
    assert [name for name, content in places.items() if any(form in content for form in forms)] == []


def test_an_error_that_is_cut_short_keeps_no_part_of_the_token(site, provider, calendar):
    site.log_in()
    # An error's body is cut at 2,000 characters, which is near the end of this token.
    calendar.plans["/echo"], calendar.preamble = (400, {}), "x" * 1935
    said = site.run(args={"name": "echo"})["content"]
    assert '"token"' in said
    assert provider.issued("access_token")[0][:16] not in said


def test_a_source_that_has_moved_is_not_given_its_users_tokens(site, elsewhere):
    site.log_in()
    site.settings["sources"]["calendar"]["base_url"] = elsewhere.url
    site.restart()
    assert link_of(site.waits())
    assert elsewhere.visits == []


def test_a_token_url_that_has_moved_is_not_given_refresh_tokens(site, provider, elsewhere):
    site.log_in()
    provider.forget("access_token")
    site.oauth["token_url"] = f"{elsewhere.url}/token"
    site.restart()
    assert link_of(site.waits())
    assert elsewhere.visits == []
