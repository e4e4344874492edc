"""A person follows a link in a real browser, to a real issuer and back."""

import json
import shutil

import pytest
from playwright.sync_api import sync_playwright

from harness.durability.waiting import body
from harness.logins import link_of, query
from harness.operations import refusal


# Playwright runs an event loop in this thread, which must be gone before other files' tests start theirs.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not installed; scripts/test installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def answer(browser):
    """Opens a link in a fresh browser, and presses a button at the issuer. Gives the page that it ends on."""
    contexts = []

    def follow(link, account, button="Allow"):
        contexts.append(browser.new_context())
        page = contexts[-1].new_page()
        page.goto(link)
        page.get_by_label("Account").fill(account)
        page.get_by_role("button", name=button).click()
        page.wait_for_url(lambda url: "/interaction/" not in url)
        return page

    yield follow
    for context in contexts:
        context.close()


def test_a_call_goes_on_by_itself_once_consent_is_confirmed(site, answer, calendar, return_url):
    batch = site.waits(thread="t")
    assert (batch["pending"][0]["source"], batch["messages"]) == ("calendar", [])

    landed = answer(link_of(batch), "ann-at-issuer").url
    assert (landed.split("?")[0], query(landed)["source"]) == (return_url, "calendar")
    assert (site.connected(), calendar.visits) == ([], [])

    connection = body(site.confirm(query(landed)["code"]), 200)
    assert (connection["source"], connection["user"]) == ("calendar", "ann")
    assert set(connection["scopes"]) == {"events", "offline_access"}
    assert site.results(batch) == ["ann-at-issuer"]
    assert site.run()["content"] == "ann-at-issuer"
    assert "/oauth/start" not in json.dumps(body(site.http.get("/v1/threads/t/messages"), 200))


def test_a_forwarded_link_binds_nothing_and_the_call_gets_a_new_one(site, answer, calendar):
    batch = site.waits()
    code = query(answer(link_of(batch), "bob").url)["code"]
    assert refusal(site.confirm(code, "bob")) == (403, "forbidden")
    assert refusal(site.confirm(code, "ann")) == (404, "not_found")

    new_link = link_of(site.news(batch))
    assert (new_link != link_of(batch), site.connected(), calendar.visits) == (True, [], [])
    body(site.confirm(query(answer(new_link, "ann").url)["code"]), 200)
    assert site.results(batch) == ["ann"]


def test_without_a_return_url_consent_alone_connects_and_uses_the_link_up(open_site, answer):
    site = open_site({"return_url": "none"})
    batch = site.waits()
    page = answer(link_of(batch), "ann")
    assert "You are logged in to calendar" in page.inner_text("body")
    assert site.results(batch) == ["ann"]

    assert page.goto(link_of(batch)).status == 404
    assert page.inner_text("body").startswith("This link has been used")


def test_a_refusal_rejects_the_calls_of_its_batch_and_no_others(site, answer, calendar):
    batch, other = site.waits("whoami", "book"), site.waits()
    landed = answer(link_of(batch), "ann", "Refuse").url
    assert query(landed) == {"error": "access_denied", "source": "calendar"}
    assert [entry["error"]["code"] for entry in site.news(batch)["calls"]] == ["rejected"] * 2
    assert (site.connected(), calendar.visits) == ([], [])

    site.log_in(link=link_of(other))
    assert site.results(other) == ["ann"]
