"""Deciding for end users, beside other approvers, and without losing work."""

import re

import pytest
from playwright.sync_api import expect

from harness import call
from harness.console_pages import (
    APPROVER,
    KEYS,
    OPERATOR,
    WORKER,
    as_user,
    ask,
    card,
    contents,
    decide,
    press,
    read_batch,
    region,
    stop_polling,
    use_key,
)


@pytest.fixture(scope="module")
def config(config):
    measure = {
        "description": "Measure the token.",
        "approval": True,
        "content": "{{ context.token | length }}",
    }
    return config | {"tools": config["tools"] | {"measure": measure}}


def pay(amount):
    return call("pay", account=1, amount=amount)


@pytest.mark.parametrize("user", ["zoë", "田中"])
def test_an_end_users_call_is_shown_with_whom_it_is_for_and_decided(visit, locked, user):
    batch = ask(locked, pay(5), thread="chat", headers=as_user(user))
    waiting = card(visit(locked, "approvals", key=OPERATOR), batch)
    expect(waiting).to_contain_text(f"for {user}")
    press(waiting, "Approve")
    waiting.get_by_role("link", name="Open thread chat").click()
    expect(region(waiting.page, "Transcript")).to_contain_text("Paid 5 to 1.")
    assert contents(locked, batch, headers=as_user(user)) == ["Paid 5 to 1."]


@pytest.mark.parametrize("user", ["zoë", "田中"])
def test_a_key_acts_as_a_user_whose_name_is_not_ascii(visit, locked, user):
    page = visit(locked, "tools/whoami")
    page.get_by_label("End user").fill(user)
    use_key(page, WORKER)
    page.get_by_text("Context, state and thread").click()
    page.get_by_label("Context", exact=True).fill(f'{{"user_id": "{user}"}}')
    page.get_by_label("Thread", exact=True).fill("own")
    press(page, "Run")
    page.get_by_role("link", name="Open thread own").click()
    expect(region(page, "Transcript")).to_contain_text(user)
    assert locked.http.get("/v1/threads/own", headers=as_user(user)).json()["version"] == 1
    assert locked.http.get("/v1/threads/own").status_code == 404


def test_the_slower_of_two_tabs_is_told_who_decided_and_how(visit, locked):
    batch = ask(locked, pay(8))
    winner, loser = (card(visit(locked, "approvals", key=key), batch) for key in (APPROVER, OPERATOR))
    expect(loser).to_be_visible()
    stop_polling(loser.page)
    press(winner, "Reject")
    press(winner, "Reject call")
    expect(winner).to_contain_text("Rejected by approver")
    press(loser, "Approve")
    told = re.compile("already decided. Rejected by approver.*Yours changed nothing")
    expect(loser.get_by_role("alert")).to_contain_text(told)


def test_a_stale_card_leaves_by_itself_unless_a_reply_was_begun(visit, locked):
    idle, begun = ask(locked, pay(1)), ask(locked, pay(2))
    page = visit(locked, "approvals", key=OPERATOR)
    press(card(page, begun), "Reject")
    for batch in (begun, idle):
        decide(locked, batch, {"type": "approve"})
    expect(card(page, idle)).to_contain_text("Approved by approver")
    expect(card(page, idle)).to_have_count(0)
    expect(card(page, begun).get_by_role("alert")).to_contain_text("already decided. Approved by approver")
    press(card(page, begun), "Dismiss")
    expect(card(page, begun)).to_have_count(0)


def test_a_thread_shows_both_sets_of_arguments_and_who_decided(visit, locked):
    batch = ask(locked, pay(900), pay(7), thread="decided")
    edit = {"type": "edit", "args": {"account": 1, "amount": 90}}
    decide(locked, batch, edit, {"type": "respond", "message": "Paid in cash."})
    page = visit(locked, "threads/decided", key=WORKER)
    edited, answered = (region(page, "Timeline").locator(".lane").nth(at) for at in range(2))
    for words in ['arguments{"account": 1, "amount": 900}', 'that ran{"account": 1, "amount": 90}']:
        expect(edited).to_contain_text(words)
    expect(edited.get_by_text("Edited and approved by approver")).to_be_visible()
    expect(answered).to_contain_text(re.compile("not run.*Answered by approver.*Paid in cash"))
    expect(answered.locator(".bar")).to_have_count(0)
    expect(region(page, "Transcript")).to_contain_text("Edited and approved by approver")
    expect(region(page, "Transcript")).to_contain_text("Answered by approver, in place of running")


def test_a_typo_in_an_edit_is_shown_and_the_call_goes_on_waiting(visit, locked):
    batch = ask(locked, pay(900))
    waiting = card(visit(locked, "approvals", key=APPROVER), batch)
    press(waiting, "Edit")
    waiting.get_by_label("amount", exact=True).fill("9000")
    press(waiting, "Approve as edited")
    expect(waiting.get_by_role("alert")).to_contain_text("`amount`")
    assert read_batch(locked, batch)["calls"][0]["status"] == "pending"
    waiting.get_by_label("amount", exact=True).fill("90")
    press(waiting, "Approve as edited")
    expect(waiting).to_contain_text("Paid 90 to 1.")


