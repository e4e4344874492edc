"""The dumps that are named `logins` open with their connections, links, history and first intents."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from harness import call
from harness.durability import codes
from harness.durability.released import FOR_EVER, each_dump
from harness.durability.waiting import PUBLIC_URL, body, comes_to, kinds, waits
from harness.logins import link_of, query
from harness.logins.site import config, tool
from harness.operating import calls, get, send_decisions
from harness.operations import Mock

# A token is bound to these origins, ports included. So they are fixed, and `outside` is their proxy.
ISSUER, CALENDAR, BANK = "http://issuer.test", "http://calendar.test", "http://bank.test"
TOOLS = {
    "whoami": tool("GET", expires=FOR_EVER),
    "charge": {"description": "Charge.", "http": {"source": "bank", "method": "POST", "path": "/charge"}},
    "refund": {
        "description": "Refund.",
        "params": {"amount": "integer"},
        "approval": {"expires": FOR_EVER},
        "content": "Refunded {{ args.amount }}.",
    },
}
CONFIG = config(
    ISSUER,
    CALENDAR,
    "https://app.test/connected",
    tools=TOOLS,
    server={"public_url": PUBLIC_URL},
    auth={"keys": [{"name": "desk", "key": "desk", "scopes": ["execute", "approve"]}]},
)
CONFIG["storage"] |= {"retention": FOR_EVER, "lease": "2s"}
CONFIG["sources"]["bank"] = {"kind": "http", "base_url": BANK}
TOKEN = "the-token-of-ann"
ANN = {"Toolyard-User": "ann"}
CHARGE = {"id": "c1", "name": "charge", "args": {}}
KEY = {"Idempotency-Key": "killed"}

pytestmark = each_dump("logins")


def behind(proxy):
    """The options of a server whose requests all go to this mock."""
    env = {"http_proxy": proxy.url, "HTTP_PROXY": proxy.url, "no_proxy": "", "NO_PROXY": ""}
    return {"env": env, "key": "desk"}


def fill_with_logins(serve, database):
    """Leaves its server killed."""
    charging = threading.Event()

    def answer(request):
        if request.path == f"{BANK}/charge":
            charging.set()
            server.process.wait()
        return 200, {"access_token": TOKEN, "token_type": "Bearer"}

    with Mock(answer) as outside, ThreadPoolExecutor() as pool:
        server = serve(CONFIG, database=database, **behind(outside))
        # A call's link lasts as long as the call may wait. Any other would expire in a day.
        batch = waits(server, call("whoami"), context={"user_id": "ann"})
        link = link_of(batch)
        state = query(server.http.get(link.removeprefix(PUBLIC_URL)).headers["location"])["state"]
        back = server.http.get("/oauth/callback", params={"state": state, "code": "granted"})
        code = query(back.headers["location"])["code"]
        body(server.http.post("/v1/connections/confirm", json={"code": code}, headers=ANN), 200)
        comes_to(server, batch)

        waits(server, call("whoami"), thread="login", context={"user_id": "bob"})

        batch = waits(server, call("refund", amount=90), thread="hers", headers=ANN)
        edit = {"id": batch["pending"][0]["id"], "type": "edit", "args": {"amount": 9}}
        body(send_decisions(server, batch, edit, headers=ANN), 200)

        posted = pool.submit(server.post_calls, CHARGE, thread="killed", headers=KEY)
        assert charging.wait(30)
        server.kill()
        assert isinstance(posted.exception(), httpx.TransportError)


@pytest.fixture
def outside():
    with Mock(lambda _: (200, "Hello.")) as mock:
        yield mock


@pytest.fixture
def server(serve, restored, outside):
    return serve(CONFIG, database=restored, **behind(outside))


def test_a_call_sends_the_stored_token(server, outside):
    assert codes(server.execute(call("whoami"), context={"user_id": "ann"})) == ["success"]
    (request,) = outside.requests
    assert (request.path, request.headers["authorization"]) == (f"{CALENDAR}/me", f"Bearer {TOKEN}")


def test_a_call_still_waits_for_a_login_and_its_link_leads_to_the_issuer(server):
    (batch,) = get(server, "/v1/batches", status="waiting")["batches"]
    assert kinds(batch) == ["authorization"]
    opened = server.http.get(batch["pending"][0]["url"].removeprefix(PUBLIC_URL))
    assert opened.headers["location"].startswith(f"{ISSUER}/auth?")


def test_an_end_users_edited_call_is_listed(server):
    (entry,) = calls(server, ANN)
    assert calls(server, users="all", thread="hers") == [entry]
    assert (entry["args"], entry["caller"], entry["user"]) == ({"amount": 90}, "desk", "ann")
    assert (entry["decision"]["type"], entry["decision"]["args"]) == ("edit", {"amount": 9})
    assert entry["content"].startswith("Refunded 9.")


def test_a_write_that_was_killed_is_not_run_again(server, outside):
    """The retry resumes the batch, or finds that the sweep has closed it."""
    assert codes(server.execute(CHARGE, thread="killed", headers=KEY)) == ["outcome_unknown"]
    assert outside.requests == []