@pytest.mark.parametrize("route", ["approvals", "threads/siblings"])
def test_an_edit_stays_while_its_siblings_are_decided_here_and_elsewhere(visit, locked, route):
    batch = ask(locked, pay(1), pay(2), pay(3), thread="siblings")
    waiting = card(visit(locked, route, key=OPERATOR), batch)
    pending, amount = waiting.get_by_role("group", name="pay"), waiting.get_by_label("amount", exact=True)
    press(pending.last, "Edit")
    amount.fill("33")
    press(pending.nth(1), "Approve")
    expect(pending).to_have_count(2)
    amount.focus()
    decide(locked, batch, {"type": "approve"})
    expect(pending).to_have_count(1)
    expect(amount).to_be_focused()
    press(waiting, "Approve as edited")
    expect(waiting.page.locator("main")).to_contain_text("Paid 33 to 1.")


def test_ctrl_enter_rejects_from_the_reject_button_and_from_its_message(visit, locked):
    batch = ask(locked, pay(4))
    waiting = card(visit(locked, "approvals", key=APPROVER), batch)
    waiting.get_by_role("button", name="Reject").press("Control+Enter")
    expect(waiting.get_by_label("Reason")).to_be_focused()
    waiting.page.keyboard.type("No.")
    waiting.page.keyboard.press("Control+Enter")
    expect(waiting).to_contain_text("Rejected by approver")
    assert read_batch(locked, batch)["calls"][0]["error"]["code"] == "rejected"


def test_a_card_asks_for_the_secret_that_its_batch_came_with(visit, locked):
    batch = ask(locked, call("measure"), pay(1), context={"token": "the-first-token"})
    waiting = card(visit(locked, "approvals", key=APPROVER), batch)
    token = waiting.get_by_label("token", exact=True)
    press(waiting.get_by_role("group", name="measure"), "Approve")
    expect(waiting.get_by_role("alert")).to_contain_text("Give the secret token")
    expect(token).to_be_focused()
    token.fill("eleven-long")
    press(waiting.get_by_role("group", name="measure"), "Approve")
    expect(waiting.get_by_role("group", name="measure")).to_have_count(0)
    press(waiting, "Reject")
    press(waiting, "Reject call")
    expect(waiting).to_contain_text("1 of 2 failed")
    assert contents(locked, batch)[0] == "11"


def test_a_call_that_needs_no_secret_can_go_on_without_it(visit, locked):
    batch = ask(locked, pay(6), context={"token": "the-first-token"})
    waiting = card(visit(locked, "approvals", key=APPROVER), batch)
    waiting.get_by_label("Go on without").check()
    press(waiting, "Approve")
    expect(waiting).to_contain_text("Paid 6 to 1.")


def test_the_context_goes_with_the_key(visit, locked):
    page = visit(locked, "tools/whoami", key=WORKER)
    page.get_by_text("Context, state and thread").click()
    page.get_by_label("Context", exact=True).fill('{"user_id": "private"}')
    press(page, "Run")
    expect(region(page, "Result")).to_contain_text("private")
    press(page, "Change key")
    press(page, "Forget key")
    expect(page.get_by_role("dialog")).to_contain_text("This server needs a key.")
    expect(page.get_by_label("API key")).to_have_value("")
    use_key(page, OPERATOR)
    expect(page.get_by_label("Context", exact=True)).to_have_value("")
    assert "private" not in page.content() + page.evaluate("JSON.stringify([sessionStorage, localStorage])")


def test_a_login_names_its_source_and_user_and_has_a_link_to_copy(visit, serve, server):
    # Nothing is sent to the issuer or the service before the user has consented.
    oauth = {
        "authorize_url": f"{server.url}/authorize",
        "token_url": f"{server.url}/token",
        "client_id": "toolyard",
        "return_url": f"{server.url}/connected",
    }
    events = {"description": "List events.", "http": {"source": "calendar", "path": "/events"}}
    config = {
        "server": {"public_url": server.url},
        "auth": {"keys": KEYS},
        "storage": {"encryption_keys": ["A" * 43 + "="]},
        "sources": {"calendar": {"kind": "http", "base_url": server.url, "oauth": oauth}},
        "tools": {"events": events},
    }
    site = serve(config, key=WORKER)
    batch = ask(site, call("events"), headers=as_user("zoë"))
    page = visit(site, "approvals", key=APPROVER, permissions=["clipboard-read", "clipboard-write"])
    expect(card(page, batch)).to_contain_text("Waits for zoë to log in to calendar.")
    expect(card(page, batch).get_by_role("link")).to_have_count(0)
    press(page, "Copy link")
    expect(page.get_by_text("Copied.")).to_be_visible()
    link = read_batch(site, batch, headers=as_user("zoë"))["pending"][0]["url"]
    assert page.evaluate("navigator.clipboard.readText()") == link
